import pytest


@pytest.fixture
def leases(cli):
    """`job` was held by `first`, then by `second`. `other` is held by `third`."""
    first = cli("lease acquire job --from alice --holder first --ttl 5 --json").json
    cli("dev time 5")
    second = cli("lease acquire job --from alice --holder second --ttl 900 --json").json
    third = cli("lease acquire other --from alice --holder third --ttl 900 --json").json
    assert [each["token"] for each in (first, second, third)] == [1, 2, 3]
    return first, second, third


def explained(cli, line):
    transaction = cli(f"{line} --from alice --json", code=None).json["hash"]
    told = cli(f"explain {transaction} --json").json
    assert told["story"] in cli(f"explain {transaction}").out
    return told


def test_a_stale_generation_names_who_took_over_and_when(cli, leases):
    transaction = cli("send 1 --from alice --to bob --fence job:1 --json", code=1).json["hash"]
    cli("lease release job --from alice --lease-id", leases[1]["lease_id"])
    cli("lease acquire job --from alice --holder later")
    told = cli(f"explain {transaction} --json").json
    assert told["case"] == "stale_generation"
    assert "second took over at block 4" in told["story"] and "Do not retry" in told["next_check"]
    assert told["lease"] == {
        "resource": "job",
        "lease_id": leases[0]["lease_id"],
        "token": 1,
        "highest_before": 2,
        "highest_after": 2,
    }


def test_a_duplicate_names_its_original(cli):
    original = cli("send 1 --from alice --to bob --key k --json").json["hash"]
    told = explained(cli, "send 1 --to bob --key k --nonce 0")
    assert (told["case"], told["original"]) == ("duplicate", original)


def test_an_unfenced_write_compared_nothing(cli, leases):
    told = explained(cli, "send 1 --to bob")
    assert (told["case"], told["lease"]) == ("unfenced", None)


@pytest.mark.parametrize("change", ["release", "renew"])
def test_an_old_handle(cli, leases, change):
    told = explained(cli, f"lease {change} job --lease-id {leases[0]['lease_id']}")
    assert (told["case"], told["outcome"], told["lease"]["token"]) == (
        "old_handle",
        "not_holder",
        1,
    )
    assert cli("lease show job --from alice --json").json["live"]


@pytest.mark.parametrize(
    ("fence", "outcome"),
    [("job:3", "unknown_token"), ("other:2", "stale_token"), ("none:2", "no_lease")],
)
def test_a_token_of_another_resource(cli, leases, fence, outcome):
    told = explained(cli, f"send 1 --to bob --fence {fence}")
    assert (told["case"], told["outcome"]) == ("other_resource", outcome)


def test_an_acquire_shows_the_highest_token_before_and_after(cli, leases):
    lease = cli("explain --json", leases[1]["lease_id"]).json["lease"]
    assert (lease["token"], lease["highest_before"], lease["highest_after"]) == (2, 1, 2)


@pytest.mark.parametrize(
    ("line", "case"),
    [
        ("send 1 --to bob --fence job:2", "ok"),
        ("send 1 --to bob --fence job:99", "unknown_token"),
        ("send 1 --to bob --nonce 9", "nonce_too_high"),
        (f"lease release job --lease-id {'0' * 64}", "not_holder"),
    ],
)
def test_the_plainer_cases(cli, leases, line, case):
    assert explained(cli, line)["case"] == case


def test_a_plain_payment_is_told_with_no_word_of_leases(cli):
    told = explained(cli, "send 2.5 --to bob --key rent")
    assert "alice paid 2.5 to bob" in told["story"] and "rent" in told["story"]
    assert not {"lease", "fence"} & set(f"{told['story']} {told['next_check']}".split())
