from pathlib import Path

import pytest

from wallet import BadInput, Client

NO_NODE = "http://127.0.0.1:1"


def test_passwd_changes_the_password_and_nothing_else(commands):
    client = Client(NO_NODE)
    made = client.create_key("till", "old")
    for word in ("old", "new"):
        Path(word).write_text(word + "\n")
    commands.wallet("key passwd till --password-file new --new-password-file new", code=2)
    changed = commands.wallet("key passwd till --password-file old --new-password-file new --json")
    assert changed.json["address"] == made.address == client.keystore.address("till")
    assert client.keystore.unlock("till", "new")
    with pytest.raises(BadInput, match="Wrong password"):
        client.keystore.unlock("till", "old")


def test_force_removes_even_a_damaged_key_with_no_node(commands):
    (path := Client().keystore.path("till")).parent.mkdir(parents=True)
    path.write_text("{")
    commands.wallet(f"key remove till --yes --node {NO_NODE}", code=2)
    commands.wallet(f"key remove till --yes --force --node {NO_NODE}")
    assert not path.exists()
