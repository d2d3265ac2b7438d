import pytest

from tests.support.signing import stranger
from wallet import BadInput, InteractiveWallet


def test_the_prompt_for_the_password_shows_what_is_paid(commands, monkeypatch):
    commands.real_ledger()
    commands.start("--data ledger")
    monkeypatch.delenv("LULL_PASSWORD_FILE")
    prompts = []
    monkeypatch.setattr("click.prompt", lambda text, **_: prompts.append(text) or "correct horse")
    commands.wallet(f"send 12.5 --from treasury --to {stranger(1)}")
    assert prompts == [f"Password for treasury, to pay 12.5 to {stranger(1)}"]


def test_an_interactive_wallet_asks_once_and_only_for_an_order_that_can_be_signed(lull):
    lull.faucet(lull.client.create_key("mine", "secret").address, 9)
    asked = []
    wallet = InteractiveWallet(lull.client, "mine", lambda why: asked.append(why) or "secret")
    with pytest.raises(BadInput):
        wallet.send("nobody", 1)
    wallet.send("bob", 2)
    wallet.send("bob", 3)
    assert asked == ["pay 2 to bob"]
