"""Drills in which the node lies, each after it has set up what its lies need.

A dev chain proves nothing, so on one of those they do nothing.
"""

from contextlib import suppress
from functools import wraps

import trio
from msgspec import to_builtins
from msgspec.structs import replace

from chain.api import described
from chain.block import sign_block, transactions_tree
from chain.outcome import Outcome
from chain.tip import BadBlock
from chain.transaction import Settle, parse_transaction
from node.audit.replay import BrokenRule, transcript_of, verify_transcript
from tests.simulation import calls, lies
from tests.simulation.cast import BANK, PAYEE, PAYER, REPLICAS, THIEF, VALIDATOR
from tests.simulation.drills import HOME, ORDER, SHOP, just_ahead
from tests.simulation.liar import Liar
from tests.support.signing import approved, hold, signed, signers, transfer
from wallet import LullError

TIMEOUT = 0.2
LYING_DRILLS = []


def drill(script):
    @wraps(script)
    async def on_a_real_ledger(story):
        if not story.world.genesis.dev:
            await script(story)

    LYING_DRILLS.append(on_a_real_ledger)
    return script


@drill
async def a_node_calls_a_failed_attempt_paid(story):
    for forges in (False, True):
        await story.move(BANK, PAYER, 100)
        just_ahead(story, story.drain, 1)
        await _hear(story, lies.invent_success, calls.pay, ORDER, 10, forges_checkpoints=forges)


@drill
async def a_node_shows_true_payments_that_are_not_this_one(story):
    await story.submit(signed(story.world.genesis.chain_id, 0, ORDER, BANK, version=2))
    january = transfer(SHOP, ORDER.amount, key="january")
    await story.run(HOME, calls.pay, january, 10)
    for lie in (lies.show_another_sender_s_effect, lies.show_another_key_s_effect):
        await _hear(story, lie, calls.look_up, ORDER.key, TIMEOUT)
        await _hear(story, lie, calls.pay_batch, [ORDER, january], TIMEOUT)
    await _hear(story, lies.garble_effects, calls.accept)


@drill
async def a_node_lies_about_a_hold(story):
    await story.move(BANK, PAYEE, 10)
    await story.run(HOME, calls.pay, hold(PAYEE, 5, "short", ttl_ms=1), 10)
    await _hear(story, lies.invent_an_effect_once, calls.pay, hold(PAYEE, 5, "own"), TIMEOUT)
    await story.run(HOME, calls.pay, hold(PAYEE, 5, "drill", ttl_ms=600_000), 10)
    settle = Settle(PAYER.public, "drill", 3)
    for lie in (lies.change_details, lies.name_another_taker, lies.misstate_a_settled_hold):
        await _hear(story, lie, calls.pay, settle, TIMEOUT, account=PAYEE)
    for call in (calls.look_up, calls.cancel):
        await _hear(story, lies.misstate_a_settled_hold, call, "drill", TIMEOUT)
    lie = lies.pass_a_settle_for_an_effect
    await _hear(story, lie, calls.cancel, "drill", TIMEOUT, account=PAYEE)
    await _hear(story, lies.misstate_open_holds, calls.return_expired, TIMEOUT)


@drill
async def a_node_lies_about_a_refund(story):
    await story.move(BANK, PAYEE, 20)
    first, second = await story.move(BANK, PAYER, 10), await story.move(PAYEE, PAYER, 10)
    for lie in (lies.swap_the_refunded_payment, lies.garble_a_receipt_file):
        await _hear(story, lie, calls.refund, calls.Refund(first, 1, 9), TIMEOUT)
    for made in (calls.Refund(first, 1, 9), calls.Refund(second, 1, 1)):
        await story.run(HOME, calls.refund, made, 10)
    for lie in (lies.understate_refunds, lies.show_another_refund_s_parts):
        await _hear(story, lie, calls.refund, calls.Refund(first, 2, None), TIMEOUT)


@drill
async def a_node_lies_about_a_lease_and_a_payout(story):
    async def acquire(process, resource):
        async with calls.lease(process, resource, ttl=60, wait=False):
            await trio.lowlevel.checkpoint()

    await _hear(story, lies.change_a_token, acquire, "free")
    with story.world.process("there", PAYER) as process:
        async with calls.lease(process, "held", ttl=60):
            await _hear(story, lies.hide_a_lease, acquire, "held")
    await story.run(HOME, story.pay_file, (), "drill")
    await _hear(story, lies.invent_a_state_of_rows, story.pay_file, (), "drill")


@drill
async def the_validator_forges_a_payment(story):
    """It can sign any block, but it has no key of the payer's."""
    chain_id = story.world.genesis.chain_id

    def change(keys, approvers, account=PAYER, chain_id=chain_id):
        return approved(chain_id, 0, signers(1, *keys), approvers, account)

    granted = change([THIEF], [PAYER, THIEF])
    unsigned = parse_transaction(granted.raw.replace(granted.approvers[PAYER.public], bytes(64)))
    usurping = change([THIEF], [THIEF])
    co_signed = change([PAYER, THIEF], [THIEF, PAYER], account=THIEF)
    foreign = change([THIEF], [PAYER, THIEF], chain_id=bytes(32))
    payment = approved(chain_id, 0, ORDER, [THIEF], PAYER, version=2)
    for changes in ([], [unsigned], [usurping], [co_signed], [foreign]):

        def forge_a_payment(liar, answer, changes=changes):
            if ORDER.key in answer.asked_keys:
                place = liar.forge(payment, "ok", changes)
                effect = described.effect_of(payment, place["height"], place["time_ms"])
                answer.fields["effects"][ORDER.key] = to_builtins(effect)

        rogue = {"home": REPLICAS, "forges_checkpoints": True, "key": VALIDATOR}
        await _hear(story, forge_a_payment, calls.look_up, ORDER.key, TIMEOUT, **rogue)


@drill
async def the_validator_signs_a_block_that_breaks_the_rules(story):
    """It is the last of a transcript, so no later block gives it away."""
    honest = transcript_of(story.world.parts.ledger.store)
    blocks = [*honest.blocks]
    last = story.chance.choice([each for each in blocks if each.entries])
    header, (first, *others) = last.header, last.entries
    outcome = Outcome.INSUFFICIENT_FUNDS if first.outcome is Outcome.OK else Outcome.OK
    misreported = [replace(first, outcome=outcome), *others]
    root = transactions_tree(misreported).root
    false_fields = dict.fromkeys(
        ("chain_id", "parent", "transactions_root", "state_root"), bytes(32)
    )
    false_fields |= {"time_ms": 0, "state_size": header.state_size + 1, "transaction_count": 0}
    field = story.chance.choice([*false_fields])
    for false in (
        sign_block(THIEF, header, last.entries),
        sign_block(VALIDATOR, replace(header, transactions_root=root), misreported),
        sign_block(VALIDATOR, replace(header, **{field: false_fields[field]}), last.entries),
    ):
        ending_in_it = [*blocks[: header.height - 1], false]
        transcript = replace(honest, tip_height=header.height, blocks=ending_in_it)
        try:
            await verify_transcript(transcript, lambda *progress: None)
        except (BadBlock, BrokenRule) as fault:
            # If block 1 names another chain, nothing shows whether it or genesis is the false one.
            is_either = header.height == 1 and false.header.chain_id != header.chain_id
            blamed = 0 if is_either else header.height
            assert f"height {blamed}:" in str(fault), "a sound block was blamed"
        else:
            raise AssertionError("a block that breaks the rules was verified")


async def _hear(story, lie, call, *arguments, home=HOME, account=PAYER, **options):
    """Makes one call of a node that tells this lie."""
    world = story.world
    with world.staging("node lies"), world.process(home, account) as process, suppress(LullError):
        process.link.liar = Liar(world, process, lie, **options)
        await call(process, *arguments)
