"""The network between one wallet process and the node."""

import json
import math

import trio

from chain.encoding import decode
from chain.transaction import parse_transaction
from tests.simulation.blocking import may_block
from tests.simulation.insides import SILENCE_SECONDS, NoReply, Transport
from tests.simulation.liar import Liar
from tests.simulation.lies import STORM_LIES
from wallet import Unreachable

MOST_PINS = 64


class Link(Transport):
    """Loses, delays, refuses and repeats requests, and loses or falsifies replies."""

    def __init__(self, world, process):
        super().__init__(process, "http://node")
        self._world = world
        self.liar = None
        self.answer_seconds = 0  # How long each answer takes to come back.

    @may_block
    async def get(self, path, wait=0):
        if not (answer := await self._travel(wait, [], "GET", path, b"", "")):
            raise Unreachable("No answer.")
        return self.content(*answer, Unreachable)

    @may_block
    async def post(self, path, body, content_type, wait=0):
        raws = decode(body, list[bytes]) if path.startswith("/v1/batches") else [body]
        attempts = [(self.runtime.owner_of(each), each) for each in map(parse_transaction, raws)]
        for call, attempt in attempts:
            assert not call.ended, f"{call} had ended when its attempt was sent"
            call.sent[attempt.hash.hex()] = attempt
        if not (answer := await self._travel(wait, attempts, "POST", path, body, content_type)):
            raise NoReply("No reply.")
        return self.content(*answer, NoReply)

    async def _travel(self, wait, attempts, *request):
        world, process, target = self._world, self.runtime, request[1]
        assert target.count("pinned=") <= MOST_PINS, "a home's pins have no bound"
        odds = 0.1 if attempts else 0.015
        await process.meet_mishaps(odds)
        await trio.sleep(world.chance.uniform(0.001, 0.02))
        if not world.app:
            raise Unreachable("Connection refused.")
        if attempts and world.strikes("proxy refuses", 0.02):
            process.was_refused = True
            return 413, b""
        for call, attempt in attempts:
            call.left[attempt.hash.hex()] = attempt
            if world.on_attempt:
                await world.on_attempt(attempt)
        if attempts and world.strikes("attempt lost", 0.02):
            return None
        if attempts and world.strikes("request repeated", odds):
            world.nursery.start_soon(self._deliver_late, request)
        may_lie = not (self.liar or world.genesis.dev)
        if may_lie and world.strikes("node lies", 0.15 if attempts else 0.025):
            lie, forger = world.chance.choice(STORM_LIES), world.chance.random() < 0.5
            self.liar = Liar(world, process, lie, forges_checkpoints=forger)
        _, cutoff = self._limits(wait)
        with trio.move_on_at(min(cutoff, trio.current_time() + wait + SILENCE_SECONDS)):
            if world.strikes("request lost or late", 2 * odds if attempts else odds):
                if world.chance.random() < 0.6:
                    world.nursery.start_soon(self._deliver_late, request)
                await trio.sleep(world.chance.choice([0, math.inf]))
                return None
            answer = await (self.liar or world).serve(*request)
            if world.on_reply:
                await world.on_reply(target)
            if self.answer_seconds:
                await trio.sleep(self.answer_seconds)
            await process.meet_mishaps(odds)
            if not answer or world.strikes("reply lost", odds):
                return None
            told = receipts_in(target, answer[1])
            world.history.answered.update(at for at, each in told if each.get("outcome"))
            return answer
        return None

    async def _deliver_late(self, request):
        await trio.sleep(self._world.chance.choice([0, 0.02, 0.1, 1, 5, 40]))
        await self._world.serve(*request)


def receipts_in(target, body):
    """Returns each receipt in an answer, with the hash that it is given for."""
    if not (target.startswith(("/v1/transactions", "/v1/batches")) or "/briefing" in target):
        return []
    if "receipts" in (answer := json.loads(body)):
        return answer["receipts"].items()
    return [(each["hash"], each) for each in answer.get("results", [answer]) if "state" in each]
