"""An address is a public key in bech32m, with the prefix `lull`."""

from functools import lru_cache

from bech32m import codecs

from chain.encoding import Malformed

PREFIX = "lull"
LENGTH = 63

_BASE_32_DIGITS = bytes.maketrans(bytes(range(32)), b"0123456789abcdefghijklmnopqrstuv")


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
    try:
        prefix, groups, checksum = codecs.bech32_decode(text)
        if prefix == PREFIX and checksum is codecs.Encoding.BECH32M:
            key, padding = divmod(int(bytes(groups).translate(_BASE_32_DIGITS), 32), 16)
            if not padding:
                return key.to_bytes(32)
    except codecs.DecodeError:
        pass
    raise Malformed("the address fails its checksum, so a character is mistyped; copy it again")


def looks_like_address(text: str) -> bool:
    return text.lower().startswith(PREFIX + "1")
