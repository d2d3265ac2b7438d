"""Splits a long list into pages, and links each page to its neighbours and to the list's ends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar, cast

from msgspec import Struct
from msgspec.structs import replace

from node.store.listings import LAST_END_KEY
from node.store.queries import Span

PAGE_ROWS = 50
MAX_COUNTED = 5000  # Rows counted on each side of a page, which bounds its cost.

T = TypeVar("T")
U = TypeVar("U")

# The keys between which an open page's rows lie. None stands for that end of the list.
Window = tuple[int | None, int | None]


class Listing(Struct, Generic[T]):
    """One page of a list. Each link is a query string, or None where there is nowhere to go."""

    items: Sequence[T]
    total: int = 0
    is_counted: bool = True  # If not, there are at least `total` rows.
    position: str = ""
    first: str | None = None
    previous: str | None = None
    next: str | None = None
    last: str | None = None
    window: Window | None = None

    def map(self, convert: Callable[[T], U]) -> "Listing[U]":
        """Returns the same page, with its rows in another form."""
        return cast("Listing[U]", replace(self, items=[*map(convert, self.items)]))


class PageRequest(Struct, frozen=True):
    """The page that a request asks for. Only an open page that refreshes itself has a `window`."""

    after: int | None = None
    before: int | None = None
    window: Window | None = None
    size: int = PAGE_ROWS


@dataclass(frozen=True)
class KeyedList(Generic[T]):
    """A list that may change while it is read. Its pages go by the rows' keys, not their numbers.

    So a reader who turns pages in one direction sees each row once, whatever arrives meanwhile.
    """

    read: Callable[[Span], list[T]]
    count: Callable[[Span], int]
    key: Callable[[T], int]
    is_descending: bool
    cursor: Callable[[T], object] | None = None  # Gives the form of a key in links, if it has one.

    def page(self, wanted: PageRequest) -> Listing[T]:
        spans, cursor = self._spans(wanted), self.cursor or self.key
        if not (items := next(filter(None, map(self.read, spans)), None)):
            return Listing([])
        items.sort(key=self.key)
        lowest, highest = self.key(items[0]), self.key(items[-1])
        below = self.count(Span(None, lowest, MAX_COUNTED))
        above = self.count(Span(highest, None, MAX_COUNTED))
        down = f"?before={cursor(items[0])}" if below else None
        up = f"?after={cursor(items[-1])}" if above else None
        listing = Listing(items, below + len(items) + above, max(below, above) < MAX_COUNTED)
        listing.window = lowest - 1 if below else None, highest + 1 if above else None
        if self.is_descending:
            items.reverse()
            listing.position = _position(above, len(items), below)
            listing.first, listing.previous = up and "?", up
            listing.next, listing.last = down, down and "?after=0"
        else:
            listing.position = _position(below, len(items), above)
            listing.first, listing.previous = down and "?", down
            listing.next, listing.last = up, up and f"?before={LAST_END_KEY}"
        return listing

    def _spans(self, wanted: PageRequest) -> list[Span]:
        """Returns where to look for the page's rows. The first span that has any is used."""
        size = wanted.size
        bottom, top = Span(-1, None, size), Span(None, None, size)
        if wanted.after is not None:
            spans = [Span(wanted.after, None, size), top]
        elif wanted.before is not None:
            spans = [Span(None, wanted.before, size), bottom]
        else:
            spans = [top if self.is_descending else bottom]
        if not wanted.window:
            return spans
        # A page that refreshes itself keeps its rows and grows. Otherwise new rows would push old
        # ones on to the next page, where they would be read twice.
        low, high = wanted.window
        return [Span(-1 if low is None and high is None else low, high, 2 * size), *spans]


def numbered(
    total: int, start: int, read: Callable[[int, int], Sequence[T]], size: int = PAGE_ROWS
) -> Listing[T]:
    """Returns the page from row `start`, or the last page. `read` takes a start and a limit."""
    last = max(0, total - 1) // size * size
    start = start if start < total else last
    end = min(start + size, total)
    return Listing(
        items=read(start, end - start) if total else [],
        total=total,
        position=f"{start + 1:,} to {end:,} of {total:,}",
        first="?start=0" if start else None,
        previous=f"?start={max(0, start - size)}" if start else None,
        next=f"?start={end}" if end < total else None,
        last=f"?start={last}" if end < total else None,
    )


def _position(earlier: int, shown: int, later: int) -> str:
    total = earlier + shown + later
    if earlier < MAX_COUNTED:
        over = "at least " if later == MAX_COUNTED else ""
        return f"{earlier + 1:,} to {earlier + shown:,} of {over}{total:,}"
    if later < MAX_COUNTED:
        return f"{later + shown:,} to {later + 1:,} from the end, of at least {total:,}"
    return f"{shown:,} of at least {total:,}"
