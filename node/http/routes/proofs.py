"""Routes for proofs and checkpoints."""

from typing import Annotated

from msgspec import Meta, Struct, field

from chain import wire
from chain.address import parse_address
from chain.encoding import MAX_UINT, encode
from node.http.messages import TEXT, Response
from node.http.routes.accounts import AccountQuery
from node.http.routes.blocks import BlockQuery
from node.http.routes.transactions import find_or_refuse
from node.http.routing import Call, Hash, Routes

Size = Annotated[int, Meta(ge=1, le=MAX_UINT)]

routes = Routes()


class HashQuery(Struct):
    hash: Hash


class BlockProofQuery(BlockQuery):
    size: Size | None = None


class ConsistencyQuery(Struct):
    old_size: Size = field(name="from")
    new_size: Size = field(name="to")


@routes.get("/v1/genesis")
async def get_genesis(call: Call) -> wire.Genesis:
    """The genesis header, which hashes to the chain id."""
    ledger = call.node.ledger
    return wire.Genesis(chain_id=ledger.chain_id.hex(), header=encode(ledger.genesis).hex())


@routes.get("/v1/transactions/{hash}/proof")
async def get_receipt_file(call: Call, query: HashQuery) -> wire.Proof:
    """The receipt file of a transaction whose outcome is permanent and final."""
    height, proof = await receipt_file(call, query.hash)
    return wire.Proof(height=height, proof=proof.hex())


@routes.get("/v1/accounts/{address}/proof")
async def get_balance_proof(call: Call, query: AccountQuery) -> wire.Proof:
    """The proof of an account under the final state root."""
    height, proof = call.node.prover.balance(parse_address(query.address))
    return wire.Proof(height=height, proof=proof.hex())


@routes.get("/v1/blocks/{height}/proof")
async def get_block_proof(call: Call, query: BlockProofQuery) -> wire.BlockProof:
    """A final block's signed header, and its path in the log of `size` blocks."""
    size = query.size or call.node.prover.log_size
    path = call.node.prover.block_in_log(query.height, size)
    signed = call.node.ledger.store.header(query.height)
    return wire.BlockProof(
        height=query.height,
        hash=signed.hash.hex(),
        header=signed.raw.hex(),
        signature=signed.signature.hex(),
        size=size,
        proof=[node.hex() for node in path],
    )


@routes.get("/v1/checkpoint", answer_type="text/plain")
async def get_checkpoint(call: Call) -> Response:
    """The head of the log of final blocks, as a C2SP signed note."""
    return Response(call.node.prover.checkpoint().encode(), TEXT)


@routes.get("/v1/consistency")
async def get_consistency(call: Call, query: ConsistencyQuery) -> wire.Consistency:
    """The RFC 6962 proof that one size of the log is the start of another."""
    proof = call.node.prover.consistency(query.old_size, query.new_size)
    return wire.Consistency(proof=[node.hex() for node in proof])


async def receipt_file(call: Call, transaction_hash: str) -> tuple[int, bytes]:
    """A payment waits for this, so it takes a turn only if it must read a large block."""
    node = call.node
    if node.prover.is_at_hand(submission := find_or_refuse(node, transaction_hash)):
        return node.prover.receipt(submission)
    async with call.quotas.bulk_turn("receipts"):
        return node.prover.receipt(find_or_refuse(node, transaction_hash))
