"""Holds that were in doubt when the ledger was restored."""

from chain.transaction import Settle
from tests.support.signing import hold, key_of, signed
from tests.wallet.test_restores import Ledger
from wallet import Wallet
from wallet.delivery import review
from wallet.keys.signer import Signer
from wallet.orders.direct import put_on_record
from wallet.remote.blocking import drive
from wallet.review.replay import make_again


def test_a_hold_that_was_in_doubt_is_not_live_again_if_its_return_is_replayed_too(commands):
    ledger = Ledger(commands)
    payer, payee = ledger.treasury, Wallet(ledger.client, key_of("payee"))
    payer.send(payee.address, 1)
    ledger.back_up()
    chain, keys = ledger.client.chain(), {each.address: each.key for each in (payer, payee)}
    orders = {
        payer: hold(payee.key, chain.units(5), "k", ttl_ms=1_000_000),
        payee: Settle(payer.key.public, "k", 0),
    }
    in_doubt = [signed(chain.id, 0, body, by.key, version=2) for by, body in orders.items()]
    drive(put_on_record(chain.journal, in_doubt, in_file=False))
    ledger.restore()
    queue = review.queued(chain.journal)
    assert [each.reason for each in queue] == ["may_have_paid"] * 2
    drive(make_again(chain, {at: Signer(key.public, key) for at, key in keys.items()}, queue, 10))
    made = payer.hold(payee.address, 5, key="k", ttl=1000)
    assert (made.state, made.end_ms - made.time_ms) == ("settled", 1)
