"""Names for other people's accounts, in one file that is searched without being parsed.

Its first line is JSON, with the format's version and a checksum of the rest. Each further line is
an address, a name as `folded` gives it, and that name as it was written, with tabs between them.
"""

import re
import unicodedata
import zlib
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec import Struct

from chain.address import LENGTH, PREFIX
from chain.encoding import Malformed
from wallet.errors import BadInput
from wallet.files import decode_versioned, write_whole

FORMAT_VERSION = 1
MAX_NAME_CHARACTERS = 100

_SEARCHES_BEFORE_INDEX = 30  # About as many as cost what the index does.
_INVISIBLE = "[\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\uffa0]"  # Yet "printable".
# Joiners, direction marks, variation selectors and the tags of flags. Persian, Indic scripts and
# emoji need them, but they cannot be seen, so they never tell two names apart.
_SHAPING = re.compile("[\u061c\u180e\u200c-\u200f\ufe00-\ufe0f\U000e0020-\U000e007f]")
_EMOJI = re.compile("[\U0001f300-\U0001faff]")  # Python calls those newer than itself unprintable.


class Contact(Struct, frozen=True, gc=False):
    """A name that this home has given to an address."""

    name: str
    address: str


class _Heading(Struct):
    version: int
    crc32: int


class Contacts:
    """Each call sees the file as it is then, and raises `BadInput` if that is damaged."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._seen: tuple[object, _Lines] = None, _Lines(b"\n")

    def named(self, name: str) -> Contact | None:
        return self._lines().named(folded(name))

    def at(self, address: str) -> Contact | None:
        """Of several with this address, the one that was added first."""
        return self._lines().at(address)

    def by_folded_name(self) -> dict[str, Contact]:
        """All of them, oldest first. The caller must not change it."""
        return self._lines().by_name

    def save(self, contacts: Iterable[tuple[str, Contact]]) -> None:
        """Takes each with its folded name. Only under the keystore's lock."""
        lines = "".join(f"{each.address}\t{name}\t{each.name}\n" for name, each in contacts)
        body = b"\n" + lines.encode()
        heading = msgspec.json.encode(_Heading(FORMAT_VERSION, zlib.crc32(body)))
        write_whole(self.path, [heading, body], overwrite=True)

    def forget_what_was_read(self) -> None:
        """Before a change, which must not rest on a file's times alone."""
        self._seen = None, _Lines(b"\n")

    def _lines(self) -> "_Lines":
        try:
            found = self.path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return _NO_LINES
        stamp, lines = self._seen
        if stamp != (now := (found.st_ino, found.st_ctime_ns, found.st_size)):
            self._seen = now, (lines := self._read())
        if lines.damage:
            raise BadInput(*lines.damage.lines, code=lines.damage.code)
        return lines

    def _read(self) -> "_Lines":
        data = self.path.read_bytes()
        start = max(0, data.find(b"\n"))
        try:
            heading = decode_versioned(data[:start], _Heading, FORMAT_VERSION, self.path)
            if heading.crc32 == zlib.crc32(memoryview(data)[start:]):
                return _Lines(data)
        except BadInput as error:
            if error.code != "damaged_file":
                return _Lines(b"\n", error)
        advice = "Restore it from a copy, or move it away and import the contacts again."
        damage = f"{self.path} is damaged or was edited, so no contact is trusted. {advice}"
        return _Lines(b"\n", BadInput(damage, code="damaged_file"))


class _Lines:
    """One state of the file. A command that needs a name or two does not wait for an index."""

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
        """`start` is where the line begins, from where the text does."""
        if (at := self._data.find(text.encode())) < 0:
            return None
        line = self._data[at + start : self._data.index(b"\n", at + 1)]
        address, _, written = line.decode().split("\t")
        return Contact(written, address)


_NO_LINES = _Lines(b"\n")


def folded(name: str) -> str:
    """Returns the name without its case, Unicode form and joiners. This is a stored format."""
    if not name.isascii():
        name = _SHAPING.sub("", name)
        name = unicodedata.normalize("NFKD", unicodedata.normalize("NFD", name).casefold())
    return " ".join(unicodedata.normalize("NFKC", name.casefold()).split())


def tidy_name(text: str) -> str:
    """A new contact's name as it is kept. Raises `Malformed` if it could mislead."""
    if len(text := text.strip()) > 4 * MAX_NAME_CHARACTERS:
        raise Malformed(f"a name has at most {MAX_NAME_CHARACTERS} characters")
    name = " ".join(unicodedata.normalize("NFC", text).split())
    if len(name) > MAX_NAME_CHARACTERS:
        raise Malformed(f"a name has at most {MAX_NAME_CHARACTERS} characters")
    is_printable = name.isprintable() or _EMOJI.sub("", _SHAPING.sub("", name)).isprintable()
    if not is_printable or re.search(r"[\x00-\x1f\x85]", text) or re.search(_INVISIBLE, name):
        raise Malformed("a name is one line, with no control or invisible character")
    if "\ufffd" in name:
        raise Malformed("a letter of the name was lost when it was saved; type it again")
    if not any(map(str.isalpha, name)):
        raise Malformed("a name needs a letter, so that it is never taken for an amount")
    if f"{PREFIX}1" in folded(name):
        raise Malformed(f"a name cannot hold {PREFIX}1, which begins an address")
    return name
