from hashlib import sha256

from msgspec.structs import replace

from chain.address import format_address
from chain.block import entry_leaf, genesis_block, sign_block
from chain.dev_accounts import dev_key
from chain.encoding import MAX_UINT, encode
from chain.keys import PrivateKey
from chain.merkle import leaf_hash
from chain.transaction import (
    Hold,
    Leg,
    Settle,
    Signers,
    Split,
    Transfer,
    approved_by,
    sign_transaction,
)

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


def signers(need, *keys):
    return Signers(need, tuple(sorted(key.public for key in keys)))


def approved(chain_id, nonce, body, keys, account=ALICE, expires_ms=MAX_UINT, version=1):
    """Returns a transaction of `account` that just these keys approve."""
    first = sign_transaction(keys[0], chain_id, nonce, expires_ms, body, version, account.public)
    return approved_by(keys[1:], first)


def forged_receipt(genesis, transaction, changes=None, validator=None):
    """Returns the receipt that a validator could make up for any transaction, with no chain."""
    block, headers, root = genesis_block(genesis), [], leaf_hash(entry_leaf(transaction.raw, "ok"))
    for height in (1, 2, 3):
        fields = {"height": height, "parent": block.hash, "reason": "transactions"}
        header = replace(block.header, **fields, transaction_count=1, transactions_root=root)
        block = sign_block(validator or key_of("validator"), header, [])
        headers.append([block.raw, block.signature])
    version, rest = (1, []) if changes is None else (2, [[each.raw for each in changes]])
    proof = [encode(genesis), headers, 0, [], transaction.raw, "ok", *rest]
    return encode(["lull receipt", version, *proof])
