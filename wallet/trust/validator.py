"""Which key counts as a chain's validator.

That is the key in genesis, until a person names another with a full chain id. What a node or a file
says of its own key never decides, because anyone can sign the same history with a key of their own.
"""

import zlib
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec import Struct

from chain.encoding import Bytes32
from chain.genesis import Genesis
from wallet.errors import BadInput, NodeChanged, no_home
from wallet.files import decode_versioned, locked, write_whole
from wallet.journal.on_disk import home_error, using_home

FORMAT_VERSION = 1

_ASK = (
    "If the operator has replaced the key, get the full chain id, CHAIN_ID.KEY, from them through "
    "a channel that you trust, and never from the node."
)


class _Keys(Struct, frozen=True):
    told: list[Bytes32] = []  # The newest first, which is the one that counts.
    replaced: list[Bytes32] = []  # A key joins these once a node has shown a later one.


class _KeysFile(Struct):
    version: int
    crc32: int
    keys: _Keys


class ToldKeys:
    """The validator's keys that a home has been told for one chain, whatever the node's URL.

    A method that is given a key which was replaced raises `NodeChanged`, so that an old script
    cannot revive a leaked one.
    """

    def __init__(self, home: Path | None, chain_id: bytes) -> None:
        self._home = home
        self._path = home / "pins" / f"validator-{chain_id.hex()}.json" if home else None

    def trusted(self, given: bytes | None = None) -> bytes | None:
        """Returns `given`, or else the home's key, or else None for the one in genesis.

        The file is read each time, so that `use` also reaches a running program.
        """
        keys = self._read(given)
        return given or (keys.told[0] if keys.told else None)

    def save(self, key: bytes) -> None:
        """Makes `key` the one that counts. It may be mistyped, so it rules out no other yet."""
        self._update(key, lambda old: _Keys(_each_once(key, *old.told), old.replaced))

    def confirm(self, key: bytes, first: bytes) -> None:
        """Notes that a node has `key`, which thus replaces the others and `first`, in genesis."""
        self._update(
            key, lambda old: _Keys([key], _each_once(key, *old.told, *old.replaced, first)[1:])
        )

    def _update(self, key: bytes, change: Callable[[_Keys], _Keys]) -> None:
        if not (self._home and self._path):
            raise no_home()
        with using_home(self._home), locked(self._path.parent):
            try:
                keys = change(self._read(key))
            except BadInput as error:
                if error.code != "damaged_validator":
                    raise
                keys = change(_Keys())
            stored = _KeysFile(FORMAT_VERSION, _checksum(keys), keys)
            write_whole(self._path, msgspec.json.encode(stored), overwrite=True)

    def _read(self, given: bytes | None) -> _Keys:
        """Raises `BadInput` for a file that cannot be read. A leaked key must never count again."""
        if not (self._home and self._path):
            return _Keys()
        try:
            data = self._path.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return _Keys()
        except OSError as error:
            raise home_error(self._home, error) from None
        if given in (keys := _decode(data, self._path)).replaced:
            raise NodeChanged(
                "The given chain id names a validator's key that has been replaced: this home was "
                f"told a later one. Only if that later id was false, delete {self._path}.",
                code="other_validator",
            )
        return keys


class Validator:
    """The validator that one client trusts, on the chain that it has found at `url`."""

    def __init__(self, genesis: Genesis, url: str, home: Path | None, given: bytes | None) -> None:
        self._first = genesis.validator
        self._url = url
        self._told = ToldKeys(home, genesis.chain_id)
        self._given = given

    def key(self) -> bytes:
        return self._told.trusted(self._given) or self._first

    def check_claim(self, claimed: bytes | None) -> None:
        """Raises `NodeChanged` if the node says that it has another key. None is the first key."""
        if (claimed or self._first) != (key := self.key()):
            raise self.other_than(key)

    def other_than(self, key: bytes) -> NodeChanged:
        """Returns the error for a node that does not sign with `key`.

        It leaves out the node's own key, which would invite the reader to trust that.
        """
        if key == self._first:
            what = f"signs with another validator's key than its genesis names. {_ASK}"
        else:
            what = (
                "does not sign with the validator's key that this wallet was given. It may be an "
                "old copy, or be run by someone who has a leaked key. Check the id with the "
                "operator, and do not use this node until it fits."
            )
        return NodeChanged(f"The node at {self._url} {what}", code="other_validator")


def _decode(data: bytes, path: Path) -> _Keys:
    try:
        stored = decode_versioned(data, _KeysFile, FORMAT_VERSION, path)
        if stored.crc32 == _checksum(stored.keys):
            return stored.keys
    except BadInput as error:
        if error.code != "damaged_file":
            raise
    words = f"{path}, which names the validator's key, is damaged."
    raise BadInput(words, code="damaged_validator")


def _checksum(keys: _Keys) -> int:
    return zlib.crc32(msgspec.json.encode(keys))


def _each_once(*keys: bytes) -> list[bytes]:
    return [*dict.fromkeys(keys)]
