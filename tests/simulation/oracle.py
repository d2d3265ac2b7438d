"""Checks the history of calls against the blocks. It knows the wallet's promises, not its code."""

from itertools import pairwise

from chain.address import format_address
from chain.transaction import Cancel, Debit, Hold, Settle, Split
from tests.simulation.books import FEE, is_same_order, legs_of, slot_of
from wallet import Holding, LullError, NotKnownYet, NotPaid

_SHORT = ("insufficient_funds", "fee_unaffordable")
_SIGN_ANEW = ("nonce_too_low", "nonce_too_high", "expired")
_FENCE_FAILURES = ("no_lease", "stale_token", "unknown_token", "lease_ended")
_SETTLE_FAILURES = ("no_hold", "hold_expired", "not_payee", "over_hold")


def check_history(history):
    """Raises `AssertionError` at the first broken promise. Every call must have ended."""
    oracle = _Oracle(history)
    for call in history.calls:
        try:
            oracle.check(call)
        except AssertionError as error:
            error.add_note(f"It is {call}, which ended in {call.verdict!r}.")
            raise
    for slot, result in history.row_results:
        oracle.check_row(slot, result)


def check_is_no_false_accusation(process, error):
    is_accused = error.code in ("check_failed", "forked", "went_back") or "false" in str(error)
    assert process.was_lied_to or not is_accused, "an honest node's proof was refused"
    # A node that misreports what a run has paid stops that run, which is safe.
    is_file_blamed = error.code == "file_changed"
    assert process.was_lied_to or not is_file_blamed, "a file that is the same was called changed"


class _Oracle:
    def __init__(self, history):
        self._history, self._books = history, history.books
        self._left = {at: each for call in history.calls for at, each in call.left.items()}

    def check(self, call):
        verdict = call.verdict
        self._check_asked(call)
        self._check_attempts(call)
        if verdict is None:
            return
        if isinstance(verdict, LullError):
            self._check_error(call, verdict)
        elif call.kind == "submit":
            self._check_submit_result(call, verdict)
        elif call.kind == "cancel":
            self._check_cancel(call, verdict)
        elif call.kind == "change":
            assert call.order in self._books.changes, "a change was called made, and was not"
        elif call.kind == "lease":
            assert verdict.token == self._books.tokens.get(verdict.lease_id), "a false lease"
        elif call.kind == "return":
            self._check_returned(call, verdict)
        elif call.kind == "accept":
            self._check_accepted(call, verdict)
        elif verdict.state in ("pending", "included"):
            attempt = self._left.get(verdict.hash)
            assert attempt and is_same_order(attempt.body, call.order), "accepted, but not sent"
        else:
            self._check_paid(call, verdict)

    def check_row(self, slot, result):
        if result.state == "parked":
            assert result.reason not in _FENCE_FAILURES, "a row was parked for its run's fence"
            return
        effect = self._books.effects.get(slot)
        assert effect and effect.place == (result.hash, result.height, result.time_ms), (
            "a row's result is not what its key holds"
        )
        assert isinstance(effect.body, Cancel) == (result.state == "cancelled")

    def _check_asked(self, call):
        """Each transaction that a wallet sends was asked for by the call that sent it."""
        for attempt in call.sent.values():
            what = type(attempt.body).__name__
            is_asked = call.kind != "sign" and call.is_about(attempt)
            assert is_asked, f"it sent a {what} that nobody had asked for"

    def _check_attempts(self, call):
        if call.kind == "pay":
            # A call that joins another home's attempt signs a twin of it, which it never sends.
            for first, second in pairwise(call.signed):
                is_unanswered = first in call.left and first not in self._history.answered
                assert not (is_unanswered and second in call.left), "it signed anew after silence"
            is_hopeless = getattr(call.order, "amount", 0) > self._books.supply
            may_send_it = self._history.is_restored or call.process.is_stateless
            if is_hopeless and call.left and not may_send_it:
                others = (each for each in self._calls_of_its_home(call) if each is not call)
                assert self._attempts(call, others, "signed"), "a hopeless payment was sent"
        for attempt in call.left.values():
            fence = getattr(attempt.body, "fence", None)
            if fence and call.kind == "payout":
                leases = (at.leases[attempt.sender, fence.resource] for at in self._held(attempt))
                end_ms = max(end_ms for token, end_ms in leases if token == fence.token)
                assert attempt.expires_ms < end_ms, "a row outlives its lease"

    def _held(self, attempt):
        name = attempt.sender, attempt.body.fence.resource
        return (moment for moment in self._books.moments if name in moment.leases)

    def _check_paid(self, call, told):
        effect = self._books.effect_at(call.slot, call.ended.height)
        assert effect, "it was called paid, and its key was free"
        is_its_order = call.kind == "look_up" or is_same_order(effect.body, call.order)
        assert is_its_order, "it was called paid, and its key holds another order"
        _, payer, key = call.slot
        placed = self._books.effects["key", payer, key]
        if call.kind == "look_up" and isinstance(effect.body, Hold):
            effect = self._books.effect_at(("hold", payer, key), call.ended.height)
            assert effect and effect.body.amount, "a hold was called paid, with nothing taken"
        assert (told.hash, told.height, told.time_ms) == effect.place, "the wrong hash or block"
        assert told.key == key, "the wrong key"
        if isinstance(told, Holding):
            self._check_holding(call, told, effect)
        else:
            self._check_receipt(told, effect.body, placed)
        if call.kind == "pay":
            is_repeat = told.already_placed if isinstance(told, Holding) else told.already_paid
            assert is_repeat == (told.hash not in call.signed), "it mistook which call had paid"

    def _check_receipt(self, told, body, placed):
        if isinstance(body, Settle):
            legs = {placed.body.to: body.amount} if body.amount else {}
        else:
            legs = legs_of(body)
            assert told.memo == body.memo, "the wrong memo"
        legs = {format_address(to): amount for to, amount in legs.items()}
        assert (told.legs, told.amount) == (legs, body.amount), "the wrong amount or recipient"
        assert isinstance(body, Split) or not legs or told.to in legs, "the wrong recipient"
        assert told.sender == format_address(placed.transaction.sender), "the wrong sender"
        assert (told.state, told.outcome, told.fee) == ("final", "ok", FEE)

    def _check_holding(self, call, told, effect):
        hold, slot = effect.body, ("hold", *call.slot[1:])
        terms = format_address(hold.to), hold.amount, effect.time_ms + hold.ttl_ms
        assert (told.payee, told.held, told.end_ms) == terms, "the wrong terms of a hold"
        if told.state == "settled":
            settled = self._books.effect_at(slot, call.ended.height)
            assert settled and settled.body.amount == told.taken, "the wrong amount taken"
        elif not call.process.was_lied_to:
            assert not self._books.effect_at(slot, call.began.height), "a settled hold looks open"

    def _check_cancel(self, call, told):
        effect = self._books.effect_at(call.slot, call.ended.height)
        assert effect and effect.place == (told.hash, told.height, told.time_ms), "a false cancel"
        assert isinstance(effect.body, Cancel) == (told.state == "cancelled"), "a false cancel"

    def _check_returned(self, call, holds):
        assert len({each.key for each in holds}) == len(holds), "a hold was returned twice"
        for told in holds:
            settle = self._books.effect_at(("hold", call.sender, told.key), call.ended.height)
            assert settle and not settle.body.amount, "a hold was falsely called returned"
            hold = self._books.effects["key", call.sender, told.key].body
            terms = format_address(hold.to), hold.amount
            assert (told.payee, told.held) == terms, "the wrong terms of a hold"

    def _check_accepted(self, call, losses):
        if not (self._history.is_restored or call.process.was_lied_to):
            assert not (losses.queued or losses.overtaken), "it found losses, with no restore"
            assert not losses.was_restored, "it spoke of a restore, and there was none"

    def _check_submit_result(self, call, told):
        outcome, height = self._books.permanent.get(told.transaction.hash.hex(), (None, 0))
        if told.verdict == "ok":
            assert (outcome, height) == ("ok", told.answer.height), "bytes were falsely called paid"

    def _check_error(self, call, error):
        was_lied_to = call.process.was_lied_to
        check_is_no_false_accusation(call.process, error)
        if call.kind not in ("pay", "look_up"):
            assert not (call.is_calm and error.retryable), "it did not finish after the faults"
        elif isinstance(error, NotPaid):
            self._check_not_paid(call, error)
            if call.kind == "pay" and not was_lied_to:
                self._check_cause(call, error)
        elif isinstance(error, NotKnownYet):
            assert not call.is_calm or self._may_stay_in_doubt(call), (
                "it stayed in doubt after the faults"
            )
        else:
            assert not call.left, "bytes left, and it said that nothing was sent"
            assert not (call.is_calm and error.retryable), "it did not finish after the faults"
            earlier = self._attempts(call, self._remembered_by(call), "left")
            is_alive = any(self._books.can_pay_after(at, call.ended.height) for at in earlier)
            assert not is_alive, "an error hid that an earlier call may yet pay"

    def _check_not_paid(self, call, error):
        """At some moment of the call, the order was unpaid and no attempt that it speaks for lived.

        It speaks for this call, and for the calls of its home that ended before it began. That of a
        stateless client speaks for every replica, unless a proxy refused what it would refuse all.
        """
        books, slot, order = self._books, call.slot, call.order
        effect = books.effects.get(slot)
        if call.kind == "look_up" and effect and isinstance(effect.body, Hold):
            settled = books.effects.get(("hold", *slot[1:]))
            if error.code in ("hold_settled", "hold_expired"):
                assert not (settled and settled.body.amount), "not paid, and its hold has paid"
                final_ms = books.moments[call.ended.height].time_ms
                has_ended = settled or effect.time_ms + effect.body.ttl_ms <= final_ms
                assert has_ended, "not paid, and no final block had ended its hold"
                return
        is_refused = error.code == "too_large"
        earlier = self._remembered_by(call) if is_refused else self._history.earlier_calls(call)
        attempts = self._attempts(call, [call, *earlier], "left")
        last = call.ended.height
        has_paid = effect and not isinstance(effect.body, Cancel)
        if has_paid and (call.kind == "look_up" or is_same_order(effect.body, order)):
            assert effect.transaction.hash not in {each.hash for each in attempts}, (
                "not paid, and its own attempt paid"
            )
            last = min(last, effect.height - 1)
        assert call.began.height <= last, "not paid, and it had been paid before the call"
        is_alive = any(books.can_pay_after(each, last) for each in attempts)
        assert not is_alive, "not paid, while an attempt that it speaks for was alive"

    def _check_cause(self, call, error):
        """The code of `NotPaid` is true of this call, and not of another's attempt."""
        books, code = self._books, error.code
        own = {books.permanent[each][0] for each in call.left if each in books.permanent}
        effect = books.effect_at(call.slot, call.ended.height)
        is_late = call.ended.seconds - call.began.seconds >= call.timeout - 1e-6
        assert not error.receipt or error.receipt.hash in call.signed, "another call's receipt"
        if code in ("key_conflict", "key_cancelled", "hold_settled"):
            is_true = effect and isinstance(effect.body, Cancel) == (code == "key_cancelled")
        elif code in _SHORT:
            is_true = own & {"insufficient_funds", "fee_unpaid"} or self._was_short(call)
        elif code in _FENCE_FAILURES:
            is_true = code in own
        elif code in _SETTLE_FAILURES:
            is_true = isinstance(call.order, Settle)
        elif code == "not_authorized":
            heights = range(call.began.height + 1, call.ended.height + 3)  # Up to the tip.
            is_true = call.left and any(each in heights for each in books.change_heights)
        elif code == "too_large":
            is_true = call.process.was_refused
        elif code in _SIGN_ANEW:  # It must have had no chance to sign anew.
            is_true = is_late or call.process.was_refused
        else:
            is_true = is_late and code in ("timeout", "attempts_dead", "pool_full")
        assert is_true, f"{code} is not why it was not paid"

    def _was_short(self, call):
        cost = FEE + (call.order.amount if isinstance(call.order, Debit) else 0)
        moments = self._books.moments[call.began.height : call.ended.height + 1]
        return any(each.balances.get(call.sender, 0) < cost for each in moments)

    def _may_stay_in_doubt(self, call):
        """Whether a call that met no fault, and ran alone, has a reason to give no verdict."""
        books, earlier = self._books, self._history.earlier_calls(call)
        signed = self._attempts(call, [call, *earlier], "signed")
        alive = [each for each in signed if books.can_pay_after(each, call.ended.height)]
        effect = books.effect_at(call.slot, call.began.height)
        if effect:
            return call.kind == "look_up" and isinstance(effect.body, Hold)
        if self._history.is_restored:  # A person must decide on what was in doubt then.
            return True
        if signed and any(each.kind == "accept" for each in earlier):  # Likewise.
            return True
        if call.kind == "look_up" and call.process.is_stateless:
            return True
        if call.kind == "look_up":
            # A home that was once told "paid" never says "not paid" from its record alone.
            lied_to = (each for each in earlier if each.process.was_lied_to)
            is_on_record = self._attempts(call, earlier, "left")
            return alive or not is_on_record or self._attempts(call, lied_to, "left")
        has_account = call.sender in books.moments[call.began.height].balances
        return any(each.version == 1 or not has_account for each in alive)

    def _remembered_by(self, call):
        """Returns the earlier calls of which its journal has a record."""
        earlier, process = self._history.earlier_calls(call), call.process
        return [each for each in earlier if each.process is process or not process.is_stateless]

    def _calls_of_its_home(self, call):
        return [each for each in self._history.calls if each.process.home == call.process.home]

    def _attempts(self, call, calls, which):
        """Returns what these calls have "signed", or what has "left", to pay under a call's key."""
        sender, slot = call.sender, call.slot
        return [
            attempt
            for each in calls
            for attempt in getattr(each, which).values()
            if attempt.sender == sender and slot_of(sender, attempt.body) == slot
            if isinstance(attempt.body, Debit | Settle)
        ]
