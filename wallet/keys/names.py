"""Who is meant by a key's name, a dev account's name or an address."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

from chain import dev_accounts
from chain.address import format_address, looks_like_address, parse_address
from chain.encoding import Malformed
from chain.keys import PrivateKey, is_weak_point
from wallet.errors import BadInput, checking
from wallet.keys.keystore import Keystore


class Names:
    """One's own key wins over a dev account of the same name."""

    def __init__(self, keystore: Keystore, is_dev: Callable[[], bool]) -> None:
        self._keystore = keystore
        self._is_dev = is_dev  # Asked only when it matters, since it may need the node.

    def public(self, who: str) -> bytes:
        with checking(quoted(who)):
            return self._parse(who)

    def address(self, who: str) -> str:
        return format_address(self.public(who))

    def recipient(self, who: str) -> bytes:
        with checking(quoted(who)):
            return self.parse_recipient(who)

    def parse_recipient(self, who: str) -> bytes:
        """Raises `Malformed`, also for an account where coins would be as good as lost."""
        public = self._parse(who)
        if is_weak_point(public):
            raise Malformed("no key can sign for this address, so coins sent there are lost")
        if (name := dev_accounts.dev_name(public)) and not self._is_dev():
            raise Malformed(f"it is the dev account {name}, which anyone could empty")
        return public

    def private_key(self, who: str, password: Callable[[], str]) -> PrivateKey:
        if looks_like_address(who):
            raise BadInput(
                "Signing takes a key's name, not an address. See `lull-wallet key list`."
            )
        self.public(who)
        if who in self._keystore:
            return self._keystore.unlock(who, password())
        return dev_accounts.dev_key(who.strip().lower())

    def name(self, address: str) -> str:
        """A name that means this address, or else the address."""
        if own := self.own.get(address):
            return own
        dev = dev_accounts.dev_name(parse_address(address))
        return dev if dev and dev not in self._keystore and self._is_dev() else address

    @cached_property
    def own(self) -> dict[str, str]:
        """The names of this home's keys, by address."""
        names = {}
        for name in self._keystore.names():
            with suppress(BadInput, OSError):  # One bad key file must not stop a report on another.
                names[self._keystore.address(name)] = name
        return names

    def _parse(self, who: str) -> bytes:
        if not isinstance(who, str):
            raise Malformed("an account is named by text: its address, or a name")
        who = who.strip()
        if looks_like_address(who):
            return parse_address(who)
        if who in self._keystore:
            return parse_address(self._keystore.address(who))
        if who.lower() not in dev_accounts.ALL_NAMES:
            raise Malformed("it is neither an address (lull1...) nor in `lull-wallet key list`")
        if not self._is_dev():
            raise Malformed("no key of yours has that name, and dev accounts need a dev chain")
        return dev_accounts.dev_key(who.lower()).public


def quoted(value: object) -> str:
    """Long text with spaces is not repeated: it may be a phrase, pasted in the wrong place."""
    text = str(value)
    return "That text" if len(text.split()) > 6 else f"{text[:70]!r}"
