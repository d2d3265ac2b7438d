"""Names for other people's accounts, in one file that is searched without being parsed.

Its first line is JSON, with the format's version and a checksum of the rest. Each further line is
an address, a name as `folded` gives it, and that name as it was written, with tabs between them.
"""

import zlib
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec import Struct

from chain.address import LENGTH
from chain.text.names import folded
from wallet.errors import BadInput, no_home
from wallet.files import decode_versioned, write_whole

FORMAT_VERSION = 1

_SEARCHES_BEFORE_INDEX = 30  # Building the index costs about as much as this many searches.


class Contact(Struct, frozen=True, gc=False):
    """A name that this home has given to an address."""

    name: str
    address: str


class _Heading(Struct):
    version: int
    crc32: int


class Contacts:
    """The contacts file. Each call sees its current content, or raises `BadInput` on damage."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._seen: tuple[object, _Lines] = None, _Lines(b"\n")

    def named(self, name: str) -> Contact | None:
        return self._lines().named(folded(name))

    def at(self, address: str) -> Contact | None:
        """Returns the contact with this address. Of several, it is the one added first."""
        return self._lines().at(address)

    def by_folded_name(self) -> dict[str, Contact]:
        """Returns all the contacts, oldest first. The caller must not change the result."""
        return self._lines().by_name

    def save(self, contacts: Iterable[tuple[str, Contact]]) -> None:
        """Replaces the file with these (folded name, contact) pairs. Hold the keystore's lock."""
        lines = "".join(f"{each.address}\t{name}\t{each.name}\n" for name, each in contacts)
        body = b"\n" + lines.encode()
        heading = msgspec.json.encode(_Heading(FORMAT_VERSION, zlib.crc32(body)))
        if not self.path:
            raise no_home()
        write_whole(self.path, [heading, body], overwrite=True)

    def forget_what_was_read(self) -> None:
        """Drops the cache. Call it before a change, since timestamps can miss a recent write."""
        self._seen = None, _Lines(b"\n")

    def _lines(self) -> "_Lines":
        if not self.path:
            return _NO_LINES
        try:
            found = self.path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return _NO_LINES
        stamp, lines = self._seen
        if stamp != (now := (found.st_ino, found.st_ctime_ns, found.st_size)):
            self._seen = now, (lines := self._read(self.path))
        if lines.damage:
            raise BadInput(*lines.damage.lines, code=lines.damage.code)
        return lines

    def _read(self, path: Path) -> "_Lines":
        data = path.read_bytes()
        start = max(0, data.find(b"\n"))
        try:
            heading = decode_versioned(data[:start], _Heading, FORMAT_VERSION, path)
            if heading.crc32 == zlib.crc32(memoryview(data)[start:]):
                return _Lines(data)
        except BadInput as error:
            if error.code != "damaged_file":
                return _Lines(b"\n", error)
        advice = "Restore it from a copy, or move it away and import the contacts again."
        damage = f"{path} is damaged or was edited, so no contact is trusted. {advice}"
        return _Lines(b"\n", BadInput(damage, code="damaged_file"))


class _Lines:
    """One version of the file's content. It builds an index only after many searches."""

    def __init__(self, data: bytes, damage: BadInput | None = None) -> None:
        self.damage = damage
        self._data = data
        self._searches = 0

    def named(self, name: str) -> Contact | None:
        if self._is_index_due() or not name.isprintable():
            return self.by_name.get(name)
        return self._search(f"\t{name}\t", start=-LENGTH)

    def at(self, address: str) -> Contact | None:
        if self._is_index_due():
            return self._by_address.get(address)
        return self._search(f"\n{address}\t", start=1)

    @cached_property
    def by_name(self) -> dict[str, Contact]:
        rows = (line.split("\t") for line in self._data.decode().split("\n")[1:-1])
        return {name: Contact(written, address) for address, name, written in rows}

    @cached_property
    def _by_address(self) -> dict[str, Contact]:
        return {each.address: each for each in reversed(self.by_name.values())}

    def _is_index_due(self) -> bool:
        self._searches += 1
        return self._searches > _SEARCHES_BEFORE_INDEX

    def _search(self, text: str, start: int) -> Contact | None:
        """Returns the contact whose line has this text. `start` is the line's offset from it."""
        if (at := self._data.find(text.encode())) < 0:
            return None
        line = self._data[at + start : self._data.index(b"\n", at + 1)]
        address, _, written = line.decode().split("\t")
        return Contact(written, address)


_NO_LINES = _Lines(b"\n")
