"""Short scripts for what a storm seldom brings about. One ends each story, in a much-used home.

The oracle checks their calls like any others, so a drill asserts only what the oracle cannot know.
"""

from contextlib import suppress

import trio
from msgspec.structs import replace

from tests.simulation import calls
from tests.simulation.cast import BANK, CALM_TIMEOUT, PAYEE, PAYER, REPLICAS
from tests.simulation.insides import JOURNAL_LOG
from tests.support.signing import hold, key_of, signed, split, transfer
from wallet import KeyInUse, LullError, NotKnownYet, NotPaid, Receipt

SHOP = key_of("shop")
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
    (log,) = (world.directory / HOME).glob(JOURNAL_LOG)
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
    just_ahead(story, story.submit, rival)
    assert isinstance(await _pay(story), Receipt), "a lost race for a nonce ended a payment"


async def a_failure_is_no_verdict_if_the_key_has_paid(story):
    file = await story.run("there", calls.sign_file, ORDER)
    just_ahead(story, story.submit, file)
    assert isinstance(await _pay(story), Receipt), "an attempt's failure hid that its key had paid"


async def dropped_bytes_are_alive(story):
    just_ahead(story, story.drain, 0)
    with story.world.staging("dropped"):
        await _pay(story)


async def a_fenced_out_attempt_is_dead(story):
    with story.world.process(HOME, PAYER) as process:
        async with calls.lease(process, "drill", ttl=60) as lease:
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


async def an_attempt_is_not_sent_after_a_short_write(story):
    with story.world.process(HOME, PAYER) as process:
        await calls.pay(process, transfer(SHOP, key="first"), TIMEOUT)
        with story.world.staging("short write"):
            await _lose_an_attempt(story, process)
        # The next synced write hides that the journal had ended in a torn line.
        await calls.pay(process, transfer(SHOP, key="next"), TIMEOUT)
    await story.drain(0)
    await _pay(story)


async def the_node_s_clock_ends_no_attempt(story):
    """A node that restarts can take its clock back, as far as its last block."""
    with story.world.process(HOME, PAYER) as process:
        await _lose_an_attempt(story, process)
        _skip_ahead_with_no_block(story.world)
        await calls.look_up(process, ORDER.key, TIMEOUT)


async def the_node_s_clock_ends_no_hold(story):
    await _pay(story, hold(PAYEE, 4, ORDER.key, ttl_ms=60_000))
    _skip_ahead_with_no_block(story.world)
    await story.run(HOME, calls.look_up, ORDER.key, TIMEOUT)


async def a_replica_s_failure_ends_another_s_attempt(story):
    with story.world.process(REPLICAS, PAYER) as process:
        await _lose_an_attempt(story, process)
    await story.drain(story.chance.choice([0, 1]))
    assert isinstance(await story.run(REPLICAS, calls.pay, ORDER, TIMEOUT), NotPaid), "it doubted"


async def a_crowd_pays_through_one_client_on_a_slow_link(story):
    """Each payment reads the pins before any other has stored a newer one."""
    world = story.world
    size = story.chance.choice([20, 20, 80, 150])  # A home keeps 64 pins, and the node takes 100.
    members = [key_of(f"member {number}") for number in range(size)]
    for at in range(0, size, 10):
        body = split(dict.fromkeys(members[at : at + 10], 10), key=f"members/{at}")
        await story.submit(signed(world.genesis.chain_id, 0, body, BANK, version=2))
    with world.process(HOME, PAYER) as process:
        await process.wallet.client.audit()
        process.link.answer_seconds = 5
        async with trio.open_nursery() as crowd:
            for member in members:
                wallet = process.wallet_with(member, member)
                crowd.start_soon(calls.pay, process, ORDER, CALM_TIMEOUT, True, wallet)
                await trio.sleep(0.03)
        process.link.answer_seconds = 0
        verdicts = [call.verdict for call in process.calls[1:]]
        verdicts.append(await calls.pay(process, ORDER, TIMEOUT))
    verdicts.append(await _pay(story, transfer(SHOP, key="later")))
    assert all(isinstance(each, Receipt) for each in verdicts), "a busy home stopped working"


def _skip_ahead_with_no_block(world):
    """Moves the node's clock past any attempt's expiry. The next heartbeat is still to come."""
    clock = world.parts.clock
    world.move_wall_clock(900 + (clock.now_ms() - clock.wall_ms()) / 1000)


async def _pay(story, order=ORDER):
    return await story.run(HOME, calls.pay, order, TIMEOUT)


async def _lose_an_attempt(story, process, order=ORDER):
    """Returns the attempts, which have left the wallet and never reached the node."""
    with story.world.staging("attempt lost"):
        await calls.pay(process, order, 1)
    return process.calls[-1].left.values()


def just_ahead(story, action, *arguments):
    """Has something happen once, just before the next signed bytes reach the node."""

    async def act(attempt):
        story.world.on_attempt = None
        await action(*arguments)

    story.world.on_attempt = act


DRILLS = (
    a_send_syncs_once_and_close_syncs_the_rest,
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
    an_attempt_is_not_sent_after_a_short_write,
    the_node_s_clock_ends_no_attempt,
    the_node_s_clock_ends_no_hold,
    a_replica_s_failure_ends_another_s_attempt,
    a_crowd_pays_through_one_client_on_a_slow_link,
)
