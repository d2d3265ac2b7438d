def test_usage_is_paged_from_the_newest_and_a_settle_says_what_it_took(lull):
    for number in range(4):
        lull.alice.send("bob", 1, key=f"k{number}")
    lull.alice.hold("bob", 50, ttl=60, key="h", memo="a long job")
    lull.bob.settle("alice", "h", 35)
    first = list(lull.alice.history(limit=4))
    rest = list(lull.alice.history(before=first[-1].cursor, limit=4))
    assert [each.key for each in first + rest] == ["h", "h", "k3", "k2", "k1", "k0"]
    for settle in (first[0], next(lull.bob.history())):
        assert (settle.kind, settle.taken, settle.memo) == ("settle", 35, "a long job")
    assert [each.key for each in lull.client.statement("alice")][:2] == ["", "k0"]
