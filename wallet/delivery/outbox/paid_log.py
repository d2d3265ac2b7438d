"""What a home has paid and cancelled on a real chain, so that it can tell what a restore has lost.

It is read only after a restore or a failed check, so its length never slows a payment. The few that
were found paid after their callers had left in doubt are also in a short log, on any chain.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from chain.address import parse_address
from chain.transaction import BODIES, Body
from wallet.delivery.outbox.lines import Bad, line_of, read_lines
from wallet.delivery.payment import Errand, Origin, errand_for
from wallet.delivery.states import State
from wallet.files import append
from wallet.trust.bound_chain import BoundChain

ALL = "paid"
ONCE_IN_DOUBT = "paid/once-in-doubt"


class _Line(Struct):
    sender: str
    origin: Origin | None
    items: Sequence[tuple[int, msgspec.Raw, int]]  # Each one's kind, body, and line in its file.


class PaidLog:
    """The log of one chain. Any process may add to it."""

    def __init__(self, chain: BoundChain) -> None:
        self.path = chain.home / ALL / f"{chain.id.hex()}.jsonl"
        self._chain = chain

    async def add(self, errands: Sequence[Errand]) -> None:
        """Keeps those that are done, unless this home had no hand in them."""
        done = [each for each in errands if each.id and each.state is State.DONE]
        done = [each for each in done if each.attempts or not each.is_payment]
        if done and not self._chain.genesis.dev:
            await self._append(self.path, done)
        if doubted := [each for each in done if _was_left_in_doubt(each)]:
            await self._append(self._chain.home / ONCE_IN_DOUBT / self.path.name, doubted)

    async def _append(self, path: Path, done: Sequence[Errand]) -> None:
        lines = []
        for (sender, _), group in groupby(
            done, lambda each: (each.sender, each.origin and each.origin.run)
        ):
            held = list(group)
            items = [
                (each.body.kind, _unfenced(each), each.origin.line if each.origin else 0)
                for each in held
            ]
            lines.append(line_of({"sender": sender, "origin": held[0].origin, "items": items}))
        await self._chain.runtime.offload(lambda: append(path, b"".join(lines)))

    def read(self) -> Iterator[list[Errand] | None]:
        """Groups of one sender, oldest first. None stands for a line that is damaged."""
        return _read(self.path)


def paid_among(logs: Path, sender: str, keys: Collection[str]) -> set[str]:
    """On any chain that has a log in this directory."""
    groups = (group for path in logs.glob(f"{'[0-9a-f]' * 64}.jsonl") for group in _read(path))
    errands = (each for group in groups for each in group or ())
    return {each.key for each in errands if each.sender == sender and each.key in keys}


def _was_left_in_doubt(errand: Errand) -> bool:
    is_inherited = len(errand.attempts) > len(errand.own)
    return is_inherited and not (errand.origin or errand.is_unattended)


def _read(path: Path) -> Iterator[list[Errand] | None]:
    chain_id = bytes.fromhex(path.stem)
    with suppress(FileNotFoundError):
        for line in read_lines(path, _Line, _Line):
            if isinstance(line, _Line):
                yield [_errand(chain_id, line, *item) for item in line.items]
            elif line is Bad.DAMAGED:
                yield None


def _errand(chain_id: bytes, line: _Line, kind: int, body: msgspec.Raw, number: int) -> Errand:
    decoded: Body = msgspec.json.decode(body, type=BODIES[kind])
    errand = errand_for(chain_id, parse_address(line.sender), decoded)
    errand.origin = replace(line.origin, line=number) if line.origin else None
    return errand


def _unfenced(errand: Errand) -> Body:
    """Its lease will be gone by the time that anyone makes it again."""
    return replace(errand.body, fence=None) if errand.fence else errand.body
