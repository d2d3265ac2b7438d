"""Reads and writes tables of names and addresses. It never guesses between two columns."""

import codecs
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from chain.address import looks_like_address
from chain.text.cells import original_text, text_cell
from chain.text.names import folded
from wallet.errors import BadInput
from wallet.home.contact_changes import Proposed
from wallet.home.contacts import Contact
from wallet.tables.records import Record
from wallet.tables.table import Table, has_address, naming_file, open_table, title_key

_WHO = "contact|member|person|who|to|payee|recipient|employee|customer|vendor|supplier"
_NAME = re.compile(rf"(full|display|{_WHO})?names?")
_VAGUE_NAME = re.compile(rf"{_WHO}|label|alias|nickname|username|account|accountname")
_GIVEN_NAME = re.compile("(first|given|fore)name")
_FAMILY_NAME = re.compile("(last|family|sur)name")
_ADDRESS = re.compile("(lull|wallet|account|public)?(address|addresses|addr)|wallet")
_UNICODE = ("utf", "ascii")


class ContactTable(NamedTuple):
    rows: list[Proposed]
    passed_over: list[int]  # The lines that were skipped as titles or notes.
    guessed_encoding: str | None  # The code page that was assumed for a file that is not Unicode.


def read_contacts(
    path: Path,
    name_column: str | None = None,
    address_column: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> ContactTable:
    """Returns the file's contacts.

    Raises `BadInput`. The codes `unsettled_name_column`, `unsettled_address_column`,
    `unsettled_sheet` and `not_text` say which argument would settle the file.
    """
    with naming_file(path, "imported"):
        table = open_table(path, _is_header, _is_row, encoding, sheet)
        if not table.first_rows:
            raise BadInput("it has a header, and no rows under it")
        address = _address_place(table, address_column)
        names = _name_places(table, name_column, address)
        asides = list(table.above)
        if table.header and not (table.titled(_ADDRESS) or table.titled(_NAME)):
            asides.append(table.header)  # It may be a first member who has no address yet.
        rows = [_proposed(table, each, names, address) for each in table.rows(asides.append)]
    stray = "it holds an address, but stands above the table"
    rows += [
        Proposed(each.cell(names[0]), "", each.line, stray)
        for each in table.above
        if has_address(each.text)
    ]
    is_guessed = not (
        encoding or codecs.lookup(table.encoding or "utf-8").name.startswith(_UNICODE)
    )
    return ContactTable(
        rows, [each.line for each in asides], table.encoding if is_guessed else None
    )


def contact_rows(oldest_first: Collection[Contact]) -> Iterator[tuple[str, str]]:
    """Returns a table that `read_contacts` reads back, in the order of the names.

    The names of one address stay together and in their order, since output shows the first.
    """
    first_name = {each.address: folded(each.name) for each in reversed(list(oldest_first))}
    yield "name", "address"
    for each in sorted(oldest_first, key=lambda each: first_name[each.address]):
        yield text_cell(each.name), each.address


def _is_header(cells: list[str]) -> bool:
    keys = [title_key(cell) for cell in set(cells)]
    has_name = any(_NAME.fullmatch(key) or _VAGUE_NAME.fullmatch(key) for key in keys)
    return has_name and any(map(_ADDRESS.fullmatch, keys)) and not _is_row(cells)


def _is_row(cells: list[str]) -> bool:
    filled = list(filter(None, cells))
    return len(filled) > 1 and any(looks_like_address(c) and c.isalnum() for c in filled)


def _proposed(table: Table, record: Record, names: list[int], address: int) -> Proposed:
    fault = record.fault([*names, address])
    if len(record.cells) > table.width:
        fault = f"it has more cells than the table; quote any that holds {table.separator!r}"
    elif any(has_address(cell) for cells in record.inner_rows for cell in cells):
        fault = "a quoted cell runs on over what looks like further rows; close its quote"
    name = original_text(" ".join(map(record.cell, names)))
    return Proposed(name, record.cell(address), record.line, fault)


def _address_place(table: Table, named: str | None) -> int:
    if named:
        return _only(table, "address", table.places_named(named))
    cells = (pair for record in table.first_rows for pair in enumerate(record.cells))
    places = sorted({at for at, cell in cells if looks_like_address(cell)})
    # In a column with no title of its own, an address is more likely a cell that has slipped.
    titled = [at for at in places if table.title(at)]
    return _only(table, "address", titled or places or table.titled(_ADDRESS))


def _name_places(table: Table, named: str | None, address: int) -> list[int]:
    if named:
        return [_only(table, "name", table.places_named(named))]
    whole, given, family = map(table.titled, (_NAME, _GIVEN_NAME, _FAMILY_NAME))
    if len(given or whole) == len(family) == 1 and not (given and whole):
        return (given or whole) + family
    cells = (pair for record in table.first_rows for pair in enumerate(record.cells))
    with_words = sorted({at for at, cell in cells if any(map(str.isalpha, cell))} - {address})
    vague = table.titled(_VAGUE_NAME, with_words)
    return [_only(table, "name", whole or vague or with_words)]


def _only(table: Table, noun: str, places: list[int]) -> int:
    if len(places) == 1:
        return places[0]
    choice = " or ".join(str(table.column(at)) for at in places[:5])
    fault = f"each {noun} could be in {choice}" if places else f"it has no such {noun} column"
    raise BadInput(fault, code=f"unsettled_{noun}_column")
