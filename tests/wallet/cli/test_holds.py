from decimal import Decimal


def test_an_expired_hold_is_named_with_the_command_that_takes_it_back(cli, lull):
    cli("hold place 999900 --from alice --to bob --ttl 1 --key 'the deposit'")
    lull.time(2)
    for ran in (
        cli("send 500 --from alice --to bob", code=1),
        cli("send --all --from alice --to bob"),
    ):
        assert "999900 is in the hold the deposit" in ran.err
    cli(ran.err.partition("lull-wallet ")[2])
    assert lull.alice.balance() == Decimal("999899.9999")


def test_the_command_that_balance_suggests_for_an_expired_hold_works_as_it_is_printed(
    commands, lull
):
    lull.alice.hold("bob", 20, ttl=1, key="old")
    lull.alice.hold("bob", 30, ttl=3600, key="live")
    lull.time(2)
    advice = commands.wallet(f"balance alice --node {lull.url}").err
    assert "50 is held" in advice and "20 is in the hold old" in advice and "live" not in advice
    words = advice.rpartition("lull-wallet ")[2]
    assert f"--node {lull.url}" in words and "Returned all" in commands.wallet(words).out


def test_a_repeated_hold_says_that_it_was_not_extended(cli):
    line = "hold place 5 --from alice --to bob --key k --ttl"
    assert [("not extended" in cli(line, ttl).out) for ttl in (60, 60, 600)] == [False, False, True]
