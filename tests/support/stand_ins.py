"""Ways to come between a real wallet and a real node."""

import errno
import os
import time
from pathlib import Path

from wallet import Client, Wallet
from wallet.remote.blocking import BlockingRuntime, drive
from wallet.remote.transport import Transport
from wallet.send import recorded


class Hurried(BlockingRuntime):
    """Skips the time that the wallet would sleep, so that no test waits for a backoff.

    It has senders of its own, as another process would.
    """

    def __init__(self):
        super().__init__()
        self.skipped = 0.0

    def now(self):
        return time.monotonic() + self.skipped

    def wall_ms(self):
        return super().wall_ms() + round(1000 * self.skipped)

    async def sleep(self, seconds):
        self.skipped += seconds

    def signal(self):
        return self

    def set(self):
        pass

    wait = sleep


class Meddled(Transport):
    """Hands each submission to `meddle`, with the function that would really send it."""

    def __init__(self, url, meddle, runtime):
        super().__init__(runtime, url)
        self._meddle = meddle
        self.submissions = 0
        self.requests = []
        self.on_answer = lambda path, answer: answer

    async def get(self, path, *arguments):
        self.requests.append(path)
        return self.on_answer(path, await super().get(path, *arguments))

    async def post(self, path, body, *rest):
        self.requests.append(path)
        self.submissions += 1
        answer = self._meddle(lambda: drive(Transport.post(self, path, body, *rest)), body)
        return self.on_answer(path, answer)


def hurried_client(url, meddle=lambda send, body: send(), runtime=None, home=None):
    transport = Meddled(url, meddle, runtime or Hurried())
    return Client(transport=transport, home=home), transport


def hurried_wallet(lull, meddle=lambda send, body: send(), name="alice", runtime=None):
    client, transport = hurried_client(lull.url, meddle, runtime)
    return Wallet.open(client, name), transport


def journal_of(wallet):
    return wallet.client.chain().journal


def unsettled(wallet):
    return [each.instruction for each in recorded.unsettled(journal_of(wallet))]


def damage(wallet, text):
    """Changes some bytes of the wallet's journal, as a bad disk might."""
    log = Path(journal_of(wallet).log.path)
    assert text in log.read_bytes()
    log.write_bytes(log.read_bytes().replace(text, text.upper()))


def full_disk(*arguments):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
