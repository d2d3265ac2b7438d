"""The genesis header. Its hash is the chain id, from which every check starts."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from hashlib import sha256
from typing import Annotated, Literal

from msgspec import Meta

from chain.amounts import MAX_DECIMALS, format_coins
from chain.encoding import MAX_UINT, Bytes32, Malformed, Record, Uint, decode, encode
from chain.merkle import Tree
from chain.state import Account
from chain.transaction import KINDS, Transfer, check_text

RULES_VERSION: Literal[1] = 1
MAX_CHAIN_NAME_BYTES = 64
KINDS_WITH_FEES = KINDS[:5]


class Genesis(Record, frozen=True):
    """The settings that are fixed for a chain's life. Fees and the supply are in base units."""

    version: Literal[1]
    name: str
    validator: Bytes32  # The first key. See `chain.identity` for a later one.
    dev: Literal[0, 1]
    decimals: Annotated[int, Meta(ge=0, le=MAX_DECIMALS)]
    fees: tuple[Uint, Uint, Uint, Uint, Uint]  # Of the first five kinds.
    fee_account: Bytes32 | None
    time_ms: Uint
    supply: Uint
    state_size: Uint
    state_root: Bytes32

    def __post_init__(self) -> None:
        check_text("chain's name", self.name, longest=MAX_CHAIN_NAME_BYTES)
        if any(self.fees) and self.fee_account is None:
            raise Malformed("a chain with fees needs a fee_account to receive them")

    def fee(self, kind: int) -> int:
        """Returns the fee of a kind.

        Kinds that have no entry in `fees` cost what a transfer does.
        """
        return self.fees[kind if kind < len(KINDS_WITH_FEES) else Transfer.kind]

    @property
    def chain_id(self) -> bytes:
        """The hash of this header, which names the chain."""
        return _hash_of(self)


@lru_cache(maxsize=8)
def _hash_of(genesis: Genesis) -> bytes:
    return sha256(encode(genesis)).digest()


def create_genesis(
    *,
    name: str,
    validator: bytes,
    dev: bool,
    decimals: int,
    fees: Sequence[int],
    fee_account: bytes | None,
    time_ms: int,
    balances: Mapping[bytes, int],
) -> Genesis:
    """Returns a new chain's genesis header. Raises `Malformed` if the settings are invalid."""
    supply = sum(balances.values())
    if supply > MAX_UINT:
        raise Malformed(
            f"the balances add up to {format_coins(supply, decimals)}, and with {decimals} "
            f"decimals a chain holds at most {format_coins(MAX_UINT, decimals)}; "
            "use fewer decimals or smaller balances"
        )
    tree = Tree(b"".join(account.leaf() for account in opening_accounts(balances)))
    settings = [RULES_VERSION, name, validator, int(dev), decimals, fees, fee_account, time_ms]
    return decode(encode([*settings, supply, tree.size, tree.root]), Genesis)


def opening_accounts(balances: Mapping[bytes, int]) -> list[Account]:
    """Returns the accounts at genesis, with slots in the order of their public keys."""
    ordered = sorted(balances.items())
    return [Account(slot, public, balance, 0) for slot, (public, balance) in enumerate(ordered)]
