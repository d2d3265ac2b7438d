"""The faults that the simulation must catch. Each breaks one rule, by wrapping one function.

A plant names its function directly, so a rename that misses this file fails at its import.
"""

import os
from types import SimpleNamespace
from unittest.mock import patch

from msgspec.structs import replace

from chain import authority, execution, proofs
from chain.address import format_address
from chain.moves import moves_of
from chain.outcome import FENCE_FAILURES
from chain.transaction import parse_transaction, sign_transaction
from node.http import cursors
from node.store.chain_store import Store
from tests.simulation.planting import Plant
from tests.support.signing import stranger
from wallet.delivery import endings, preflight, recorded, report, submit, verdict
from wallet.delivery.payment import Payment, State, is_effect_of
from wallet.journal import Journal
from wallet.journal.lines import line_of
from wallet.journal.log import Log
from wallet.journal.records import FAILED, FOUND, Failure
from wallet.orders import preparing, results
from wallet.trust import pins, proving

PLANTS = []


def plant(target, symptom, seed):
    def register(fault):
        PLANTS.append(Plant(target, fault, symptom, seed))

    return register


# Proofs and receipts


@plant(proving.prove, "it was called paid, and its key was free", seed=25)
async def ask_for_no_proofs(real, *arguments):
    pass


@plant(proving.check_pinned, "it was called paid, and its key was free", seed=22)
def skip_the_path_to_the_checkpoint(real, *arguments):
    pass


@plant(pins.Pins.advance, "it was called paid, and its key was free", seed=23)
async def skip_the_checkpoint_s_signature(real, self, pinned, head, *rest):
    offered = self.check(pinned, head)
    try:
        return await real(self, pinned, head, *rest)
    except pins.CheckFailed:
        return offered


@plant(proving._leaf, "it was called paid, and its key was free", seed=53)
def take_any_sender_s_effect(real, chain, claim, entry, *rest):
    if claim.effect and entry.transaction:
        sender = format_address(parse_transaction(bytes.fromhex(entry.transaction)).sender)
        claim = replace(claim, effect=(sender, claim.effect[1]))
    return real(chain, claim, entry, *rest)


@plant(proving._past_signers, "it was called paid, and its key was free", seed=28)
def take_another_account_s_change_of_signers(real, changes, account, chain_id):
    def as_its_own(*arguments):
        return replace(check(*arguments), sender=account)

    check = proofs.check_transaction
    with patch.object(proofs, "check_transaction", as_its_own):
        return proofs.check_changes(changes, account, chain_id)  # The real one would remember it.


@plant(pins.Pins.check, "a node that went back passed an audit", seed=0)
def check_only_the_first_pin(real, self, pinned, head):
    return real(self, replace(pinned, checkpoints=dict([*pinned.checkpoints.items()][:1])), head)


@plant(is_effect_of, "its key holds another order", seed=3)
def take_any_paid_effect_for_this_order_s(real, body, effect):
    return real(body, effect) or (effect.state == "paid" and hasattr(body, "to"))


@plant(results.receipt_of, "the wrong hash", seed=2)
def give_a_receipt_the_hash_of_this_call_s_attempt(real, chain, payment):
    receipt = real(chain, payment)
    return replace(receipt, hash=payment.last_hash or receipt.hash)


@plant(results.receipt_of, "the wrong amount", seed=1)
def add_the_fee_to_a_receipt_s_amount(real, *arguments):
    receipt = real(*arguments)
    return replace(receipt, amount=receipt.amount + (receipt.fee or 0))


@plant(results.receipt_of, "the wrong recipient", seed=1)
def give_a_receipt_another_recipient(real, *arguments):
    return replace(real(*arguments), to=stranger(0))


# Read, sign, submit and act


@plant(Payment.effect_in, "not paid, and it had been paid", seed=3)
def ignore_a_key_that_is_taken(real, *arguments):
    return None


@plant(Payment.nonce_in, "it stayed in doubt", seed=7)
def ignore_the_key_s_nonce(real, payment, briefing):
    # A payout would go on trying for twenty minutes, which is slow to simulate.
    return real(payment, briefing) if payment.origin else 0


@plant(Journal.append_synced, "not paid, while an attempt", seed=7)
async def send_before_the_sync(real, journal, lines):
    await journal.runtime.offload(lambda: journal.append(lines))


@plant(Log.append, "did not sync just once", seed=5)
def sync_each_outcome(real, log, data, is_synced):
    return real(log, data, True)


@plant(Log.append, "not paid, while an attempt", seed=18)
def count_a_short_write_as_whole(real, *arguments, **options):
    write = os.write
    with patch.object(os, "write", lambda file, data: max(write(file, data), len(data))):
        return real(*arguments, **options)


@plant(Log.flush, "close left an outcome unsynced", seed=5)
def close_without_a_sync(real, log):
    pass


@plant(submit.submit, "it signed anew after silence", seed=3)
async def sign_anew_after_silence(real, chain, key, payments, *rest):
    for payment in payments:
        if payment.reason == "reply_lost":
            payment.attempt = None
    await real(chain, key, payments, *rest)


@plant(Payment.on_receipt, "an attempt's failure hid that its key had paid", seed=9)
def fail_without_reading_again(real, payment, receipt, **options):
    real(payment, receipt, **options)
    if payment.moves_coins and receipt.permanent and receipt.is_settled and not payment.is_over:
        payment.transition(State.FAILED, receipt.outcome)


@plant(Payment.on_receipt, "a lost race for a nonce ended a payment", seed=8)
def stop_at_a_lost_race_for_the_nonce(real, payment, receipt, **options):
    real(payment, receipt, **options)
    if payment.moves_coins and receipt.is_settled and receipt.outcome == "nonce_too_low":
        payment.transition(State.STOPPING, receipt.outcome)


@plant(Payment.on_refusal, "a refusal that any copy would meet", seed=15)
def doubt_a_refusal_of_any_copy(real, payment, code):
    real(payment, code)
    payment.has_lost_attempts |= code == "too_large"


@plant(Payment.on_receipt, "not paid, while an attempt", seed=1)
def take_dropped_bytes_for_dead(real, payment, receipt, **options):
    real(payment, receipt, **options)
    if payment.moves_coins and receipt.state == "dropped":
        payment.transition(State.FAILED, receipt.outcome)


# What "not paid" takes


@plant(verdict.is_dead, "not paid, while an attempt", seed=7)
def take_silence_for_failure(real, *arguments):
    return True


@plant(recorded.load_attempts, "not paid, while an attempt", seed=7)
def skip_the_look_at_the_journal(real, *arguments):
    pass


@plant(verdict.read, "not paid, and its own attempt paid", seed=13)
async def look_at_the_journal_after_the_read(real, chain, payments, *rest):
    briefing = await real(chain, payments, *rest)
    refused = [each for each in payments if each.state is State.REFUSED and not each.own]
    for payment in refused:
        payment.attempts = {}
    recorded.load_attempts(chain.journal, refused)
    return briefing


@plant(verdict.is_dead, "not paid, while an attempt", seed=6)
def overlook_version_1_bytes(real, attempt, *rest):
    return attempt.version == 1 or real(attempt, *rest)


@plant(verdict.is_dead, "it stayed in doubt", seed=11)
def overlook_expiry(real, attempt, payment, briefing):
    return real(attempt, payment, replace(briefing, final_time_ms=0))


@plant(verdict.is_dead, "not paid, while an attempt", seed=19)
def judge_expiry_by_the_node_s_clock(real, attempt, payment, briefing):
    return real(attempt, payment, replace(briefing, final_time_ms=briefing.time_ms))


@plant(results.result_of, "no final block had ended its hold", seed=20)
def judge_a_hold_s_end_by_the_node_s_clock(real, chain, payment):
    if now := payment.briefing:
        payment.briefing = replace(now, final_time_ms=now.time_ms)
    return real(chain, payment)


# A balance that runs out


@plant(preflight.preflight, "a hopeless payment was sent", seed=2)
def send_what_the_balance_cannot_cover(real, chain, payments, briefing):
    return real(chain, payments, replace(briefing, balance=str(10**9)))


@plant(endings.record_endings, "refused unsent left a record", seed=16)
def record_a_payment_that_was_refused_unsent(real, journal, payments):
    real(journal, payments)
    for each in (each for each in payments if each.state is State.FAILED and each.moves_coins):
        failure = Failure(each.id, each.key, "not_paid", each.reason, 0)
        journal.append([line_of(FAILED, each.id, failure)])


@plant(preflight._would_kill_all_attempts, "it stayed in doubt", seed=7)
def leave_a_live_attempt_alive(real, *arguments):
    return False


@plant(report.code_of, "fee_unpaid is not why", seed=1)
def show_fee_unpaid_to_the_caller(real, payment):
    return payment.reason if payment.reason == "fee_unpaid" else real(payment)


# Payouts


@plant(sign_transaction, "a row outlives its lease", seed=6)
def let_a_row_outlive_its_lease(real, key, chain_id, nonce, expires_ms, body, *rest):
    longer_ms = 600_000 if getattr(body, "fence", None) else 0
    return real(key, chain_id, nonce, expires_ms + longer_ms, body, *rest)


@plant(verdict.is_dead, "it stayed in doubt", seed=11)
def take_a_fenced_out_attempt_for_alive(real, attempt, payment, briefing):
    return real(attempt, payment, replace(briefing, leases={}))


@plant(Payment.on_receipt, "a row was parked for its run's fence", seed=12)
def blame_a_row_for_its_run_s_fence(real, payment, receipt, **options):
    real(payment, receipt, **options)
    if payment.origin and receipt.is_settled and receipt.outcome in FENCE_FAILURES:
        payment.transition(State.STOPPING, receipt.outcome)


# Repeats, batches and shared trips


@plant(preflight._same_order_on_its_way, "a repeat did not name", seed=6)
def overlook_the_attempt_that_is_on_its_way(real, *arguments):
    return None


@plant(preparing.check_keys, "two orders under one key", seed=17)
async def allow_two_orders_under_one_key(real, *arguments):
    pass


@plant(submit.submit, "it was called paid", seed=37)
async def give_a_whole_trip_its_leader_s_verdict(real, chain, key, payments, *rest):
    await real(chain, key, payments, *rest)
    leader, *others = payments
    for payment in others if leader.state is State.DONE and not leader.origin else ():
        if payment.moves_coins and payment.state is not State.DONE:
            payment.state, payment.receipt = State.DONE, leader.receipt


# Restores


@plant(endings.record_endings, "was lost in a restore, and not listed", seed=2)
def keep_no_record_of_what_paid(real, journal, payments):
    paid = [each for each in payments if each.state is State.DONE and each.moves_coins]
    journal.append(endings.closed_lines(paid))
    real(journal, [each for each in payments if each not in paid])


@plant(Journal.scan, "was lost in a restore, and not listed", seed=1)
def overlook_what_a_later_look_found_paid(real, *arguments):
    return (line for line in real(*arguments) if line.kind != FOUND)


@plant(recorded.lost_cancels, "is no longer cancelled", seed=4)
def pay_before_cancelling_again(real, *arguments):
    return []


@plant(cursors.position_of, "the shop's books are wrong", seed=1)
def take_any_cursor(real, store, cursor):
    return cursor and int(cursor.split("-")[0])


# The chain's own rules


@plant(execution._fence_failure, "a stale fencing token wrote", seed=12)
def ignore_fences(real, *arguments):
    return None


@plant(authority.is_authorized, "where not_authorized was due", seed=6)
def let_any_key_approve(real, *arguments):
    return True


@plant(authority.is_authorized, "where not_authorized was due", seed=6)
def count_new_keys_towards_need(real, transaction, signers):
    keys = {*signers.keys, *authority.new_keys(transaction)}
    return real(transaction, SimpleNamespace(need=signers.need, keys=keys))


@plant(Store.signers, "where not_authorized was due", seed=11)
def forget_stored_signers(real, *arguments):
    return None


@plant(Store.effect, "UNIQUE constraint failed: effects", seed=2)
def forget_stored_keys(real, *arguments):
    return None


@plant(moves_of, "a balance is not what the rules give", seed=1)
def pay_only_the_first_leg(real, *arguments):
    return real(*arguments)[: 2 if arguments[1] else 1]
