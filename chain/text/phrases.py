"""Phrases: sentences in parts, which a terminal shows as text and a web page with links.

Words are plain `str`. Whatever a reader may want in their own terms, such as a name, a time zone or
a number format, stays a value until it is shown.
"""

from collections.abc import Sequence

from msgspec import Struct

from chain.text.display import in_a_list


class Account(Struct, frozen=True):
    address: str


class Key(Struct, frozen=True):
    """A signing key, written as an address, that signs for `account` or is meant to.

    `key_names` has the rule for its name, which may differ from that of an account at its address.
    """

    address: str
    account: str


class Coins(Struct, frozen=True):
    units: int


class Time(Struct, frozen=True):
    time_ms: int


class Link(Struct, frozen=True):
    """A link to another transaction."""

    hash: str


class UserText(Struct, frozen=True):
    """A key, a memo or another text that a user wrote."""

    text: str


class Marked(Struct, frozen=True):
    """Words to highlight, because they concern the reader's own account."""

    phrase: "Phrase"


Part = str | Account | Key | Coins | Time | Link | UserText | Marked
Phrase = tuple[Part, ...]


def phrase(pattern: str, *values: Part | Phrase) -> Phrase:
    """Returns the pattern with each `{}` replaced by the next value, which may be a phrase."""
    first, *words = pattern.split("{}")
    parts: list[Part] = [first]
    for value, after in zip(values, words, strict=True):
        parts += [*value, after] if isinstance(value, tuple) else [value, after]
    return tuple(part for part in parts if part != "")


def listed(items: Sequence[Part | Phrase]) -> Phrase:
    """Returns the items as "a, b and c"."""
    return phrase(in_a_list(["{}"] * len(items)), *items)
