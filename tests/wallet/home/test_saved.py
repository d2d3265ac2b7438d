from pathlib import Path

import pytest

from wallet import AsyncClient, Client

NO_NODE = "http://127.0.0.1:1"


@pytest.fixture
def wallet(lull, commands):
    """`lull-wallet` with no variable that names the node."""
    return commands.wallet


def test_after_use_commands_are_whole(wallet, lull):
    assert "Nothing is saved" in wallet("use").out
    assert "use --from" in wallet("balance", code=2).err
    wallet(f"use {lull.url} --from Carol --chain-id {lull.client.status().chain_id.upper()}")
    assert "Paid 5 from carol to bob" in wallet("send 5 --to bob").out
    assert wallet("balance").out == wallet("balance carol").out != wallet("balance bob").out
    assert wallet("history").out == wallet("history carol").out
    assert "from dave" in wallet("send 1 --to bob --from dave").out
    wallet("send 1 --to bob --from ''", code=2)
    wallet(f"use {lull.url}")
    assert wallet("use --json").json["from"] == "carol"
    assert wallet("use --from erin --json").json["from"] == "erin"
    wallet("use --forget")
    assert wallet("use --json").json == {}


def test_options_win_over_variables_and_those_over_what_is_saved(wallet, lull, monkeypatch):
    wallet(f"use {lull.url}")
    monkeypatch.setenv("LULL_NODE", NO_NODE)
    assert NO_NODE in wallet("status", code=4).err
    assert "LULL_NODE is set" in wallet("use").err
    assert "Give the URL" in wallet("use --from bob", code=2).err
    wallet(f"status --node {lull.url}")


def test_use_saves_nothing_unless_every_check_passes(wallet, lull):
    wallet(f"use {NO_NODE}", code=4)
    assert "and not 0000" in wallet(f"use {lull.url} --chain-id {'0' * 64}", code=1).err
    wallet(f"use {lull.url} --chain-id ''", code=2)
    wallet(f"use {lull.url} --from nobody", code=2)
    assert Client().saved is None


def test_a_saved_token_and_certificate_serve_only_their_node(wallet, lull):
    Path("ca.pem").write_text("a certificate")
    with Client(lull.url, token="the-secret", ca_file="ca.pem") as client:
        saved = client.use()
    Path("ca.pem").unlink()
    _, token, certificate = Client().core.transport.identity
    assert (token, certificate.read_text()) == ("the-secret", "a certificate")
    assert Client(token="other").core.transport.identity[1] == "other"
    for url in (NO_NODE, f"{lull.url}/path", lull.url.replace("http", "https")):
        assert AsyncClient(url).transport.identity == (url, None, None)
    assert "the-secret" not in repr(saved) + wallet("use").text + wallet("use --json").text
    assert {path.stat().st_mode & 0o077 for path in client.home.iterdir()} == {0}


def test_a_client_with_no_address_takes_the_variables_of_the_command(commands, monkeypatch):
    for name, value in {"NODE": NO_NODE, "TOKEN": "secret Ann", "CA_FILE": "ca.pem"}.items():
        monkeypatch.setenv(f"LULL_{name}", value)
    assert AsyncClient().transport.identity == (NO_NODE, "secret", "ca.pem")
    Path("token").write_text("filed\n")
    monkeypatch.setenv("LULL_TOKEN_FILE", "token")
    assert Client().core.transport.identity == (NO_NODE, "filed", "ca.pem")
    assert AsyncClient(NO_NODE).transport.identity == (NO_NODE, None, None)


def test_damaged_settings_are_never_used_and_can_be_forgotten(wallet, lull):
    wallet(f"use {lull.url}")
    path = Client().home / "settings.json"
    path.write_text(path.read_text().replace("127.0.0.1", "127.0.0.2"))
    assert "use --forget" in wallet("status", code=2).err
    wallet("use --forget")
    assert not path.exists()


def test_a_ledger_from_two_options_is_pinned_by_use_and_keeps_its_fee_key(commands, lull):
    treasury = Client().create_key("treasury", "password").address
    made = commands.node(f"init --name co-op --treasury {treasury} --data ledger").out
    for fact in (f"10000000000, in {treasury}", "decimals     8", "transfer 0.0001"):
        assert fact in made
    assert f"fee account  {treasury}" in made
    node = commands.start("--data ledger")
    chain_id = commands.wallet(f"use {node.url} --json").json["chain_id"]
    assert chain_id in made and Client().chain().pins.pinned_chain() == chain_id
    assert "every fee" in commands.wallet("key remove treasury --yes", code=2).err
    elsewhere = commands.wallet(f"key remove treasury --yes --node {lull.url}", code=2)
    assert "1 other ledger" in elsewhere.err


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "--name NAME and --treasury"),
        ("--name x", "--name NAME and --treasury"),
        ("--name x --treasury treasury", "--treasury cannot be used"),
        ("--name x --config x.toml", "not both"),
    ],
)
def test_init_says_what_it_lacks_and_makes_nothing(commands, options, words):
    assert words in commands.node(f"init {options} --data ledger", code=2).err
    assert not Path("ledger").exists()


def test_help_puts_the_everyday_commands_first(commands):
    text = commands.wallet("--help").out
    places = [text.index(each) for each in ("Every day:", "  send ", "Set up once:", "  dev ")]
    assert places == sorted(places)
