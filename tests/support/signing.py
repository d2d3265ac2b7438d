from hashlib import sha256

from chain.address import format_address
from chain.dev_accounts import dev_key
from chain.encoding import MAX_UINT
from chain.keys import PrivateKey
from chain.transaction import Hold, Leg, Settle, Split, Transfer, sign_transaction

COIN = 10**8
FEE = 10**4
OPENING = 1_000_000 * COIN
ALICE, BOB, CAROL = map(dev_key, ("alice", "bob", "carol"))


def key_of(label):
    return PrivateKey(sha256(str(label).encode()).digest())


def address(key):
    return format_address(key.public)


def stranger(number):
    """The address of an account that has never been used."""
    return format_address(sha256(b"stranger %d" % number).digest())


def transfer(to=BOB, amount=1, memo="", key="", fence=None):
    return Transfer(to.public, amount, memo, key, fence)


def split(shares, memo="", key="", fence=None):
    return Split(tuple(Leg(to.public, amount) for to, amount in shares.items()), memo, key, fence)


def hold(to=BOB, amount=50, key="h", ttl_ms=100, memo="", fence=None):
    return Hold(to.public, amount, memo, key, fence, ttl_ms)


def settle(amount, payer=ALICE, key="h"):
    return Settle(payer.public, key, amount)


def signed(chain_id, nonce=0, body=None, sender=ALICE, expires_ms=MAX_UINT, version=1):
    return sign_transaction(sender, chain_id, nonce, expires_ms, body or transfer(), version)
