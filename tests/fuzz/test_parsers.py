"""Every parser either reads its input or refuses it by name. `make fuzz` runs these for longer."""

import io
from contextlib import suppress
from functools import cache
from pathlib import Path

import cbor2
import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from chain.authority import is_authorized
from chain.encoding import Malformed, encode
from chain.proofs.checkpoint import check_checkpoint, sign_checkpoint
from chain.proofs.receipts import BadProof, check_balance, check_receipt
from chain.tip import BadBlock
from chain.transaction import Acquire, Fence, has_good_signature, parse_transaction
from node.admission.admitter import parse_batch
from node.audit.export import read_export
from node.audit.replay import verify_transcript
from node.errors import NodeError, Refusal
from tests.support.memory_chain import MemoryChain
from tests.support.signing import (
    ALICE,
    BOB,
    CAROL,
    approved,
    forged_receipt,
    key_of,
    signed,
    signers,
    stranger,
    transfer,
)
from wallet import BadInput, decode
from wallet.home.keystore import Keystore
from wallet.home.names import Names
from wallet.payout.reader.rows import read_payout

SAMPLES = Path(__file__).parents[1] / "samples" / "1"
CHAIN_ID = bytes.fromhex((SAMPLES / "chain-id").read_text())
TRANSACTIONS = [
    signed(CHAIN_ID, 7, body)
    for body in (transfer(memo="é", key="k", fence=Fence("r", 3)), Acquire("r", "h", 9))
]
ANY_CBOR = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.binary(max_size=70)
    | st.text(max_size=9),
    lambda inner: (
        st.lists(inner, max_size=8)
        | st.dictionaries(st.integers(), inner, max_size=2)
        | st.builds(cbor2.CBORTag, st.integers(0, 300), inner)
    ),
    max_leaves=10,
)


@st.composite
def spliced(draw, good, pieces=None):
    """Something good, with a few stretches replaced."""
    pieces = st.binary(max_size=4) if pieces is None else pieces
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(good)))
        good = good[:at] + draw(pieces) + good[at + draw(st.integers(0, 4)) :]
    return good


@st.composite
def with_a_field_replaced(draw, good):
    fields = holder = cbor2.loads(good)
    while (
        isinstance(holder[at := draw(st.integers(0, len(holder) - 1))], list)
        and holder[at]
        and draw(st.booleans())
    ):
        holder = holder[at]
    holder[at] = draw(ANY_CBOR)
    return cbor2.dumps(fields)


def damaged(good):
    return spliced(good) | with_a_field_replaced(good) | ANY_CBOR.map(cbor2.dumps) | st.binary()


@pytest.mark.parametrize("good", TRANSACTIONS, ids=["transfer", "acquire"])
@given(st.data())
def test_a_transaction_has_one_spelling_and_no_change_keeps_its_signature(good, data):
    resealed = damaged(good.payload).map(lambda payload: encode([payload, good.signature]))
    raw = data.draw(damaged(good.raw) | resealed)
    with suppress(Malformed):
        read = parse_transaction(raw)
        fields = [
            read.version,
            read.chain_id,
            read.sender,
            read.nonce,
            read.expires_ms,
            read.body.kind,
            read.body,
        ]
        assert encode([encode(fields), read.signature]) == raw
        assert has_good_signature(read) == (raw == good.raw)


@pytest.mark.parametrize("body", [transfer(), signers(2, BOB, CAROL)], ids=["transfer", "signers"])
@given(st.data())
def test_approvals_have_one_spelling_and_no_change_keeps_their_authority(body, data):
    good = approved(CHAIN_ID, 7, body, [ALICE, BOB, CAROL])
    resealed = damaged(good.payload).map(lambda payload: encode([payload, good.approvals]))
    raw = data.draw(damaged(good.raw) | resealed)
    with suppress(Malformed):
        read = parse_transaction(raw)
        assert encode([read.payload, read.approvals or read.signature]) == raw
        is_valid = has_good_signature(read) and is_authorized(read, signers(3, ALICE, BOB, CAROL))
        assert is_valid == (raw == good.raw)


@given(st.data())
def test_only_the_true_receipt_with_changes_of_signers_verifies(data):
    good, chain_id = _receipt_with_changes()
    proof = data.draw(damaged(good))
    with suppress(BadInput):
        assert (decode(proof).fault is None) == (proof == good)
    with suppress(BadProof):
        check_receipt(proof, chain_id)
        assert proof == good


@cache
def _receipt_with_changes():
    genesis = MemoryChain({ALICE: 1}).genesis
    change = approved(genesis.chain_id, 0, signers(1, BOB), [ALICE, BOB])
    paid = approved(genesis.chain_id, 1, transfer(), [BOB])
    receipt = forged_receipt(genesis, paid, [change])
    assert check_receipt(receipt, genesis.chain_id).transaction == paid
    return receipt, genesis.chain_id


@given(damaged(encode([each.raw for each in TRANSACTIONS])))
def test_a_batch_is_byte_strings_or_is_refused(body):
    with suppress(Refusal):
        assert encode([bytes(item) for item in parse_batch(body)]) == body


@pytest.mark.parametrize(
    ("name", "check"), [("payment.receipt", check_receipt), ("balance.proof", check_balance)]
)
@given(st.data())
def test_only_the_true_proof_verifies(name, check, data):
    good = (SAMPLES / name).read_bytes()
    proof = data.draw(damaged(good))
    with suppress(BadProof):
        check(proof, CHAIN_ID)
        assert proof == good


@given(st.data())
def test_a_damaged_checkpoint_says_the_same_or_is_refused(data):
    genesis = MemoryChain({ALICE: 1}).genesis
    good = sign_checkpoint(key_of("validator"), genesis.chain_id, 12, bytes(32))
    note = data.draw(
        spliced(good, st.text(max_size=3) | st.sampled_from(["\n", "\n\n", " ", "\ud800", "="]))
    )
    with suppress(BadProof):
        checkpoint = check_checkpoint(note, genesis)
        assert (checkpoint.size, checkpoint.root) == (12, bytes(32))


@given(spliced((SAMPLES / "export.cbor").read_bytes()))
def test_a_damaged_export_gives_the_same_chain_or_is_refused(data):
    with suppress(NodeError, BadBlock):
        transcript = read_export(io.BytesIO(data))
        trio.run(verify_transcript, transcript, lambda *_: None)
        assert (transcript.genesis.chain_id, transcript.tip_height) == (CHAIN_ID, 12)


TABLE = f'Title\nid,to,amount,memo\n1,{stranger(1)},"1,234.50",café\n2,{stranger(2)},7,"a ""b"""\n'
PUNCTUATION = st.sampled_from(
    [*(bytes([each]) for each in b',;\t"\r\n. 0\x00\xff'), b"\xff\xfe", b"to", b"lull1"]
)


@given(
    spliced(TABLE.encode(), PUNCTUATION | st.binary(max_size=3))
    | spliced(TABLE.encode("utf-16"))
    | st.binary()
)
def test_a_payout_file_pays_only_its_own_recipients_once_each_or_is_refused(tmp_path, content):
    (tmp_path / "rows.csv").write_bytes(content)
    with suppress(BadInput):
        names = Names(Keystore(tmp_path), lambda: False)
        rows = read_payout(tmp_path / "rows.csv", "run", names, 8).rows
        assert {row.to for row in rows} <= {names.public(stranger(1)), names.public(stranger(2))}
        assert len({row.key for row in rows}) == len(rows) and all(row.amount > 0 for row in rows)
