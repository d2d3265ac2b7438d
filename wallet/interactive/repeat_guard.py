"""Stops a user from paying twice by repeating a command that had no `--key` and ended in doubt.

Each such command creates an empty file, named for its order and its generated effect key. It locks
the file while it runs, and removes it once it has a verdict. So an unlocked file belongs to a
command that ended in doubt or was killed. A locked file belongs to an equal command that is running
now, which is taken to be deliberate.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from msgspec.structs import replace

from chain.address import parse_address
from chain.encoding import encode
from chain.transaction import Split, Transfer
from wallet.errors import BadInput, LullError, NotKnownYet, NotPaid
from wallet.files import make_directory
from wallet.journal.lines import UNREADABLE
from wallet.journal.on_disk import commands_in, home_error
from wallet.journal.records import payment_id
from wallet.orders.by_key import look_up_key
from wallet.remote.deadline import Deadline
from wallet.send.instruction import Instruction
from wallet.send.report import nothing_sent
from wallet.send.results import result_of
from wallet.trust.bound_chain import BoundChain

GUARD_SECONDS = 24 * 60 * 60


class RepeatGuard:
    """The guard for all of this home's payments that equal `payment` apart from their key."""

    def __init__(self, chain: BoundChain, payment: Instruction) -> None:
        self._chain = chain
        self._payment = payment
        self._directory = commands_in(chain.home, chain.id)
        body = payment.body
        if isinstance(body, Transfer):
            body = replace(body, key="", fence=None, amount=0 if payment.is_all else body.amount)
        elif isinstance(body, Split):
            body = Split(tuple(sorted(body.legs, key=lambda leg: leg.to)), body.memo, "", None)
        self._prefix = sha256(encode([payment.sender, body.kind, body])).hexdigest()[:32] + "-"
        self._overruled: list[Path] = []

    async def check(self, deadline: Deadline, is_meant: bool) -> None:
        """Raises `BadInput` if an equal payment ended in doubt and may have paid.

        With `is_meant`, or with that payment's own key, this one goes ahead.
        """
        doubts = {path.name.removeprefix(self._prefix): path for path in self._doubts()}
        if is_meant or self._payment.key in doubts:
            self._overruled = [*doubts.values()] if is_meant else [doubts[self._payment.key]]
            return
        for key, path in doubts.items():
            await self._check_is_not_paid(key, deadline)
            _remove(path)

    @contextmanager
    def paying(self) -> Iterator[None]:
        """Wraps the payment, and leaves its file behind unless it ends with a verdict."""
        with ExitStack() as held:
            own = [held.enter_context(self._record())] if self._payment.is_key_new else []
            try:
                yield
            except BaseException as end:
                exit_code = getattr(end, "exit_code", NotKnownYet.exit_code)
                if exit_code != NotKnownYet.exit_code:
                    has_verdict = exit_code == 0 or isinstance(end, NotPaid)
                    _remove(*own, *(self._overruled if has_verdict else ()))
                raise
            _remove(*own, *self._overruled)

    async def _check_is_not_paid(self, key: str, deadline: Deadline) -> None:
        chain, sender = self._chain, self._payment.sender
        ids = UNREADABLE, payment_id(chain.id, parse_address(sender), key)
        is_on_record = any(each in chain.journal.unsettled() for each in ids)
        try:
            result = result_of(chain, await deadline.retry(lambda: look_up_key(chain, sender, key)))
        except NotPaid:
            return
        except NotKnownYet as doubt:
            if not is_on_record and doubt.code == NotKnownYet.code:
                return  # It was killed before it had signed.
            result = doubt
        if isinstance(result, NotPaid):
            return
        stands = "is not known yet, and may still pay"
        if not isinstance(result, LullError):
            stands = f"has paid, in block {result.height}"
        raise BadInput(
            f"Nothing was sent. The same payment was left in doubt before, under the key {key}, "
            f"and that one {stands}.",
            code="repeated_payment",
            key=key,
        )

    def _doubts(self) -> Iterator[Path]:
        journal, oldest = self._chain.journal, self._chain.runtime.wall_ms() / 1000 - GUARD_SECONDS
        journal.head()  # This imports what an older Lull has left.
        for path in sorted(self._directory.glob("[0-9a-f]*")):
            with suppress(FileNotFoundError, BlockingIOError), path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                if (status := os.fstat(file.fileno())).st_mtime < oldest:
                    _remove(path)
                elif status.st_nlink and path.name.startswith(self._prefix):
                    yield path

    @contextmanager
    def _record(self) -> Iterator[Path]:
        """Creates this command's file. It is locked before it is named, so never looks stale."""
        path = self._directory / f"{self._prefix}{self._payment.key}"
        with ExitStack() as held:
            try:
                make_directory(path.parent)
                file = held.enter_context((draft := path.with_name(f".{path.name}")).open("xb"))
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                draft.rename(path)
            except OSError as error:
                raise nothing_sent(home_error(self._chain.home, error)) from None
            yield path


def _remove(*paths: Path) -> None:
    for path in paths:
        with suppress(OSError):  # A file error must not hide the payment's verdict.
            path.unlink()
