"""An address is a public key in bech32m, with the prefix `lull`."""

import re
from contextlib import suppress
from functools import lru_cache

from bech32m import codecs

from chain.encoding import Malformed

PREFIX = "lull"
LENGTH = 63

_SHAPE = re.compile(f"{PREFIX}1[{codecs.CHARSET}]+")
_GROUP_OF_CHARACTER = bytes.maketrans(codecs.CHARSET.encode(), bytes(range(32)))
_DIGIT_OF_GROUP = bytes.maketrans(bytes(range(32)), b"0123456789abcdefghijklmnopqrstuv")


@lru_cache(maxsize=4096)
def format_address(public: bytes) -> str:
    groups = bytes(codecs.convertbits(public, 8, 5))
    return str(codecs.bech32_encode(PREFIX, groups, codecs.Encoding.BECH32M))


@lru_cache(maxsize=4096)
def parse_address(text: str) -> bytes:
    if not looks_like_address(text):
        raise Malformed(f"an address begins with {PREFIX}1")
    if len(text) != LENGTH:
        raise Malformed(f"an address has {LENGTH} characters, and this has {len(text)}")
    if text not in (lower := text.lower(), text.upper()):
        raise Malformed("the address has mixed case; write it all in lower case")
    # The library's own way from text to bytes would be a tenth of a whole payout's time.
    if _SHAPE.fullmatch(lower) and text.isascii():
        groups = lower[len(PREFIX) + 1 :].encode().translate(_GROUP_OF_CHARACTER)
        key, padding = divmod(int(groups[:-6].translate(_DIGIT_OF_GROUP), 32), 16)
        with suppress(codecs.DecodeError):
            checksum = codecs.bech32_verify_checksum(PREFIX, groups)
            if checksum is codecs.Encoding.BECH32M and not padding:
                return key.to_bytes(32)
    raise Malformed("the address fails its checksum, so a character is mistyped; copy it again")


def looks_like_address(text: str) -> bool:
    return text.lower().startswith(PREFIX + "1")
