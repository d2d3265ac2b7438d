"""The faults that the simulation must catch. Each breaks one rule, by wrapping one function.

A plant names its function directly, so a rename that misses this file fails at its import.
"""

import os
from types import SimpleNamespace
from unittest.mock import patch

from msgspec.structs import replace

from chain import authority, execution
from chain.address import format_address
from chain.moves import moves_of
from chain.outcome import FENCE_FAILURES, Outcome
from chain.proofs import receipts
from chain.transaction import parse_transaction, sign_transaction
from node.http import cursors
from node.store.chain_store import Store
from tests.simulation.planting import Plant
from tests.support.signing import stranger
from wallet.journal.lines import line_of
from wallet.journal.log import Log
from wallet.journal.on_disk import FileJournal
from wallet.journal.records import FOUND
from wallet.orders import refunds
from wallet.review import queue, replay, restores
from wallet.send import (
    endings,
    preflight,
    preparing,
    reading,
    report,
    results,
    ruling_out,
    trip,
    vetoes,
)
from wallet.send.instruction import Instruction, is_effect_of, is_safeguard
from wallet.send.policy import Covers
from wallet.send.progress import Progress
from wallet.send.reasons import Refusal, Stage
from wallet.send.states import State
from wallet.send.verdict import Failed, Made
from wallet.trust import pins, proving

PLANTS = []


def plant(target, symptom, seed):
    def register(fault):
        PLANTS.append(Plant(target, fault, symptom, seed))

    return register


# Proofs and receipts


@plant(proving.prove, "it was called paid, and its key was free", seed=27)
async def ask_for_no_proofs(real, *arguments):
    pass


@plant(proving.check_pinned, "it was called paid, and its key was free", seed=22)
def skip_the_path_to_the_checkpoint(real, *arguments):
    pass


@plant(pins.Pins.advance, "it was called paid, and its key was free", seed=27)
async def skip_the_checkpoint_s_signature(real, self, pinned, head, *rest):
    offered = self.check(pinned, head)
    try:
        return await real(self, pinned, head, *rest)
    except pins.CheckFailed:
        return offered


@plant(proving._leaf, "it was called paid, and its key was free", seed=28)
def take_any_sender_s_effect(real, chain, claim, entry, *rest):
    if claim.effect and entry.transaction:
        sender = format_address(parse_transaction(bytes.fromhex(entry.transaction)).sender)
        claim = replace(claim, effect=(sender, claim.effect[1]))
    return real(chain, claim, entry, *rest)


@plant(proving._past_signers, "it was called paid, and its key was free", seed=32)
def take_another_account_s_change_of_signers(real, changes, account, chain_id):
    def as_its_own(*arguments):
        return replace(check(*arguments), sender=account)

    check = receipts.check_transaction
    with patch.object(receipts, "check_transaction", as_its_own):
        return receipts.check_changes(changes, account, chain_id)  # The real one would remember it.


@plant(pins.Pins.check, "a node that went back passed an audit", seed=1)
def check_only_the_first_pin(real, self, pinned, *rest):
    return real(self, replace(pinned, checkpoints=dict([*pinned.checkpoints.items()][:1])), *rest)


@plant(is_effect_of, "its key holds another order", seed=1)
def take_any_paid_effect_for_this_order_s(real, body, effect):
    return real(body, effect) or (effect.state == "paid" and hasattr(body, "to"))


@plant(Progress.verdict, "the wrong hash", seed=13)
def give_a_receipt_the_hash_of_this_call_s_attempt(real, progress, *arguments):
    verdict = real(progress, *arguments)
    if isinstance(verdict, Made) and verdict.instruction.moves_coins and progress.own:
        return replace(verdict, receipt=replace(verdict.receipt, hash=[*progress.own][-1]))
    return verdict


@plant(results.receipt_of, "the wrong amount", seed=1)
def add_the_fee_to_a_receipt_s_amount(real, *arguments):
    receipt = real(*arguments)
    return replace(receipt, amount=receipt.amount + (receipt.fee or 0))


@plant(results.receipt_of, "the wrong recipient", seed=1)
def give_a_receipt_another_recipient(real, *arguments):
    return replace(real(*arguments), to=stranger(0))


# Read, sign, submit and act


@plant(Instruction.effect_in, "not paid, and it had been paid", seed=2)
def ignore_a_key_that_is_taken(real, *arguments):
    return None


@plant(Instruction.nonce_in, "it stayed in doubt", seed=11)
def ignore_the_key_s_nonce(real, payment, briefing):
    # A payout would go on trying for twenty minutes, which is slow to simulate.
    return real(payment, briefing) if payment.origin else 0


@plant(FileJournal.append_synced, "not paid, while an attempt", seed=11)
async def send_before_the_sync(real, journal, lines):
    await journal.runtime.offload(lambda: journal.append(lines))


@plant(Log.append, "did not sync just once", seed=9)
def sync_each_outcome(real, log, data, is_synced):
    return real(log, data, True)


@plant(Log.append, "not paid, while an attempt", seed=22)
def count_a_short_write_as_whole(real, *arguments, **options):
    write = os.write
    with patch.object(os, "write", lambda file, data: max(write(file, data), len(data))):
        return real(*arguments, **options)


@plant(Log.flush, "close left an outcome unsynced", seed=9)
def close_without_a_sync(real, log):
    pass


@plant(trip.make_trip, "it signed anew after silence", seed=3)
async def sign_anew_after_silence(real, chain, signer, batch, *rest):
    for progress in batch:
        if progress.reason is Stage.REPLY_LOST:
            progress.attempt = None
    await real(chain, signer, batch, *rest)


@plant(Progress.on_receipt, "an attempt's failure hid that its key had paid", seed=13)
def fail_without_reading_again(real, progress, receipt, **options):
    real(progress, receipt, **options)
    has_failed = receipt.permanent and receipt.is_settled and not progress.is_over
    if has_failed and progress.instruction.moves_coins:
        progress.state = State.FAILED


@plant(Progress.on_receipt, "a lost race for a nonce ended a payment", seed=12)
def stop_at_a_lost_race_for_the_nonce(real, progress, receipt, **options):
    real(progress, receipt, **options)
    if progress.instruction.moves_coins and progress.reason is Outcome.NONCE_TOO_LOW:
        progress.state = State.STOPPING


@plant(Progress.on_refusal, "a refusal that any copy would meet", seed=19)
def doubt_a_refusal_of_any_copy(real, progress, reason):
    real(progress, reason)
    progress.has_lost_attempts |= reason is Refusal.TOO_LARGE


@plant(Progress.on_receipt, "not paid, while an attempt", seed=14)
def take_dropped_bytes_for_dead(real, progress, receipt, **options):
    real(progress, receipt, **options)
    if progress.instruction.moves_coins and receipt.state == "dropped":
        progress.state = State.FAILED


# What "not paid" takes


@plant(ruling_out.is_dead, "not paid, while an attempt", seed=11)
def take_silence_for_failure(real, *arguments):
    return True


@plant(trip._load_attempts, "not paid, while an attempt", seed=11)
def skip_the_look_at_the_journal(real, *arguments):
    pass


@plant(reading.read, "not paid, and its own attempt paid", seed=17)
async def look_at_the_journal_after_the_read(real, chain, batch, *rest):
    briefing = await real(chain, batch, *rest)
    doomed = [each for each in batch if each.state is State.DOOMED and not each.own]
    for progress in doomed:
        progress.attempts = {}
    trip._load_attempts(chain, doomed)
    return briefing


@plant(preflight.preflight, "not paid, while an attempt", seed=25)
def overlook_the_other_replicas(real, chain, batch, briefing):
    for progress in batch:
        if progress.policy.covers is Covers.NONCE:
            progress.policy = replace(progress.policy, covers=Covers.JOURNAL)
    return real(chain, batch, briefing)


@plant(ruling_out.is_dead, "not paid, while an attempt", seed=31)
def overlook_version_1_bytes(real, attempt, *rest):
    return attempt.version == 1 or real(attempt, *rest)


@plant(ruling_out.is_dead, "it stayed in doubt", seed=15)
def overlook_expiry(real, attempt, payment, briefing):
    return real(attempt, payment, replace(briefing, final_time_ms=0))


@plant(ruling_out.is_dead, "not paid, while an attempt", seed=23)
def judge_expiry_by_the_node_s_clock(real, attempt, payment, briefing):
    return real(attempt, payment, replace(briefing, final_time_ms=briefing.time_ms))


@plant(results.result_of, "no final block had ended its hold", seed=24)
def judge_a_hold_s_end_by_the_node_s_clock(real, chain, made):
    now = made.briefing and replace(made.briefing, final_time_ms=made.briefing.time_ms)
    return real(chain, replace(made, briefing=now))


# A balance that runs out


@plant(preflight.preflight, "a hopeless payment was sent", seed=12)
def send_what_the_balance_cannot_cover(real, chain, payments, briefing):
    return real(chain, payments, replace(briefing, balance=str(10**9)))


@plant(endings.record_undecided, "refused unsent left a record", seed=20)
def record_a_payment_that_was_refused_unsent(real, journal, verdicts):
    def with_an_attempt(failed):
        return replace(failed, dead=failed.dead or [bytes(32).hex()])

    real(journal, [with_an_attempt(at) if isinstance(at, Failed) else at for at in verdicts])


@plant(preflight._is_failure_needed, "it stayed in doubt", seed=9)
def leave_a_live_attempt_alive(real, progress, briefing):
    return progress.policy.covers is Covers.NONCE and real(progress, briefing)


@plant(report.code_of, "fee_unpaid is not why", seed=9)
def show_fee_unpaid_to_the_caller(real, verdict):
    return "fee_unpaid" if verdict.reason is Outcome.FEE_UNPAID else real(verdict)


# Refunds


@plant(refunds._amounts_of, "more was refunded than had been paid", seed=43)
def overlook_what_earlier_parts_have_refunded(real, effects):
    return dict.fromkeys(real(effects), 0)


# Payouts


@plant(sign_transaction, "a row outlives its lease", seed=16)
def let_a_row_outlive_its_lease(real, key, chain_id, nonce, expires_ms, body, *rest):
    longer_ms = 600_000 if getattr(body, "fence", None) else 0
    return real(key, chain_id, nonce, expires_ms + longer_ms, body, *rest)


@plant(ruling_out.is_dead, "it stayed in doubt", seed=15)
def take_a_fenced_out_attempt_for_alive(real, attempt, payment, briefing):
    return real(attempt, payment, replace(briefing, leases={}))


@plant(Progress.on_receipt, "a row was parked for its run's fence", seed=16)
def blame_a_row_for_its_run_s_fence(real, progress, receipt, **options):
    real(progress, receipt, **options)
    if progress.instruction.origin and progress.reason in FENCE_FAILURES:
        progress.state = State.STOPPING


# Repeats, batches and shared trips


@plant(preflight._equal_attempt, "a repeat did not name", seed=44)
def overlook_the_attempt_that_is_on_its_way(real, *arguments):
    return None


@plant(preparing.check_keys, "two orders under one key", seed=21)
async def allow_two_orders_under_one_key(real, *arguments):
    pass


@plant(trip.make_trip, "it was called paid", seed=48)
async def give_a_whole_trip_its_leader_s_verdict(real, chain, signer, batch, *rest):
    await real(chain, signer, batch, *rest)
    leader, *others = batch
    for progress in others if leader.state is State.MADE and not leader.instruction.origin else ():
        if progress.instruction.moves_coins and progress.state is not State.MADE:
            progress.state, progress.receipt = State.MADE, leader.receipt


@plant(pins._checkpoints_in, "a home's pins have no bound", seed=26)
def keep_any_number_of_pins(real, *arguments):
    class Uncounted(dict):
        """Pins that seem to be few, to both of the checks against the bound."""

        def __len__(self):
            return min(2, super().__len__())

        def keys(self):
            return set()

    return Uncounted(real(*arguments))


# Restores


@plant(endings.made_line, "was lost in a restore, and not listed", seed=0)
def keep_no_record_of_what_paid(real, instruction, *rest):
    return (
        line_of("closed", instruction.id) if instruction.moves_coins else real(instruction, *rest)
    )


@plant(FileJournal.scan, "was lost in a restore, and not listed", seed=1)
def overlook_what_a_later_look_found_paid(real, *arguments):
    return (line for line in real(*arguments) if line.kind != FOUND)


@plant(vetoes._cancel_refusals, "it paid a key whose cancel was in the queue", seed=110)
def pay_a_key_whose_cancel_is_queued(real, *arguments):
    return {}


@plant(vetoes.close_changes_in_force, "it paid with a change in the queue", seed=40)
def pay_while_a_change_is_queued(real, *arguments):
    real(*arguments)
    return []


@plant(replay.make_again, "that nobody had asked for", seed=2)
async def replay_the_whole_queue(real, chain, keys, entries, timeout):
    ours = [each for each in queue.queued(chain.journal) if each.instruction.sender in keys]
    return await real(chain, keys, [each for each in ours if each.loss], timeout)


@plant(restores._lacking_doubts, "a Cancel may be lost, and is not listed", seed=76)
async def forget_a_cancel_that_was_only_signed(real, *arguments, **options):
    doubts = await real(*arguments, **options)
    return [each for each in doubts if not is_safeguard(each.instruction.body)]


@plant(Progress.verdict, "may be lost, and is not listed", seed=5)
def take_a_second_copy_s_refusal_for_the_end(real, progress, *arguments):
    progress.was_repeated = False
    return real(progress, *arguments)


@plant(replay.obstacle_to, "a replay undid a newer change of signers", seed=108)
async def replay_a_change_over_a_newer_one(real, chain, entry, *rest):
    from_now = replace(entry.parked, time_ms=2**62)
    return await real(chain, replace(entry, parked=from_now), *rest)


@plant(replay._Replay.make_in_order, "a replay changed the order", seed=138)
async def replay_the_newest_first(real, self):
    for own in self._queues.values():
        own.reverse()
    return await real(self)


@plant(cursors.position_of, "the shop's books are wrong", seed=1)
def take_any_cursor(real, store, cursor):
    return cursor and int(cursor.split("-")[0])


# The chain's own rules


@plant(execution._fence_failure, "a stale fencing token wrote", seed=16)
def ignore_fences(real, *arguments):
    return None


@plant(authority.is_authorized, "where not_authorized was due", seed=11)
def let_any_key_approve(real, *arguments):
    return True


@plant(authority.is_authorized, "where not_authorized was due", seed=16)
def count_new_keys_towards_need(real, transaction, signers):
    keys = {*signers.keys, *authority.new_keys(transaction)}
    return real(transaction, SimpleNamespace(need=signers.need, keys=keys))


@plant(Store.signers, "where not_authorized was due", seed=6)
def forget_stored_signers(real, *arguments):
    return None


@plant(Store.effect, "UNIQUE constraint failed: effects", seed=13)
def forget_stored_keys(real, *arguments):
    return None


@plant(moves_of, "a balance is not what the rules give", seed=1)
def pay_only_the_first_leg(real, *arguments):
    return real(*arguments)[: 2 if arguments[1] else 1]
