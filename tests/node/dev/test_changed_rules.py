"""A learner changes a rule, and the dev chain's old blocks no longer fit it."""

import pytest

from chain import execution
from chain.outcome import Outcome
from node.errors import NodeError
from tests.support.live import live_node


@pytest.fixture
def refuse_every_payment(monkeypatch):
    def change_the_rule():
        monkeypatch.setattr(execution, "_judge_payment", lambda *_: (Outcome.KEY_CONFLICT, None))

    return change_the_rule


def test_verify_advises_a_reset_and_not_a_backup(commands, refuse_every_payment):
    node = commands.start()
    commands.wallet("send 1 --from alice --to bob")
    node.kill()
    refuse_every_payment()
    for line in ("verify", "rebuild"):
        refusal = commands.node(f"{line} --data chain", code=1).err
        assert "--dev --reset" in refusal and "backup" not in refusal


async def test_a_start_advises_a_reset_too(tmp_path, refuse_every_payment):
    async with live_node(tmp_path / "chain") as node:
        await node.dev("pause")
        await node.submit(node.sign(), wait=0)
        await node.dev("step")
    refuse_every_payment()
    advice = pytest.RaisesExc(NodeError, match="--dev --reset")
    with pytest.RaisesGroup(advice, flatten_subgroups=True):
        async with live_node(tmp_path / "chain"):
            pass
