"""A member whose access token is limited can do all that concerns their own accounts."""

import shutil
import signal
from pathlib import Path

import pytest

from wallet import Client
from wallet.send import recorded

pytestmark = pytest.mark.usefixtures("quick_passwords")


class Club:
    """A real ledger. The treasurer has a full token, and Ana and Ben have limited ones."""

    def __init__(self, commands, monkeypatch):
        commands.real_ledger()
        self._commands, self.address = commands, {}
        for name in ("ana", "ben"):
            made = commands.wallet(f"key new {name} --home {name} --json")
            self.address[name] = made.json["address"]
        self.address["treasury"] = commands.wallet("key address treasury").out.strip()
        self.limit(ana=[self.address["ana"]], ben=[self.address["ben"]])
        monkeypatch.setenv("LULL_NODE_TOKEN_FILE", str(Path("tokens").absolute()))
        self.node = commands.start("--data ledger")
        for name, home in (("ana", "ana"), ("ben", "ben"), ("treasury", "home")):
            Path("token").write_text(self.token(name))
            commands.wallet(f"use {self.node.url} --token-file token --from {name} --home {home}")
        for name in ("ana", "ben"):
            self.run("home", f"send 100 --to {{{name}}}")

    def token(self, name):
        return f"{name}-0123456789abcdef"

    def limit(self, **accounts):
        lines = [f"{self.token(name)} {' '.join(own)} {name}" for name, own in accounts.items()]
        Path("tokens").write_text("\n".join([*lines, f"{self.token('treasury')} all treasurer"]))

    def run(self, home, line, code=0):
        return self._commands.wallet(f"{line.format(**self.address)} --home {home}", code=code)


@pytest.fixture
def club(commands, monkeypatch):
    return Club(commands, monkeypatch)


def test_a_member_pays_and_is_paid(club, commands):
    run = club.run
    watcher = commands.spawn(f"lull-wallet watch {club.address['ben']} --after 6 --home ben")
    paid = run("ana", "send 5 --to {ben} --memo lift --key lift --json").json["hash"]
    assert paid in watcher.stdout.readline()
    assert "Paid" in run("ana", "payment lift").out
    run("ana", "split {ben}=1 {treasury}=1")
    Path("pay.csv").write_text(f"to,amount\n{club.address['ben']},2\n")
    run("ana", "payout pay.csv --run june --yes")

    assert "lift" in run("ben", f"tx {paid[:12]}").out
    assert "That is final" in run("ben", f"explain {paid}").out
    run("ben", f"receipt {paid} --out lift.receipt")
    run("ben", f"refund {paid} 1")
    assert "lift" in run("ben", "history --csv").out
    assert "lift" in run("ben", "history").out
    assert run("ben", "balance").out.startswith("106.99")
    run("ben", "audit")
    run("ben", "audit --accept")

    run("ana", "hold place 4 --to {ben} --key room --ttl 600")
    assert "room" in run("ben", "hold list").out
    run("ben", "hold settle room 3 --payer {ana}")
    with Client(home="ben") as client:
        deposits = client.follow_deposits("ben")
        assert [next(deposits).amount for _ in range(5)] == [100, 5, 1, 2, 3]


def test_a_member_rotates_and_removes_keys(club):
    for _ in range(2):
        club.run("ana", "key rotate ana")
    club.run("ana", "send 1 --to {ben}")
    assert "ana" in club.run("ana", "signers show {ana}").out
    club.run("ben", "signers show {ana}")
    old = [
        each["name"] for each in club.run("ana", "key list --json").json if each["name"] != "ana"
    ]
    assert len(old) == 2
    for name in old:
        club.run("ana", f"key remove {name} --yes")
    assert "it signs for" in club.run("ana", "key remove ana --yes", code=2).err

    club.run("ana", "key new unused")
    club.run("ana", "key remove unused --yes")
    spare = club.run("ana", "key new spare --json").json["address"]
    club.run("home", f"send 1 --to {spare}")
    assert "The key was kept" in club.run("ana", "key remove spare --yes", code=2).err


def test_officers_approve_once_their_tokens_list_the_vault(club, until):
    run, vault = club.run, club.address["treasury"]
    run("home", "signers set {ana} {ben} --need 2 --out change.tx")
    assert "limited to other accounts" in run("ana", "approve change.tx --with ana --yes", 2).err

    club.limit(**{name: [club.address[name], vault] for name in ("ana", "ben")})
    club.node.process.send_signal(signal.SIGHUP)
    until(lambda: "Changed the accounts of ana, ben." in club.node.log.read_text())
    for name in ("ana", "ben"):
        run(name, f"approve change.tx --with {name} --yes")
    run("ben", "submit change.tx")
    run("ana", "sign 7 --from {treasury} --to {ben} --key rent --out rent.tx")
    run("ben", "approve rent.tx --with ben --yes")
    run("ben", "submit rent.tx")
    assert run("ben", "balance").out == "107\n"


def test_a_member_is_told_that_an_unknown_transaction_may_be_someone_else_s(club):
    paid = club.run("home", "send 1 --to {ben} --json").json["hash"]
    for given in (paid, paid[:12]):
        assert "could also be someone else's" in club.run("ana", f"tx {given}", code=3).err


def test_a_job_that_needs_a_full_token_says_so(club):
    club.run("ben", "sign 1 --to {ana} --key gift --out gift.tx")
    jobs = ["pool", "block 1", "balances", "journal --format csv", "export --out chain.export"]
    jobs += ["watch", "balance --prove", "balance {ben}", "history {ben}", "submit gift.tx"]
    for job in jobs:
        assert "access token" in club.run("ana", job, code=2).text, job
    assert not Path("chain.export").exists()


def test_a_file_that_a_token_may_not_submit_is_never_called_failed(club):
    run = club.run
    run("ben", "sign 1 --to {ana} --out gift.tx")
    run("ben", "submit gift.tx")
    said = run("ana", "submit gift.tx", code=2).text
    assert "full access token" in said and "may have been submitted" in said
    assert "access token" in run("ana", "review list", code=None).out
    with Client(home="ana") as client:
        result = client.submit(Path("gift.tx").read_bytes())
    assert (result.verdict, result.code, result.outcome) == ("not_allowed", "forbidden", None)

    # Exit 2 would say that nothing was sent, and exit 1 that the gift is not paid.
    run("ana", "sign 1 --to {ben} --out own.tx")
    assert "Paid" in run("ana", "submit gift.tx own.tx", code=3).out


def test_a_file_that_a_token_may_not_submit_leaves_no_paid_one_in_doubt(club):
    club.run("ben", "sign 1 --to {ana} --out gift.tx")
    club.run("ana", "sign 1 --to {ben} --out own.tx")
    club.run("ana", "submit gift.tx own.tx", code=3)
    with Client(home="ana") as client:
        in_doubt = recorded.unsettled(client.chain().journal)
    assert [each.instruction.sender for each in in_doubt] == [club.address["ben"]]


def test_accounts_that_a_token_does_not_list_stop_no_other_work(club):
    run = club.run
    run("ana", "key new spare")
    run("ben", "sign 1 --to {ana} --key gift --out gift.tx")
    run("ben", "submit gift.tx")
    run("ana", "submit gift.tx", code=2)
    run("ana", "send 1 --to {ben}")
    Path("pay.csv").write_text(f"to,amount\n{club.address['ben']},2\n")
    run("ana", "payout pay.csv --run june --yes")
    (item,) = club.run("ana", "review list --json", code=None).json
    run("ana", f"review drop {item['id']}")
    run("ana", "key remove spare --yes")


def test_a_former_officer_accepts_a_restore_and_is_told_what_was_not_checked(club):
    Path("token").write_text(club.token("ben"))
    club.run("home", "use --token-file token")
    losses = club.run("home", "audit --accept --json").json
    assert (losses["unread_accounts"], losses["may_be_incomplete"]) == (
        [club.address["treasury"]],
        True,
    )
    assert "cannot read: treasury" in club.run("home", "audit --accept").text


def test_a_run_stops_if_its_home_paid_it_from_an_account_that_it_can_no_longer_read(club):
    Path("pay.csv").write_text(f"to,amount\n{club.address['ana']},2\n")
    club.run("home", "payout pay.csv --run june --yes")
    shutil.copy("ben/keys/ben.json", "home/keys")
    Path("token").write_text(club.token("ben"))
    club.run("home", "use --token-file token --from ben")
    assert "access token" in club.run("home", "payout pay.csv --run june --yes", code=2).err
    assert club.run("ana", "balance").out == "102\n"
