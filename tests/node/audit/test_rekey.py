"""`rekey` changes every signature of the validator, and nothing else."""

import re
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest
import trio
from msgspec.structs import replace

from chain.encoding import encode
from chain.identity import parse_identity
from chain.proofs.checkpoint import check_checkpoint
from chain.proofs.receipts import BadProof, OtherValidator, check_balance, check_receipt
from node.audit.rekey import rekey
from node.store.directory import DataDirectory
from tests.damage.harm import flip
from tests.node.mirror import last_release
from tests.support.kills import kill_at_change
from tests.support.ledgers import (
    PAYER,
    SHOP,
    START,
    as_a_kill_leaves,
    contents,
    create_ledger,
    find_in,
    pay,
)
from tests.support.live import live_node
from tests.support.signing import address, transfer
from tests.support.vectors import ROOT

CHAIN = Path("chain")


@pytest.fixture
def run(commands):
    """`lull-node`, beside a ledger with two payments, as a killed node has left it."""

    async def fill():
        async with live_node(create_ledger(Path("running")), dev=False) as node:
            await pay(node, range(2))
            as_a_kill_leaves(Path("running"), CHAIN)

    trio.run(fill)
    return commands.node


def id_in(ran):
    return re.search(r"Chain id: (\S+)", ran.out)[1]


def serve(ask, path=CHAIN):
    async def main():
        async with live_node(path, dev=False) as node:
            return await ask(node)

    return trio.run(main)


def rows_but_signatures(path=CHAIN):
    with DataDirectory(path).reading() as store:
        tables = store.db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        rows = {name: store.db.execute(f"SELECT * FROM {name}").fetchall() for (name,) in tables}
    return rows | {"blocks": [row[:2] for row in rows["blocks"]]}


async def proofs_of(node):
    paid = node.sign(0, transfer(SHOP, 100, key="invoice-0"), PAYER).hash.hex()
    paths = f"transactions/{paid}", f"accounts/{address(SHOP)}"
    files = [bytes.fromhex((await node.get(f"/v1/{each}/proof"))["proof"]) for each in paths]
    return *files, (await node.get("/v1/checkpoint")).body.decode()


def test_only_the_signatures_change_and_the_old_key_is_gone(run):
    before, old_key = rows_but_signatures(), (CHAIN / "validator.key").read_bytes()
    bare = id_in(run("verify chain"))
    full = id_in(run("rekey --data chain"))
    assert full.startswith(f"{bare}.") and rows_but_signatures() == before
    assert not any(old_key.strip() in data for data in contents(CHAIN).values())
    assert (CHAIN / "validator.key").stat().st_mode & 0o777 == 0o600
    serve(lambda node: pay(node, [2]))
    run("rebuild --data chain")
    run("backup copy --data chain")
    for path in ("chain", "copy"):
        assert "to height 9" in (ran := run(f"verify {path} --chain-id {full}")).out
        assert id_in(ran) == full and "Warning" not in ran.err


def test_a_proof_holds_only_for_the_key_that_the_verifier_names(run):
    with DataDirectory(CHAIN).reading() as store:
        genesis = store.genesis
    keys, proofs = [None], [serve(proofs_of)]
    for _ in range(2):
        keys.append(parse_identity(id_in(run("rekey --data chain"))).validator)
        proofs.append(serve(proofs_of))
    roots = set()
    for signer, (receipt, balance, note) in zip(keys, proofs, strict=True):
        assert check_receipt(receipt, genesis.chain_id, signer).outcome == "ok"
        assert check_balance(balance, genesis.chain_id, signer).account.balance == 200
        roots.add(check_checkpoint(note, genesis, signer).root)
        for other in set(keys) - {signer}:
            for check, data in ((check_receipt, receipt), (check_balance, balance)):
                with pytest.raises(OtherValidator):
                    check(data, genesis.chain_id, other)
                if signer and other:  # A thief relabels the file with the key that counts.
                    with pytest.raises(BadProof, match="signature on header 1 is bad"):
                        check(data.replace(signer, other), genesis.chain_id, other)
            with pytest.raises(BadProof, match="not signed"):
                check_checkpoint(note, genesis, other)
    assert len(roots) == 1


def test_an_export_that_was_signed_again_does_not_pass_without_the_full_id(run):
    run("export --data chain --out first.cbor")
    assert "Verified" in run("verify first.cbor").out
    key = id_in(run("rekey --data chain")).partition(".")[2]
    run("export --data chain --out again.cbor")
    refusal = run("verify again.cbor", code=1).text
    assert "another key than its first" in refusal
    assert "Verified" not in refusal and key not in refusal


def test_an_export_or_a_directory_verifies_only_under_the_key_that_is_given(run):
    shutil.copytree(CHAIN, "stolen")
    run("export --data chain --out old.cbor")
    full = id_in(run("rekey --data chain"))
    run("export --data chain --out new.cbor")
    bare, _, key = full.partition(".")
    assert "to height 6" in run(f"verify new.cbor --chain-id {full}").out
    assert "compare the part after the dot" in run("verify chain").out
    for old in ("old.cbor", "stolen"):
        assert "not signed by the validator" in run(f"verify {old} --chain-id {full}", code=1).err

    thief_s = id_in(run("rekey --data stolen")).partition(".")[2]
    run("export --data stolen --out forged.cbor")
    for path in ("forged.cbor", "stolen"):
        run(f"verify {path} --chain-id {full}", code=1)
        refusal = run(f"verify {path} --chain-id {bare}", code=1).text
        assert "another key than its first" in refusal and thief_s not in refusal
    forged = Path("forged.cbor").read_bytes()
    Path("relabelled").write_bytes(forged.replace(bytes.fromhex(thief_s), bytes.fromhex(key)))
    assert "did not sign" in run(f"verify relabelled --chain-id {full}", code=1).err
    assert "64 hex digits" in run(f"verify new.cbor --chain-id {full[:-1]}", code=2).err


def test_catch_up_takes_only_an_export_under_the_directory_s_own_key(run):
    run("backup old --data chain")
    shutil.copytree(CHAIN, "stolen")
    run("rekey --data chain")
    run("backup new --data chain")
    for name in ("chain", "stolen"):
        serve(lambda node: pay(node, [2]), Path(name))
        run(f"export --data {name} --out {name}.cbor")
    for export, backup in (("chain.cbor", "old"), ("stolen.cbor", "new")):
        before = contents(backup)
        assert "another validator's key" in run(f"catch-up {export} --data {backup}", code=1).err
        assert contents(backup) == before
    assert "Added 3 blocks" in run("catch-up chain.cbor --data new").out


def test_a_node_does_not_start_with_the_key_from_before(run):
    old_key = (CHAIN / "validator.key").read_bytes()
    run("rekey --data chain")
    (CHAIN / "validator.key").write_bytes(old_key)
    assert "is not this chain's key" in run(START, code=1).err


def test_a_backup_of_any_format_can_be_rekeyed_and_stays_a_backup(commands):
    shutil.copytree(ROOT / "tests" / "samples" / "1" / "chain", CHAIN)
    full = id_in(commands.node("rekey --data chain"))
    assert "to height 12" in commands.node(f"verify chain --chain-id {full}").out
    assert "--promote" in commands.node(START, code=1).err


def test_a_refusal_changes_nothing(run, monkeypatch):
    def refusal():
        before = contents(CHAIN)
        ran = run("rekey --data chain", code=1)
        assert contents(CHAIN) == before
        return ran.err

    with DataDirectory(CHAIN).locked():
        assert "locked by a running node" in refusal()
    with monkeypatch.context() as patch:
        patch.setenv("LULL_MIRROR", "postgresql://lull@127.0.0.1:1/lull")
        assert "A mirror is set" in refusal()
    DataDirectory(CHAIN).note_mirror()
    assert "uses a mirror" in refusal()
    DataDirectory(CHAIN).leave_mirror()
    (CHAIN / "chain.db-wal").unlink()
    assert "behind its mark" in refusal()


def test_the_new_key_never_signs_a_block_that_was_altered(run):
    run("rebuild --data chain")
    flip(CHAIN / "chain.db", find_in(CHAIN, "entries", b"invoice-1")[0])
    before = contents(CHAIN)
    assert "damaged at height 4" in run("rekey --data chain", code=1).err
    assert contents(CHAIN) == before


@pytest.mark.parametrize("height", [1, 3, 5, 6])
@pytest.mark.parametrize("field", ["time_ms", "state_size", "height"])
def test_the_new_key_never_signs_a_header_that_the_old_key_did_not(run, height, field):
    with DataDirectory(CHAIN).writing() as store, store.writing():
        header = store.header(height).header
        value = 0 if field == "height" else getattr(header, field) + 1
        altered = encode(replace(header, **{field: value}))
        store.db.execute("UPDATE blocks SET header = ? WHERE height = ?", (altered, height))
    (CHAIN / "chain.mark").unlink()
    refusal = run("rekey --data chain", code=1).err
    assert f"damaged at height {height}: the validator did not sign" in refusal


def test_a_missing_key_is_replaced_only_on_the_operator_s_word(run):
    (CHAIN / "validator.key").unlink()
    assert "--lost-key" in run("rekey --data chain", code=1).err
    run("rekey --data chain --lost-key")
    serve(lambda node: pay(node, [2]))


def test_a_dev_chain_is_not_rekeyed(commands):
    async def create():
        async with live_node(CHAIN):
            pass

    trio.run(create)
    assert "dev chain" in commands.node("rekey --data chain", code=2).err


def rekey_killed_at(number):
    return kill_at_change(number, lambda: trio.run(rekey, DataDirectory(CHAIN), lambda *_: None))


@pytest.mark.slow
@pytest.mark.parametrize("was_killed_before", [False, True])
def test_a_kill_at_any_step_leaves_a_ledger_that_runs_wholly_under_one_key(run, was_killed_before):
    if was_killed_before:  # Between the swap of the store and that of the key.
        old_key = (CHAIN / "validator.key").read_bytes()
        run("rekey --data chain")
        (CHAIN / "validator.key").rename(CHAIN / "validator.key.new")
        (CHAIN / "validator.key").write_bytes(old_key)
    shutil.copytree(CHAIN, "before")
    old_id, rows, is_new = id_in(run("verify chain")), rows_but_signatures(), []
    for number in count():
        was_killed = rekey_killed_at(number)
        found = id_in(run("verify chain"))
        is_new.append(found != old_id)
        assert rows_but_signatures() == rows
        run(f"backup copy-{number} --data chain")
        serve(lambda node: pay(node, [2]))
        (CHAIN / "validator.key.new").unlink(
            missing_ok=True
        )  # A start has adopted it if it counts.
        for path in ("chain", f"copy-{number}"):
            assert "Warning" not in run(f"verify {path} --chain-id {found}").err
        if not was_killed:
            break
        shutil.rmtree(CHAIN)
        shutil.copytree("before", CHAIN)
    assert is_new == sorted(is_new) and is_new.count(False) > 1 < is_new.count(True)


@pytest.mark.slow
@pytest.mark.skipif(not last_release.is_in_git(), reason=last_release.ABSENT)
def test_the_last_release_calls_rekeyed_data_newer_and_reads_the_rest(run, tmp_path):
    source = last_release.unpack(tmp_path / "release")
    bare = id_in(run("verify chain"))

    def released(*arguments):
        command = [sys.executable, *map(str, arguments)]
        ran = subprocess.run(command, cwd=source, capture_output=True, text=True)
        return ran.stdout + ran.stderr

    def verdicts(name):
        run(f"export --data chain --out {name}.cbor")
        receipt, balance, _ = serve(proofs_of)
        check = f"import chain.proofs as p; b = bytes.fromhex; p.%s(b(%r), b({bare!r})); print(%r)"
        return [
            released("-m", "node", "verify", tmp_path / CHAIN),
            released("-m", "node", "verify", tmp_path / f"{name}.cbor"),
            released("-c", check % ("check_receipt", receipt.hex(), "Verified")),
            released("-c", check % ("check_balance", balance.hex(), "Verified")),
        ]

    assert all(re.search("^Verified", each, re.MULTILINE) for each in verdicts("old"))
    run("rekey --data chain")
    assert all("newer Lull" in each and "damaged" not in each for each in verdicts("new"))
