"""Keeps a payment that was made with no key, and ended in doubt, from being made again by habit."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256

from msgspec.structs import replace

from chain.encoding import encode
from chain.transaction import Split, Transfer
from wallet.delivery.payment import Errand
from wallet.errors import BadInput, LullError, NotKnownYet, NotPaid
from wallet.files import write_whole
from wallet.orders.by_key import look_up
from wallet.orders.preparing import check_keys
from wallet.orders.results import result_of
from wallet.remote.deadline import Deadline
from wallet.trust.bound_chain import BoundChain


class RepeatGuard:
    """Stands for all payments of this home that differ from `payment` in nothing but their key."""

    def __init__(
        self, chain: BoundChain, payment: Errand, has_key: bool, is_all: bool = False
    ) -> None:
        self._chain = chain
        self._payment = payment
        self._has_key = has_key
        body = payment.body
        if isinstance(body, Transfer):
            body = replace(body, key="", fence=None, amount=0 if is_all else body.amount)
        elif isinstance(body, Split):
            body = Split(tuple(sorted(body.legs, key=lambda leg: leg.to)), body.memo, "", None)
        name = sha256(encode([payment.sender, body.kind, body])).hexdigest()[:32]
        self._path = chain.home / "outbox" / chain.id.hex() / "doubts" / name

    async def check(self, deadline: Deadline, is_meant: bool) -> None:
        """Raises `BadInput` for a bad key or, once, if an equal payment ended in doubt."""
        await check_keys(self._chain, [self._payment], deadline)
        await deadline.retry(lambda: self._check_is_no_repeat(is_meant))

    async def _check_is_no_repeat(self, is_meant: bool) -> None:
        if (key := self._doubted_key()) is None or key == self._payment.key:
            return
        if is_meant:
            self._path.unlink(missing_ok=True)
            return
        try:
            result = result_of(self._chain, await look_up(self._chain, self._payment.sender, key))
        except (NotKnownYet, NotPaid, BadInput) as error:
            result = error
        stands = "is not known yet, and may still pay"
        if isinstance(result, NotPaid):
            stands = "was not paid, and never will be"
        elif not isinstance(result, LullError):
            stands = f"has paid, in block {result.height}"
        self._path.unlink(missing_ok=True)
        raise BadInput(
            f"Nothing was sent. The same payment was left in doubt before, under the key {key}, "
            f"and that one {stands}.",
            code="repeated_payment",
            key=key,
        )

    @contextmanager
    def noting_doubt(self) -> Iterator[None]:
        """Around the payment. Whatever leaves it with the exit code of `NotKnownYet` is a doubt."""
        try:
            yield
        except BaseException as end:
            with suppress(OSError):  # The caller must hear how it ended, whatever becomes of this.
                self._note(getattr(end, "exit_code", None))
            raise

    def _note(self, exit_code: int | None) -> None:
        if exit_code == NotKnownYet.exit_code:
            if not self._has_key:
                write_whole(self._path, self._payment.key.encode(), overwrite=True)
        elif exit_code in (0, NotPaid.exit_code) and self._doubted_key() == self._payment.key:
            self._path.unlink(missing_ok=True)

    def _doubted_key(self) -> str | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            return self._path.read_bytes().decode(errors="replace")
        return None
