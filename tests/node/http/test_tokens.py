import os
import pty
import signal
import socket
from contextlib import suppress
from pathlib import Path

import pytest
import urllib3

from chain.address import format_address
from node.config import parse_listen
from node.errors import BadInput, Refusal
from node.http.guard import Guard
from node.http.tokens import digest, read_tokens
from tests.support.signing import stranger

ANN, BEN, CY = (f"{name}-0123456789abcdef" for name in ("ann", "ben", "cy"))
ANNS, VAULT = stranger(1), stranger(2)


@pytest.mark.parametrize(
    "rest",
    [
        f"{ANNS} {VAULT} Ann García",
        f"{ANNS}, {VAULT}, Ann García",
        f"{ANNS};{VAULT.upper()}\tAnn García",
        f"{ANNS} {VAULT} {ANNS} Ann García",
    ],
)
def test_addresses_limit_a_token_however_they_are_listed(tmp_path, rest):
    (path := tmp_path / "tokens").write_text(f"{ANN} {rest}\n{BEN} all treasurer\n", "utf-8")
    ann, ben = read_tokens(path).values()
    assert (ann.name, [*map(format_address, ann.access.accounts)]) == ("Ann García", [ANNS, VAULT])
    assert (ben.name, ben.access.is_limited) == ("treasurer", False)


def test_each_line_has_a_token_and_perhaps_a_name(tmp_path):
    (path := tmp_path / "tokens").write_bytes(
        f"\ufeff# Members\r\n{ANN}\tAnn  García \r\n\r\n  {BEN}\r\n#{CY} Cy".encode()
    )
    assert {key: each.name for key, each in read_tokens(path).items()} == {
        digest(ANN.encode()): "Ann García",
        digest(BEN.encode()): "",
    }


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"# Nobody\n", "holds no token"),
        (f"{ANN}\nBen {BEN}".encode(), "line 2"),
        (f"{ANN} Ann\n{ANN} Ben".encode(), "repeated"),
        (f"ann.garcia@example.org {ANN}{ANN}".encode(), "token first"),
        (ANN.encode("utf-16"), "not UTF-8"),
        (f"{ANN} {ANNS} Ann\n{BEN} Ben".encode(), "line 2 .* does not say what it may see"),
        (f"{BEN} Ben\n{ANN} all Ann".encode(), "line 1 .* does not say what it may see"),
        (f"{ANN} {ANNS}\n{BEN} All Saints".encode(), "does not say what it may see"),
        (f"{ANN} {ANNS[:-1]} Ann".encode(), "mistyped or cut short"),
        (f"{ANN} {ANNS[:12]}…{ANNS[-4:]} Ann".encode(), "mistyped or cut short"),
        (f"{ANN} {ANNS[1:]} Ann".encode(), "mistyped address"),
        (f"{ANN} all {ANNS}".encode(), "both `all` and addresses"),
        (f"{ANN} {ANNS} Ann # has left {VAULT}".encode(), "before the name"),
        (f"{ANN} Ann {ANNS}".encode(), "before the name"),
        (f"{ANNS} {ANN}".encode(), "must begin with a token"),
    ],
)
def test_a_bad_file_is_refused_and_not_repeated(tmp_path, content, words):
    (path := tmp_path / "tokens").write_bytes(content)
    with pytest.raises(BadInput, match=words) as refusal:
        read_tokens(path)
    assert "0123456789" not in str(refusal.value)


def test_sighup_removes_one_member_and_ends_their_streams(commands, until):
    (tokens := Path("tokens")).write_text(f"{ANN} Ann\n{BEN} Ben\n")
    Path("config.toml").write_text('[chain]\nname="t"\ndev=true\n[node]\ntoken_file="tokens"')
    commands.node("init --config config.toml --data chain")
    node = commands.start()

    def let_in():
        url, offers = f"{node.url}/v1/status", (ANN, BEN, CY, "")
        return [
            token
            for token in offers
            if urllib3.request("GET", url, headers={"authorization": f"Bearer {token}"}).status
            == 200
        ]

    def stream(token):
        link = commands.enter_context(socket.create_connection(parse_listen(node.listen)))
        head = "GET /v1/events?after=0 HTTP/1.1\r\nhost: localhost"
        link.sendall(f"{head}\r\nauthorization: Bearer {token}\r\n\r\n".encode())
        lines = commands.enter_context(link.makefile("rb"))
        assert b"200" in next(lines)
        return lines

    def reload(logged):
        node.process.send_signal(signal.SIGHUP)
        until(lambda: logged in node.log.read_text())

    of_ann, of_ben = stream(ANN), stream(BEN)
    tokens.write_text(f"{CY} Cy\n{ANN} Ann, renamed\n")
    reload("Read 2 tokens. Added Cy. Removed Ben.")
    assert let_in() == [ANN, CY]
    assert b"data:" not in of_ben.read()
    Path("mine").write_text(BEN)
    refusal = commands.wallet(f"use {node.url} --token-file mine", code=2)
    assert "does not take that access token" in refusal.err
    Path("mine").write_text(f"{CY} Cy\n")
    commands.wallet(f"use {node.url} --token-file mine --from alice")
    Path("mine").unlink()
    commands.wallet("send 1 --to bob")
    assert any(line.startswith(b"data:") for line in of_ann)

    tokens.write_text(f"{CY} all Cy\n{ANN} {ANNS} Ann\n")
    reload("Changed the accounts of Ann.")
    of_ann.read()  # Her stream of everyone's payments has ended.
    as_browser = urllib3.make_headers(basic_auth=f"ann:{ANN} ")  # Pasted with a space.
    assert urllib3.request("GET", f"{node.url}/v1/pool", headers=as_browser).status == 403

    of_cy = stream(CY)
    tokens.write_text(f"{ANN} {ANNS} Ann\n{BEN} all Ben\noops\n")
    reload("added and widened nothing. Removed Cy.")
    of_cy.read()
    assert let_in() == [ANN]
    assert "0123456789abcdef" not in node.log.read_text()


ALL, SOUND = "all", f"{ANN} all Ann\n{BEN} {ANNS} {VAULT} Ben\n"


def seen_by(guard):
    """Returns what each token that is let in may see."""
    seen = {}
    for token in (ANN, BEN, CY):
        with suppress(Refusal):
            access = guard.check({"host": "localhost", "authorization": f"Bearer {token}"}, "")
            seen[token] = [*map(format_address, access.accounts)] or ALL
    return seen


@pytest.mark.parametrize(
    ("text", "left", "logged"),
    [
        (f"{SOUND}{CY} all Cy\noops", {ANN: ALL, BEN: [ANNS, VAULT]}, "Removed none. Kept 2"),
        (f"oops\n{ANN} all Ann", {ANN: ALL}, "Removed Ben. Kept 1 token."),
        (f"{ANN} {ANNS}\n{BEN} all\noops", {ANN: [ANNS], BEN: [ANNS, VAULT]}, "Narrowed Ann."),
        (f"{BEN} {VAULT} {stranger(3)}\noops", {BEN: [VAULT]}, "Removed Ann. Narrowed Ben."),
        (f"{ANN} all\n{BEN} {stranger(3)}\noops", {ANN: ALL}, "Removed Ben."),
        (f"{ANN} {ANNS[:-1]}\n{BEN} {VAULT}", {BEN: [VAULT]}, "line 1"),
        (f"{ANN} Ann\n{BEN} {VAULT}", {BEN: [VAULT]}, "does not say"),
        (f"{SOUND}{ANN} {ANNS[:-1]}", {BEN: [ANNS, VAULT]}, "repeated"),
        (f"{ANN} {ANNS[:-1]}\n{SOUND}", {BEN: [ANNS, VAULT]}, "Removed Ann."),
        (f"{BEN} {ANNS[:2]}", {}, "does not say"),  # Cut short, it looks like a full token.
        ("", {}, "holds no token"),
        ("\0", {}, "not UTF-8"),
        (None, {}, "Removed Ann, Ben. Kept 0 tokens"),
    ],
)
async def test_a_faulty_file_leaves_only_access_that_a_sound_line_still_gives(
    tmp_path, caplog, text, left, logged
):
    (path := tmp_path / "tokens").write_text(SOUND)
    guard = Guard(token_file=str(path))
    path.unlink()
    if text is not None:
        path.write_text(text)
    for _ in range(2):
        await guard.reload()
        assert seen_by(guard) == left
    assert logged in caplog.messages[0] and "0123456789abcdef" not in caplog.text
    path.write_text(SOUND)
    await guard.reload()
    assert seen_by(guard) == {ANN: ALL, BEN: [ANNS, VAULT]}


def test_sighup_stops_a_node_only_once_its_terminal_is_gone(commands):
    window, terminal = pty.openpty()
    node = commands.start(stderr=terminal)
    os.close(terminal)
    node.process.send_signal(signal.SIGHUP)
    with os.fdopen(window, "rb") as shown:
        assert any(b"no tokens to read again" in line for line in shown)
        commands.wallet("status")
    node.process.send_signal(signal.SIGHUP)
    assert node.process.wait() == 0
