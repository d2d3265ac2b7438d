"""What a program gets through `send`: signing, the journal's sync and every proof included."""

import itertools
import multiprocessing
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from unittest import mock

import anyio

from chain.address import format_address
from tests.benchmarks.rig import recipient, sender
from wallet import AsyncClient, AsyncWallet, Client, Keychain, Order, Wallet
from wallet.home.phrases import new_phrase

PAYEE = format_address(recipient(0))
WARM_UP = 20
WORKERS, EACH = 32, 100


def one_at_a_time_ms(url, home, key, count=200):
    wallet, samples = Wallet(Client(url, home=home), key), []
    for number in range(WARM_UP + count):
        began = time.perf_counter()
        wallet.send(PAYEE, 1, key=f"order/{number}")
        samples.append(1000 * (time.perf_counter() - began))
    return median(samples[WARM_UP:])


def syncs_per_send(url, home, count=100):
    wallet = Wallet(Client(url, home=home), sender(0))
    wallet.send(PAYEE, 1)
    with mock.patch.object(os, "fsync", wraps=os.fsync) as fsync:
        for number in range(count):
            wallet.send(PAYEE, 1, key=f"order/{number}")
    return fsync.call_count / count


def trio_tasks_per_s(url, home):
    return anyio.run(_tasks_per_s, url, home, backend="trio")


def asyncio_tasks_per_s(url, home):
    return anyio.run(_tasks_per_s, url, home, backend="asyncio")


async def _tasks_per_s(url, home, tasks=200, count=2000):
    async def pay():
        while (number := next(numbers)) < count:
            await wallet.send(PAYEE, 1, key=f"task/{number}")

    async with AsyncClient(url, home=home) as client:
        wallet, numbers = AsyncWallet(client, sender(0)), itertools.count()
        began = time.perf_counter()
        async with anyio.create_task_group() as group:
            for _ in range(tasks):
                group.start_soon(pay)
        return count / (time.perf_counter() - began)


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


def workers_per_s(url, home):
    def work(worker, ready):
        with Client(url, home=home) as client:
            wallet = Wallet(client, sender(0))
            client.chain()
            ready.wait()
            for number in range(EACH):
                wallet.send(PAYEE, 1, key=f"worker {worker}/{number}")

    return _from_processes_per_s(url, home, work)


def customers_per_s(url, home):
    """Stateless clients, where each charge derives the key of a different customer."""

    def work(worker, ready):
        with Client(url, stateless=True, chain_id=chain_id) as client:
            client.chain()
            ready.wait()
            for customer in range(worker * EACH, (worker + 1) * EACH):
                Wallet(client, keys[customer]).send(PAYEE, 1, key="request/1")

    keys = Keychain(new_phrase())
    with Client(url, home=home) as funding:
        chain_id, top_ups = funding.status().chain_id, map(keys.address, range(WORKERS * EACH))
        Wallet(funding, sender(0)).send_batch([Order(address, 2) for address in top_ups])
    return _from_processes_per_s(url, home, work)


def _from_processes_per_s(url, home, work):
    """As on PostgreSQL's side, the clock runs from when all have connected until all have ended."""
    context = multiprocessing.get_context("fork")
    ready = context.Barrier(WORKERS + 1, timeout=60)
    processes = [context.Process(target=work, args=(at, ready)) for at in range(WORKERS)]
    for process in processes:
        process.start()
    ready.wait()
    began = time.perf_counter()
    for process in processes:
        process.join()
    seconds = time.perf_counter() - began
    if (paid := Client(url, home=home).balance(PAYEE)) != WORKERS * EACH:
        raise AssertionError(f"{paid} were paid")
    return WORKERS * EACH / seconds


def empty_look_ms(url, home, address):
    client, samples = Client(url, home=home), []
    for _ in range(100):
        began = time.perf_counter()
        if list(client.deposits(address)):
            raise AssertionError("the account has deposits")
        samples.append(1000 * (time.perf_counter() - began))
    return median(samples)


if __name__ == "__main__":
    print(workers_per_s(*sys.argv[1:]))
