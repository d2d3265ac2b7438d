"""HTTP answers with no sockets: bytes in, and a status and a body out."""

import httptools

MAX_HEAD_BYTES = 2**16


class AnswerParser:
    """Gathers what httptools finds of one answer. `feed` raises `ConnectionError` for no answer.

    `status` is 0 until its head is in. The caller takes from `body` as that grows.
    """

    def __init__(self) -> None:
        self.status = 0
        self.headers: dict[bytes, bytes] = {}  # The names are in lower case.
        self.body = bytearray()
        self.is_whole = False
        self.allows_another = False
        self._parser = httptools.HttpResponseParser(self)
        self._head_bytes = 0

    def feed(self, data: bytes) -> None:
        """No bytes mean that the connection has ended."""
        if not data:
            if not self.status or self.headers.keys() & {b"content-length", b"transfer-encoding"}:
                raise ConnectionError
            self.is_whole = True
            return
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.allows_another = False
            if not self.is_whole:
                raise ConnectionError from None
        self._head_bytes += 0 if self.status else len(data)
        if self._head_bytes > MAX_HEAD_BYTES:
            raise ConnectionError

    # What follows is called by httptools.

    def on_message_begin(self) -> None:
        if self.is_whole:
            raise ConnectionError  # Nobody asked for a second.

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:  # A lower one only heralds it.
            self.status = status
        else:
            self.headers.clear()

    def on_body(self, part: bytes) -> None:
        self.body += part

    def on_message_complete(self) -> None:
        if self.status:
            self.is_whole, self.allows_another = True, self._parser.should_keep_alive()
