"""One trip to the node for all who wait: a briefing, one record, one batch, and its proofs."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager

from chain import wire
from chain.address import format_address
from chain.keys import PrivateKey
from chain.outcome import Outcome
from chain.transaction import (
    Debit,
    Hold,
    Split,
    Transaction,
    is_repeat,
    sign_transaction,
)
from wallet.delivery.call import Call
from wallet.delivery.outbox import Outbox
from wallet.delivery.payment import Errand
from wallet.delivery.preflight import worth_signing
from wallet.delivery.states import REFUSED_FOR_GOOD, News, State, reason_of
from wallet.delivery.verdict import close_if_dead, consult, live_attempts
from wallet.errors import KeyInUse, LullError, NoReply
from wallet.trust.bound_chain import BoundChain
from wallet.trust.proving import Claim, prove

ATTEMPT_LIFETIME_MS = 10 * 60 * 1000
BATCH_BYTES = 900_000  # nginx takes a body of 1 MB.
WAIT_SECONDS = 0.25  # Then whoever has come meanwhile gets a turn, even on a paused chain.

_EXPIRY_SPREAD_MS = 30_000


class Courier:
    """Makes the trips of one key, one at a time. `lock` is held while it signs."""

    def __init__(
        self, key: PrivateKey, outbox: Outbox, lock: AbstractContextManager[object]
    ) -> None:
        self._key = key
        self._outbox = outbox
        self._lock = lock
        self._batch_bytes = BATCH_BYTES

    async def make_trip(self, leader: Call, load: Mapping[Call, Sequence[Errand]]) -> wire.Briefing:
        """Cancellation may fall anywhere: each attempt is on record before it leaves."""
        chain, errands = leader.chain, [errand for held in load.values() for errand in held]
        wait = min(WAIT_SECONDS, leader.deadline.left)
        is_all_waiting = all(errand.state is State.ACCEPTED for errand in errands)
        briefing = await consult(chain, self._outbox, errands, wait if is_all_waiting else 0)
        ready = [
            (call, each)
            for call, held in load.items()
            for each in self._ready(call, held, briefing)
        ]
        worthwhile = worth_signing(chain, ready, briefing)
        if stopped := [errand for errand in errands if errand.state is State.STOPPED]:
            close_if_dead(self._outbox, stopped, briefing)
        with self._lock:  # A caller that gives up must know whether anything was signed for it.
            wanted = [errand for call, errand in worthwhile if not call.has_ended]
            signed = self._sign(chain, wanted, briefing)
        if signed:
            is_awaited = any(call.wait for call in load) or not briefing.paused
            await self._send(chain, signed, wait if is_awaited else 0)
        return briefing

    def _ready(
        self, call: Call, errands: Sequence[Errand], briefing: wire.Briefing
    ) -> list[Errand]:
        for errand in errands:
            errand.clash = _clash_of(call.chain, errand, briefing)
        ready = [each for each in errands if each.state is State.READY and not each.clash]
        if call.is_closing:
            for errand in ready:
                if not (errand.origin or errand.tended_until_ms):  # Left to a rerun, or that call.
                    errand.take(News.DEAD_END)
            return []
        try:
            if ready and call.guard:
                call.guard(briefing)
        except LullError as error:
            call.trouble, call.has_ended = error, True
            return []
        return ready

    def _sign(
        self, chain: BoundChain, ready: Sequence[Errand], briefing: wire.Briefing
    ) -> dict[Errand, Transaction]:
        signed: dict[Errand, Transaction] = {}
        size = 0
        # At random, so that no two senders sign the same bytes and each take them for its own.
        spread_ms = round(chain.runtime.between(0, _EXPIRY_SPREAD_MS))
        usual_ms = briefing.time_ms + ATTEMPT_LIFETIME_MS - spread_ms
        for nonce, errand in enumerate(ready, briefing.next_nonce):
            # A row expires with its lease, so that one which comes too late fails for free.
            fence = errand.fence if errand.origin else None
            lease = briefing.leases.get(fence.resource) if fence else None
            expires_ms = lease.expires_ms - 1 if lease else usual_ms
            transaction = sign_transaction(self._key, chain.id, nonce, expires_ms, errand.body)
            if (size := size + len(transaction.raw) + 3) > self._batch_bytes and signed:
                break
            errand.add_attempt(transaction)
            signed[errand] = transaction
        return signed

    async def _send(
        self, chain: BoundChain, signed: Mapping[Errand, Transaction], wait: float
    ) -> None:
        raws = [transaction.raw for transaction in signed.values()]
        try:
            pinned = await chain.pins.read()
            await self._outbox.record([errand for errand in signed if errand.is_payment])
            answers, evidence = await chain.api.submit_for_evidence(raws, wait, pinned.sizes)
        except NoReply:
            raise
        except (LullError, OSError):
            for errand in signed:
                errand.end_attempt("unsent")
                errand.hear("unreachable")
            raise
        is_too_large = len(raws) > 1 and reason_of(answers[0]) == "too_large"
        if is_too_large:  # For a proxy on the way.
            self._batch_bytes = sum(map(len, raws)) // 2
        claims = {}
        for (errand, transaction), answer in zip(signed.items(), answers, strict=True):
            if isinstance(answer, wire.Problem):
                if answer.code in REFUSED_FOR_GOOD:
                    errand.end_attempt("refused")
                errand.hear("batch_too_large" if is_too_large else answer.code)
                continue
            answer.hash = transaction.hash.hex()
            errand.hear(reason_of(answer), answer)
            if answer.state == "final" and answer.permanent:  # The evidence shows failures too.
                claims[errand] = Claim(answer, transaction.raw)
        await prove(chain, list(claims.values()), (pinned, evidence) if evidence else None)
        for errand, claim in claims.items():
            if claim.receipt.outcome == Outcome.OK:
                errand.take(News.PROVED)


def _clash_of(chain: BoundChain, errand: Errand, briefing: wire.Briefing) -> KeyInUse | None:
    if not errand.attempts or errand.own or errand.origin or errand.is_settled:
        return None
    for attempt in live_attempts(errand.attempts, briefing):
        other = attempt.body
        if isinstance(other, Debit) and not is_repeat(other, errand.body):
            what = "hold" if isinstance(other, Hold) else "payment"
            to = "" if isinstance(other, Split) else f" to {format_address(other.to)}"
            return KeyInUse(
                f"The key {errand.key} belongs to a {what} of "
                f"{chain.coins(other.amount):f}{to}, which is not known yet. Use a new key.",
                key=errand.key,
            )
    return None
