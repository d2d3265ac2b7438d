"""Turns an HTTP error from the node, or from a proxy in front of it, into the wallet's error."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

import msgspec

from chain.api import wire
from wallet.errors import LullError, NoReply, Refused

Headers = Mapping[bytes, bytes]  # The names are in lower case.

LONGEST_RETRY_AFTER_SECONDS = 3600.0

_NODE_RETRY_AFTER_SECONDS = 1.0  # The node sends this minimum, but is usually free sooner.
_TRANSIENT_4XX = (404, 408, 425, 429)  # Some proxies answer 404 while their node restarts.


def is_compressed(headers: Headers) -> bool:
    return headers.get(b"content-encoding", b"").strip().lower() not in (b"", b"identity")


def error_for(
    url: str, status: int, headers: Headers, body: bytes, otherwise: type[LullError]
) -> LullError:
    """Returns the error that an answer stands for. It is `otherwise` if nothing is settled.

    For a POST that is `NoReply`: a proxy may have passed the request on, whatever it then says.
    """
    error: LullError
    seconds = _retry_after(headers)
    with suppress(msgspec.DecodeError):
        error = Refused(msgspec.json.decode(body, type=wire.Problem))
        error.retry_after = seconds if seconds > _NODE_RETRY_AFTER_SECONDS else 0
        return error
    if status == 413:  # A proxy passes on nothing of what it finds too large.
        detail = f"A proxy at {url} answered 413: the request is too large for it."
        return _refused(status, "too_large", detail)
    code, detail = _explained(url, status, headers, seconds)
    if code and otherwise is not NoReply:
        return _refused(status, code, detail)
    error = otherwise(detail)
    error.retry_after = seconds
    return error


def _explained(url: str, status: int, headers: Headers, seconds: float) -> tuple[str, str]:
    """Returns a code, which is empty if a retry may help, and the answer in words."""
    answered = f"{url} answered {status}"
    if 300 <= status < 400 and (location := _text(headers, b"location")):
        return "redirected", (
            f"{answered}, a redirect to {location:.200}. The wallet follows no redirect. "
            "If the node has moved, use its new URL."
        )
    if status < 300 and is_compressed(headers):
        return "compressed", (
            f"{answered}, compressed as {_text(headers, b'content-encoding'):.40} although the "
            "wallet asked for no compression. Turn that off in the proxy."
        )
    if seconds:
        return "", f"{answered}, and asks for a wait of {seconds:,.0f} s."
    if 300 <= status < 500 and status not in _TRANSIENT_4XX and b"retry-after" not in headers:
        return "proxy_refused", (
            f"{answered}, and not as a Lull node. Check the URL, and the rules of any proxy "
            "in front of the node."
        )
    return "", f"{answered}, and not as a Lull node."


def _retry_after(headers: Headers) -> float:
    """Returns the seconds that `Retry-After` asks for, or 0 if it is missing or unreadable."""
    if not (text := _text(headers, b"retry-after")):
        return 0
    if text.isdecimal():
        return min(float(text), LONGEST_RETRY_AFTER_SECONDS)
    if not (until := _http_date(text)):
        return 0
    now = _http_date(_text(headers, b"date")) or datetime.now(UTC)  # Its clock may not be ours.
    return min(max(0, (until - now).total_seconds()), LONGEST_RETRY_AFTER_SECONDS)


def _http_date(text: str) -> datetime | None:
    from email.utils import parsedate_to_datetime  # Every command starts sooner without it.

    with suppress(ValueError, OverflowError):
        moment = parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC)
    return None


def _text(headers: Headers, name: bytes) -> str:
    return headers.get(name, b"").decode(errors="replace").strip()


def _refused(status: int, code: str, detail: str) -> Refused:
    return Refused(wire.Problem(title="", status=status, code=code, detail=detail, retryable=False))
