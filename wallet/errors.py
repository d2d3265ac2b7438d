"""The errors that the wallet raises. Each class has the exit code that the command gives for it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from chain.api import wire
from chain.encoding import Malformed
from chain.text.display import printable

_PROXY_CODES = ("redirected", "compressed", "proxy_refused")


class LullError(Exception):
    """The base of every error that the wallet raises.

    `key`, `sender`, `hash` and `receipt` are set if the error is about a payment or a transaction.
    `retryable` says that the same call, with the same key, is safe and may well succeed later.
    `retry_after` is how many seconds a proxy asked for before that, or else 0.
    """

    code = "error"
    exit_code = 1
    retryable = False
    retry_after: float = 0

    def __init__(
        self,
        *lines: str,
        code: str | None = None,
        key: str | None = None,
        sender: str | None = None,
        transaction: str | None = None,
        receipt: wire.Receipt | None = None,
    ) -> None:
        # Each line is escaped alone, so that text from the chain cannot start a line of its own.
        self.lines = tuple(printable(line) for line in lines)
        self.code = str(code or self.code)
        self.key = key
        self.sender = sender
        self.hash = receipt.hash if receipt else transaction
        self.receipt = receipt

    def __str__(self) -> str:
        return "\n".join(self.lines)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    def __reduce__(self) -> tuple[object, ...]:
        """Makes the error picklable, whatever arguments its class takes."""
        return _blank, (type(self),), vars(self)


class NotPaid(LullError):
    """The payment has not been made, and no attempt at it can succeed later."""

    code = "not_paid"


class NotKnownYet(LullError):
    """The payment may have been made, or may still be. A retry with the same `key` is safe."""

    code = "not_known_yet"
    exit_code = 3
    retryable = True


class NoReply(NotKnownYet):
    """A POST may have arrived, but no answer from a node came back."""

    code = "reply_lost"


class Unreachable(LullError):
    """The node could not be reached, and nothing was sent."""

    code = "unreachable"
    exit_code = 4
    retryable = True


class BadInput(LullError, ValueError):
    """An argument, a file or a setting is wrong. Nothing was sent."""

    code = "bad_input"
    exit_code = 2


class KeyInUse(BadInput):
    """Two different orders of one batch have the same effect key."""


class NotAuthorized(BadInput):
    """The wallet's key cannot sign for the account, so nothing was sent."""

    code = "not_authorized"


class NeedsApprovals(NotAuthorized):
    """Other keys must approve too, so nothing was sent. Sign it, and pass the bytes to them."""

    code = "needs_approvals"


class Refused(LullError):
    """The node, or a proxy in front of it, refused a request.

    `code` is the API's, or for a proxy `redirected`, `compressed` or `proxy_refused`.
    """

    def __init__(self, problem: wire.Problem) -> None:
        super().__init__(problem.detail, code=problem.code, receipt=problem.receipt)
        self.problem, self.retryable = problem, problem.retryable
        if problem.retryable:
            self.exit_code = Unreachable.exit_code
        elif problem.status in (400, 401, 403) or problem.code in _PROXY_CODES:
            self.exit_code = BadInput.exit_code


class CheckFailed(LullError):
    """A proof or a signature does not show what it must."""

    code = "check_failed"


class NodeChanged(CheckFailed):
    """The node contradicts what it showed before, as it does after a restore from a backup.

    `code` is `went_back`, `forked`, `other_chain` or `other_validator`.
    """


class OperationFailed(LullError):
    """A lease operation or a cancellation failed for good. `code` is its outcome."""


class LeaseHeld(OperationFailed):
    """Another worker holds the lease."""

    code = "lease_held"
    retryable = True


class LeaseLapsed(OperationFailed):
    """The lease ran out, and nobody else has taken it."""

    code = "lease_ended"


class FencedOut(OperationFailed):
    """Another worker has taken the lease. Stop, and do not retry."""

    code = "fenced_out"


def no_home() -> BadInput:
    """Returns the error for whatever needs files, when the client is stateless."""
    words = "This needs a home directory, and a stateless client has none."
    return BadInput(words, code="stateless")


def quoted(value: object) -> str:
    """Returns the value in quotes, or "That text" if it is long enough to be a recovery phrase."""
    text = str(value)
    return "That text" if len(text.split()) > 6 else f"{text[:70]!r}"


def is_transient(error: Exception) -> bool:
    """Returns whether the same request may succeed if it is repeated shortly."""
    return isinstance(error, Unreachable | NoReply | Refused) and error.retryable


def is_forbidden(error: Exception) -> bool:
    """Returns whether the node has refused something because the access token is limited."""
    return isinstance(error, Refused) and error.code == "forbidden"


@contextmanager
def unless_forbidden(note: Callable[[], object] | None = None) -> Iterator[None]:
    """Skips the rest of a block if the access token cannot read an account, and calls `note`.

    A home may know of accounts that its token does not list, as a former officer's does. Those must
    not stop its work on the others.
    """
    try:
        yield
    except Refused as refusal:
        if not is_forbidden(refusal):
            raise
        if note:
            note()


class checking:
    """A context that raises `BadInput` about `what` in place of `Malformed`."""

    def __init__(self, what: str) -> None:
        self._what = what

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, Malformed):
            raise BadInput(f"{self._what} cannot be used: {error}.") from None


def _blank(kind: type[LullError]) -> LullError:
    return kind.__new__(kind)
