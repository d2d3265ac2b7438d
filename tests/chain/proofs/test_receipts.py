"""Bad proofs are derived from good ones, which a real node made."""

import pytest
from msgspec.structs import replace

from chain.block import Header
from chain.encoding import decode, encode
from chain.genesis import Genesis
from chain.proofs.receipts import BadProof, BalanceProof, ReceiptProof, check_balance, check_receipt
from chain.transaction import Acquire, Fence
from tests.chain.proofs.refusals import refusal
from tests.support.signing import ALICE, BOB, FEE, OPENING, address, key_of, signed, transfer


async def proof_at(node, path):
    return bytes.fromhex((await node.get(path))["proof"])


async def receipt_among_three(node):
    sent = [node.sign(nonce, transfer(amount=nonce + 5)) for nonce in range(3)]
    await node.batch(sent)
    return sent[1], await proof_at(node, f"/v1/transactions/{sent[1].hash.hex()}/proof")


def other_value(value):
    if isinstance(value, bytes):
        return value[:-1] + bytes([value[-1] ^ 1])
    return (
        value + 1 if isinstance(value, int) else "heartbeat" if value != "heartbeat" else "genesis"
    )


async def test_a_receipt_proves_its_transaction_against_the_chain_id_alone(node):
    transaction, data = await receipt_among_three(node)
    proved = check_receipt(data, node.chain_id)
    assert (proved.transaction, proved.outcome, proved.fee) == (transaction, "ok", FEE)
    assert proved.block.header.height == 1
    with pytest.raises(BadProof, match="does not hash to this chain id"):
        check_receipt(data, bytes(32))


async def test_the_receipt_of_an_unpaid_fee_shows_no_fee(node):
    poor = key_of("poor")
    unpaid = signed(node.chain_id, 0, transfer(key="k"), poor, version=2)
    await node.batch([node.sign(0, transfer(poor, FEE - 1)), unpaid])
    data = await proof_at(node, f"/v1/transactions/{unpaid.hash.hex()}/proof")
    proved = check_receipt(data, node.chain_id)
    assert (proved.outcome, proved.fee) == ("fee_unpaid", 0)


async def test_each_changed_field_is_refused_by_the_check_that_it_fails(node):
    _, data = await receipt_among_three(node)
    good = decode(data, ReceiptProof)
    renamed = encode(replace(decode(good.genesis, Genesis), name="other"))
    own, first, second = good.headers
    astray = "^the transaction, outcome and path do not lead to the block's root$"
    changes = [
        ("label", "lull balance", "not a lull receipt"),
        ("version", 4, "format version 4"),
        ("genesis", renamed, "genesis header does not hash"),
        ("headers", [own, first], "not shown to be final"),
        ("headers", [own], "not shown to be final"),
        ("headers", [own, second, first], "not the parent"),
        ("headers", [own, own, own], "not the parent"),
        ("index", 0, astray),
        ("path", good.path[::-1], astray),
        ("transaction", node.sign(1, transfer(amount=999)).raw, astray),
        ("outcome", "insufficient_funds", astray),
    ]
    assert {name for name, _, _ in changes} == set(ReceiptProof.__struct_fields__)
    for at, (raw, signature) in enumerate(good.headers):
        header = decode(raw, Header)
        edits = [
            replace(header, **{name: other_value(getattr(header, name))})
            for name in Header.__struct_fields__[1:]
        ]
        for forged in [(raw, other_value(signature))] + [
            (encode(edit), signature) for edit in edits
        ]:
            headers = [*good.headers[:at], forged, *good.headers[at + 1 :]]
            changes.append(("headers", headers, f"signature on header {at + 1}"))
    for name, value, message in changes:
        with pytest.raises(BadProof, match=message):
            check_receipt(encode(replace(good, **{name: value})), node.chain_id)


async def test_no_byte_of_a_receipt_can_change(node):
    _, data = await receipt_among_three(node)
    for at in range(len(data)):
        with pytest.raises(BadProof):
            check_receipt(other_value(data[: at + 1]) + data[at + 1 :], node.chain_id)


async def test_the_largest_receipt_in_a_full_block_is_under_4_kb(node):
    largest = node.sign(0, transfer(memo="m" * 256, key="k" * 128, fence=Fence("r" * 128, 2**62)))
    results = await node.batch([largest, *(node.sign(nonce) for nonce in range(1, 2000))])
    assert {result["height"] for result in results} == {1}
    data = await proof_at(node, f"/v1/transactions/{largest.hash.hex()}/proof")
    assert len(data) < 4096
    assert check_receipt(data, node.chain_id).outcome == "no_lease"


async def test_only_what_is_final_and_permanent_has_a_proof(node):
    early, queued = node.sign(9), node.sign(0)
    await node.submit(early)
    await node.dev("pause")
    await node.submit(queued, wait=0)
    for transaction, code in ((early, "not_permanent"), (queued, "not_final")):
        assert (await node.get(f"/v1/transactions/{transaction.hash.hex()}/proof"))["code"] == code


async def test_a_balance_is_proved_at_the_final_height_while_later_blocks_change_it(node):
    async def proved(key):
        data = await proof_at(node, f"/v1/accounts/{address(key)}/proof")
        good = decode(data, BalanceProof)
        richer = encode(replace(good, balance=good.balance + 1))
        message = refusal(check_balance, richer, node.chain_id)
        assert message == "the account and path do not lead to the block's state root"
        result = check_balance(data, node.chain_id)
        assert (result.genesis.chain_id, result.account.slot) == (node.chain_id, good.index)
        return result.block.header.height, result.account.balance

    await node.dev("pause")
    acquires = [node.sign(nonce, Acquire(f"r{nonce}", "h", 1)) for nonce in range(1, 9)]
    await node.batch([node.sign(0, transfer(amount=7)), *acquires], wait=0)
    for _ in range(3):
        assert await proved(BOB) == (0, OPENING)
        await node.dev("step")
    assert await proved(BOB) == (1, OPENING + 7)
    assert await proved(ALICE) == (1, OPENING - 7 - 9 * FEE)
