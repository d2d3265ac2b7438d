"""Encodes and decodes strict CBOR, in which every value has exactly one valid encoding."""

from typing import Annotated, Any, NoReturn, TypeVar

import cbor2
import msgspec

MAX_UINT = 2**63 - 1
MAX_DEPTH = 4

Uint = Annotated[int, msgspec.Meta(ge=0, le=MAX_UINT)]
Bytes32 = Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]
Bytes64 = Annotated[bytes, msgspec.Meta(min_length=64, max_length=64)]

T = TypeVar("T")


class Malformed(ValueError):
    """Raised for bytes or text that are not in the expected format."""


class Record(msgspec.Struct, array_like=True, forbid_unknown_fields=True, frozen=True, gc=False):
    """A value that is encoded as the array of its fields, in order.

    Give its fields no defaults, so that none can be omitted.
    """


def encode(value: object) -> bytes:
    """Returns the CBOR of integers, bytes, text, None, lists and records."""
    return cbor2.dumps(plain(value))


encode_plain = cbor2.dumps  # The same, and quicker, for a value that holds no record.


def plain(value: object) -> Any:
    """Returns the value with each record in it turned into the list of its fields."""
    return msgspec.to_builtins(value, builtin_types=(bytes,))


def decode(data: bytes, shape: type[T], max_depth: int = MAX_DEPTH) -> T:
    """Reads strict CBOR as `shape`, or raises `Malformed`. Callers cap the size of `data` first.

    Maps, floats and booleans are refused only because no shape asks for them.
    """
    try:
        value = cbor2.loads(
            data, semantic_decoders=NO_TAGS, max_depth=max_depth, allow_indefinite=False
        )
    except cbor2.CBORDecodeError as error:
        raise Malformed(f"not strict CBOR: {error}") from None
    shaped = conform(value, shape)
    if cbor2.dumps(value) != data:
        raise Malformed("not in shortest form, or followed by other bytes")
    return shaped


def conform(value: object, shape: type[T]) -> T:
    """Checks a decoded value against `shape`, and converts it. Raises `Malformed`."""
    try:
        return msgspec.convert(value, shape, builtin_types=(bytes,))
    except msgspec.ValidationError as error:
        raise Malformed(str(error)) from None


def array_length(data: bytes) -> int:
    """Returns a CBOR array's declared length, so that a huge one can be refused undecoded."""
    if not data or not 0x80 <= data[0] <= 0x9B:
        raise Malformed("not a CBOR array of definite length")
    short = data[0] - 0x80
    return short if short < 24 else int.from_bytes(data[1 : 1 + 2 ** (short - 24)])


class _NoTags(dict[int, Any]):
    # cbor2 looks here before its built-in tags, some of which are very slow to decode.
    def __missing__(self, tag: int) -> NoReturn:
        raise Malformed(f"tag {tag} is not allowed")


NO_TAGS = _NoTags()
