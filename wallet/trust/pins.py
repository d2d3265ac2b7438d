"""Detects a node that rewrites its history, or is replaced by another chain.

A *checkpoint* is the node's signed statement of how many final blocks it has, with their Merkle
root. A *pin* is a checkpoint that the wallet has kept. Every later checkpoint must provably extend
it. The wallet also remembers which chain id it saw at each URL. A pin binds by its size and root,
so it outlives the validator's key that signed it.

Pins are lines of the journal, so no lock is taken. They are read before the node is asked, so an
honest node is never behind one. A pin is dropped only when a checkpoint that extends it is stored.
Processes that pay at the same time may leave several pins, and each of those is checked.
A caller that finds `MOST_PINS` of them first replaces them all with one that extends them.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path

import msgspec

from chain.api import wire
from chain.genesis import Genesis
from chain.merkle import is_consistent
from chain.proofs.checkpoint import (
    Checkpoint,
    check_checkpoint,
    check_kept_checkpoint,
    claims_signer,
    parse_checkpoint,
)
from chain.proofs.receipts import BadProof
from wallet.errors import BadInput, CheckFailed, NodeChanged
from wallet.files import decode_versioned, write_whole
from wallet.journal.lines import UNREADABLE, line_of
from wallet.journal.on_disk import FileJournal, using_home
from wallet.journal.protocol import Journal, Lines
from wallet.journal.records import ACCEPT, CLOSED, PIN, Pin
from wallet.remote.api import AsyncApi, unhex
from wallet.trust.validator import Validator

FORMAT_VERSION = 1
MOST_PINS = 64  # Each request names them all, and the node takes `wire.MAX_LOOK_UPS`.

_verified = lru_cache(maxsize=16)(check_checkpoint)


class _NodePin(msgspec.Struct):
    version: int
    url: str
    chain_id: str


class Pinned(msgspec.Struct, frozen=True):
    """The pins as they were before a request. `sizes` lists the proofs to ask the node for."""

    checkpoints: Mapping[str, Checkpoint]  # By their ids in the journal.
    sizes: list[int]


class Pins:
    """A home's pins of one chain, and of the URL at which it is reached."""

    def __init__(
        self,
        journal: Journal,
        api: AsyncApi,
        genesis: Genesis,
        validator: Validator,
        home: Path | None,
    ) -> None:
        self._journal = journal
        self._home = home
        self._api = api
        self._genesis = genesis
        self._validator = validator
        self._chain_id = genesis.chain_id.hex()
        self._url = api.transport.url
        # A stateless client is told its chain's id, so it needs no file to remember that.
        self._is_url_pinned = home is None
        # The journal's head with its pins, which are decoded only when that has changed.
        self._last_read: tuple[Lines | None, Pinned] = None, Pinned({}, [])

    @property
    def newest(self) -> Checkpoint | None:
        """The pinned checkpoint that covers the most blocks."""
        return max(self._stored().checkpoints.values(), key=lambda each: each.size, default=None)

    def start_from(self, note: str) -> None:
        """Pins a checkpoint that the program has kept. Raises `BadInput` if it is not genuine."""
        try:
            kept = self.kept("\n".join(note.strip().splitlines()) + "\n")
        except BadProof as error:
            words = f"The given checkpoint cannot be used: {error}."
            raise BadInput(words, code="damaged_pin") from None
        self._store(kept, replacing=())

    def kept(self, note: str) -> Checkpoint:
        """Returns a checkpoint that was verified earlier. Raises `BadProof` if it is damaged."""
        return check_kept_checkpoint(note, self._genesis, self._validator.key())

    async def read(self, afresh: bool = False) -> Pinned:
        """Returns the pins. Raises `NodeChanged` if the URL is pinned to another chain."""
        if afresh or not self._is_url_pinned:
            await self._check_url()
        pinned = self._stored()
        if len(pinned.checkpoints) <= MOST_PINS:
            return pinned
        # An older Lull set no bound, and processes may race past it.
        merged = await self._extension_of(pinned.checkpoints)
        with _unless_read_only(must_store=False):
            self._store(merged, replacing=pinned.checkpoints)
        return _pinned({_id_of(merged): merged})

    def check(
        self, pinned: Pinned, head: wire.LogHead | None, key: bytes | None = None
    ) -> Checkpoint:
        """Returns the node's checkpoint if that extends every pin. Its signature is not checked.

        `key` is the validator's, if the caller has just read that.
        """
        if not head:
            raise CheckFailed("The node's answer lacks its checkpoint.")
        offered = self._offered(head.checkpoint, key, check_signature=False)
        for each in pinned.checkpoints.values():
            self._check_extends(each, offered, head.consistency.get(str(each.size), []))
        return offered

    async def advance(
        self, pinned: Pinned, head: wire.LogHead | None, must_store: bool = False
    ) -> Checkpoint:
        """Checks that the node has signed a checkpoint that extends every pin, and pins that.

        A home that cannot be written keeps its older pins. That is an error only with `must_store`.
        """
        key = self._validator.key()  # Once, since it is read from a file.
        # Whoever stored a pin has checked its signature, but perhaps against a key since replaced.
        is_rekeyed = key != self._genesis.validator
        stored = self._stored().checkpoints
        if head and self._is_url_pinned and len(stored) == 1:
            (pin,) = stored.values()
            if pin.note == head.checkpoint:  # No block is new, or another caller has pinned them.
                return self._offered(pin.note, key, check_signature=is_rekeyed)
        offered = self.check(pinned, head, key)
        if is_rekeyed or stored.get(_id_of(offered)) != offered:
            self._offered(offered.note, key)
        newest, extended = offered, pinned.checkpoints
        while len(stored.keys() - extended.keys() - {_id_of(newest)}) >= MOST_PINS:
            extended = {**stored, _id_of(newest): newest}
            newest, stored = await self._extension_of(extended), self._stored().checkpoints
        with _unless_read_only(must_store):
            older = [each for each in extended if each in stored and each != _id_of(newest)]
            if older or stored.get(_id_of(newest)) != newest:
                self._store(newest, replacing=older)
            if self._home and not self._is_url_pinned:
                await self._pin_url(self._home)
        return offered

    async def accept(self, losses: Sequence[bytes]) -> None:
        """Trusts the node as it is now. What it has lost is recorded in the same write."""
        # Damage is closed first, so that later damage to these very lines still shows.
        lines = [line_of(CLOSED, UNREADABLE), *losses, line_of(ACCEPT, "-")]
        if not self._genesis.dev:
            offered = self._offered(await self._api.checkpoint())
            lines.append(line_of(PIN, _id_of(offered), Pin(offered.note)))
        await self._journal.append_synced(lines)
        if self._home:
            await self._pin_url(self._home)

    def pinned_chain(self) -> str | None:
        """Returns the id of the chain that this home has seen at the node's URL, if any."""
        if not self._home:
            return self._chain_id
        path = self._node_file(self._home)
        try:
            with using_home(self._home), suppress(FileNotFoundError):
                return decode_versioned(path.read_bytes(), _NodePin, FORMAT_VERSION, path).chain_id
        except BadInput as error:
            if error.code != "damaged_file":
                raise
            raise BadInput(*error.lines, code="damaged_pin") from None
        return None

    def _stored(self) -> Pinned:
        """Returns the pins that are in the journal now. A dev chain has none."""
        head = self._journal.head()
        last_head, pinned = self._last_read
        if head != last_head and not self._genesis.dev:
            pinned = _pinned(_checkpoints_in(self._journal, head))
            self._last_read = head, pinned
        return pinned

    def _store(self, checkpoint: Checkpoint, replacing: Iterable[str]) -> None:
        pin = Pin(checkpoint.note, [*replacing])
        self._journal.append([line_of(PIN, _id_of(checkpoint), pin)])

    async def _extension_of(self, pins: Mapping[str, Checkpoint]) -> Checkpoint:
        """Returns a signed checkpoint that provably extends all of these, however many they are."""
        unchecked = [*pins.values()]
        while True:
            some = _pinned({_id_of(each): each for each in unchecked[:MOST_PINS]})
            evidence = await self._api.evidence([], some.sizes)
            newest = self._offered(self.check(some, evidence.head).note)
            if len(unchecked) <= MOST_PINS:
                return newest
            unchecked[:MOST_PINS] = [newest]

    def _node_file(self, home: Path) -> Path:
        return home / "pins" / f"node-{sha256(self._url.encode()).hexdigest()[:16]}.json"

    async def _check_url(self) -> None:
        expected = self.pinned_chain()
        self._is_url_pinned = expected == self._chain_id
        if self._is_url_pinned or expected is None or not self._home:
            return
        notes = []
        with suppress(ValueError):
            other = FileJournal(self._home, bytes.fromhex(expected), self._journal.runtime)
            if other.chain_id.hex() == expected:  # One flipped bit can change a letter's case.
                notes = [each.note for each in _checkpoints_in(other, other.head()).values()]
        if not notes:  # Checkpoints are pinned before the URL is, so one must exist.
            words = f"The pin {self._node_file(self._home)} is damaged."
            raise BadInput(words, code="damaged_pin")
        what = f"has become another chain: it was {expected}, and is now {self._chain_id}"
        raise self._node_changed("other_chain", what, notes[-1], await self._api.checkpoint())

    async def _pin_url(self, home: Path) -> None:
        def write() -> None:
            if self._genesis.dev:
                self._node_file(home).unlink(missing_ok=True)
                return
            self._journal.flush()
            pin = msgspec.json.encode(_NodePin(FORMAT_VERSION, self._url, self._chain_id))
            write_whole(self._node_file(home), pin, overwrite=True)

        with using_home(home):
            await self._journal.runtime.offload(write)
        self._is_url_pinned = not self._genesis.dev

    def _check_extends(self, pinned: Checkpoint, offered: Checkpoint, proof: list[str]) -> None:
        height = pinned.size - 1
        if offered.size < pinned.size:
            code = "went_back"
            what = f"went back: it showed final height {height}, and now {offered.size - 1}"
        elif not is_consistent(pinned.size, pinned.root, offered.size, offered.root, unhex(proof)):
            code = "forked"
            what = f"has forked: its blocks up to height {height} are not those it showed"
        else:
            return
        self._offered(offered.note)  # Only two signed checkpoints are evidence against a node.
        try:
            self.kept(pinned.note)
        except BadProof:
            raise _damaged_pin(self._journal) from None
        raise self._node_changed(code, what, pinned.note, offered.note)

    def _node_changed(self, code: str, what: str, pinned: str, offered: str) -> NodeChanged:
        evidence = self._save_evidence(code, pinned, offered)
        return NodeChanged(f"The node at {self._url} {what}. {evidence}", code=code)

    def _save_evidence(self, code: str, pinned: str, offered: str) -> str:
        """Saves two checkpoints that contradict each other, and returns words on where they are."""
        if not self._home:
            return "Keep `client.checkpoint`, which proves what the node had signed before."
        digest = sha256((pinned + offered).encode()).hexdigest()
        case = self._home / "evidence" / f"{code}-{digest[:12]}"
        try:
            write_whole(case / "pinned.note", pinned.encode(), overwrite=True)
            write_whole(case / "offered.note", offered.encode(), overwrite=True)
        except OSError as error:
            return f"The two signed checkpoints could not be kept in {case}: {error.strerror}."
        return f"The two signed checkpoints are kept in {case}."

    def _offered(
        self, note: str, key: bytes | None = None, check_signature: bool = True
    ) -> Checkpoint:
        key = key or self._validator.key()
        try:
            parsed = _parsed(note)
            if not claims_signer(note, self._genesis, key):
                raise self._validator.other_than(key)
            return _verified(note, self._genesis, key) if check_signature else parsed
        except BadProof as error:
            raise CheckFailed(f"The node's checkpoint is false: {error}.") from None


def _pinned(pins: Mapping[str, Checkpoint]) -> Pinned:
    return Pinned(pins, sorted({each.size for each in pins.values()}) or [0])


@contextmanager
def _unless_read_only(must_store: bool) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        if must_store or error.code != "file_error":
            raise


def _checkpoints_in(journal: Journal, head: Lines) -> dict[str, Checkpoint]:
    if UNREADABLE in head:
        words = f"The record in {journal.name} of what a restore undid is damaged."
        raise BadInput(words, code="damaged_pin")
    try:
        return {
            line.id: _pinned_in(line.data or b"") for (line,) in head.values() if line.kind == PIN
        }
    except (BadProof, msgspec.DecodeError):
        raise _damaged_pin(journal) from None


@lru_cache(maxsize=64)
def _pinned_in(data: bytes) -> Checkpoint:
    return _parsed(msgspec.json.decode(data, type=Pin).note)


@lru_cache(maxsize=64)
def _parsed(note: str) -> Checkpoint:
    _, size, root = parse_checkpoint(note.rpartition("\n\n")[0] + "\n")
    return Checkpoint(size, root, note)


def _id_of(checkpoint: Checkpoint) -> str:
    return f"{checkpoint.size}-{checkpoint.root[:8].hex()}"


def _damaged_pin(journal: Journal) -> BadInput:
    return BadInput(f"A pin in {journal.name} is damaged.", code="damaged_pin")
