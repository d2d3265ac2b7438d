"""Lull's wallet and client library. It reaches a node only over HTTP."""

from importlib import import_module
from typing import TYPE_CHECKING

from wallet.errors import (
    BadInput,
    CheckFailed,
    FencedOut,
    KeyInUse,
    LeaseHeld,
    LeaseLapsed,
    LullError,
    NodeChanged,
    NotKnownYet,
    NotPaid,
    OperationFailed,
    Refused,
    Unreachable,
)

if TYPE_CHECKING:
    from chain.checkpoint import Checkpoint
    from chain.genesis import Genesis
    from chain.keys import PrivateKey
    from chain.proofs import ProvedBalance
    from chain.transaction import Fence
    from chain.wire import Block, Effect, Entry, Status
    from wallet.books.balances import AccountBalance
    from wallet.books.deposits import Deposit
    from wallet.books.history import HistoryItem
    from wallet.books.journal import JournalEntry, Posting
    from wallet.books.preview import Preview
    from wallet.books.statement import StatementLine
    from wallet.client import AsyncClient, Client
    from wallet.client.housekeeping import NewKey
    from wallet.client.saved import Saved
    from wallet.coins import Coins
    from wallet.keys.contacts import Contact
    from wallet.keys.naming import ContactChanges
    from wallet.orders.lease import AsyncLease, Lease
    from wallet.orders.preparing import Order
    from wallet.orders.restores import Losses
    from wallet.remote.waiting import AttemptReceipt
    from wallet.trust.receipts import Holding, Receipt, verify_receipt
    from wallet.wallet import AsyncWallet, Wallet

__all__ = [
    "AccountBalance",
    "AsyncClient",
    "AsyncLease",
    "AsyncWallet",
    "AttemptReceipt",
    "BadInput",
    "Block",
    "CheckFailed",
    "Checkpoint",
    "Client",
    "Coins",
    "Contact",
    "ContactChanges",
    "Deposit",
    "Effect",
    "Entry",
    "Fence",
    "FencedOut",
    "Genesis",
    "HistoryItem",
    "Holding",
    "JournalEntry",
    "KeyInUse",
    "Lease",
    "LeaseHeld",
    "LeaseLapsed",
    "Losses",
    "LullError",
    "NewKey",
    "NodeChanged",
    "NotKnownYet",
    "NotPaid",
    "OperationFailed",
    "Order",
    "Posting",
    "Preview",
    "PrivateKey",
    "ProvedBalance",
    "Receipt",
    "Refused",
    "Saved",
    "StatementLine",
    "Status",
    "Unreachable",
    "Wallet",
    "verify_receipt",
]

# Imported on first use, so that a command which only reads starts quickly.
_MODULES = {
    "chain.checkpoint": ("Checkpoint",),
    "chain.genesis": ("Genesis",),
    "chain.keys": ("PrivateKey",),
    "chain.proofs": ("ProvedBalance",),
    "chain.transaction": ("Fence",),
    "chain.wire": ("Block", "Effect", "Entry", "Status"),
    "wallet.books.deposits": ("Deposit",),
    "wallet.books.history": ("HistoryItem",),
    "wallet.books.balances": ("AccountBalance",),
    "wallet.books.journal": ("JournalEntry", "Posting"),
    "wallet.books.preview": ("Preview",),
    "wallet.books.statement": ("StatementLine",),
    "wallet.orders.restores": ("Losses",),
    "wallet.client": ("AsyncClient", "Client"),
    "wallet.client.housekeeping": ("NewKey",),
    "wallet.coins": ("Coins",),
    "wallet.orders.lease": ("AsyncLease", "Lease"),
    "wallet.orders.preparing": ("Order",),
    "wallet.keys.contacts": ("Contact",),
    "wallet.keys.naming": ("ContactChanges",),
    "wallet.client.saved": ("Saved",),
    "wallet.remote.waiting": ("AttemptReceipt",),
    "wallet.trust.receipts": ("Holding", "Receipt", "verify_receipt"),
    "wallet.wallet": ("AsyncWallet", "Wallet"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"module 'wallet' has no attribute {name!r}")
