"""Resolves the names of signing keys, contacts and dev accounts to addresses, and back."""

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache

from chain import dev_accounts
from chain.address import format_address, looks_like_address, parse_address
from chain.encoding import Malformed
from chain.keys import PrivateKey, is_weak_point
from chain.text.names import folded
from wallet.errors import BadInput, LullError, quoted
from wallet.home.contacts import Contact
from wallet.home.keystore import Keystore

_MOST_SUGGESTED = 3
_MOST_COMPARED = 200
_LONGEST_COMPARED = 120
_LIKENESS = 0.65


class UnknownName(Malformed):
    """No account has this name. `Names.suggestion` finds those that nearly do."""


class Names:
    """The names that a wallet knows. A signing key or a contact hides a dev account's name.

    A signing key and a contact may share a name only if they share the address.
    """

    def __init__(self, keystore: Keystore, is_dev: Callable[[], bool]) -> None:
        self._keystore = keystore
        self._is_dev = is_dev  # Asked only when it matters, since it may need the node.
        self._own: tuple[int, tuple[dict[str, str], dict[str, str]]] = -1, ({}, {})

    def public(self, who: str) -> bytes:
        return self._checked(self._parse, who)

    def address(self, who: str) -> str:
        return format_address(self.public(who))

    def recipient(self, who: str) -> bytes:
        return self._checked(self.parse_recipient, who)

    def parse_recipient(self, who: str) -> bytes:
        """Returns a public key. Raises `Malformed` for a bad name, or if coins would be lost."""
        public = self._parse(who)
        if is_weak_point(public):
            raise Malformed("no key can sign for this address, so coins sent there are lost")
        if (name := dev_accounts.dev_name(public)) and not self._is_dev():
            raise Malformed(f"it is the dev account {name}, which anyone could empty")
        return public

    def private_key(self, who: str, password: Callable[[], str]) -> PrivateKey:
        signer = self.signer(who)
        if signer in self._keystore:
            return self._keystore.unlock(signer, password())
        return dev_accounts.dev_key(signer)

    def signer(self, who: str) -> str:
        """Returns the signing key or dev account that signs for `who`, or raises `BadInput`."""
        if not isinstance(who, str) or looks_like_address(who):
            raise BadInput(
                "Signing takes a key's name, not an address. See `lull-wallet key list`."
            )
        public = self.public(who)
        if (name := folded(who)) in self._keystore:
            return name
        if own := self.own.get(format_address(public)):
            return own
        if (dev := dev_accounts.dev_name(public)) and dev not in self._keystore and self._is_dev():
            return dev
        raise BadInput(f"{quoted(who)} is a contact, and only its owner has the key that signs.")

    def name(self, address: str) -> str:
        """Returns a name for this address, or else the address itself."""
        return self.label(address) or address

    def label(self, address: str) -> str:
        """Returns the name of a signing key, contact or dev account at this address, or ""."""
        if own := self.own.get(address):
            return own
        try:
            if contact := self._keystore.contacts.at(address):
                return contact.name
            dev = _dev_names().get(address)
            if not dev or dev in self._keystore or self._keystore.contacts.named(dev):
                return ""
        except (BadInput, OSError):  # Damaged contacts must not hide that a payment was made.
            return ""
        return dev if self._is_dev() else ""

    def contact(self, who: str) -> Contact | None:
        """Returns the contact of this name, unless `who` is an address or a signing key."""
        if looks_like_address(who) or folded(who) in self._keystore:
            return None
        return self._keystore.contacts.named(who)

    def suggestion(self, who: str) -> str:
        """Returns the end of a sentence, such as "; did you mean 'Maria'?", or else ""."""
        contacts, wanted = self._keystore.contacts.by_folded_name(), folded(who)
        found = _similar_names(wanted, [*self._keystore.names(), *contacts])
        if not found and (dev := _similar_names(wanted, dev_accounts.ALL_NAMES)):
            with suppress(LullError):
                found = dev if self._is_dev() else []
        shown = [repr(contacts[name].name if name in contacts else name) for name in found]
        return f"; did you mean {' or '.join(shown)}?" if shown else ""

    def key(self, who: str) -> bytes:
        """Returns the public key that is meant by a name in a list of signers."""
        if isinstance(who, str) and (name := folded(who.strip())) in self._keystore:
            return parse_address(self._keystore.key_address(name))
        return self.recipient(who)

    def account_of(self, key: str) -> str:
        """Returns the address of the account that a key was made for, as far as this home knows."""
        return self._keystore.address(stored) if (stored := self.keys.get(key)) else key

    def rotated_from(self, key: str) -> str | None:
        """Returns the address of the account for which this home has rotated a key away."""
        if not (old := self.keys.get(key)):
            return None
        account = self._keystore.address(old)
        return account if old in self._keystore.replaced_by(self.own[account]) else None

    @property
    def own(self) -> dict[str, str]:
        """The names of this home's keys, by the address of their accounts."""
        return self._stored()[0]

    @property
    def keys(self) -> dict[str, str]:
        """The names of this home's keys, by the address of the key itself."""
        return self._stored()[1]

    def _stored(self) -> tuple[dict[str, str], dict[str, str]]:
        if self._own[0] != (stamp := self._keystore.changed_ns()):
            accounts, keys = {}, {}
            # The later name wins, so the keys that rotations have replaced come first.
            for name in sorted(self._keystore.names(), key=lambda name: ".old" not in name):
                with suppress(BadInput, OSError):  # One bad file must not stop a report on another.
                    accounts[self._keystore.address(name)] = name
                    keys[self._keystore.key_address(name)] = name
            self._own = stamp, (accounts, keys)
        return self._own[1]

    def held(self) -> dict[bytes, str]:
        """Returns the name of each key that this home can sign with, by its public key."""
        dev = _dev_names() if self._is_dev() else {}
        usable = {at: name for at, name in dev.items() if name not in self._keystore}
        return {parse_address(at): name for at, name in (usable | self.keys).items()}

    def _checked(self, parse: Callable[[str], bytes], who: str) -> bytes:
        try:
            return parse(who)
        except UnknownName as error:
            text = f"{quoted(who)} cannot be used: {error}{self.suggestion(who) or '.'}"
            raise BadInput(text) from None
        except Malformed as error:
            raise BadInput(f"{quoted(who)} cannot be used: {error}.") from None

    def _parse(self, who: str) -> bytes:
        if not isinstance(who, str):
            raise Malformed("an account is named by text: its address, or a name")
        who = who.strip()
        if looks_like_address(who):
            return parse_address(who)
        if (name := folded(who)) in self._keystore:
            return parse_address(self._address_of_key(name))
        if contact := self._keystore.contacts.named(name):
            return parse_address(contact.address)
        if name not in dev_accounts.ALL_NAMES:
            raise UnknownName(
                "it is neither an address (lull1...) "
                "nor in `lull-wallet key list` or `contact list`"
            )
        if not self._is_dev():
            raise UnknownName(
                "no key or contact of yours has that name, and dev accounts need a dev chain"
            )
        return dev_accounts.dev_key(name).public

    def _address_of_key(self, name: str) -> str:
        address, contact = self._keystore.address(name), None
        with suppress(BadInput):  # Damaged contacts lock nobody out of their own keys.
            contact = self._keystore.contacts.named(name)
        if contact and contact.address != address:  # A key file was copied in by hand.
            raise Malformed("a key and a contact have that name, at two addresses; remove one")
        return address


def offline_names(keystore: Keystore, sender: bytes) -> Names:
    """Returns the names for a transaction of `sender`, with no node to say if the chain is dev."""
    # A dev account holds coins only on a dev chain, so such a sender shows that this is one.
    return Names(keystore, is_dev=lambda: bool(dev_accounts.dev_name(sender)))


@cache
def _dev_names() -> dict[str, str]:
    return {
        format_address(dev_accounts.dev_key(name).public): name for name in dev_accounts.ALL_NAMES
    }


def _similar_names(wanted: str, names: Collection[str]) -> list[str]:
    """Returns the names most like `wanted`, best first. All names must already be folded."""
    import difflib  # Imported late, since only a mistyped name needs these.
    import heapq

    if not 0 < len(wanted) <= _LONGEST_COMPARED:
        return []
    if len(names) > _MOST_COMPARED:  # difflib would take seconds over a long list.
        pieces = list({wanted[at : at + 3] for at in range(max(1, len(wanted) - 2))})[:24]
        names = heapq.nlargest(
            _MOST_COMPARED, names, key=lambda name: sum(map(name.__contains__, pieces))
        )
    words = _words(wanted)
    with_those_words = [name for name in names if words <= _words(name)]
    alike = difflib.get_close_matches(wanted, names, _MOST_SUGGESTED, _LIKENESS)
    return list(dict.fromkeys(with_those_words + alike))[:_MOST_SUGGESTED]


def _words(name: str) -> set[str]:
    return set(name.replace(",", " ").split())
