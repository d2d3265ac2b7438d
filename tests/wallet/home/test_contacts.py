import csv
import subprocess
import sys
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from chain.address import format_address
from chain.keys import PrivateKey
from wallet import AsyncClient, BadInput, Client, Contact

MARIA = "Maria García"
NO_NODE = "http://127.0.0.1:1"


def seed(number):
    return number.to_bytes(32)


A, B, C = (format_address(PrivateKey(seed(number)).public) for number in (1, 2, 3))


@pytest.fixture
def client(lull):
    with Client(lull.url) as client:  # With the command's home.
        yield client


def table(text, name="table.csv", encoding="utf-8"):
    Path(name).write_bytes(text.replace(" / ", "\n").format(A=A, B=B, C=C).encode(encoding))
    return name


def test_a_contact_is_paid_in_any_case_or_form_and_shown_by_name(cli):
    cli("contact add", MARIA, A.upper())
    for spelling in ("MARIA GARCÍA", unicodedata.normalize("NFD", MARIA), "maria\xa0garcía "):
        assert f"to {MARIA}" in cli("send 1 --from alice --to", spelling).out
    assert cli("balance", MARIA).out == "3\n"
    assert MARIA in cli("history alice").out
    assert cli("contact list --json").json == [{"name": MARIA, "address": A}]
    assert "Only its owner has" in cli("send 1 --to bob --from", MARIA, code=2).err
    assert A in cli("contact remove", MARIA.lower()).out
    cli("balance", MARIA, code=2)


@pytest.mark.parametrize("others", [0, 300])
def test_a_near_miss_is_refused_with_a_suggestion(cli, others):
    rows = "".join(f"Member {number},{{B}} / " for number in range(others))
    cli("contact import", table(f"{rows}{MARIA},{{A}}"))
    for miss in ("Maria Garcia", "Maria", "García, Maria", "Mraia García"):
        assert f"did you mean '{MARIA}'" in cli("send 1 --from alice --to", miss, code=2).err
    assert "did you mean" not in cli("balance Zebedee", code=2).err
    assert cli("balance", A).out == "0\n"


def test_only_replace_changes_an_address_and_a_running_client_sees_it(cli, client):
    cli("contact add shop", A)
    assert "already" in cli("contact add SHOP", A).out
    assert "--replace" in cli("contact add SHOP", B, code=2).err
    assert client.names.address("shop") == A
    assert f"was {A}" in cli("contact add shop --replace", B).out
    assert (client.names.address("shop"), client.names.label(A)) == (B, "")
    assert "2 names" in cli("contact add store", B).out
    assert {client.names.name(B) for _ in range(50)} == {"shop"}  # Also once it has an index.


def test_a_key_and_a_contact_never_differ_on_a_name(cli, client):
    client.add_contact("Shop", A)
    assert "is a contact" in cli("key new shop", code=2).err
    with pytest.raises(BadInput, match="is a contact"):
        client.keystore.add("shop", seed(2), "password")
    client.keystore.add("till", seed(2), "password")
    assert "one of your keys" in cli("contact add --replace \uff34ill", A, code=2).err
    client.keystore.path("till").rename(client.keystore.path("shop"))
    assert "two addresses" in cli("balance shop", code=2).err


def test_a_dev_name_is_refused_on_a_dev_chain_and_otherwise_is_the_contact_s(cli, client):
    dev_bob = client.names.address("bob")
    assert "dev account" in cli("contact add Bob", A, code=2).err
    cli(f"contact add Bob {A} --node {NO_NODE}")
    assert (client.names.address("bob"), client.names.name(dev_bob)) == (A, dev_bob)
    assert "Only its owner has" in cli("send 1 --from bob --to carol", code=2).err


def test_racing_writers_lose_no_contact_and_one_wins_each_name(tmp_path):
    def add(number):
        client, won = Client(NO_NODE), []
        for turn in range(5):
            client.add_contact(f"own {number} {turn}", A)
            with suppress(BadInput):
                won += client.add_contact(f"shared {turn}", (A, B, C)[number]).added
        return won

    with ThreadPoolExecutor(3) as pool:
        winners = [each for won in pool.map(add, range(3)) for each in won]
    contacts = Client(NO_NODE).contacts()
    assert (len(winners), len(contacts)) == (5, 20) and set(winners) <= set(contacts)


@pytest.mark.parametrize(
    "name", ["", "12,50", A, f"Bob {B}", "a\tb", "a\x1b[2J", "a\u202eb", "a\u3164", "a" * 101]
)
def test_a_name_that_could_mislead_is_refused(commands, name):
    assert "\x1b" not in commands.wallet("contact add", name, A, code=2).err
    assert commands.wallet("contact list --json").json == []


def test_no_damage_gives_a_wrong_address():
    Client(NO_NODE).add_contact("Ann", A)
    path = Client(NO_NODE).keystore.contacts.path
    whole = path.read_bytes()
    assert path.stat().st_mode & 0o077 == 0
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(BadInput, match=r"damaged|format version"):
                Client(NO_NODE).names.address("Ann")
    with pytest.raises(BadInput, match="damaged"):
        Client(NO_NODE).add_contact("Ben", B)
    assert (path.read_bytes(), Client(NO_NODE).names.name(A)) == (damaged, A)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Maria García,{A} / Jo Li,{B}", "utf-8"),
        ("{A};Maria García; / {B};Jo Li;", "cp1252"),
        ("Members /  / No\tWallet\tFull name / 1\t{A}\tMaria García / 2\t{B}\tJo Li", "utf-16"),
        ("First name,Surname,Address,Lull / Maria,García,1 High St,{A} / Jo,Li,,{B}", "utf-8-sig"),
        ("socio,cuenta / Maria García,{A} / Jo Li,{B} / JO LI,{B}", "utf-8"),
    ],
)
def test_import_reads_tables_as_people_save_them(commands, text, encoding):
    commands.wallet("contact import", table(text, encoding=encoding))
    assert Client(NO_NODE).contacts() == [Contact("Jo Li", B), Contact(MARIA, A)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("name,address / Ann,{A} / Ben,{B}x", "line 3"),
        ("Ann,{A}x / Ben,{B}", "line 1"),
        ("name,address / Ann,{A} / ANN,{B}", "line 2 gives that name another address"),
        ("name,address / Ann,{A} / ,{B}", "no name"),
        ("address,name / {A},Ann / {B},Li, Jo", "more cells"),
        ("Ann,{A} / name,address / Ben,{B}", "above the table"),
        ("name,address / Ann,{A} / Old,{B}", "--replace"),
        ("name,old,new / Ann,{A},{B}", "--address-column"),
        ("Ann,Leeds,{A}", "--name-column"),
        ("name,address", "no rows"),
    ],
)
def test_import_is_all_or_nothing(commands, text, words):
    commands.wallet("contact add Old", C)
    assert words in commands.wallet("contact import", table(text), code=2).err
    assert Client(NO_NODE).contacts() == [Contact("Old", C)]


@pytest.mark.parametrize("first", ["Ann,", "Ann,to follow"])
def test_a_first_line_that_may_be_a_member_is_not_dropped_in_silence(commands, first):
    imported = commands.wallet("contact import", table(f"{first} / Ben,{{B}}"))
    assert "Line 1 was passed over" in imported.out


async def test_the_async_client_keeps_contacts_too(commands):
    async with AsyncClient(NO_NODE) as client:
        await client.import_contacts(
            table("Ann,Leeds,{A},{B}"), name_column="1", address_column="4"
        )
        await client.add_contact("Ben", A)
        assert await client.remove_contact("ann") == Contact("Ann", B)
        assert await client.contacts() == [Contact("Ben", A)]


PAY = "payout table.csv --from alice --run r --yes"


def test_a_payout_pays_contacts_and_its_results_have_name_and_address(cli, client):
    client.add_contact(MARIA, A)
    client.add_contact("=cmd()", B)
    table("name,amount / Maria Garcia,1")
    assert f"did you mean '{MARIA}'" in cli(PAY, code=2).err
    table("to,amount / MARIA GARCÍA,1 / {B},2 / {C},3")
    cli(f"{PAY} --results out.csv")
    rows = csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines())
    assert [(row["to_name"], row["to"]) for row in rows] == [(MARIA, A), ("'=cmd()", B), ("", C)]


def test_the_plan_points_out_a_contact_s_name_beside_another_address(cli, client):
    client.add_contact(MARIA, A)
    table("name,address,amount / Maria García,{B},1")
    assert f"pays {B}, but your contact '{MARIA}' is {A}" in cli(f"{PAY} --dry-run").out


@pytest.mark.parametrize("ids", [("", ""), ("a", "b")])
def test_a_rerun_after_a_contact_has_moved_pays_nobody_twice(cli, client, ids):
    client.add_contact("Ann", A)
    table(f"to,amount,id / Ann,5,{ids[0]}")
    cli(PAY)
    client.add_contact("Ann", B, replace=True)
    error = cli(PAY, code=2).err
    assert f"'Ann', who is now {B}" in error and "new run name" not in error
    table(f"to,amount,id / {{A}},5,{ids[0]} / Ann,7,{ids[1]}")
    cli(PAY)
    assert (client.balance(A), client.balance(B)) == (5, 7)


def test_a_contact_s_new_address_does_not_revive_a_cancelled_row(cli, client):
    client.add_contact("Ann", A)
    table("to,amount / Ann,2000000")
    cli(PAY, code=1)
    cli("review cancel", cli("review list --json").json[0]["id"])
    cli("dev faucet 2000000 --to alice")
    client.add_contact("Ann", B, replace=True)
    assert "was cancelled" in cli(PAY, code=2).err
    assert client.balance(B) == 0


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("نیک\u200cبخت", "نیکبخت"),
        ("ශ්\u200dරී", "ශ්රී"),
        ("\u200fשרה", "שרה"),
        ("Ann \U0001f469\u200d\U0001f4bb", "ann \U0001f469\U0001f4bb"),
        ("Mum \u2764\ufe0f", "Mum \u2764"),
        ("Jo \U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f", "Jo 🏴"),
        ("Li \U0001fa77\u200d", "Li \U0001fa77"),
    ],
    ids=range(7),
)
def test_a_name_keeps_its_joiners_and_is_the_same_name_without_them(commands, name, typed):
    commands.wallet("contact import", table(f"name,address / {name},{{A}}"))
    client = Client(NO_NODE)
    assert client.contacts() == [Contact(name, A)]
    assert (client.names.address(name), client.names.address(typed)) == (A, A)
    assert "already means" in commands.wallet("contact add", typed, B, code=2).err


def test_a_joiner_hides_neither_a_key_s_name_nor_an_address(commands):
    Client(NO_NODE).keystore.add("till", seed(2), "password")
    assert "one of your keys" in commands.wallet("contact add", "ti\u200cll", A, code=2).err
    assert "cannot hold" in commands.wallet("contact add", f"lu\u200d{B[2:]}", A, code=2).err


def test_the_list_as_csv_moves_every_contact_to_another_home(commands):
    names = ["Zoë", "=cmd()", "'=cmd()", "a;=b|-c", 'Li, "Jo"', "'t Hart", "name", "نیک\u200cبخت"]
    for name in names:
        commands.wallet("contact add", name, A)
    commands.wallet("contact add Ann", B)
    listed = commands.wallet("contact list --csv").out
    assert listed.splitlines()[:4] == ["name,address", f"Ann,{B}", f"Zoë,{A}", f"'=cmd(),{A}"]
    Path("contacts.csv").write_text(listed, "utf-8")
    commands.wallet("contact import contacts.csv --home other")
    other = Client(NO_NODE, home="other")
    assert (other.contacts(), other.names.label(A)) == (Client(NO_NODE).contacts(), "Zoë")
    assert "either" in commands.wallet("contact list --csv --json", code=2).err


def test_the_list_as_csv_is_utf_8_whatever_the_terminal_s_encoding(commands, monkeypatch):
    commands.wallet("contact add", "نیک", A)
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    command = [Path(sys.executable).with_name("lull-wallet"), "contact", "list", "--csv"]
    assert subprocess.check_output(command).decode() == f"name,address\nنیک,{A}\n"


def test_import_names_an_encoding_that_it_had_to_guess_with_a_sample(commands):
    path = table("name,address / Jo,{A} / Иван,{B}", encoding="cp1251")
    said = commands.wallet("contact import", path).out
    assert "read as windows-1252, so one name is 'èâàí'" in said.lower()
    assert "read as" not in commands.wallet("contact import --encoding cp1251", path).out
    assert "read as" not in commands.wallet("contact import", table("Иван,{B} / Zoë,{C}")).out
