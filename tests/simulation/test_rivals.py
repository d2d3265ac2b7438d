"""Many processes on one key, in fair weather and on a virtual clock."""

import trio

from tests.simulation.story import FUNDS, PAYER, RECIPIENTS
from tests.simulation.world import World
from wallet import AsyncWallet

PROCESSES, PAYMENTS_EACH = 40, 5


async def test_processes_on_one_key_take_turns_so_that_none_starves(tmp_path, autojump_clock):
    async def worker(number):
        wallet = AsyncWallet(world.client(f"machine {number % 4}"), PAYER)
        for payment in range(PAYMENTS_EACH):
            for is_repeat in (False, True):
                receipt = await wallet.send(RECIPIENTS[0], 1, key=f"{number}/{payment}")
                assert receipt.already_paid == is_repeat

    async with trio.open_nursery() as background:
        world, paths = World(1, tmp_path, background, {PAYER.public: FUNDS}), []
        world.is_stormy, world.on_answer = False, lambda path, *answer: paths.append(path)
        background.start_soon(world.run_node)
        async with trio.open_nursery() as crowd:
            for number in range(PROCESSES):
                crowd.start_soon(worker, number)
        background.cancel_scope.cancel()
    # Each learns of its rivals by one lost race, which may cost one of them its turn.
    assert paths.count("/v1/transactions") <= PROCESSES * (PAYMENTS_EACH + 2)
