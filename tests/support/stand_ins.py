"""Ways to come between a real wallet and a real node."""

from wallet import Client, Wallet
from wallet.remote.patience import Timing
from wallet.remote.transport import Transport


class Hurried(Timing):
    """Time that passes only while the wallet sleeps, so that no test waits for a backoff."""

    def __init__(self):
        self.elapsed = 0.0

    def now(self):
        return self.elapsed

    def sleep(self, seconds):
        self.elapsed += seconds


class Meddled(Transport):
    """Hands each submission to `meddle`, with the function that would really send it."""

    def __init__(self, url, meddle):
        super().__init__(url)
        self._meddle = meddle
        self.submissions = 0

    def post(self, path, body, content_type, wait=0):
        self.submissions += 1
        return self._meddle(lambda: Transport.post(self, path, body, content_type, wait), body)


def hurried_wallet(lull, meddle=lambda send, body: send(), name="alice"):
    transport = Meddled(lull.url, meddle)
    return Wallet.open(Client(transport=transport, timing=Hurried()), name), transport
