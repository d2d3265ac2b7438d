"""Adds and removes contacts, so that a name never means two accounts."""

from collections.abc import Sequence
from typing import NoReturn

from msgspec import Struct, field

from chain import dev_accounts
from chain.address import format_address, parse_address
from chain.encoding import Malformed
from chain.keys import is_weak_point
from chain.text.display import counted, cut_short
from chain.text.names import folded, tidy_name
from wallet.errors import BadInput, quoted
from wallet.home.contacts import Contact
from wallet.home.keystore import Keystore
from wallet.home.names import Names

MAX_CONTACTS = 500_000

_MOST_LISTED = 50


class Proposed(Struct, frozen=True, gc=False):
    """A contact as it was given, before any check. `line` is 0 unless it is from a file."""

    name: str
    address: str
    line: int = 0
    fault: str | None = None


class Replacement(Struct, frozen=True):
    """A contact that was given another address."""

    name: str
    address: str
    old_address: str


class ContactChanges(Struct):
    """The changes that adding or importing contacts has made."""

    added: list[Contact] = field(default_factory=list)
    replaced: list[Replacement] = field(default_factory=list)
    unchanged: list[Contact] = field(default_factory=list)
    shared: dict[str, list[str]] = field(default_factory=dict)  # Addresses with several names.
    passed_over: list[int] = field(default_factory=list)  # A file's titles and notes, by line.
    guessed_encoding: str | None = None  # The code page assumed for a file that is not Unicode.


class _NameTaken(Malformed):
    """A contact already has this name, with another address."""


def add_contacts(
    keystore: Keystore, proposed: Sequence[Proposed], replace: bool, is_dev: bool
) -> ContactChanges:
    """Adds all of the contacts or none.

    Raises `BadInput`, with the code `contact_exists` if `replace` would have let it succeed.
    """
    changes, faults = ContactChanges(), list[tuple[Proposed, Malformed]]()
    given: dict[str, tuple[Contact, int]] = {}
    for each in proposed:
        try:
            contact = _checked(each)
            first, line = given.setdefault(folded(contact.name), (contact, each.line))
            if first.address != contact.address:
                raise Malformed(f"line {line} gives that name another address")
        except Malformed as error:
            faults.append((each, error))
    with keystore.locked():
        contacts, keys = dict(keystore.contacts.by_folded_name()), set(keystore.names())
        for name, (contact, line) in given.items():
            try:
                if name in keys and keystore.address(name) != contact.address:
                    raise Malformed("one of your keys has that name, and another address")
                if is_dev and name not in keys and name not in contacts:
                    _check_is_no_dev_name(name, contact)
                _note(changes, contacts.get(name), contact, replace)
                if replace or name not in contacts:
                    contacts[name] = contact
            except Malformed as error:
                faults.append((Proposed(contact.name, contact.address, line), error))
        if faults:
            _refuse(faults)
        if len(contacts) > MAX_CONTACTS:
            raise BadInput(f"A home holds at most {MAX_CONTACTS:,} contacts. Nothing was changed.")
        if contacts != keystore.contacts.by_folded_name():
            keystore.contacts.save(contacts.items())
    new = [each.address for each in changes.added] + [each.address for each in changes.replaced]
    names_at: dict[str, list[str]] = {address: [] for address in new}
    for contact in contacts.values():
        names_at.get(contact.address, []).append(contact.name)
    changes.shared = {address: names for address, names in names_at.items() if len(names) > 1}
    return changes


def remove_contact(keystore: Keystore, name: str) -> Contact:
    """Removes a contact and returns it. Raises `BadInput` if there is none of that name."""
    with keystore.locked():
        contacts = dict(keystore.contacts.by_folded_name())
        if removed := contacts.pop(folded(name), None):
            keystore.contacts.save(contacts.items())
            return removed
    if name in keystore:
        raise BadInput(f"{name} is a key, and not a contact.")
    suggestion = Names(keystore, is_dev=lambda: False).suggestion(name)
    raise BadInput(f"{quoted(name)} is not a contact{suggestion or '.'}", code="unknown_name")


def has_dev_name(proposed: Sequence[Proposed]) -> bool:
    return any(folded(str(each.name)) in dev_accounts.ALL_NAMES for each in proposed)


def _checked(proposed: Proposed) -> Contact:
    if proposed.fault:
        raise Malformed(proposed.fault)
    if not (isinstance(proposed.name, str) and isinstance(proposed.address, str)):
        raise Malformed("a name and an address are text")
    if not (proposed.name.strip() and proposed.address.strip()):
        raise Malformed(f"it has no {'address' if proposed.name.strip() else 'name'}")
    name, public = tidy_name(proposed.name), parse_address(proposed.address.strip())
    if is_weak_point(public):
        raise Malformed("no key can sign for this address, so coins sent there are lost")
    return Contact(name, format_address(public))


def _check_is_no_dev_name(name: str, contact: Contact) -> None:
    is_taken = name in dev_accounts.ALL_NAMES
    if is_taken and dev_accounts.dev_name(parse_address(contact.address)) != name:
        raise Malformed("a dev account of this chain has that name; add a surname")


def _note(changes: ContactChanges, old: Contact | None, new: Contact, replace: bool) -> None:
    if not old:
        changes.added.append(new)
    elif old.address == new.address:
        changes.unchanged.append(new if replace else old)
    elif replace:
        changes.replaced.append(Replacement(new.name, new.address, old.address))
    else:
        raise _NameTaken(f"that name already means {old.address}")


def _refuse(faults: list[tuple[Proposed, Malformed]]) -> NoReturn:
    code = "contact_exists" if all(isinstance(error, _NameTaken) for _, error in faults) else None
    first, error = faults[0]
    if not first.line:
        raise BadInput(f"{quoted(first.name)} cannot be added: {error}.", code=code)
    faults.sort(key=lambda each: each[0].line)
    lines = [f"line {each.line}, {quoted(each.name)}: {error}" for each, error in faults]
    listed = [f"  {line}" for line in cut_short(lines, _MOST_LISTED)]
    summary = f"The file has {counted(len(faults), 'bad line')}. No contact was changed."
    raise BadInput(summary, *listed, code=code)
