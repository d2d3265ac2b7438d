"""Chains that the validator really signed, each wrong in one thing. No replay may pass one."""

from contextlib import closing
from pathlib import Path

import cbor2
import pytest
from msgspec.structs import replace

from chain import execution
from chain.block import (
    MAX_BLOCK_TRANSACTIONS,
    Entry,
    Header,
    genesis_block,
    sign_block,
)
from chain.encoding import encode
from chain.genesis import KINDS_WITH_FEES, create_genesis
from chain.keys import PrivateKey
from chain.outcome import Outcome
from chain.tip import Tip
from chain.transaction import parse_transaction
from node.audit.export import save_export
from node.audit.replay import Transcript
from node.config import Settings
from node.store.chain_store import Store
from node.store.directory import DataDirectory
from tests.support.ledgers import PAYER, SHOP, contents
from tests.support.signing import approved, forged_receipt, key_of, signed, signers, transfer

SEED, OTHER = bytes(range(32)), bytes([7]) * 32
VALIDATOR = PrivateKey(SEED)


class Liar:
    """Block 1 is honest. The lie is in block 2, the last, so no later block gives it away."""

    def __init__(self, openings=None, **genesis_fields):
        self.openings = openings or {PAYER.public: 1000, SHOP.public: 5}
        honest = create_genesis(
            name="liar",
            validator=VALIDATOR.public,
            dev=False,
            decimals=0,
            fees=[0] * len(KINDS_WITH_FEES),
            fee_account=None,
            time_ms=1000,
            balances=self.openings,
        )
        self.genesis = replace(honest, **genesis_fields)
        state = Store.at_genesis(honest, self.openings)
        tree = state.state_tree(len(self.openings))
        self._tip = Tip(honest, [genesis_block(honest)], state, tree)
        self.blocks = []

    def payment(self, nonce, chain_id=None):
        return signed(chain_id or self.genesis.chain_id, nonce, transfer(SHOP), PAYER)

    def seal(self, transactions, time_ms=2000, outcome=None, key=VALIDATOR, **header_fields):
        """Every root follows from what the block claims, so only one check can object."""
        changes = self._tip.open_round()
        results = [execution.execute(each, changes, self.genesis, time_ms) for each in transactions]
        entries = [
            Entry(each, outcome or result.outcome)
            for each, result in zip(transactions, results, strict=True)
        ]
        block = self._tip.seal(VALIDATOR, time_ms, changes, entries, results).block
        self.blocks.append(sign_block(key, replace(block.header, **header_fields), entries))
        return self

    def export(self):
        transcript = Transcript(
            self.genesis, self.genesis.validator, self.openings, len(self.blocks), self.blocks
        )
        save_export(transcript, Path("chain.cbor"))

    def store(self):
        with closing(Store.at_genesis(self.genesis, self.openings)) as store:
            DataDirectory(Path("chain")).create(store, SEED, Settings().as_file())
        with DataDirectory(Path("chain")).writing() as store:
            for height, block in enumerate(self.blocks, 1):  # In its place, whatever it claims.
                store.add_blocks([replace(block, header=replace(block.header, height=height))])


@pytest.fixture
def liar():
    liar = Liar()
    return liar.seal([liar.payment(0)])


@pytest.fixture
def refused(commands):
    def check(liar, *words, may_be_damage=False):
        """Damage can part a block from its signature, its parent or its entries, and no more."""
        liar.export()
        liar.store()
        before = contents(".")
        for line in ("verify chain.cbor", "verify chain", "rebuild --data chain"):
            error = commands.node(line, code=1).err
            assert all(word in error for word in words), error
            assert ("breaks the rules" in error) != may_be_damage, error
            assert ("is damaged" in error) == (may_be_damage and "cbor" not in line), error
        assert contents(".") == before

    return check


def test_the_liar_passes_while_it_tells_the_truth(commands, liar):
    liar.seal([liar.payment(1)]).export()
    liar.store()
    commands.node("rebuild --data chain")
    for path in ("chain", "chain.cbor"):
        assert "to height 2" in commands.node(f"verify {path}").out


HEADER_LIES = {
    "chain_id": OTHER,
    "height": 3,
    "parent": OTHER,
    "reason": "heartbeat",
    "transaction_count": 2,
    "transactions_root": OTHER,
    "state_size": 3,
    "state_root": OTHER,
}


def test_every_field_of_a_header_is_lied_about():
    assert {*HEADER_LIES, "time_ms", "version"} == set(Header.__struct_fields__)


@pytest.mark.parametrize("field", HEADER_LIES)
def test_a_header_field_that_does_not_follow(liar, refused, field):
    liar.seal([liar.payment(1)], **{field: HEADER_LIES[field]})
    may_be_damage = field in ("parent", "transactions_root")
    refused(liar, f"height 2: its {field} does not follow", may_be_damage=may_be_damage)


def test_an_unknown_version(liar, refused):
    refused(liar.seal([], version=2), "height 2:", "malformed", may_be_damage=True)


def test_a_time_before_its_parent_s(liar, refused):
    refused(liar.seal([], time_ms=1999), "height 2: its time is before")


def test_a_header_that_another_key_signed(liar, refused):
    liar.seal([], key=key_of("usurper"))
    refused(liar, "height 2: the validator did not sign", may_be_damage=True)


def test_too_many_transactions(liar, refused):
    liar.seal([liar.payment(0)] * (MAX_BLOCK_TRANSACTIONS + 1))
    refused(liar, "height 2: it has over 2,000")


def test_a_transaction_for_another_chain(liar, refused):
    refused(liar.seal([liar.payment(1, OTHER)]), "height 2: transaction 0 is for another chain")


def test_a_transaction_that_its_sender_did_not_sign(liar, refused):
    forged = parse_transaction(liar.payment(1).raw[:-64] + liar.payment(2).raw[-64:])
    refused(liar.seal([forged]), "height 2: transaction 0 has a bad signature")


def test_a_payment_that_only_the_validator_s_key_approves(liar, refused, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(execution, "is_authorized_in", lambda *arguments: True)
        liar.seal([approved(liar.genesis.chain_id, 1, transfer(SHOP), [VALIDATOR], PAYER)])
    refused(liar, "height 2: transaction 0 gives not_authorized, not ok")


def test_a_change_of_signers_with_a_false_approval(liar, refused):
    change = approved(liar.genesis.chain_id, 1, signers(1, VALIDATOR), [PAYER, VALIDATOR], PAYER)
    honest = approved(liar.genesis.chain_id, 0, signers(1, PAYER), [SHOP, PAYER], SHOP)
    forged = parse_transaction(change.raw.replace(change.approvers[PAYER.public], bytes(64)))
    refused(liar.seal([honest, forged]), "height 2: transaction 1 has a bad signature")


def test_a_receipt_that_the_validator_forges_with_a_key_of_its_own(commands, liar):
    chain_id, ana, ben = liar.genesis.chain_id, key_of("ana"), key_of("ben")

    def change(nonce, need, new, keys, account=PAYER, chain_id=chain_id):
        return approved(chain_id, nonce, signers(need, *new), [*keys, *new], account)

    def verify(keys, changes, code=1):
        paid = approved(chain_id, 9, transfer(SHOP), keys, PAYER)
        Path("receipt").write_bytes(forged_receipt(liar.genesis, paid, changes, VALIDATOR))
        return commands.wallet(f"verify receipt --chain-id {chain_id.hex()}", code=code).text

    true, usurping = change(1, 2, [ana, ben], [PAYER]), change(1, 1, [VALIDATOR], [PAYER])
    unsigned = parse_transaction(usurping.raw.replace(usurping.approvers[PAYER.public], bytes(64)))
    assert "Valid" in verify([ana, ben], [true], code=0)
    assert "format version" in verify([VALIDATOR], None)
    for keys, changes in ([VALIDATOR], []), ([VALIDATOR, ana], [true]), ([ana], [true]):
        assert "not shown to be its account's signers" in verify(keys, changes)
    for changes, words in (
        ([change(1, 1, [VALIDATOR], [])], "does not follow"),
        ([true, change(2, 1, [VALIDATOR], [ana])], "does not follow"),
        ([true, change(2, 1, [VALIDATOR], [PAYER])], "does not follow"),
        ([true, change(1, 1, [VALIDATOR], [ana, ben])], "does not follow"),
        ([unsigned], "signature is bad"),
        ([change(1, 1, [VALIDATOR], [SHOP], account=SHOP)], "no change of this account's"),
        ([change(1, 1, [VALIDATOR], [PAYER], chain_id=OTHER)], "another chain"),
        ([liar.payment(1)], "no change of this account's"),
    ):
        assert words in verify([VALIDATOR], changes)


def test_a_false_outcome(liar, refused):
    liar.seal([liar.payment(1)], outcome=Outcome.INSUFFICIENT_FUNDS)
    refused(liar, "height 2: transaction 0 gives ok, not insufficient_funds")


def test_catching_up_adds_no_block_from_an_export_that_breaks_the_rules(commands, liar):
    liar.store()
    liar.seal([]).seal([liar.payment(1)], outcome=Outcome.INSUFFICIENT_FUNDS).export()
    error = commands.node("catch-up chain.cbor --data chain", code=1).err
    assert "breaks the rules at height 3" in error and "No block was added" in error
    assert "to height 1" in commands.node("verify chain").out


def test_rules_that_make_coins_are_caught_though_the_verifier_shares_them(refused, monkeypatch):
    credit = execution.Draft.credit
    monkeypatch.setattr(
        execution.Draft, "credit", lambda draft, who, units: credit(draft, who, max(0, units))
    )
    liar = Liar()
    refused(liar.seal([liar.payment(0)]), "height 1: it changes the supply by 1")


@pytest.mark.parametrize(
    ("lie", "words"),
    [
        ({"supply": 1006}, "do not add up to the supply"),
        ({"state_root": OTHER}, "do not match the state root"),
        ({"state_size": 3}, "do not match the state root"),
    ],
)
def test_a_genesis_that_its_openings_do_not_bear_out(refused, lie, words):
    refused(Liar(**lie), "height 0:", words, may_be_damage=True)


def test_a_genesis_that_the_blocks_do_not_name(liar, refused):
    liar.genesis = replace(liar.genesis, name="another")
    refused(liar, "height 0: the genesis header is not the one", may_be_damage=True)


def test_an_opening_below_zero_that_hides_coins_beyond_the_supply(commands):
    Liar({PAYER.public: 2000, SHOP.public: -1000}).store()
    assert "below zero" in commands.node("verify chain", code=1).err


@pytest.mark.parametrize(
    "change",
    [lambda rows: [[rows[0][0], 999], *rows], lambda rows: [*rows, rows[-1]], reversed],
    ids=["overridden", "repeated", "unsorted"],
)
def test_an_export_holds_each_opening_once_and_in_order(commands, liar, change):
    liar.export()
    data = Path("chain.cbor").read_bytes()
    rows = sorted(liar.openings.items())
    Path("chain.cbor").write_bytes(data.replace(encode(rows), encode(list(change(rows)))))
    assert "each there once" in commands.node("verify chain.cbor", code=1).err


@pytest.mark.parametrize(
    ("shortest", "longer"),
    [
        (cbor2.dumps(1000), b"\x1a\x00\x00\x03\xe8"),
        (b"\x6blull export", b"\x78\x0blull export"),
        (b"\x62ok", b"\x78\x02ok"),
        (b"\x81\x82\x58", b"\x98\x01\x82\x58"),
    ],
    ids=["balance", "label", "outcome", "array"],
)
def test_an_export_is_in_shortest_form(commands, liar, shortest, longer):
    liar.export()
    before, found, after = Path("chain.cbor").read_bytes().rpartition(shortest)
    assert found
    Path("chain.cbor").write_bytes(before + longer + after)
    assert "shortest form" in commands.node("verify chain.cbor", code=1).err
