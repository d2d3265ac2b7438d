"""Signs a transfer for someone to submit later.

The bytes are recorded in the journal first. Whoever has them can pay their effect key, so this home
must not call that key unpaid until they are dead.
"""

from collections.abc import Awaitable, Callable

from chain import wire
from chain.address import format_address
from chain.dev_accounts import dev_name
from chain.encoding import MAX_UINT
from chain.keys import PrivateKey
from chain.transaction import ACCOUNT_NONCE_VERSION, KEY_NONCE_VERSION, Body, Signers
from wallet.coins import to_coins
from wallet.delivery.authority import refusal_of, signers_in
from wallet.delivery.payment import Payment
from wallet.delivery.verdict import questions
from wallet.errors import BadInput, NeedsApprovals, checking
from wallet.journal import Journal
from wallet.keys.keystore import Keystore
from wallet.keys.names import Names
from wallet.keys.signer import Signer
from wallet.orders.direct import put_on_record, record_approval
from wallet.orders.preparing import Order, is_untidy, transfer_of, untidy_key
from wallet.remote.deadline import CENTURY_SECONDS, Deadline
from wallet.trust.bound_chain import BoundChain


async def sign_online(
    chain: BoundChain,
    signer: Signer,
    payment: Payment,
    nonce: int | None,
    expires_in: float,
    deadline: Deadline,
) -> bytes:
    """Returns signed bytes, with the node's time and, unless one is given, the next nonce."""
    now, usual = await deadline.retry(lambda: next_nonce(chain, payment))
    signers = signers_in(now, signer.account)
    refusal = refusal_of(chain, signer.account, signers, signer.publics)
    if (
        refusal
        and not isinstance(refusal, NeedsApprovals)
        and not isinstance(payment.body, Signers)
    ):
        raise refusal
    terms = usual if nonce is None else nonce, now.time_ms, expires_in, _version(payment, now)
    signed = await _sign(chain.journal, signer, payment.body, *terms)
    await record_approval(chain, signer.account, payment.body, now)
    return signed


async def next_nonce(chain: BoundChain, payment: Payment) -> tuple[wire.Briefing, int]:
    """Returns a briefing, and the nonce with which a payment would be signed into a file now."""
    keys, holds = questions([payment])
    now = await chain.briefing(payment.sender, keys=keys, holds=holds)
    is_keyed = _version(payment, now) == KEY_NONCE_VERSION
    return now, payment.nonce_in(now) if is_keyed else now.next_nonce


def _version(payment: Payment, now: wire.Briefing) -> int:
    # Files that wait for approvals use their keys' nonces, so that they can be sent in any order.
    must_wait = payment.id and now.signers and now.signers.need > 1
    return KEY_NONCE_VERSION if must_wait else ACCOUNT_NONCE_VERSION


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
    signer = Signer(sender, await unlock(f"sign {to_coins(body.amount, decimals):f} to {to}"))
    return await _sign(journal, signer, body, nonce, journal.runtime.wall_ms(), expires_in)


async def _sign(
    journal: Journal,
    signer: Signer,
    body: Body,
    nonce: int,
    now_ms: int,
    expires_in: float,
    version: int = ACCOUNT_NONCE_VERSION,
) -> bytes:
    if not (isinstance(expires_in, int | float) and 0 <= expires_in <= CENTURY_SECONDS):
        raise BadInput("`expires_in` is a number of seconds, up to a century.")
    if type(nonce) is not int or not 0 <= nonce <= MAX_UINT:
        raise BadInput(f"A nonce is a whole number from 0, and cannot be {nonce!r:.40}.")
    expires_ms = now_ms + round(1000 * expires_in)
    with checking("The payment"):
        signed = signer.sign(journal.chain_id, nonce, expires_ms, body, version)
    await put_on_record(journal, [signed], in_file=True)
    return signed.raw
