"""Reads and approves a signed transaction on a machine that has no node."""

from collections.abc import Awaitable, Callable

from chain.address import format_address
from chain.api import described
from chain.authority import new_keys
from chain.keys import PrivateKey
from chain.text.display import format_time
from chain.transaction import Signers, Transaction, approved_by
from wallet.errors import BadInput, checking
from wallet.home.keystore import Keystore
from wallet.home.names import offline_names
from wallet.journal.protocol import Journal
from wallet.orders.submitting import put_on_record
from wallet.send.instruction import instruction_in, is_safeguard
from wallet.send.vetoes import check_is_allowed_offline
from wallet.signers.approvals import Approvals, check_is_genuine
from wallet.signers.new_signers import check_none_is_replaced_offline

_UNCHECKED = (
    "whether your key, and those that have approved, sign for this account",
    "how many more approvals it needs",
    "whether any of these keys has been replaced",
    "whether its nonce or its effect key has been used",
    "its fee, and whether the account can pay",
    "whether the chain id and the decimals that you gave are the ledger's",
)


def approvals_offline(transaction: Transaction, chain_id: bytes, now_ms: int) -> Approvals:
    """Returns what the bytes alone show. Raises `BadInput` if they can never be sent."""
    check_is_genuine(transaction, chain_id)
    if now_ms > transaction.expires_ms:
        raise BadInput(
            f"This transaction expired at {format_time(transaction.expires_ms)}, and this "
            f"machine's clock says {format_time(now_ms)}. Sign it anew, or set the clock.",
            code="expired",
        )
    approvers = transaction.approvers
    return Approvals(
        described.decoded(transaction),
        approved=[*map(format_address, approvers)],
        short=0,
        candidates=[],
        required=[format_address(key) for key in new_keys(transaction) if key not in approvers],
        stale=[],
        unchecked=[*_UNCHECKED],
    )


async def approve_offline(
    journal: Journal,
    keystore: Keystore,
    unlock: Callable[[str], Awaitable[PrivateKey]],
    transaction: Transaction,
) -> Transaction:
    """Returns the transaction with one more approval, once that is in the journal."""
    now_ms, names = journal.runtime.wall_ms(), offline_names(keystore, transaction.sender)
    approvals_offline(transaction, journal.chain_id, now_ms)
    instruction = instruction_in(transaction)
    if not is_safeguard(instruction.body):
        check_is_allowed_offline(journal, instruction, names.name(instruction.sender))
    if isinstance(transaction.body, Signers):
        check_none_is_replaced_offline(journal, names, transaction.body.keys)
    key = await unlock(f"approve {transaction.hash.hex()[:12]}")
    with checking("The transaction"):
        approved = approved_by([key], transaction)
    await put_on_record(journal, [approved], in_file=True, time_ms=now_ms)
    return approved
