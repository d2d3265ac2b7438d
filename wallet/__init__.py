"""Lull's wallet and client library. It reaches a node only over HTTP."""

from importlib import import_module
from typing import TYPE_CHECKING

from wallet.errors import (
    BadInput,
    CheckFailed,
    FencedOut,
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
    from wallet.client import Client, Deposit
    from wallet.delivery.lease import Lease
    from wallet.trust.receipts import Receipt, verify_receipt
    from wallet.wallet import Order, Wallet

__all__ = [
    "BadInput",
    "CheckFailed",
    "Client",
    "Deposit",
    "FencedOut",
    "Lease",
    "LeaseHeld",
    "LeaseLapsed",
    "LullError",
    "NodeChanged",
    "NotKnownYet",
    "NotPaid",
    "OperationFailed",
    "Order",
    "Receipt",
    "Refused",
    "Unreachable",
    "Wallet",
    "verify_receipt",
]

# Imported on first use, so that a command which only reads starts quickly.
_MODULES = {
    "Client": "client",
    "Deposit": "client",
    "Lease": "delivery.lease",
    "Order": "wallet",
    "Receipt": "trust.receipts",
    "Wallet": "wallet",
    "verify_receipt": "trust.receipts",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'wallet' has no attribute {name!r}")
        return getattr(import_module(f"wallet.{_MODULES[name]}"), name)
