"""Holds that were in doubt when the ledger was restored."""

from chain.transaction import Settle
from tests.support.signing import hold, key_of, signed
from tests.wallet.review.test_replay import Ledger
from wallet import ReviewQueue, Wallet
from wallet.orders.submitting import put_on_record
from wallet.remote.blocking import drive


def test_a_hold_that_was_in_doubt_is_not_live_again_if_its_return_is_replayed_too(commands):
    ledger = Ledger(commands)
    payer, payee = ledger.treasury, Wallet(ledger.client, key_of("payee"))
    payer.send(payee.address, 1)
    ledger.back_up()
    chain, wallets = ledger.client.chain(), {each.address: each for each in (payer, payee)}
    orders = {
        payer: hold(payee.key, chain.units(5), "k", ttl_ms=1_000_000),
        payee: Settle(payer.key.public, "k", 0),
    }
    in_doubt = [signed(chain.id, 0, body, by.key, version=2) for by, body in orders.items()]
    drive(put_on_record(chain.journal, in_doubt, in_file=False, time_ms=1))
    ledger.restore()
    queue = ReviewQueue(ledger.client)
    assert [each.reason for each in queue.unchecked()] == ["may_have_paid"] * 2
    assert queue.make_again(queue.may_have_been_made(), wallets.get, 10) == []
    made = payer.hold(payee.address, 5, key="k", ttl=1000)
    assert (made.state, made.end_ms - made.time_ms) == ("settled", 1)
