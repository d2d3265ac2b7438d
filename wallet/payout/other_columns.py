"""The columns that a payout ignores, kept so that its results can repeat them."""

from collections.abc import Sequence
from itertools import compress, count

import msgspec

from wallet.payout.reading import Column
from wallet.tables.table import Table

_decode = msgspec.msgpack.Decoder(dict[int, str]).decode


class OtherColumns:
    """Holds only the cells that are not empty, packed, so padding costs no memory."""

    def __init__(self, table: Table, columns: Sequence[Column]) -> None:
        self.titles = [column.title or f"column {column.number}" for column in columns]
        self._places = [column.number - 1 for column in columns]
        self._by_line: dict[int, bytes] = {}
        wanted = set(self._places)
        for record in table.rows() if wanted else ():
            cells = record.cells
            if kept := {at: cells[at] for at in compress(count(), cells) if at in wanted}:
                self._by_line[record.line] = msgspec.msgpack.encode(kept)

    def cells(self, line: int) -> list[str]:
        """Of the row that begins on this line, one for each title."""
        kept = _decode(self._by_line[line]) if line in self._by_line else {}
        return [kept.get(at, "") for at in self._places]
