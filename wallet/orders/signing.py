"""Signs a transfer for someone to submit later.

The bytes are recorded in the journal first. Whoever has them can pay their effect key, so this home
must not call that key unpaid until they are dead.
"""

from collections.abc import Awaitable, Callable

from chain.address import format_address
from chain.api import wire
from chain.encoding import MAX_UINT
from chain.keys import PrivateKey
from chain.transaction import ACCOUNT_NONCE_VERSION, KEY_NONCE_VERSION, Body, Signers, Transaction
from wallet.coins import to_coins
from wallet.errors import BadInput, checking
from wallet.home.keystore import Keystore
from wallet.home.names import offline_names
from wallet.home.signer import Signer
from wallet.journal.protocol import Journal
from wallet.orders.submitting import put_on_record
from wallet.remote.deadline import CENTURY_SECONDS
from wallet.send.authority import not_a_signer, signers_in
from wallet.send.instruction import Instruction, instruction_for
from wallet.send.preparing import Order, is_untidy, transfer_of, untidy_key
from wallet.send.recorded import earliest_ms
from wallet.send.vetoes import check_is_allowed_offline
from wallet.trust.bound_chain import BoundChain


async def sign_online(
    chain: BoundChain,
    signer: Signer,
    instruction: Instruction,
    now: wire.Briefing,
    expires_in: float,
    nonce: int | None = None,
) -> bytes:
    """Returns signed bytes, with the briefing's time and, unless one is given, its next nonce."""
    signers = signers_in(now, signer.account)
    if signer.publics.isdisjoint(signers.keys) and not isinstance(instruction.body, Signers):
        raise not_a_signer(chain, signer.account, signers)
    version, usual = next_nonce(instruction, now)
    terms = usual if nonce is None else nonce, now.time_ms, expires_in, version
    signed = _sign(chain.id, signer, instruction.body, *terms)
    await put_on_record(chain.journal, [signed], in_file=True, time_ms=earliest_ms(now))
    return signed.raw


def next_nonce(instruction: Instruction, now: wire.Briefing) -> tuple[int, int]:
    """Returns the version and the nonce with which it would be signed into a file now."""
    # Files that wait for approvals use their keys' nonces, so that they can be sent in any order.
    if instruction.key and now.signers and now.signers.need > 1:
        return KEY_NONCE_VERSION, instruction.nonce_in(now)
    return ACCOUNT_NONCE_VERSION, now.next_nonce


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
    names = offline_names(keystore, sender)
    body = transfer_of(order, names, decimals, journal.runtime)
    if is_untidy(body.key):
        raise untidy_key(body.key)
    payment = instruction_for(journal.chain_id, sender, body)
    check_is_allowed_offline(journal, payment, names.name(payment.sender))
    to = names.name(format_address(body.to))
    signer = Signer(sender, await unlock(f"sign {to_coins(body.amount, decimals):f} to {to}"))
    now_ms = journal.runtime.wall_ms()
    signed = _sign(journal.chain_id, signer, body, nonce, now_ms, expires_in, ACCOUNT_NONCE_VERSION)
    await put_on_record(journal, [signed], in_file=True, time_ms=now_ms)
    return signed.raw


def _sign(
    chain_id: bytes,
    signer: Signer,
    body: Body,
    nonce: int,
    now_ms: int,
    seconds: float,
    version: int,
) -> Transaction:
    if not (isinstance(seconds, int | float) and 0 <= seconds <= CENTURY_SECONDS):
        raise BadInput("`expires_in` is a number of seconds, up to a century.")
    if type(nonce) is not int or not 0 <= nonce <= MAX_UINT:
        raise BadInput(f"A nonce is a whole number from 0, and cannot be {nonce!r:.40}.")
    with checking("The payment"):
        return signer.sign(chain_id, nonce, now_ms + round(1000 * seconds), body, version)
