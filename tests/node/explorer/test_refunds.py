"""The refunds that a payment's page shows."""

import re

from chain.refunds import part_key, refund_key
from chain.transaction import Cancel
from node.explorer.refunds import MAX_READ
from tests.support.pages import Page
from tests.support.signing import ALICE, BOB, CAROL, COIN, split, transfer


def test_a_payment_links_its_refunds_with_their_total(lull, sign, submit):
    paid, other = submit(sign(0, split({BOB: 5 * COIN, CAROL: 5 * COIN})), sign(1))
    key = refund_key(ALICE.public, "", bytes.fromhex(paid.hash))
    *refunds, elsewhere, cancel = submit(
        sign(0, transfer(ALICE, COIN, key=key), sender=BOB),
        sign(1, transfer(ALICE, 2 * COIN, key=part_key(key, 2)), sender=BOB),
        sign(0, transfer(ALICE, 4 * COIN, key=key), sender=CAROL),
        sign(2, transfer(CAROL, COIN, key=part_key(key, 3)), sender=BOB),
        sign(3, Cancel(part_key(key, 4)), sender=BOB),
    )
    page = Page(f"{lull.url}/tx/{paid.hash}")
    assert "7 went back to the payer, in 3 refunds." in page.text
    assert all(f'"/tx/{each.hash}"' in page.html for each in refunds)
    assert elsewhere.hash not in page.html and cancel.hash not in page.html
    assert "refund" not in Page(f"{lull.url}/tx/{other.hash}").text.lower()


def test_a_hold_and_its_settle_both_show_the_refund(lull):
    held = lull.alice.hold("bob", 50, ttl=3600, key="tab").hash
    settled = lull.bob.settle("alice", "tab", 35).hash
    lull.bob.refund(settled, 5)
    for each in (held, settled):
        assert "5 went back to the payer, in 1 refund." in Page(f"{lull.url}/tx/{each}").text


def test_a_list_of_refunds_that_is_cut_short_does_not_pass_for_the_total(lull, sign, submit):
    (paid,) = submit(sign(0, transfer(BOB, 2 * MAX_READ * COIN)))
    key = refund_key(ALICE.public, "", bytes.fromhex(paid.hash))
    parts = [
        sign(nonce, transfer(ALICE, COIN, key=part_key(key, nonce + 2)), sender=BOB)
        for nonce in range(MAX_READ + 1)
    ]
    submit(*parts[: MAX_READ - 1])
    assert "then, 999 went back to the payer" in Page(f"{lull.url}/tx/{paid.hash}").text
    submit(*parts[MAX_READ - 1 :])
    text = Page(f"{lull.url}/tx/{paid.hash}").text
    assert re.search("at least 1,?000 went back to the payer, in 1,000 refunds", text)
