"""The manual's steps for a leaked `validator.key`, as a treasurer takes them."""

import re
from pathlib import Path

import pytest

from tests.support.signing import stranger

pytestmark = pytest.mark.slow


def test_the_ledger_goes_on_as_it_was_and_no_replaced_key_comes_back(commands, quick_passwords):
    commands.real_ledger()
    node, run = commands.start("--data ledger"), commands.wallet
    treasury = run("key address treasury").out.strip()
    run(f"use {node.url} --from treasury")
    Path("wages.csv").write_text(f"address,amount\n{stranger(1)},5\n{stranger(2)},7\n")
    run("payout wages.csv --run january --yes")
    run(f"hold place 3 --to {stranger(3)} --key deposit --ttl 3600")
    run(f"sign 1 --to {stranger(4)} --key by-the-replaced-key --out stale.tx")
    run("key rotate treasury")
    run(f"sign 2 --to {stranger(4)} --key signed-before --out waiting.tx")
    reads = "balance", "signers show", "hold list", "history"
    before = [run(f"{read} {treasury} --json").json for read in reads]

    node.kill()
    full = re.search(r"Chain id: (\S+)", commands.node("rekey --data ledger").out)[1]
    commands.start("--data ledger", node.listen)
    for line in (f"send 1 --to {stranger(5)}", "audit --accept"):
        refusal = run(line, code=1).text
        assert "use --chain-id CHAIN_ID.KEY" in refusal and "audit --accept" not in refusal
    assert full in run(f"use --chain-id {full}").out

    run("payout wages.csv --run january --yes")
    assert [run(f"{read} {treasury} --json").json for read in reads] == before
    assert run("submit stale.tx", code=None).code != 0
    run("submit waiting.tx")
    assert run(f"balance {stranger(4)} --json").json["balance"] == "200000000"
    paid = run(f"send 1 --to {stranger(5)} --json").json["hash"]
    assert full in run(f"receipt {paid} --out paid.receipt").out
    run(f"verify paid.receipt --chain-id {full} --home elsewhere")
    assert full in run("export --out chain.cbor").out
    commands.node(f"verify chain.cbor --chain-id {full}")
