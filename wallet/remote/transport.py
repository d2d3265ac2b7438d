"""HTTP to one node. It never repeats a POST, and tells one that never left from one in doubt."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
import urllib3
from urllib3 import exceptions

from chain import wire
from wallet.errors import BadInput, LullError, NotKnownYet, Refused, Unreachable
from wallet.remote.patience import seconds_left

SHORTEST_REQUEST_SECONDS = 2.0
LONGEST_REQUEST_SECONDS = 30.0
STREAM_SILENCE_SECONDS = 45.0  # Three of the node's keep-alive comments.


class NoReply(NotKnownYet):
    """A POST may have arrived, but no answer from a node came back."""

    code = "reply_lost"


class Transport:
    def __init__(self, url: str, token: str | None = None, ca_file: Path | None = None) -> None:
        self.url = normalize_url(url)
        if token and not (token.isascii() and token.isprintable()):
            raise BadInput("An access token is one line of ASCII.")
        self._headers = {"authorization": f"Bearer {token}"} if token else {}
        self._pool = urllib3.PoolManager(
            maxsize=16, retries=False, ca_certs=str(ca_file) if ca_file else None
        )

    def get(self, path: str, wait: float = 0) -> bytes:
        try:
            response = self._request("GET", path, None, {}, request_timeout(wait))
        except exceptions.HTTPError as error:
            raise self._unreachable(error) from None
        return self.content(response.status, response.data, Unreachable)

    def post(self, path: str, body: bytes, content_type: str, wait: float = 0) -> bytes:
        try:
            headers = {"content-type": content_type}
            response = self._request("POST", path, body, headers, request_timeout(wait))
        except exceptions.ConnectTimeoutError as error:  # A refused connection is one too.
            raise self._unreachable(error) from None
        except exceptions.HTTPError:
            raise NoReply(f"No reply came from {self.url}.") from None
        return self.content(response.status, response.data, NoReply)

    def lines(self, path: str) -> Iterator[bytes]:
        """Ends quietly when the connection does, once it has been made."""
        try:
            response = self._request("GET", path, None, {}, STREAM_SILENCE_SECONDS, stream=True)
            if response.status != 200:
                self.content(response.status, response.read(), Unreachable)
        except exceptions.HTTPError as error:
            raise self._unreachable(error) from None
        with response, suppress(exceptions.HTTPError):
            yield from response

    def content(self, status: int, data: bytes, otherwise: type[LullError]) -> bytes:
        if status in (200, 202):
            return data
        try:
            problem = msgspec.json.decode(data, type=wire.Problem)
        except msgspec.DecodeError:
            raise otherwise(f"{self.url} answered {status}, and not as a Lull node.") from None
        if problem.code == "unauthorized":
            problem.detail += " Give it with --token-file or LULL_TOKEN, or as the client's token."
        raise Refused(problem)

    def close(self) -> None:
        self._pool.clear()

    def _request(
        self,
        method: str,
        path: str,
        body: bytes | None,
        headers: Mapping[str, str],
        timeout: float,
        stream: bool = False,
    ) -> urllib3.BaseHTTPResponse:
        return self._pool.urlopen(
            method,
            self.url + path,
            body=body,
            headers={**self._headers, **headers},
            timeout=timeout,
            redirect=False,
            preload_content=not stream,
        )

    def _unreachable(self, error: exceptions.HTTPError) -> LullError:
        if isinstance(error, exceptions.SSLError) and "CERTIFICATE_VERIFY_FAILED" in str(error):
            return BadInput(
                f"The certificate of {self.url} is not trusted: {error}. If it is your own, name "
                "it with --ca-file."
            )
        cause = error.__cause__.strerror if isinstance(error.__cause__, OSError) else None
        return Unreachable(
            f"Cannot reach a node at {self.url} ({cause or 'no answer'}). Start one with "
            "`lull-node start`, adding --dev for a dev chain, or name another with --node."
        )


def normalize_url(url: str) -> str:
    if "@" in url:  # Never repeated in the message, since it holds a secret.
        raise BadInput("A node's address must not hold a token. Use --token-file or LULL_TOKEN.")
    with suppress(exceptions.LocationParseError):
        parts = urllib3.util.parse_url(url.strip() if "://" in url else f"http://{url.strip()}")
        if parts.scheme in ("http", "https") and parts.host and not (parts.query or parts.fragment):
            return parts.url.rstrip("/")
    raise BadInput(f"That is not a node's address, which looks like http://{wire.DEFAULT_ADDRESS}.")


def request_timeout(wait: float) -> float:
    return max(wait + SHORTEST_REQUEST_SECONDS, min(seconds_left(), LONGEST_REQUEST_SECONDS))
