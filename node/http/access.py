"""What an access token may see, and how each route says what it shows to a limited one."""

from enum import Enum, auto

from msgspec import Struct

from chain.address import parse_address
from node.errors import Refusal


class Limited(Enum):
    """How a route treats a limited token. A route that does not say is closed."""

    OPEN = auto()  # Its answer is nobody's secret.
    OWN_ADDRESS = auto()  # The `address` in its path must be one of the token's accounts.
    FILTERED = auto()  # Its handler leaves out what belongs to others.
    CLOSED = auto()


class Access(Struct, frozen=True):
    """The accounts to which a token is limited, in the file's order. A full token has none."""

    accounts: tuple[bytes, ...] = ()

    @property
    def is_limited(self) -> bool:
        return bool(self.accounts)

    def sees(self, public: bytes) -> bool:
        return not self.accounts or public in self.accounts

    def sees_address(self, address: str) -> bool:
        return not self.is_limited or self.sees(parse_address(address))

    def covers(self, other: "Access") -> bool:
        """Returns whether this sees all that `other` does."""
        return not self.is_limited or (other.is_limited and all(map(self.sees, other.accounts)))

    def shared_with(self, other: "Access") -> "Access | None":
        """Returns what both may see, or None if that is nothing."""
        if not self.is_limited:
            return other
        accounts = tuple(filter(other.sees, self.accounts))
        return Access(accounts) if accounts else None  # With no accounts, it would be full.

    def require(self, public: bytes) -> None:
        """Raises `Refusal` unless the token may read this account."""
        if not self.sees(public):
            raise not_its_account()

    def require_full(self) -> None:
        """Raises `Refusal` if the token is limited."""
        if self.is_limited:
            detail = "This needs a full access token, and yours is limited to its own accounts."
            raise Refusal("forbidden", detail)


FULL = Access()
NO_ACCESS = Access((b"",))  # No account has this key.


def not_its_account() -> Refusal:
    return Refusal(
        "forbidden",
        "Your access token is limited to other accounts. The node's operator can add this one to "
        "it, or give you a full token.",
    )
