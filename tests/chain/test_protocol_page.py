"""The worked example in docs/protocol.md is what the rules give."""

import re
from textwrap import wrap

from chain.block import Entry, genesis_block, transactions_tree
from chain.dev_accounts import dev_key
from chain.encoding import encode
from chain.execution import execute
from chain.genesis import create_genesis, opening_accounts
from chain.merkle import EMPTY_ROOT, Tree, inclusion_proof
from chain.outcome import Outcome
from chain.proofs.receipts import check_receipt
from chain.state import Changes
from chain.tip import Tip
from chain.transaction import KINDS, Acquire, Cancel, Fence, Release, Renew, sign_transaction
from tests.support.memory_chain import NoState
from tests.support.signing import (
    ALICE,
    BOB,
    CAROL,
    approved,
    hold,
    settle,
    signed,
    signers,
    split,
    transfer,
)
from tests.support.vectors import ROOT

PAGE = (ROOT / "docs" / "protocol.md").read_text(encoding="utf-8")
VALIDATOR = dev_key("judy")


def opening(balances):
    genesis = create_genesis(
        name="example",
        validator=VALIDATOR.public,
        dev=True,
        decimals=0,
        fees=[1, 2, 3, 4, 5],
        fee_account=VALIDATOR.public,
        time_ms=0,
        balances=balances,
    )
    (account,), state = opening_accounts(balances), Changes(NoState(), 1)
    state.accounts[ALICE.public] = account
    return genesis, state


def worked_example():
    genesis, state = opening({ALICE.public: 1000})
    tip = Tip(genesis, [genesis_block(genesis)], state, Tree(state.account(ALICE.public).leaf()))

    def sign(nonce, body, sender=ALICE):
        return signed(genesis.chain_id, nonce, body, sender, expires_ms=2000)

    lease = sign(0, Acquire("job", "w1", 500))
    transactions = [
        lease,
        sign(1, transfer(BOB, 100, "lunch", "t", Fence("job", 1))),
        sign(2, Renew("job", lease.hash, 900)),
        sign(3, Release("job", lease.hash)),
        sign(4, Cancel("c")),
        sign(5, split({BOB: 95, CAROL: 5}, key="s")),
        sign(6, hold(BOB, 50, "h", ttl_ms=60_000)),
        sign(0, settle(35), BOB),
        sign_transaction(ALICE, genesis.chain_id, 0, 2000, transfer(BOB, 7, key="v"), 2),
        change := approved(
            genesis.chain_id, 7, signers(2, BOB, CAROL), [ALICE, BOB, CAROL], ALICE, 2000
        ),
        paid := approved(
            genesis.chain_id, 0, transfer(CAROL, 9, key="w"), [BOB, CAROL], ALICE, 2000, 2
        ),
    ]
    changes = tip.open_round()
    results = [execute(each, changes, genesis, 1000) for each in transactions]
    assert {each.outcome for each in results} == {Outcome.OK}
    assert {each.body.kind for each in transactions} == set(range(len(KINDS)))
    entries = [Entry(each, Outcome.OK) for each in transactions]
    block = tip.seal(VALIDATOR, 1000, changes, entries, results).block
    balances = [changes.account(key.public).balance for key in (ALICE, BOB, CAROL, VALIDATOR)]
    assert "alice has {}, bob {}, carol {} and judy {}".format(*balances) in " ".join(PAGE.split())
    yield "genesis", encode(genesis)
    yield "chain id", genesis.chain_id
    yield from ((KINDS[each.body.kind], each.raw) for each in transactions)
    yield "header", block.raw
    yield "signature", block.signature
    above = [tip.seal(VALIDATOR, 1000, tip.open_round(), [], []).block for _ in range(2)]
    headers, index = [[each.raw, each.signature] for each in (block, *above)], len(entries) - 1
    path = inclusion_proof(transactions_tree(entries).subtree, index, len(entries))
    fields = [encode(genesis), headers, index, path, paid.raw, "ok", [change.raw]]
    receipt = encode(["lull receipt", 2, *fields])
    assert check_receipt(receipt, genesis.chain_id).transaction == paid
    yield "receipt", receipt


def as_text(example):
    return "".join(
        f"{'' if number else name:<10}{line}\n"
        for name, data in example
        for number, line in enumerate(wrap(data.hex(), 88))
    )


def test_the_worked_example_is_true():
    assert re.findall(r"(?ms)^```text\n(genesis +[0-9a-f]{8}.*?)^```", PAGE) == [
        as_text(worked_example())
    ]


def test_the_page_names_every_outcome_and_the_empty_root():
    assert all(f"`{outcome}`" in PAGE for outcome in Outcome) and EMPTY_ROOT.hex() in PAGE


def test_the_example_of_nonces_is_true():
    rows = re.findall(r"(?m)^\| ([12]) \| `(\w)` \| (\d) \| (\d+) \| `(\w+)` \|", PAGE)
    genesis, state = opening({ALICE.public: 10})
    for version, key, nonce, amount, outcome in rows:
        body = transfer(BOB, int(amount), key=key)
        attempt = sign_transaction(ALICE, genesis.chain_id, int(nonce), 2000, body, int(version))
        assert execute(attempt, state, genesis, 1000).outcome == outcome
    assert len(rows) == 6
