"""Which key counts as a chain's validator.

That is the key in genesis, until a person names another with a full chain id. What a node or a file
says of its own key never decides, because anyone can sign the same history with a key of their own.
"""

import zlib
from pathlib import Path

import msgspec
from msgspec import Struct

from chain.encoding import Bytes32
from chain.genesis import Genesis
from wallet.errors import BadInput, NodeChanged
from wallet.files import decode_versioned, locked, write_whole
from wallet.journal.on_disk import using_home

FORMAT_VERSION = 1

_ASK = (
    "If the operator has replaced the key, get the full chain id, CHAIN_ID.KEY, from them through "
    "a channel that you trust, and never from the node."
)


class _KeysFile(Struct):
    version: int
    crc32: int
    keys: list[Bytes32]  # The trusted key, and then those that it has replaced.


class ToldKeys:
    """The validator's keys that a home has been told for one chain, whatever the node's URL."""

    def __init__(self, home: Path | None, chain_id: bytes) -> None:
        self._home = home
        self._path = home / "pins" / f"validator-{chain_id.hex()}.json" if home else None

    def trusted(self, given: bytes | None = None) -> bytes | None:
        """Returns the key that counts, or None for the one in genesis.

        A `given` key comes before the home's, but raises `NodeChanged` if the home knows that it
        was replaced. The file is read each time, so that `use` also reaches a running program.
        """
        keys = self._read()
        self._check_is_not_replaced(given, keys)
        return given or (keys[0] if keys else None)

    def save(self, key: bytes, first: bytes) -> None:
        """Makes `key` the one that counts. `first` is the key in genesis.

        Raises `NodeChanged` for a key that was replaced, so that an old script cannot revive it.
        """
        if not (self._home and self._path) or (key == first and not self._path.exists()):
            return
        with using_home(self._home), locked(self._path.parent):
            try:
                earlier = self._read()
            except BadInput as error:
                if error.code != "damaged_validator":
                    raise
                earlier = []
            self._check_is_not_replaced(key, earlier)
            keys = [*dict.fromkeys([key, *earlier, first])]
            stored = _KeysFile(FORMAT_VERSION, zlib.crc32(b"".join(keys)), keys)
            write_whole(self._path, msgspec.json.encode(stored), overwrite=True)

    def _check_is_not_replaced(self, key: bytes | None, keys: list[bytes]) -> None:
        if key in keys[1:]:
            raise NodeChanged(
                "The given chain id names a validator's key that has been replaced: this home was "
                f"told a later one. Only if that later id was false, delete {self._path}.",
                code="other_validator",
            )

    def _read(self) -> list[bytes]:
        """Raises `BadInput` for a file that cannot be read. A leaked key must never count again."""
        if not (self._home and self._path):
            return []
        with using_home(self._home):
            try:
                data = self._path.read_bytes()
            except (FileNotFoundError, NotADirectoryError):
                return []
        try:
            stored = decode_versioned(data, _KeysFile, FORMAT_VERSION, self._path)
            if stored.keys and stored.crc32 == zlib.crc32(b"".join(stored.keys)):
                return stored.keys
        except BadInput as error:
            if error.code != "damaged_file":
                raise
        words = f"{self._path}, which names the validator's key, is damaged."
        raise BadInput(words, code="damaged_validator")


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
                "old copy, or be run by someone who has a leaked key. Do not use it, and ask the "
                "operator."
            )
        return NodeChanged(f"The node at {self._url} {what}", code="other_validator")
