import psutil
import pytest

SUITE = """
from decimal import Decimal
import pytest

@pytest.mark.parametrize("again", range(4))
def test_refund_then_make_a_mess(lull, again):
    receipt = lull.alice.send(lull.bob.address, "1.5", key="same key each time")
    assert (receipt.outcome, receipt.height, receipt.already_paid) == ("ok", 1, False)
    assert lull.bob.balance() == Decimal("1000001.5")
    if again == 1:
        lull.crash()
        assert lull.bob.balance() == Decimal("1000001.5")
    lull.time(10**6)
    lull.pause()
    lull.faults("forget", 1000)
    lull.faults("fail_read", 1000)
    if again == 2:
        lull.kill()

def test_that_fails(lull, lull_factory):
    further = lull_factory(dev=False)
    for _ in range(2):
        further.new_wallet(1)
    lull.alice.send("bob", 1)
    assert lull.bob.balance() == 0
"""


@pytest.mark.parametrize("options", [[], ["-n", "2"]])
@pytest.mark.slow
def test_each_test_gets_a_clean_chain_and_nothing_is_left_behind(
    pytester, tmp_path, monkeypatch, options
):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    pytester.makeconftest('pytest_plugins = ["wallet.testing"]')
    pytester.makepyfile(SUITE)
    result = pytester.runpytest_subprocess("-p", "no:schemathesis", *options)
    result.assert_outcomes(passed=4, failed=1)
    result.stdout.fnmatch_lines(["*Lull node's log*", "*block 1 *transactions*1 ok"])
    result.stdout.fnmatch_lines(["*Lull node's log*", "*Lull node's log*", "*block 4 *1 ok"])
    assert [path.name for path in tmp_path.rglob("*")] == ["scratch"]
    commands = [" ".join(each.info["cmdline"] or []) for each in psutil.process_iter(["cmdline"])]
    assert not [command for command in commands if str(scratch) in command]


def test_installing_lull_adds_no_fixture_unasked(pytester):
    pytester.makepyfile("def test_it(lull): pass")
    result = pytester.runpytest_subprocess("-p", "no:schemathesis")
    result.stdout.fnmatch_lines(["*fixture 'lull' not found*"])


def test_a_whole_run_can_be_given_decimals_fees_and_a_token(pytester):
    pytester.makeconftest("""
        import pytest

        pytest_plugins = ["wallet.testing"]

        @pytest.fixture(scope="session")
        def lull_options():
            return {"decimals": 2, "fees": {"transfer": "0.05"}, "token": "sixteen-or-more-letters"}
    """)
    pytester.makepyfile("""
        import pytest
        from wallet import Client, Refused

        @pytest.mark.parametrize("again", range(2))
        def test_it(lull, again):
            assert str(lull.alice.send("bob", "0.01").fee) == "0.05"
            assert str(lull.bob.balance()) == "1000000.01"
            assert Client(lull.url, token=lull.token).status().decimals == 2
            with pytest.raises(Refused):
                Client(lull.url).status()
    """)
    pytester.runpytest_inprocess("-p", "no:schemathesis").assert_outcomes(passed=2)
