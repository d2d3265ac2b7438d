"""The names that an operator publishes in `names_file`."""

import signal
from pathlib import Path
from urllib.parse import quote

import pytest

from node.explorer.names import PublishedNames
from tests.support.pages import Page
from tests.support.signing import stranger

A, B = stranger(1), stranger(2)


def names_in(tmp_path, content):
    (path := tmp_path / "names.csv").write_bytes(content)
    return PublishedNames(str(path))


def test_every_contact_is_read_as_the_wallet_writes_it(commands, tmp_path):
    names = ["Zoë", "=cmd()", "'=cmd()", "a;=b|-c", 'Li, "Jo"', "'t Hart", "name", "نیک\u200cبخت"]
    for number, name in enumerate(names):
        commands.wallet("contact add", name, stranger(number))
    commands.wallet("contact add Another", stranger(0))
    read = names_in(tmp_path, commands.wallet("contact list --csv").out.encode())
    assert [read.name_of(stranger(number)) for number in range(len(names))] == names
    assert read.address_of("ANOTHER") == stranger(0)


@pytest.mark.parametrize(
    "text",
    [
        f'\ufeffname,address\r\n"Li, Jo",{A}\r\n',
        f"sep=;\nName;ADDRESS;\n;;\n\nLi, Jo;{A.upper()};\n",
        f'Members\r\raddress\tnote\tname\r {A} \tnew\t"Li, Jo"',
    ],
)
def test_a_file_that_a_spreadsheet_saved_again_reads_the_same(tmp_path, text):
    assert names_in(tmp_path, text.encode()).name_of(A) == "Li, Jo"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_name_keeps_its_letters_in_a_spreadsheet_s_encoding(tmp_path, encoding):
    assert names_in(tmp_path, f"name,address\r\nZoë,{A}\r\n".encode(encoding)).name_of(A) == "Zoë"


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Иван", "cp1251"), ("Łukasz Żak", "cp1250"), ("王小明", "gbk"), ("Zoë", "cp1252")],
)
def test_a_code_page_is_never_guessed_at(tmp_path, caplog, name, encoding):
    assert names_in(tmp_path, f"name,address\r\n{name},{A}\r\n".encode(encoding)).name_of(A) is None
    assert 'is not Unicode text. Save it as "CSV UTF-8".' in caplog.text


def test_the_manual_s_steps_name_the_operator_s_own_key(commands, tmp_path, quick_passwords):
    Path("password").write_text("correct horse\n")
    commands.wallet("key new treasury --password-file password")
    treasury = commands.wallet("key address treasury").out.strip()
    commands.wallet("contact add Treasury", treasury)
    read = names_in(tmp_path, commands.wallet("contact list --csv").out.encode())
    assert read.name_of(treasury) == "Treasury"


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (b"", "no row of titles"),
        (f"Ann,{A}\n".encode(), "no row of titles"),
        (b"PK\x03\x04\x00\x00\x81\x8d\x00", "CSV UTF-8"),
        (f"name,address\nAnn,{A}\n\nBen,{B[:-1]}".encode(), "Line 4"),
        (f"name,address\nAnn,{A}\nANN,{B}".encode(), "line 2 gives the same name"),
        (f'name,address\n"Ann,{A}\nBen,{B}'.encode(), "Line 2"),
        (f"name,address\n{B},{A}".encode(), "cannot hold lull1"),
        (f"name,address\nAnn\u202e,{A}".encode(), "invisible character"),
    ],
)
def test_a_bad_file_gives_no_names_and_says_why(tmp_path, caplog, content, why):
    assert names_in(tmp_path, content).name_of(A) is None
    assert why in caplog.text


def test_sighup_reads_the_names_again_and_a_bad_file_publishes_none(commands, until):
    (names := Path("names.csv")).write_text(f"name,address\nAnn <b>,{A}\n")
    Path("config.toml").write_text('[chain]\nname="t"\ndev=true\n[node]\nnames_file="names.csv"')
    commands.node("init --config config.toml --data chain")
    node = commands.start()

    def reload(text, logged):
        names.write_text(text, "utf-8")
        node.process.send_signal(signal.SIGHUP)
        until(lambda: logged in node.log.read_text())

    def found(text):
        return Page(f"{node.url}/search?q={quote(text)}")

    commands.wallet(f"send 1 --from alice --to {A}")
    front = Page(node.url)
    assert f"alice paid Ann <b> {A[:10]}…{A[-4:]}" in front.text and "Ann <b>" not in front.html
    reload(f"name,address\nAnna Müller,{A}\nBen Müller,{B}\n", "Read 2 names.")
    assert found("“anna MÜLLER”").heading == found("ann").heading == "Anna Müller"
    assert found("müller").rows == [f"Anna Müller {A}", f"Ben Müller {B}"]
    reload(f"name,address\nCy,{A}\nDee,nowhere\n", "The explorer shows no names. Line 3")
    assert found("müller").status == found("Cy").status == 404
    assert "tokens" not in node.log.read_text()
