"""Signs a transfer for someone to submit later.

The bytes are recorded in the journal first. Whoever has them can pay their effect key, so this home
must not call that key unpaid until they are dead.
"""

from collections.abc import Awaitable, Callable

from chain.address import format_address
from chain.dev_accounts import dev_name
from chain.encoding import MAX_UINT
from chain.keys import PrivateKey
from chain.transaction import Body, sign_transaction
from wallet.coins import to_coins
from wallet.delivery.payment import Payment
from wallet.errors import BadInput, checking
from wallet.journal import Journal
from wallet.keys.keystore import Keystore
from wallet.keys.names import Names
from wallet.orders.direct import put_on_record
from wallet.orders.preparing import Order, is_untidy, transfer_of, untidy_key
from wallet.remote.deadline import Deadline
from wallet.trust.bound_chain import BoundChain

DAY_SECONDS = 86_400

_CENTURY_SECONDS = 100 * 366 * DAY_SECONDS


async def sign_online(
    chain: BoundChain,
    key: PrivateKey,
    payment: Payment,
    nonce: int | None,
    expires_in: float,
    deadline: Deadline,
) -> bytes:
    """Returns signed bytes, with the node's time and, unless one is given, its next nonce."""
    now = await deadline.retry(lambda: chain.briefing(payment.sender))
    nonce = now.next_nonce if nonce is None else nonce
    return await _sign(chain.journal, key, payment.body, nonce, now.time_ms, expires_in)


async def sign_offline(
    journal: Journal,
    keystore: Keystore,
    unlock: Callable[[str], Awaitable[PrivateKey]],
    sender: bytes,
    order: Order,
    decimals: int,
    nonce: int,
    expires_in: float,
) -> bytes:
    """Returns signed bytes for the journal's chain, without asking any node."""
    # A dev account holds coins only on a dev chain, so such a sender shows that this is one.
    names = Names(keystore, is_dev=lambda: bool(dev_name(sender)))
    body = transfer_of(order, names, decimals, journal.runtime)
    if is_untidy(body.key):
        raise untidy_key(body.key)
    to = names.name(format_address(body.to))
    key = await unlock(f"sign {to_coins(body.amount, decimals):f} to {to}")
    return await _sign(journal, key, body, nonce, journal.runtime.wall_ms(), expires_in)


async def _sign(
    journal: Journal, key: PrivateKey, body: Body, nonce: int, now_ms: int, expires_in: float
) -> bytes:
    if not (isinstance(expires_in, int | float) and 0 <= expires_in <= _CENTURY_SECONDS):
        raise BadInput("`expires_in` is a number of seconds, up to a century.")
    if type(nonce) is not int or not 0 <= nonce <= MAX_UINT:
        raise BadInput(f"A nonce is a whole number from 0, and cannot be {nonce!r:.40}.")
    expires_ms = now_ms + round(1000 * expires_in)
    with checking("The payment"):
        signed = sign_transaction(key, journal.chain_id, nonce, expires_ms, body)
    await put_on_record(journal, [signed], in_file=True)
    return signed.raw
