"""Matches a visitor's text to names, whatever its accents, punctuation or order of words.

This is for search alone. A wallet pays a name only if it is the same, by `chain.text.names`.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from chain.text.names import folded

_NOT_ALPHANUMERIC = re.compile(r"[\W_]")


class NameSearch:
    """Names with their addresses, in the order in which matches are listed."""

    def __init__(self, names: Iterable[tuple[str, str]] = ()) -> None:
        self._names = [(" ".join(_plain_words(name)), name, address) for name, address in names]

    def matching(self, text: str) -> Iterator[tuple[str, str]]:
        """Yields the names that have every word of the text in them, each with its address."""
        words = dict.fromkeys(_plain_words(text))
        found = self._names if words else []
        for word in words:
            found = [each for each in found if _has_word(each[0], word)]
        return ((name, address) for _, name, address in found)


def is_sure_match(text: str, name: str) -> bool:
    """Returns whether a matching name is the one that was typed, and not one that sounds like it.

    In ASCII, Latin letters lose only accents. Other scripts lose more: 王 and 汪 are both Wang.
    """
    letters = "".join(_words(name))
    return all(word in letters or _is_latin(word) for word in _words(text))


def _has_word(name: str, word: str) -> bool:
    """Returns whether the word is inside one of the name's words, or runs on from one's start.

    So "obrien" finds O'Brien, but "ana" does not find Ivan Adams.
    """
    if word not in name.replace(" ", ""):
        return False
    own = name.split()
    return word in name or any("".join(own[at:]).startswith(word) for at in range(len(own)))


def _plain_words(text: str) -> list[str]:
    from anyascii import anyascii  # Imported late, to keep start-up fast.

    plain = (_NOT_ALPHANUMERIC.sub("", anyascii(word)).lower() for word in _words(text))
    return [word for word in plain if word]


def _words(text: str) -> list[str]:
    # `\W` also matches combining marks, which are the vowels of Indic scripts.
    def keep_a_mark(found: re.Match[str]) -> str:
        return found[0] if unicodedata.category(found[0]).startswith("M") else " "

    return _NOT_ALPHANUMERIC.sub(keep_a_mark, folded(text)).split()


def _is_latin(word: str) -> bool:
    return all(unicodedata.name(each, "").startswith("LATIN") for each in word if each.isalpha())
