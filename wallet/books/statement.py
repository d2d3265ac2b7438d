"""An account's statement, worked forward from genesis and checked against its balance."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from chain import wire
from chain.address import format_address
from chain.described import HOLD_PREFIX
from chain.display import format_duration, format_time
from chain.genesis import Genesis
from wallet.errors import CheckFailed
from wallet.remote.api import Api


class Line(Struct, frozen=True):
    """`balance` is the one before, plus `amount`, less `fee`. All are in units."""

    time_ms: int
    kind: str
    counterparty: str = ""
    amount: int = 0
    fee: int = 0
    memo: str = ""
    balance: int = 0
    outcome: str = ""
    hash: str = ""


def statement(
    api: Api, genesis: Genesis, address: str, since_ms: int, until_ms: int
) -> Iterator[Line]:
    """The opening balance, then each line from `since_ms` up to but not including `until_ms`."""
    account, fee_account = api.account(address), genesis.fee_account
    collects_fees = fee_account is not None and format_address(fee_account) == address
    balance = int(account.opening_balance)
    opened_ms, is_opened = max(since_ms, genesis.time_ms), False
    for entry in api.history(address, after="0", fees=True):
        if entry.height > account.height:
            break
        if not is_opened and entry.time_ms >= min(since_ms, until_ms):
            is_opened = True
            yield Line(opened_ms, "opening balance", balance=balance)
        if entry.time_ms >= until_ms:
            return
        for line in _lines_of(entry, address, collects_fees):
            balance += line.amount - line.fee
            if is_opened:
                yield replace(line, balance=balance)
    if not is_opened:
        yield Line(opened_ms, "opening balance", balance=balance)
    if balance != int(account.balance):
        raise CheckFailed("The node's history does not add up to its balance for this account.")


def _lines_of(entry: wire.Entry, address: str, collects_fees: bool) -> Iterator[Line]:
    """One for each move that touches the account, or else just one. The first has the fee."""
    signer, changes = entry.signer or entry.sender, []
    for move in entry.moves:
        if address in (move.source, move.to):
            other = move.to if move.source == address else move.source
            sign = (move.to == address) - (move.source == address)
            changes.append((_behind(other, entry, address), sign * int(move.amount)))
    if not changes and (signer == address or (entry.payer == address and entry.moves)):
        changes.append((entry.to or _behind(HOLD_PREFIX, entry, address), 0))
    line = Line(entry.time_ms, entry.kind, signer, outcome=entry.outcome, hash=entry.hash)
    fee = entry.fee_for(address)
    for counterparty, amount in changes:
        yield replace(
            line, counterparty=counterparty, amount=amount, fee=fee, memo=entry.memo or ""
        )
        fee = 0
    if collects_fees and int(entry.fee):
        yield replace(line, kind="fee collected", amount=int(entry.fee))


def _behind(place: str, entry: wire.Entry, address: str) -> str:
    """For a hold, the party to it other than this account."""
    if not place.startswith(HOLD_PREFIX):
        return place
    return (entry.payee if entry.payer in (None, address) else entry.payer) or ""


def misdating(status: wire.Status, until_ms: int) -> str | None:
    """Says so, if the chain's clock has put wrong dates on entries of a period that ends then."""
    if status.misdated_after_ms is None or until_ms <= status.misdated_after_ms:
        return None
    return (
        f"The chain's clock is {format_duration(status.clock_lead_ms or 0)} ahead, so entries made "
        f"after {format_time(max(0, status.misdated_after_ms))} are dated late. This period is "
        "affected: it may lack some that were made in it, or show them under a wrong date."
    )
