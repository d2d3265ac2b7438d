"""What the wallet and the explorer call a key, before and after it is replaced."""

import re
from pathlib import Path

import pytest

from tests.support.pages import Page
from tests.support.signing import address, key_of
from tests.support.stand_ins import hurried_client
from wallet import Unreachable, Wallet

NEW, NEWER = map(key_of, ("new", "newer"))


@pytest.fixture
def vault(lull):
    """alice's account, for which two of bob, carol and dave must sign."""
    keys = {name: Wallet.open(lull.client, name).key for name in ("bob", "carol", "dave")}
    lull.alice.set_signers(keys.values(), 2)
    return {name: Wallet(lull.client, key, lull.alice.address) for name, key in keys.items()}


def page_of(lull, wallet):
    return Page(f"{lull.url}/account/{wallet.address}").text


def test_a_leaked_key_does_not_approve_under_its_owner_s_name(lull, cli, vault):
    assert "Warning" not in cli("signers show alice").out + page_of(lull, lull.alice)
    lull.bob.set_signers([NEW])
    warning = "Warning: bob's replaced key still signs for alice."
    assert warning in cli("signers show alice").out and warning in page_of(lull, lull.alice)
    assert "Its replaced key still signs for" in page_of(lull, lull.bob)

    Path("pay.tx").write_bytes(vault["bob"].sign("erin", 5))
    asked = cli("approve pay.tx --with carol --yes").out
    assert re.search("approved by +bob's replaced key\n", asked) and warning in asked
    assert "bob's replaced key" in cli("submit pay.tx --dry-run").out
    paid = cli("submit pay.tx").out
    paid_hash = re.search(r"hash +(\w+)", paid)[1]
    for said in (paid, cli(f"tx {paid_hash}").out, Page(f"{lull.url}/tx/{paid_hash}").text):
        assert "bob's replaced key" in said and not re.search("bob(?!'s replaced key)", said)


@pytest.mark.parametrize(("first", "second"), [("bob", "carol"), ("carol", "bob")])
def test_approve_warns_of_a_replaced_key_once(lull, cli, vault, first, second):
    lull.bob.set_signers([NEW])
    Path("pay.tx").write_bytes(vault[first].sign("erin", 5))
    said = cli(f"approve pay.tx --with {second} --yes").text
    assert said.count("Warning: bob's replaced key still signs for alice.") == 1


def test_a_present_key_has_its_account_s_name_until_it_is_replaced_too(lull, cli, vault):
    lull.bob.set_signers([NEW])
    change = vault["carol"].sign_signers([NEW, "carol"], 2)
    assert lull.client.submit(vault["dave"].approve(change)).outcome == "ok"
    assert f"{address(NEW)}  bob\n" in cli("signers show alice").out
    assert f"bob {address(NEW)}" in page_of(lull, lull.alice)

    Wallet(lull.client, NEW, lull.bob.address).set_signers([NEWER])
    assert "Warning: bob's replaced key" in page_of(lull, lull.alice)
    assert "Warning: bob's replaced key" in cli("signers show alice").out
    cli(f"contact add Robert {address(NEW)}")
    assert "Warning: Robert (also bob's replaced key)" in cli("signers show alice").out


def test_a_leaked_key_cannot_pass_a_contact_s_name_to_a_thief_s_key(lull, cli):
    thief = key_of("thief")
    lull.bob.set_signers([NEW])
    cli(f"contact add Robert {address(NEW)}")
    Wallet(lull.client, NEW, lull.bob.address).set_signers([NEWER])
    lull.faucet(address(NEW), 1)
    Wallet(lull.client, NEW).set_signers([thief])
    lull.alice.set_signers([thief, lull.carol.key], 2)
    assert f"  {address(thief)}\n" in cli("signers show alice").out


def test_a_node_that_fails_leaves_a_key_unchecked(lull):
    def fail(path, answer):
        if "/accounts/" in path:
            raise Unreachable("The node has gone.")
        return answer

    client, transport = hurried_client(lull.url)
    transport.on_answer = fail
    (name,) = client.key_names([lull.bob.address], "alice").values()
    assert (name.text, name.is_replaced) == ("bob's first key (it may have been replaced)", None)


def test_an_account_says_since_when_and_an_older_change_that_it_was_replaced(lull, cli):
    lull.alice.set_signers([NEW])
    Wallet(lull.client, NEW, lull.alice.address).set_signers([NEWER])
    last, first = (each.hash for each in lull.client.api.signer_changes(lull.alice.address))
    page = Page(f"{lull.url}/account/{lull.alice.address}")
    assert re.search(rf"Since \d{{4}}-.* UTC, by the change {last[:12]},", page.text)
    assert f'href="/tx/{last}"' in page.html.partition('id="history"')[0]
    assert "since replaced" in page.row(first) and "replaced" not in page.row(last)
    assert f"The later change {last[:12]} has replaced" in Page(f"{lull.url}/tx/{first}").text
    assert f"The later change {last} has replaced" in cli(f"tx {first}").out
    assert "later change" not in cli(f"tx {last}").out


def test_a_payment_behind_a_rotation_needs_the_present_signers(lull, cli):
    late = lull.alice.sign("bob", 1, nonce=1)
    _, failed = lull.client.submit([lull.alice.sign_signers([NEW]), late])
    page = Page(f"{lull.url}/tx/{failed.hash}").text
    told = cli(f"tx {failed.hash}", code=1).out, cli(f"explain {failed.hash}").out
    for said in (failed.words, page, *told):
        assert "cannot succeed unless the account's present signers approve it" in said
        assert "still" not in said
    assert "needs approvals" in page
    assert lull.client.submit(Wallet(lull.client, NEW).approve(late)).outcome == "ok"


def test_who_must_still_approve_is_said_in_plain_words(lull, cli, vault):
    def still_needs(signed):
        Path("file.tx").write_bytes(signed)
        asked = cli("approve file.tx --with carol", stdin="n\n", code=1).out
        words = re.search("still needs +(.*)", asked)[1]
        return re.sub("dave (and|or) carol", r"carol \1 dave", words)  # In either order.

    bob = vault["bob"]
    assert still_needs(bob.sign("erin", 1)) == "1 more approval, from carol or dave"
    staying = bob.sign_signers(["carol", "dave"], 2)
    assert still_needs(staying) == "the approval of carol and dave"
    joining = bob.sign_signers(["erin"])
    assert still_needs(joining) == "the approval of erin, and 1 more approval, from carol or dave"


def test_a_rotation_is_said_in_plain_words(lull, cli, quick_passwords, monkeypatch):
    Path("password").write_text("secret")
    monkeypatch.setenv("LULL_PASSWORD_FILE", "password")
    lull.faucet(ana := cli("key new ana --json").json["address"], 1)
    cli("key rotate ana")
    last = next(lull.client.api.signer_changes(ana))
    assert "ana: make ana's present key its only signer" in cli(f"explain {last.hash}").out
