"""The parts of an .xlsx archive that a table needs: its sheets, styles and shared strings.

openpyxl's `load_workbook` will not do. When it streams, it shows neither hidden rows nor a formula
beside its value. When it does not, it drops what merged cells hide, and takes memory without bound.
Either way it stops at oddities in parts that are of no use here, such as fills and print titles.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Container, Iterator
from functools import cached_property
from typing import Any, cast
from xml.etree.ElementTree import Element, XMLPullParser, fromstring

from defusedxml.ElementTree import iterparse  # type: ignore[import-untyped]
from msgspec import Struct
from openpyxl.packaging.relationship import get_dependents
from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH
from openpyxl.xml.constants import ARC_SHARED_STRINGS, ARC_STYLE, ARC_WORKBOOK

from wallet.errors import BadInput

MAX_HELD_TAGS = 500_000  # The most XML that is in memory at once: one row, or one small part.
MAX_HELD_BYTES = 20 * 2**20
MAX_STRINGS = 4_000_000

_CHUNK_BYTES = 2**16
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
_FORMATS = {
    **BUILTIN_FORMATS,
    **dict.fromkeys([*range(27, 37), *range(50, 59), *range(71, 82)], "yyyy-mm-dd"),  # Asian dates.
    44: r'_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_);_(@_)',  # openpyxl's lacks the `;`.
}


class Sheet(Struct, frozen=True):
    title: str
    is_visible: bool
    part: str


class Style(Struct, frozen=True):
    format_code: str = "General"
    is_struck_out: bool = False


class StruckOut(str):
    """A cell's text, of which some is struck out."""


class _Archive(zipfile.ZipFile):
    """An archive whose parts are refused before they can fill the memory."""

    def read(self, name: Any, pwd: bytes | None = None) -> bytes:
        with self.open_xml(name) as part:
            xml = part.read(MAX_HELD_BYTES + 1)
        _check_can_be_held(xml.count(b"<"), len(xml))
        return xml

    def open_xml(self, name: str) -> io.BufferedIOBase:
        if self.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise zipfile.BadZipFile  # The other methods ignore the limit on a read.
        with self.open(name) as part:  # defusedxml is slow, and entities come before the root.
            next(iterparse(part, events=["start"]))
        return cast(io.BufferedIOBase, self.open(name))


class Workbook:
    """An open workbook, in either the usual or the Strict form of Open XML."""

    def __init__(self, data: bytes, max_bytes: int) -> None:
        self._archive = archive = _Archive(io.BytesIO(data))
        if sum(part.file_size for part in archive.infolist()) > max_bytes:
            raise BadInput(
                f"it unpacks to over {max_bytes // 2**20} MB. "
                "Save the sheet as CSV, or split it into several files"
            )
        main = _of_kind(self._links(""), "officeDocument") or ARC_WORKBOOK
        root, self._parts = fromstring(archive.read(main)), self._links(main)
        self.namespace = root.tag.removesuffix("workbook")
        self._tags = [self.namespace + name for name in ("t", "r", "rPr")]
        is_from_1904 = is_set(root.find("{*}workbookPr"), "date1904")
        self.epoch = MAC_EPOCH if is_from_1904 else WINDOWS_EPOCH
        # A program that cannot calculate stores any value for a formula, and sets this flag.
        self.is_uncalculated = is_set(root.find("{*}calcPr"), "fullCalcOnLoad")
        self.sheets = []
        for sheet in root.iterfind("{*}sheets/{*}sheet"):
            link = next((value for name, value in sheet.items() if name.endswith("}id")), "")
            kind, part = self._parts.get(link, ("", ""))
            if kind == "worksheet":
                is_visible = sheet.get("state", "visible") == "visible"
                self.sheets.append(Sheet(sheet.attrib["name"], is_visible, part))
        if len({sheet.part for sheet in self.sheets}) < len(self.sheets):
            raise ValueError("two sheets are the same part")

    @cached_property
    def styles(self) -> list[Style]:
        """The styles, by the numbers that cells give."""
        if not (part := self._optional_part("styles", ARC_STYLE)):
            return [Style()]
        root = fromstring(self._archive.read(part))
        own = root.iterfind("{*}numFmts/{*}numFmt")
        codes = _FORMATS | {
            int(each.attrib["numFmtId"]): each.get("formatCode", "") for each in own
        }
        struck = {at for at, font in enumerate(root.iterfind("{*}fonts/{*}font")) if _strikes(font)}
        styles = []
        for style in root.iterfind("{*}cellXfs/{*}xf"):
            number, font = int(style.get("numFmtId", 0)), int(style.get("fontId", 0))
            styles.append(Style(codes.get(number, f"[built-in {number}]"), font in struck))
        return styles or [Style()]

    @cached_property
    def strings(self) -> list[str]:
        """The texts that cells share, by the numbers that cells give."""
        part, strings = self._optional_part("sharedStrings", ARC_SHARED_STRINGS), list[str]()
        for element in self.elements(part, "si") if part else ():
            strings.append(self.text_of(element))
            if len(strings) > MAX_STRINGS:
                raise BadInput(f"it has over {MAX_STRINGS:,} texts. Save the sheet as CSV")
        return strings

    def elements(self, part: str, item: str, others: Container[str] = ()) -> Iterator[Element]:
        """Yields each element named `item`, which is emptied afterwards, and those in `others`."""
        parser: Any = XMLPullParser(["end"])
        item_tag, tags, size = self.namespace + item, 0, 0
        with self._archive.open_xml(part) as xml:
            while chunk := xml.read(_CHUNK_BYTES):
                tags, size = tags + chunk.count(b"<"), size + len(chunk)
                _check_can_be_held(tags, size)
                parser.feed(chunk)
                for _, element in parser.read_events():
                    if element.tag == item_tag:
                        yield element
                        element.clear()
                        tags = size = 0
                    elif element.tag in others:
                        yield element
        parser.close()

    def text_of(self, string: Element) -> str:
        """Returns a string's text, which may come in runs with fonts of their own."""
        text_tag, run_tag, font_tag = self._tags
        text, runs = string.findtext(text_tag, ""), string.findall(run_tag)
        if not runs:
            return unescaped(text).strip()
        text = unescaped(text + "".join(run.findtext(text_tag, "") for run in runs)).strip()
        return StruckOut(text) if any(_strikes(run.find(font_tag)) for run in runs) else text

    def _links(self, part: str) -> dict[str, tuple[str, str]]:
        """Returns the kind and the target of each of a part's relationships, by its id."""
        folder, name = posixpath.split(part)
        links = posixpath.join(folder, "_rels", f"{name}.rels")
        found = get_dependents(self._archive, links) if links in self._archive.NameToInfo else []
        return {str(each.Id): (each.Type.rpartition("/")[2], each.Target) for each in found}

    def _optional_part(self, kind: str, usual_name: str) -> str | None:
        name = _of_kind(self._parts, kind) or usual_name
        return name if name in self._archive.NameToInfo else None


def is_set(element: Element | None, flag: str, default: str = "") -> bool:
    return element is not None and element.get(flag, default) in ("1", "true")


def unescaped(text: str) -> str:
    """Returns the text with escapes such as `_x000A_` decoded, and line ends as in a CSV file."""
    if "_x" not in text:
        return text
    decoded = _ESCAPE.sub(lambda found: chr(int(found[1], 16)).replace("\r", ""), text)
    return decoded.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _strikes(font: Element | None) -> bool:
    return font is not None and is_set(font.find("{*}strike"), "val", default="1")


def _of_kind(links: dict[str, tuple[str, str]], wanted: str) -> str | None:
    return next((part for kind, part in links.values() if kind == wanted), None)


def _check_can_be_held(tags: int, size: int) -> None:
    if tags > MAX_HELD_TAGS or size > MAX_HELD_BYTES:
        raise BadInput(
            f"its styles, its settings or one of its rows take over {MAX_HELD_TAGS:,} XML tags or "
            f"{MAX_HELD_BYTES // 2**20} MB. Save the sheet as CSV"
        )
