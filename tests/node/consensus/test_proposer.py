import apsw
import pytest
import trio

from chain import execution
from node.consensus import proposer
from node.store import chain_store, queries
from node.store.damage import Damaged
from tests.support.live import live_node
from tests.support.signing import ALICE, BOB, CAROL, FEE, OPENING, transfer


@pytest.fixture
def poisonous_memo(monkeypatch):
    """A bug in the rules, which strikes after a transfer has moved its coins."""
    real = execution._record_after

    def buggy(transaction, *arguments):
        result = real(transaction, *arguments)
        if transaction.body.memo == "poison":
            raise ZeroDivisionError("a bug\nblock 99 forged")
        return result

    monkeypatch.setattr(execution, "_record_after", buggy)


async def test_poison_is_dropped_and_recorded_and_its_block_goes_on(
    tmp_path, mock_clock, poisonous_memo, commands, caplog
):
    async with live_node(tmp_path / "chain") as node:
        poison = node.sign(0, transfer(amount=500, memo="poison", key="k"))
        results = await node.batch(
            [node.sign(sender=CAROL), poison, node.sign(0, transfer(key="k"))]
        )
        assert [(each["state"], each.get("outcome")) for each in results] == [
            ("final", "ok"),
            ("dropped", None),
            ("final", "ok"),
        ]
        assert await node.balance(ALICE) == OPENING - 1 - FEE
        assert len((await node.blocks())[0]["transactions"]) == 2
    async with live_node(tmp_path / "chain") as node:
        assert "ZeroDivisionError" in (await node.look_up(poison))["reason"]
    assert poison.hash.hex() in commands.node("quarantine --data chain").out
    assert "\nblock 99" not in caplog.text
    await trio.to_thread.run_sync(commands.node, "rebuild --data chain")
    assert poison.hash.hex() in commands.node("quarantine --data chain").out


async def test_poison_alone_makes_no_block_and_the_quarantine_is_bounded(
    node, poisonous_memo, monkeypatch
):
    monkeypatch.setattr(chain_store, "QUARANTINE_LIMIT", 3)
    await node.batch(
        [node.sign(0, transfer(amount=amount, memo="poison")) for amount in range(1, 9)]
    )
    assert await node.blocks() == []
    assert len(queries.quarantined(node.parts.ledger.store)) == 3


@pytest.mark.parametrize(
    "fault",
    [apsw.IOError("disk I/O error"), MemoryError(), Damaged("here")],
)
async def test_a_storage_error_stops_the_node_and_is_never_taken_for_poison(
    tmp_path, mock_clock, monkeypatch, fault
):
    def fail(*arguments):
        raise fault

    with monkeypatch.context() as patch, pytest.RaisesGroup(type(fault), flatten_subgroups=True):
        patch.setattr(chain_store.Store, "effect", fail)
        async with live_node(tmp_path / "chain") as node:
            await node.parts.admitter.submit([(transaction := node.sign(0, transfer(key="k"))).raw])
            await trio.sleep_forever()
    async with live_node(tmp_path / "chain") as node:
        assert (await node.look_up(transaction))["code"] == "unknown"
        assert (await node.submit(transaction))["outcome"] == "ok"


async def test_a_damaged_row_is_the_store_s_fault(node):
    await node.batch([node.sign(0, transfer(key="k")), again := node.sign(1, transfer(key="k"))])
    store = node.parts.ledger.store
    for damage in ("UPDATE effects SET position = 'x'", "DELETE FROM effects"):
        store.db.execute(damage)
        assert (await node.look_up(again))["code"] == "storage_failed"


async def test_a_flood_of_free_failures_stays_within_the_budget_and_payments_get_through(
    node, mock_clock
):
    flood = [node.sign(nonce, sender=CAROL) for nonce in range(1, 2001)]
    for _ in range(proposer.FREE_FAILURE_BUDGET // 2000):
        assert {each["state"] for each in await node.batch(flood)} == {"final"}
    height = node.parts.ledger.newest.header.height

    results = await node.batch(flood[:100])
    assert {(each["state"], each["outcome"]) for each in results} == {("dropped", "nonce_too_high")}
    assert node.parts.ledger.newest.header.height == height

    mock_clock.jump(2)
    results = await node.batch([*flood[:3], node.sign(), node.sign(1, transfer(amount=2**62))])
    assert [each["state"] for each in results] == ["final", "final", "dropped", "final", "final"]
    assert await node.balance(BOB) == OPENING + 1
