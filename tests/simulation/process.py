"""One wallet process, and the network between it and the node."""

import json
import math
from unittest.mock import patch

import trio

from chain.encoding import decode, encode
from chain.keys import PrivateKey
from chain.transaction import SIGNING_PREFIX, Cancel, Settle, parse_transaction
from tests.simulation.books import slot_of
from tests.simulation.liar import Liar
from tests.support.signing import address
from wallet import AsyncClient, AsyncWallet, Unreachable
from wallet.errors import NoReply
from wallet.journal import Journal
from wallet.remote.evented import EventedRuntime
from wallet.remote.transport import SILENCE_SECONDS, Transport

START_SECONDS = 1_800_000_000
MOST_ATTEMPTS = 200  # For one call, which may be a payout that renews its lease.


def without_writes_after_death():
    """Returns a patch. A cancelled task runs its `finally`, which a killed process would not."""
    append = Journal.append
    return patch.object(
        Journal, "append", lambda self, *lines: self.runtime.is_dead or append(self, *lines)
    )


class Process(EventedRuntime):
    """A process with a home and one signing key. It shares nothing but that home with others.

    `key` is its account's own. It signs with that, or else with `signer`.
    """

    def __init__(self, world, home, key, signer=None):
        self.home, self.key = home, key
        self.life = trio.CancelScope()
        self.history = world.history
        self.calls = []
        self.was_refused = False
        self._world = world
        self._shared = {}
        self.link = Link(world, self)
        client = AsyncClient(home=world.directory / home, transport=self.link)
        self.wallet = AsyncWallet(client, self.watch(signer or key), address(key))

    @property
    def is_dead(self):
        return self.life.cancel_called

    @property
    def was_lied_to(self):
        return bool(self.link.liar)

    def watch(self, key):
        return WatchedKey(key, self.see_signed)

    def see_signed(self, transaction):
        """Finds the call whose attempt this is. Each call writes its number in the memo."""
        body, owner = transaction.body, self.calls[0]
        for call in self.calls[1:]:
            if isinstance(body, Settle | Cancel):
                is_its = call.order == body and not call.ended
            else:
                is_its = getattr(body, "memo", None) == str(call.number)
            owner = call if is_its and call.slot == slot_of(transaction.sender, body) else owner
        owner.signed[transaction.hash.hex()] = transaction
        assert len(owner.signed) < MOST_ATTEMPTS, "it signs anew without end"

    def attempts_in(self, raws):
        """Returns the call, the hash and the transaction of each of these bytes."""
        calls = {at: call for call in self.calls for at in call.signed}
        return [(calls[at := each.hash.hex()], at, each) for each in map(parse_transaction, raws)]

    async def meet_mishaps(self, odds):
        world = self._world
        if world.strikes("wallet frozen", odds / 3):
            with trio.CancelScope(shield=True):
                await trio.sleep(world.chance.choice([0.3, 3, 10, 30]))
        if world.strikes("wallet killed", odds / 6):
            self.life.cancel()
        if world.strikes("power cut", odds / 6):
            world.cut_power(self.home)
        await trio.lowlevel.checkpoint_if_cancelled()

    def shared(self):
        return self._shared

    async def offload(self, work):
        await trio.lowlevel.checkpoint()
        result = work()
        await self.meet_mishaps(0.03)
        await trio.lowlevel.checkpoint()
        return result

    def now(self):
        return trio.current_time()

    def wall_ms(self):
        return round(1000 * (START_SECONDS + trio.current_time()))

    def between(self, low, high):
        return self._world.chance.uniform(low, high)

    def unique_name(self):
        return f"{next(self._world.serials):032x}"

    def process_name(self):
        return "simulated"


class WatchedKey(PrivateKey):
    """A real signing key, which shows its process each transaction that it signs."""

    def __init__(self, key, on_signed):
        self.public = key.public
        self._real, self._on_signed = key, on_signed

    def sign(self, message):
        signature = self._real.sign(message)
        payload = message.removeprefix(SIGNING_PREFIX)
        self._on_signed(parse_transaction(encode([payload, signature])))
        return signature


class Link(Transport):
    """Loses, delays, refuses and repeats requests, and loses or falsifies replies."""

    def __init__(self, world, process):
        super().__init__(process, "http://node")
        self._world = world
        self.liar = None

    async def get(self, path, wait=0):
        if not (answer := await self._travel(wait, [], "GET", path, b"", "")):
            raise Unreachable("No answer.")
        return self.content(*answer, Unreachable)

    async def post(self, path, body, content_type, wait=0):
        raws = decode(body, list[bytes]) if path.startswith("/v1/batches") else [body]
        attempts = self.runtime.attempts_in(raws)
        for call, _, _ in attempts:
            assert not call.ended, f"{call} had ended when its attempt was sent"
        if not (answer := await self._travel(wait, attempts, "POST", path, body, content_type)):
            raise NoReply("No reply.")
        return self.content(*answer, NoReply)

    async def _travel(self, wait, attempts, *request):
        world, process = self._world, self.runtime
        odds = 0.1 if attempts else 0.015
        await process.meet_mishaps(odds)
        await trio.sleep(world.chance.uniform(0.001, 0.02))
        if not world.app:
            raise Unreachable("Connection refused.")
        if attempts and world.strikes("proxy refuses", 0.02):
            process.was_refused = True
            return 413, b""
        for call, at, attempt in attempts:
            call.left[at] = attempt
            if world.on_attempt:
                await world.on_attempt(attempt)
        if attempts and world.strikes("attempt lost", 0.02):
            return None
        if attempts and world.strikes("request repeated", odds):
            world.nursery.start_soon(self._deliver_late, request)
        may_lie = not (self.liar or world.genesis.dev)
        if may_lie and world.strikes("node lies", 0.15 if attempts else 0.025):
            self.liar = Liar.at_random(world, process)
        with trio.move_on_at(min(self._cutoff(wait), trio.current_time() + wait + SILENCE_SECONDS)):
            if world.strikes("request lost or late", 2 * odds if attempts else odds):
                if world.chance.random() < 0.6:
                    world.nursery.start_soon(self._deliver_late, request)
                await trio.sleep(world.chance.choice([0, math.inf]))
                return None
            if self.liar:
                answer = await self.liar.serve([each for _, _, each in attempts], *request)
            else:
                answer = await world.serve(*request)
            if world.on_reply:
                await world.on_reply(request[1])
            await process.meet_mishaps(odds)
            if not answer or world.strikes("reply lost", odds):
                return None
            told = receipts_in(request[1], answer[1])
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
    return [(each["hash"], each) for each in answer.get("results", [answer]) if "hash" in each]
