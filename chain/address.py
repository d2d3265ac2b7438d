"""Formats and parses addresses. An address is a public key in bech32m (BIP-350).

The checksum is computed here because the library's took a third of a payout's time. The tests
compare this code with the library, and the library with the BIP's test vectors.
"""

import re
from functools import lru_cache, reduce
from operator import xor

from chain.encoding import Malformed

PREFIX = "lull"
LENGTH = 63

_CHARACTERS = "qpzry9x8gf2tvdw0s3jn54khce6mua7l"
_GENERATORS = (0x3B6A57B2, 0x26508E6D, 0x1EA119FA, 0x3D4233DD, 0x2A1462B3)
_BECH32M = 0x2BC830A3
_FEEDBACK = [
    reduce(xor, (each for bit, each in enumerate(_GENERATORS) if top >> bit & 1), 0)
    for top in range(32)
]
_SHAPE = re.compile(f"{PREFIX}1[{_CHARACTERS}]+")
_GROUP_OF_CHARACTER = bytes.maketrans(_CHARACTERS.encode(), bytes(range(32)))
_CHARACTER_OF_GROUP = bytes.maketrans(bytes(range(32)), _CHARACTERS.encode())
_DIGIT_OF_GROUP = bytes.maketrans(bytes(range(32)), b"0123456789abcdefghijklmnopqrstuv")


@lru_cache(maxsize=4096)
def format_address(public: bytes) -> str:
    groups = _groups(int.from_bytes(public) << 4, count=52)
    checksum = _groups(_remainder(groups + bytes(6), _AFTER_PREFIX) ^ _BECH32M, count=6)
    return f"{PREFIX}1{(groups + checksum).translate(_CHARACTER_OF_GROUP).decode()}"


@lru_cache(maxsize=4096)
def parse_address(text: str) -> bytes:
    """Returns the public key in an address. Raises `Malformed` if the text is not one."""
    if not looks_like_address(text):
        raise Malformed(f"an address begins with {PREFIX}1")
    if len(text) != LENGTH:
        raise Malformed(f"an address has {LENGTH} characters, and this has {len(text)}")
    if text not in (lower := text.lower(), text.upper()):
        raise Malformed("the address has mixed case; write it all in lower case")
    if _SHAPE.fullmatch(lower) and text.isascii():
        groups = lower[len(PREFIX) + 1 :].encode().translate(_GROUP_OF_CHARACTER)
        key, padding = divmod(int(groups[:-6].translate(_DIGIT_OF_GROUP), 32), 16)
        if _remainder(groups, _AFTER_PREFIX) == _BECH32M and not padding:
            return key.to_bytes(32)
    raise Malformed("the address fails its checksum, so a character is mistyped; copy it again")


def looks_like_address(text: str) -> bool:
    return text.lower().startswith(PREFIX + "1")


def _groups(number: int, count: int) -> bytes:
    """Returns a number as `count` groups of five bits, with the highest first."""
    return bytes([number >> shift & 31 for shift in range(5 * count - 5, -1, -5)])


def _remainder(groups: bytes, so_far: int) -> int:
    """Returns the bech32 checksum state (BIP-173's `polymod`) after these groups."""
    for group in groups:
        so_far = (so_far & 0x1FFFFFF) << 5 ^ group ^ _FEEDBACK[so_far >> 25]
    return so_far


_AFTER_PREFIX = _remainder(
    bytes([*(ord(each) >> 5 for each in PREFIX), 0, *(ord(each) & 31 for each in PREFIX)]), 1
)
