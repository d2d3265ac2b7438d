"""The rules for account names: which are allowed, and when two are the same.

A wallet's contacts and a node's published names follow the same rules.
"""

import re
import unicodedata

from chain.address import PREFIX
from chain.encoding import Malformed

MAX_NAME_CHARACTERS = 100

_INVISIBLE = "[\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\uffa0]"  # Python calls these printable.
# Joiners, direction marks, variation selectors and the tags of flags. Persian, Indic scripts and
# emoji need them, but they cannot be seen, so they never tell two names apart.
_SHAPING = re.compile("[\u061c\u180e\u200c-\u200f\ufe00-\ufe0f\U000e0020-\U000e007f]")
_EMOJI = re.compile("[\U0001f300-\U0001faff]")  # Python calls those newer than itself unprintable.


def folded(name: str) -> str:
    """Returns the name without its case, Unicode form and joiners. This is a stored format."""
    if not name.isascii():
        name = _SHAPING.sub("", name)
        name = unicodedata.normalize("NFKD", unicodedata.normalize("NFD", name).casefold())
    return " ".join(unicodedata.normalize("NFKC", name.casefold()).split())


def tidy_name(text: str) -> str:
    """Returns a new name in its stored form. Raises `Malformed` if it could mislead."""
    if len(text := text.strip()) > 4 * MAX_NAME_CHARACTERS:
        raise Malformed(f"a name has at most {MAX_NAME_CHARACTERS} characters")
    name = " ".join(unicodedata.normalize("NFC", text).split())
    if len(name) > MAX_NAME_CHARACTERS:
        raise Malformed(f"a name has at most {MAX_NAME_CHARACTERS} characters")
    is_printable = name.isprintable() or _EMOJI.sub("", _SHAPING.sub("", name)).isprintable()
    if not is_printable or re.search(r"[\x00-\x1f\x85]", text) or re.search(_INVISIBLE, name):
        raise Malformed("a name is one line, with no control or invisible character")
    if "\ufffd" in name:
        raise Malformed("a letter of the name was lost when it was saved; type it again")
    if not any(map(str.isalpha, name)):
        raise Malformed("a name needs a letter, so that it is never taken for an amount")
    if f"{PREFIX}1" in folded(name):
        raise Malformed(f"a name cannot hold {PREFIX}1, which begins an address")
    return name
