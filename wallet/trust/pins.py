"""Holds a node to what it has shown before: its chain id, and its last checkpoint.

No lock is taken, so a frozen process holds up no other. Pins are read before the node is asked,
and so an honest node is never behind one. Each is deleted only by a process that has stored a
checkpoint which provably extends it.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import NoReturn

import msgspec

from chain import wire
from chain.checkpoint import Checkpoint, check_checkpoint
from chain.genesis import Genesis
from chain.merkle import is_consistent
from chain.proofs import BadProof
from wallet.errors import BadInput, CheckFailed, NodeChanged
from wallet.files import decode_versioned, write_whole
from wallet.remote.api import AsyncApi

FORMAT_VERSION = 1

_opened = lru_cache(maxsize=16)(check_checkpoint)  # Each is seen as offered, and then as pinned.


class _NodePin(msgspec.Struct):
    version: int
    url: str
    chain_id: str


class Pinned(msgspec.Struct, frozen=True):
    """What the home held before a request. `sizes` is what that must ask the node to extend."""

    checkpoints: Mapping[Path, Checkpoint]
    sizes: list[int]
    has_address: bool


class Pins:
    """A home's pins of one chain, and of the address at which it is reached."""

    def __init__(self, home: Path, api: AsyncApi, genesis: Genesis) -> None:
        self._home = home
        self._api = api
        self._genesis = genesis
        self._chain_id = genesis.chain_id.hex()
        self._url = api.transport.url
        self._offload = api.transport.runtime.offload
        self._directory = home / "pins" / self._chain_id
        self._node_file = home / "pins" / f"node-{sha256(self._url.encode()).hexdigest()[:16]}.json"

    async def read(self) -> Pinned:
        """Raises `NodeChanged` if the address is pinned to another chain. A dev chain has none."""
        if (expected := self.pinned_chain()) not in (None, self._chain_id):
            notes = _notes_in(self._directory.parent / str(expected))
            if not notes:  # Those are written first, and never all deleted.
                raise BadInput(f"The pin {self._node_file} is damaged.", code="damaged_pin")
            what = f"has become another chain: it was {expected}, and is now {self._chain_id}"
            self._accuse("other_chain", what, max(notes.values()), await self._api.checkpoint())
        if self._genesis.dev:
            return Pinned({}, [], has_address=False)
        checkpoints = {}
        for path, note in _notes_in(self._directory).items():
            try:
                checkpoints[path] = _opened(note, self._genesis)
            except BadProof as error:
                raise BadInput(f"The pin {path} is damaged: {error}.", code="damaged_pin") from None
        sizes = sorted({each.size for each in checkpoints.values()})
        return Pinned(checkpoints, sizes or [0], has_address=expected is not None)

    async def advance(self, pinned: Pinned, head: wire.LogHead | None) -> Checkpoint:
        """Checks that the node's checkpoint extends every pin, and pins that instead."""
        if not head:
            raise CheckFailed("The node's answer lacks its checkpoint.")
        offered = self._offered(head.checkpoint)
        for each in pinned.checkpoints.values():
            self._check_extends(each, offered, head.consistency.get(str(each.size), []))
        if list(pinned.checkpoints.values()) != [offered] or not pinned.has_address:
            await self._offload(lambda: self._move(offered, pinned.checkpoints, pinned.has_address))
        return offered

    async def accept(self) -> Checkpoint | None:
        """Trust the node as it is now, whatever it showed before."""
        if self._genesis.dev:
            self._node_file.unlink(missing_ok=True)
            return None
        old = _notes_in(self._directory)
        offered = self._offered(await self._api.checkpoint())
        await self._offload(lambda: self._move(offered, old, has_address=False))
        return offered

    def pinned_chain(self) -> str | None:
        try:
            data = self._node_file.read_bytes()
        except FileNotFoundError:
            return None
        try:
            return decode_versioned(data, _NodePin, FORMAT_VERSION, self._node_file).chain_id
        except BadInput as error:
            error.code = "damaged_pin" if error.code == "damaged_file" else error.code
            raise

    def _check_extends(self, pinned: Checkpoint, offered: Checkpoint, proof: list[str]) -> None:
        if offered.size < pinned.size:
            what = (
                f"went back: it showed final height {pinned.size - 1}, and now {offered.size - 1}"
            )
            self._accuse("went_back", what, pinned.note, offered.note)
        if not is_consistent(pinned.size, pinned.root, offered.size, offered.root, unhex(proof)):
            what = f"has forked: its blocks up to height {pinned.size - 1} are not those it showed"
            self._accuse("forked", what, pinned.note, offered.note)

    def _accuse(self, code: str, what: str, pinned: str, offered: str) -> NoReturn:
        digest = sha256((pinned + offered).encode()).hexdigest()
        case = self._home / "evidence" / f"{code}-{digest[:12]}"
        write_whole(case / "pinned.note", pinned.encode(), overwrite=True)
        write_whole(case / "offered.note", offered.encode(), overwrite=True)
        raise NodeChanged(
            f"The node at {self._url} {what}. The two signed checkpoints are kept in {case}.",
            code=code,
        )

    def _offered(self, note: str) -> Checkpoint:
        try:
            return _opened(note, self._genesis)
        except BadProof as error:
            raise CheckFailed(f"The node's checkpoint is false: {error}.") from None

    def _move(self, offered: Checkpoint, superseded: Iterable[Path], has_address: bool) -> None:
        path = self._directory / f"{offered.size}-{offered.root.hex()[:16]}.note"
        write_whole(path, offered.note.encode(), overwrite=True)
        for old in superseded:
            if old != path:
                old.unlink(missing_ok=True)
        if not has_address:
            pin = msgspec.json.encode(_NodePin(FORMAT_VERSION, self._url, self._chain_id))
            write_whole(self._node_file, pin, overwrite=True)


def _notes_in(directory: Path) -> dict[Path, str]:
    while True:
        try:
            paths = sorted(path for path in directory.iterdir() if path.suffix == ".note")
        except (FileNotFoundError, NotADirectoryError):
            return {}
        with suppress(FileNotFoundError):  # Superseded meanwhile, so its successor is there.
            return {path: path.read_bytes().decode(errors="replace") for path in paths}


def unhex(texts: Iterable[str]) -> list[bytes]:
    try:
        return [bytes.fromhex(text) for text in texts]
    except ValueError:
        raise CheckFailed("The node's proof is not in hex.") from None
