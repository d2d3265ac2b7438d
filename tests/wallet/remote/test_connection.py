"""How the wallet frames what it sends, and reads what a node or a proxy sends back."""

import pytest

from wallet import Refused
from wallet.remote.connection import MAX_HEAD_BYTES, AnswerParser

OK = b"HTTP/1.1 200 OK\r\n"
SIZED = OK + b"Content-Length: 2\r\n\r\nhi"


def parsed(data, step):
    """As far as a connection would read, which then ends."""
    answer, pieces = AnswerParser(), (data[at : at + step] for at in range(0, len(data), step))
    while not answer.is_whole:
        answer.feed(next(pieces, b""))
    return answer


@pytest.mark.parametrize("step", [1, 1000])
@pytest.mark.parametrize(
    ("data", "allows_another"),
    [
        (SIZED, True),
        (b"HTTP/1.1 100 Continue\r\n\r\n" + SIZED, True),
        (OK + b"Transfer-Encoding: chunked\r\n\r\n1\r\nh\r\n1\r\ni\r\n0\r\n\r\n", True),
        (OK + b"Connection: close\r\nContent-Length: 2\r\n\r\nhi", False),
        (b"HTTP/1.0 200 OK\r\n\r\nhi", False),
    ],
)
def test_an_answer_is_read_however_it_is_framed(data, allows_another, step):
    answer = parsed(data, step)
    assert (answer.status, answer.body, answer.allows_another) == (200, b"hi", allows_another)


@pytest.mark.parametrize(
    "data",
    [
        b"",
        OK,
        SIZED[:-1],
        OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n",
        b"SSH-2.0-OpenSSH\r\n",
        b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n",
        OK + b"x: " + b"x" * 2 * MAX_HEAD_BYTES + SIZED[len(OK) - 2 :],
    ],
    ids=lambda data: repr(data[:40]),
)
def test_what_is_cut_short_or_is_no_answer_is_never_taken_for_one(data):
    with pytest.raises(ConnectionError):
        parsed(data, 1000)


@pytest.mark.parametrize("more", [SIZED, b"junk"])
def test_bytes_that_nobody_asked_for_end_the_connection_and_leave_the_answer(more):
    answer = parsed(SIZED + more, 1000)
    assert (answer.body, answer.allows_another) == (b"hi", False)


def test_a_caller_s_text_cannot_end_the_request_line(lull):
    with pytest.raises(Refused, match="cannot be used"):
        lull.client.api.account("é HTTP1.1\r\nhost: elsewhere\r\n\r\n")
