"""What a program gets through `send`: signing, the outbox's sync and every proof included."""

import asyncio
import itertools
import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from chain.address import format_address
from tests.benchmarks.rig import recipient, sender
from wallet import AsyncClient, AsyncWallet, Client, Wallet

PAYEE = format_address(recipient(0))
WARM_UP = 20


def one_at_a_time_ms(url, home, key, count=200):
    wallet, samples = Wallet(Client(url, home=home), key), []
    for number in range(WARM_UP + count):
        began = time.perf_counter()
        wallet.send(PAYEE, 1, key=f"order/{number}")
        samples.append(1000 * (time.perf_counter() - began))
    return median(samples[WARM_UP:])


def tasks_per_s(url, home, tasks=200, count=2000):
    async def run():
        async with AsyncClient(url, home=home) as client:
            wallet, numbers = AsyncWallet(client, sender(0)), itertools.count()

            async def pay():
                while (number := next(numbers)) < count:
                    await wallet.send(PAYEE, 1, key=f"task/{number}")

            began = time.perf_counter()
            await asyncio.gather(*(pay() for _ in range(tasks)))
            return count / (time.perf_counter() - began)

    return asyncio.run(run())


def threads_per_s(url, home, name="thread", threads=50, count=2000):
    wallet, began = Wallet(Client(url, home=home), sender(0)), time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda number: wallet.send(PAYEE, 1, key=f"{name}/{number}"), range(count)))
    return count / (time.perf_counter() - began)


def processes_per_s(url, home, processes=4, threads=50, count=2000):
    """Raises if any payment fails at the default timeout."""
    share = count // processes
    shares = [(url, home, f"process {each}", threads, share) for each in range(processes)]
    with multiprocessing.Pool(processes) as pool:
        began = time.perf_counter()
        pool.starmap(threads_per_s, shares)
        return count / (time.perf_counter() - began)


def empty_look_ms(url, home, address):
    client, samples = Client(url, home=home), []
    for _ in range(100):
        began = time.perf_counter()
        if list(client.deposits(address)):
            raise AssertionError("the account has deposits")
        samples.append(1000 * (time.perf_counter() - began))
    return median(samples)
