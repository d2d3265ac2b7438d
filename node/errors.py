"""The errors that the node reports to its operator and to its clients."""

from chain.api.wire import MirrorStatus, Receipt

STATUS_BY_CODE = {
    "malformed": 400,
    "wrong_chain": 400,
    "bad_signature": 400,
    "not_authorized": 400,
    "needs_tls": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "foreign_host": 403,
    "foreign_origin": 403,
    "not_found": 404,
    "unknown": 404,
    "wrong_method": 405,
    "too_slow": 408,
    "duplicate": 409,
    "not_final": 409,
    "not_permanent": 409,
    "unknown_block": 409,
    "unknown_cursor": 409,
    "not_paused": 409,
    "reverted": 409,
    "faucet_failed": 409,
    "too_many_snapshots": 409,
    "too_large": 413,
    "wrong_content_type": 415,
    "headers_too_large": 431,
    "pool_full": 503,
    "busy": 503,
    "standby": 503,
    "storage_failed": 503,
}
RETRYABLE = frozenset({"pool_full", "busy", "too_slow", "not_final", "storage_failed", "standby"})


class NodeError(Exception):
    """An error that stops a command. The message names the cause and what to do."""

    exit_code = 1


class BadInput(NodeError):
    """An error in the command line, or in a file or directory that it names."""

    exit_code = 2


class Refusal(Exception):
    """An error that ends a request, with a code from `STATUS_BY_CODE` and a `detail` to show."""

    def __init__(
        self,
        code: str,
        detail: str,
        receipt: Receipt | None = None,
        mirror: MirrorStatus | None = None,
    ) -> None:
        super().__init__(detail)
        self.code = code
        self.status = STATUS_BY_CODE[code]
        self.detail = detail
        self.receipt = receipt
        self.mirror = mirror


class HangUp(Exception):
    """Raised to close the client's connection without an answer."""
