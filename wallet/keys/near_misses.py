"""The names that somebody may have meant. They are suggested, and never used."""

import difflib
import heapq
from collections.abc import Collection

_MOST_SUGGESTED = 3
_MOST_COMPARED = 200
_LONGEST_COMPARED = 120
_LIKENESS = 0.65


def near_misses(wanted: str, names: Collection[str]) -> list[str]:
    """The likeliest first. All of them are folded."""
    if not 0 < len(wanted) <= _LONGEST_COMPARED:
        return []
    if len(names) > _MOST_COMPARED:  # difflib would take seconds over a long list.
        pieces = list({wanted[at : at + 3] for at in range(max(1, len(wanted) - 2))})[:24]
        names = heapq.nlargest(
            _MOST_COMPARED, names, key=lambda name: sum(map(name.__contains__, pieces))
        )
    words = _words(wanted)
    with_those_words = [name for name in names if words <= _words(name)]
    alike = difflib.get_close_matches(wanted, names, _MOST_SUGGESTED, _LIKENESS)
    return list(dict.fromkeys(with_those_words + alike))[:_MOST_SUGGESTED]


def _words(name: str) -> set[str]:
    return set(name.replace(",", " ").split())
