"""Everything that the wallet raises. Each class has its command's exit code."""

from collections.abc import Iterator
from contextlib import contextmanager

from chain import wire
from chain.display import printable
from chain.encoding import Malformed


class LullError(Exception):
    """`key`, `hash` and `receipt` are set where the error is about a payment or a transaction."""

    code = "error"
    exit_code = 1

    def __init__(
        self,
        *lines: str,
        code: str | None = None,
        key: str | None = None,
        transaction: str | None = None,
        receipt: wire.Receipt | None = None,
    ) -> None:
        # Kept apart, so that text from the chain within one line can never begin another.
        self.lines = [printable(line) for line in lines]
        super().__init__("\n".join(self.lines))
        self.code = code or self.code
        self.key = key
        self.hash = receipt.hash if receipt else transaction
        self.receipt = receipt


class NotPaid(LullError):
    """The payment has not been made, and no attempt at it can succeed later."""

    code = "not_paid"


class NotKnownYet(LullError):
    """It may have happened, or may yet. To send it again under the same `key` is always safe."""

    code = "not_known_yet"
    exit_code = 3


class Unreachable(LullError):
    """The node could not be reached, and no attempt left."""

    code = "unreachable"
    exit_code = 4


class BadInput(LullError, ValueError):
    """Nothing was sent."""

    code = "bad_input"
    exit_code = 2


class Refused(LullError):
    """The node refused a request. `code` is the API's."""

    def __init__(self, problem: wire.Problem) -> None:
        super().__init__(problem.detail, code=problem.code, receipt=problem.receipt)
        self.problem = problem
        if problem.retryable:
            self.exit_code = Unreachable.exit_code
        elif problem.status in (400, 401, 403):
            self.exit_code = BadInput.exit_code


class CheckFailed(LullError):
    """A proof or a signature does not show what it must."""

    code = "check_failed"


class NodeChanged(CheckFailed):
    """The node contradicts its pin. `code` is `went_back`, `forked` or `other_chain`."""


class OperationFailed(LullError):
    """A lease operation or a cancellation failed for good. `code` is its outcome."""


class LeaseHeld(OperationFailed):
    code = "lease_held"


class LeaseLapsed(OperationFailed):
    """The lease ran out, and nobody else has taken it."""

    code = "lease_ended"


class FencedOut(OperationFailed):
    """Another worker has taken the lease. Stop, and do not retry."""

    code = "fenced_out"


def is_passing(error: LullError) -> bool:
    """Whether the same request may well succeed in a moment."""
    return isinstance(error, Unreachable) or (
        isinstance(error, Refused) and error.problem.retryable
    )


@contextmanager
def checking(what: str) -> Iterator[None]:
    try:
        yield
    except Malformed as error:
        raise BadInput(f"{what} cannot be used: {error}.") from None
