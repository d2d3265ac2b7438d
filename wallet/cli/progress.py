"""Shows at a terminal how far a long command has got."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

_ITEMS_PER_UPDATE = 500


@contextmanager
def progress_bar(title: str, total: int | None) -> Iterator[Callable[[int], None]]:
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total)
        yield lambda done: bar.update(task, completed=done)


def counting(items: Iterable[T], advance: Callable[[int], None]) -> Iterator[T]:
    count = 0
    for count, item in enumerate(items, 1):
        if count % _ITEMS_PER_UPDATE == 0:
            advance(count)
        yield item
    advance(count)
