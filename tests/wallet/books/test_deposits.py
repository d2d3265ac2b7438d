import pytest

from tests.support.stand_ins import (
    hurried_wallet,
)
from wallet import (
    Order,
)


@pytest.mark.parametrize("after", [None, "", "0"])
def test_deposits_run_oldest_first_however_the_start_is_named(lull, after):
    for amount in (1, 2, 3):
        lull.alice.send("bob", amount)
    lull.bob.send("alice", 9)
    assert [each.amount for each in lull.client.deposits("bob", after=after)] == [1, 2, 3]


def test_an_empty_look_for_deposits_reads_no_withdrawal(lull):
    lull.alice.send_batch([Order("bob", 1)] * 1500)
    alice, transport = hurried_wallet(lull)
    answers = []
    transport.on_answer = lambda path, answer: answers.append(answer) or answer
    assert list(alice.client.deposits("alice")) == []
    assert answers == [b'{"items":[],"next":null}']
