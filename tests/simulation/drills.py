"""Short scripts for what a storm seldom brings about. One ends each story, in a much-used home.

The oracle checks their calls like any others, so a drill asserts only what the oracle cannot know.
"""

from contextlib import suppress

import trio
from msgspec.structs import replace

from tests.simulation import calls
from tests.simulation.liar import Liar
from tests.support.signing import key_of, signed, transfer
from wallet import KeyInUse, LullError, NotKnownYet, NotPaid, Receipt

PAYER, SHOP, BANK = map(key_of, ("payer", "shop", "bank"))
HOME = "here"
ORDER = transfer(SHOP, 5, key="drill")
HOPELESS = transfer(SHOP, 10**6, key="drill")
TIMEOUT = 10


async def a_send_syncs_once_and_close_syncs_the_rest(story):
    world = story.world
    with world.process(HOME, PAYER) as process:
        await calls.pay(process, transfer(SHOP, key="first"), TIMEOUT)
        before = world.disk.syncs
        await calls.pay(process, ORDER, TIMEOUT)
        assert world.disk.syncs == before + 1, "a send did not sync just once"
        await process.wallet.client.aclose()
    (log,) = (world.directory / HOME).glob("journal/*/log")
    assert not world.disk.unsynced_bytes(log), "close left an outcome unsynced"


async def a_refusal_of_any_copy_is_not_paid(story):
    with story.world.staging("proxy refuses"):
        verdict = await _pay(story)
    assert isinstance(verdict, NotPaid), "a refusal that any copy would meet left a doubt"


async def a_payment_that_is_refused_unsent_leaves_no_record(story):
    assert isinstance(await _pay(story, HOPELESS), NotPaid), "a hopeless payment left a doubt"
    verdict = await story.run(HOME, calls.look_up, ORDER.key, TIMEOUT)
    assert isinstance(verdict, NotKnownYet), "a payment that was refused unsent left a record"


async def two_orders_cannot_share_a_key_in_one_batch(story):
    verdicts = await story.run(HOME, calls.pay_batch, [ORDER, replace(ORDER, amount=1)], TIMEOUT)
    assert isinstance(verdicts[0], KeyInUse), "one batch had two orders under one key"


async def a_repeat_names_the_attempt_that_is_on_its_way(story):
    world = story.world
    if world.parts.dev:
        await world.serve("POST", "/v1/dev/pause", b"{}", "application/json")
        first, second = [await story.run(HOME, calls.pay, ORDER, TIMEOUT, False) for _ in range(2)]
        assert first.hash == second.hash, "a repeat did not name the attempt on its way"
        world.parts.dev.resume()
        await trio.sleep(1)


async def callers_who_share_a_trip_get_their_own_verdicts(story):
    with story.world.process(HOME, PAYER) as process:
        await process.wallet.client.chain()
        async with trio.open_nursery() as callers:
            for number, order in enumerate([ORDER, HOPELESS] * 4):
                callers.start_soon(calls.pay, process, replace(order, key=f"{number}"), TIMEOUT)


async def an_attempt_outlasts_a_power_cut(story):
    with story.world.process(HOME, PAYER) as process:
        await _lose_an_attempt(story, process)
        story.world.cut_power(HOME)
    await story.drain(0)
    await _pay(story)


async def another_attempt_s_failure_is_not_this_one_s(story):
    rival = signed(story.world.genesis.chain_id, 0, HOPELESS, PAYER, version=2)
    _just_ahead(story, story.submit, rival)
    assert isinstance(await _pay(story), Receipt), "a lost race for a nonce ended a payment"


async def a_failure_is_no_verdict_if_the_key_has_paid(story):
    file = await story.run("there", calls.sign_file, ORDER, 0, 600_000)
    _just_ahead(story, story.submit, file)
    assert isinstance(await _pay(story), Receipt), "an attempt's failure hid that its key had paid"


async def dropped_bytes_are_alive(story):
    _just_ahead(story, story.drain, 0)
    with story.world.staging("dropped"):
        await _pay(story)


async def a_fenced_out_attempt_is_dead(story):
    with story.world.process(HOME, PAYER) as process:
        async with process.wallet.lease("drill", ttl=60) as lease:
            await _lose_an_attempt(story, process, replace(ORDER, fence=lease.fence))
        await calls.look_up(process, ORDER.key, TIMEOUT)


async def a_run_loses_its_lease_just_ahead_of_its_rows(story):
    async def break_the_lease(attempt):
        if fence := getattr(attempt.body, "fence", None):
            story.world.on_attempt = None
            await story.break_lease(fence.resource)

    story.world.on_attempt = break_the_lease
    with suppress(LullError), story.world.process(HOME, PAYER) as process:
        await story.pay_file(process, name="drill")


async def an_earlier_attempt_pays_while_a_refusal_reads(story):
    """Another process then closes it in the journal, so only a look before the read can see it."""
    world, replies = story.world, []
    with world.process(HOME, PAYER) as process:
        (attempt,) = await _lose_an_attempt(story, process)
    await story.drain(1)

    async def pay_behind_the_second_read(target):
        replies.extend([target] if "/briefing" in target else [])
        if len(replies) == 2:
            world.on_reply = None
            await story.move(BANK, PAYER, 100)
            await story.submit(attempt)
            await story.run(HOME, calls.look_up, ORDER.key, TIMEOUT)

    world.on_reply = pay_behind_the_second_read
    await _pay(story)


async def a_node_calls_a_failed_attempt_paid(story):
    world = story.world
    for forges_checkpoints in () if world.genesis.dev else (False, True):
        await story.move(BANK, PAYER, 100)
        _just_ahead(story, story.drain, 1)
        with world.staging("node lies"), world.process(HOME, PAYER) as process:
            process.link.liar = Liar(world, process, Liar.invent_success, forges_checkpoints)
            await calls.pay(process, ORDER, TIMEOUT)


async def _pay(story, order=ORDER):
    return await story.run(HOME, calls.pay, order, TIMEOUT)


async def _lose_an_attempt(story, process, order=ORDER):
    """Returns the attempts, which have left the wallet and never reached the node."""
    with story.world.staging("attempt lost"):
        await calls.pay(process, order, 1)
    return process.calls[-1].left.values()


def _just_ahead(story, action, *arguments):
    """Has something happen once, just before the next signed bytes reach the node."""

    async def act(attempt):
        story.world.on_attempt = None
        await action(*arguments)

    story.world.on_attempt = act


DRILLS = (
    a_send_syncs_once_and_close_syncs_the_rest,
    a_node_calls_a_failed_attempt_paid,
    a_repeat_names_the_attempt_that_is_on_its_way,
    an_attempt_outlasts_a_power_cut,
    another_attempt_s_failure_is_not_this_one_s,
    a_failure_is_no_verdict_if_the_key_has_paid,
    dropped_bytes_are_alive,
    a_fenced_out_attempt_is_dead,
    a_run_loses_its_lease_just_ahead_of_its_rows,
    an_earlier_attempt_pays_while_a_refusal_reads,
    callers_who_share_a_trip_get_their_own_verdicts,
    a_refusal_of_any_copy_is_not_paid,
    a_payment_that_is_refused_unsent_leaves_no_record,
    two_orders_cannot_share_a_key_in_one_batch,
)
