from pathlib import Path

import pytest

from wallet import Client

NO_NODE = "http://127.0.0.1:1"


def test_a_key_with_an_open_hold_is_not_removed(lull, cli, monkeypatch):
    Path("password").write_text("correct horse")
    monkeypatch.setenv("LULL_PASSWORD_FILE", "password")
    cli("key new shop")
    lull.alice.hold(cli("key address shop").out.strip(), 5, ttl=60, key="h")
    assert "hold" in cli("key remove shop", code=2).err


@pytest.fixture
def wallet(lull, commands):
    """`lull-wallet` with no variable that names the node."""
    return commands.wallet


def test_remove_keeps_a_key_that_has_funds_or_may_have(wallet, lull):
    Client().create_key("till", "password")
    Path("password").write_text("password")
    wallet(f"use {lull.url} --from till")
    wallet("send 5 --from alice --to till")
    assert "its balance is 5" in wallet("key remove till --yes", code=2).err
    wallet("send --all --to alice --password-file password")
    assert "--force" in wallet(f"key remove till --yes --node {NO_NODE}", code=4).err
    wallet("key remove till", code=2)
    wallet("key remove till", stdin="n\n", code=1)
    wallet("key remove till", stdin="y\n")
    assert (wallet("key list --json").json, wallet("use --json").json["from"]) == ([], None)
