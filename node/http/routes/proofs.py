"""Routes for proofs and checkpoints."""

from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Annotated

from msgspec import Meta, Struct, field

from chain import wire
from chain.address import parse_address
from chain.block import Header
from chain.encoding import MAX_UINT, encode
from node.audit.prover import provable_by_block
from node.http.messages import TEXT, Response
from node.http.routes.accounts import AccountQuery
from node.http.routes.blocks import BlockQuery
from node.http.routes.transactions import find_or_refuse
from node.http.routing import Call, Hash, Pinned, Routes

Size = Annotated[int, Meta(ge=1, le=MAX_UINT)]

routes = Routes()


class HashQuery(Struct):
    hash: Hash


class EvidenceQuery(Struct):
    hash: Annotated[list[Hash], Meta(max_length=wire.MAX_LOOK_UPS)] = field(default_factory=list)
    pinned: Pinned = field(default_factory=list)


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


@routes.get("/v1/evidence")
async def get_evidence(call: Call, query: EvidenceQuery) -> wire.Evidence:
    """The newest checkpoint, and the proof that it holds each of these transactions."""
    node, blocks, reverts = call.node, {}, call.node.waiters.reverts
    found = (node.tracker.find(bytes.fromhex(each)) for each in query.hash)
    for header, submissions in provable_by_block(filter(None, found)).items():
        async with _turn_for(call, header):
            node.waiters.check_not_reverted(reverts)
            blocks[header.height] = node.prover.entries(header, submissions, whole=True)
    return node.prover.evidence(blocks, query.pinned)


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
    """As `Prover.receipt`. It looks the hash up again after its turn, since the chain may move."""
    async with _turn_for(call, find_or_refuse(call.node, transaction_hash).header):
        return call.node.prover.receipt(find_or_refuse(call.node, transaction_hash))


def _turn_for(call: Call, header: Header | None) -> AbstractAsyncContextManager[None]:
    """A payment waits for its proof, so that takes a turn only if it must read a large block."""
    is_costly = header and not call.node.prover.is_cheap_to_prove(header)
    return call.quotas.bulk_turn("proofs") if is_costly else nullcontext()
