"""Where a page stands in a long list, and the ways to its neighbours and its ends."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from msgspec import Struct

PAGE_ROWS = 50

T = TypeVar("T")


class Listing(Struct, Generic[T]):
    """Each link is a query string, or None where there is nowhere to go."""

    items: Sequence[T]
    total: int
    position: str
    first: str | None
    previous: str | None
    next: str | None
    last: str | None


def numbered(
    total: int, start: int, read: Callable[[int, int], Sequence[T]], size: int = PAGE_ROWS
) -> Listing[T]:
    """`read` takes a start and a limit. A start past the end gives the last page."""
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
