"""Reads the account names that the operator publishes in `names_file`, for the explorer.

`lull-wallet contact list --csv` writes such a file.
"""

import csv
import io
import logging
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import trio
from msgspec import Struct, field

from chain.address import format_address, parse_address
from chain.encoding import Malformed
from chain.text.cells import original_text
from chain.text.display import counted, printable
from chain.text.names import folded, tidy_name
from node.errors import BadInput
from node.explorer.name_search import NameSearch

MAX_FILE_BYTES = 16 * 2**20

# No code page is read, since the bytes cannot tell one from another, and nobody sees a wrong guess.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16"]
_SEPARATORS = ",;\t|"
_MAX_ROWS_ABOVE_TITLES = 20

log = logging.getLogger(__name__)


class _Index(Struct):
    by_address: dict[str, str] = field(default_factory=dict)  # The first name of each.
    by_folded_name: dict[str, str] = field(default_factory=dict)
    search: NameSearch = field(default_factory=NameSearch)


class PublishedNames:
    """The names that the explorer shows. An address may have several, and shows the first."""

    def __init__(self, names_file: str = "") -> None:
        """Reads the file. If it cannot be used, there are no names, and the log says why."""
        self._file, self._index = names_file, _Index()
        try:
            if names_file:
                self._index = _read(Path(names_file))
        except BadInput as error:
            # A bad names file must not stop the node from taking payments.
            log.warning("The explorer shows no names. %s", printable(str(error)))

    async def reload(self) -> None:
        """Reads the file again. If it cannot be used, there are no names, and the log says why."""
        try:
            path = Path(self._file)
            self._index = await trio.to_thread.run_sync(_read, path, abandon_on_cancel=True)
        except BadInput as error:
            self._index = _Index()  # The edit may have withdrawn a name, or corrected its address.
            log.warning("The explorer shows no names. %s", printable(str(error)))
        else:
            log.info("Read %s.", counted(len(self._index.by_folded_name), "name"))

    def name_of(self, address: str) -> str | None:
        return self._index.by_address.get(address)

    def address_of(self, name: str) -> str | None:
        return self._index.by_folded_name.get(folded(name))

    def matching(self, text: str) -> Iterator[tuple[str, str]]:
        """Yields the names that a search for the text finds, each with its address."""
        return self._index.search.matching(text)

    def addresses(self) -> Iterable[str]:
        return self._index.by_address.keys()


def _read(path: Path) -> _Index:
    """Returns the file's names. Raises `BadInput` with the first fault."""
    index, lines = _Index(), dict[str, int]()
    for line, name_cell, address_cell in _rows(path):
        try:
            address = format_address(parse_address(address_cell))
            name = tidy_name(original_text(name_cell))
            if index.by_folded_name.setdefault(key := folded(name), address) != address:
                raise Malformed(f"line {lines[key]} gives the same name to another address")
        except Malformed as error:
            raise BadInput(f"Line {line} of {path} cannot be used: {error}.") from None
        lines.setdefault(key, line)
        index.by_address.setdefault(address, name)
    index.search = NameSearch(index.by_folded_name.items())
    return index


def _rows(path: Path) -> Iterator[tuple[int, str, str]]:
    """Yields the line, the name and the address of each row that is not empty."""
    text = _text_of(path)
    for separator in _SEPARATORS:
        records = _records(path, text, separator)
        for _, cells in islice(records, _MAX_ROWS_ABOVE_TITLES + 1):
            titles = [cell.lower() for cell in cells]
            if titles.count("name") == titles.count("address") == 1:
                for line, cells in records:
                    named = dict(zip(titles, cells, strict=False))
                    yield line, named.get("name", ""), named.get("address", "")
                return
    raise BadInput(
        f"{path} has no row of titles with one `name` and one `address`. "
        "`lull-wallet contact list --csv` writes such a file."
    )


def _records(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, None), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise BadInput(f"Line {line} of {path} is not CSV: {error}.") from None


def _text_of(path: Path) -> str:
    import chardet  # Imported late, to keep start-up fast.

    try:
        if path.stat().st_size > MAX_FILE_BYTES or not path.is_file():
            raise BadInput(f"{path} is not a file of at most {MAX_FILE_BYTES // 2**20} MB.")
        data = path.read_bytes()
        found = chardet.detect(
            data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, no_match_encoding="utf-8"
        )
        return data.decode(found["encoding"] or "utf-8")
    except OSError as error:
        raise BadInput(f"Cannot read {path}, which `names_file` names: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise BadInput(f'{path} is not Unicode text. Save it as "CSV UTF-8".') from None
