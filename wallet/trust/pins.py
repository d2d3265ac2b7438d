"""Holds a node to what it has shown before: its chain id, and its last checkpoint.

No lock is taken, so a frozen process holds up no other. Pins are read before the node is asked,
and so an honest node is never behind one. Each is deleted only by a process that has stored a
checkpoint which provably extends it.
"""

from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NoReturn

import msgspec

from chain.checkpoint import Checkpoint, check_checkpoint
from chain.genesis import Genesis
from chain.merkle import is_consistent, is_included, leaf_hash
from chain.proofs import BadProof, ProvedTransaction, check_receipt
from wallet.errors import BadInput, CheckFailed, NodeChanged, Refused
from wallet.files import decode_versioned, write_whole
from wallet.remote.api import Api

FORMAT_VERSION = 1


class _NodePin(msgspec.Struct):
    version: int
    url: str
    chain_id: str


class Pins:
    def __init__(self, home: Path, url: str, api: Api) -> None:
        self._directory = home / "pins"
        self._evidence = home / "evidence"
        self._url = url
        self._api = api
        self._node_file = self._directory / f"node-{sha256(url.encode()).hexdigest()[:16]}.json"

    def check(self, genesis: Genesis) -> Checkpoint | None:
        """Checks the node and moves the pin forward. Dev chains are not pinned, and give None."""
        chain_id = genesis.chain_id.hex()
        if (expected := self._pinned_chain()) not in (None, chain_id):
            notes = self._pinned_notes(str(expected))
            what = f"has become another chain: it was {expected}, and is now {chain_id}"
            self._accuse(
                "other_chain", what, max(notes.values(), default=""), self._api.checkpoint()
            )
        if genesis.dev:
            return None
        pins = self._pinned_checkpoints(genesis)
        offered = self._offered(genesis)
        for pinned in pins.values():
            self._check_extends(pinned, offered)
        self._move(genesis, offered, list(pins))
        if expected is None:
            self._pin_node(chain_id)
        return offered

    def prove(self, genesis: Genesis, transaction_hash: str) -> ProvedTransaction:
        """Verifies its receipt, and moves the pin to a checkpoint that holds its block."""
        try:
            proved = check_receipt(self._api.receipt_file(transaction_hash), genesis.chain_id)
        except BadProof as error:
            raise CheckFailed(f"The node's receipt is false: {error}.") from None
        if proved.transaction.hash.hex() != transaction_hash:
            raise CheckFailed("The node gave the receipt of another transaction.")
        self.check_holds(genesis, proved.block.header.height, proved.block.hash)
        return proved

    def check_holds(self, genesis: Genesis, height: int, block_hash: bytes) -> None:
        if pin := self.check(genesis):
            path = self._api.block_proof(height, pin.size) if height < pin.size else []
            if not is_included(leaf_hash(block_hash), height, pin.size, path, pin.root):
                raise CheckFailed(f"The node's checkpoint does not hold its own block {height}.")

    def accept(self, genesis: Genesis) -> Checkpoint | None:
        """Trust the node as it is now, whatever it showed before."""
        if genesis.dev:
            self._node_file.unlink(missing_ok=True)
            return None
        old = list(self._pinned_notes(genesis.chain_id.hex()))
        offered = self._offered(genesis)
        self._move(genesis, offered, old)
        self._pin_node(genesis.chain_id.hex())
        return offered

    def _check_extends(self, pinned: Checkpoint, offered: Checkpoint) -> None:
        if offered.size < pinned.size:
            what = (
                f"went back: it showed final height {pinned.size - 1}, and now {offered.size - 1}"
            )
            self._accuse("went_back", what, pinned.note, offered.note)
        proof = []
        if pinned.size < offered.size:
            try:
                proof = self._api.consistency(pinned.size, offered.size)
            except Refused as refusal:
                if refusal.code != "unknown":
                    raise
        if not is_consistent(pinned.size, pinned.root, offered.size, offered.root, proof):
            what = f"has forked: its blocks up to height {pinned.size - 1} are not those it showed"
            self._accuse("forked", what, pinned.note, offered.note)

    def _accuse(self, code: str, what: str, pinned: str, offered: str) -> NoReturn:
        case = self._evidence / f"{code}-{sha256((pinned + offered).encode()).hexdigest()[:12]}"
        write_whole(case / "pinned.note", pinned.encode(), overwrite=True)
        write_whole(case / "offered.note", offered.encode(), overwrite=True)
        raise NodeChanged(
            f"The node at {self._url} {what}. The two signed checkpoints are kept in {case}. "
            "If this was a deliberate restore or replacement, accept it with "
            f"`lull-wallet audit --accept --node {self._url}`.",
            code=code,
        )

    def _offered(self, genesis: Genesis) -> Checkpoint:
        try:
            return check_checkpoint(self._api.checkpoint(), genesis)
        except BadProof as error:
            raise CheckFailed(f"The node's checkpoint is false: {error}.") from None

    def _move(self, genesis: Genesis, offered: Checkpoint, superseded: list[Path]) -> None:
        name = f"{offered.size}-{offered.root.hex()[:16]}.note"
        path = self._directory / genesis.chain_id.hex() / name
        if path not in superseded:
            write_whole(path, offered.note.encode(), overwrite=True)
        for old in superseded:
            if old != path:
                old.unlink(missing_ok=True)

    def _pinned_checkpoints(self, genesis: Genesis) -> dict[Path, Checkpoint]:
        pins = {}
        for path, note in self._pinned_notes(genesis.chain_id.hex()).items():
            try:
                pins[path] = check_checkpoint(note, genesis)
            except BadProof as error:
                advice = "`lull-wallet audit --accept` replaces it"
                raise BadInput(f"The pin {path} is damaged: {error}. {advice}.") from None
        return pins

    def _pinned_notes(self, chain_id: str) -> Mapping[Path, str]:
        while True:
            with suppress(FileNotFoundError):  # Superseded meanwhile, so its successor is there.
                paths = sorted((self._directory / chain_id).glob("*.note"))
                return {path: path.read_bytes().decode(errors="replace") for path in paths}

    def _pinned_chain(self) -> str | None:
        if not self._node_file.exists():
            return None
        data = self._node_file.read_bytes()
        return decode_versioned(data, _NodePin, FORMAT_VERSION, self._node_file).chain_id

    def _pin_node(self, chain_id: str) -> None:
        pin = msgspec.json.encode(_NodePin(FORMAT_VERSION, self._url, chain_id))
        write_whole(self._node_file, pin, overwrite=True)
