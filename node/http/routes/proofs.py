"""Routes for proofs and checkpoints."""

from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Annotated

from msgspec import Meta

from chain.address import parse_address
from chain.api import wire
from chain.encoding import MAX_UINT, Uint, encode
from node.audit.prover import provable_by_block
from node.http.access import Limited
from node.http.messages import TEXT, Response
from node.http.parties import find_seen
from node.http.routes.transactions import find_or_refuse
from node.http.routing import Address, Call, Hash, Hashes, Pinned, Routes
from node.tracking.submission import Submission

Size = Annotated[int, Meta(ge=1, le=MAX_UINT)]

routes = Routes()


@routes.get("/v1/genesis", limited=Limited.OPEN)
async def get_genesis(call: Call) -> wire.Genesis:
    """Returns the genesis header, which hashes to the chain id."""
    ledger = call.node.ledger
    new_key = ledger.store.identity.validator
    return wire.Genesis(
        chain_id=ledger.chain_id.hex(),
        header=encode(ledger.genesis).hex(),
        validator=new_key.hex() if new_key else None,
    )


@routes.get("/v1/transactions/{hash}/proof", limited=Limited.FILTERED)
async def get_receipt_file(call: Call, hash_: Hash) -> wire.Proof:
    """Returns the receipt file of a transaction whose outcome is permanent and final."""
    height, proof = await receipt_file(call, hash_)
    return wire.Proof(height=height, proof=proof.hex())


@routes.get("/v1/evidence", limited=Limited.FILTERED)
async def get_evidence(call: Call, hash_: Hashes = (), pinned: Pinned = ()) -> wire.Evidence:
    """Returns the newest checkpoint, with proof that it covers these transactions."""
    node, blocks, reverts = call.node, {}, call.node.waiters.reverts
    found = (find_seen(call, bytes.fromhex(each)) for each in hash_)
    changes: dict[str, list[str]] = {}
    by_height = sorted(provable_by_block(filter(None, found)).items(), key=lambda at: at[0].height)
    for header, submissions in by_height:
        async with _turn_for(call, *submissions):
            node.waiters.check_not_reverted(reverts)
            blocks[header.height] = node.prover.entries(header, submissions, whole=True)
            changes |= node.prover.changes_behind(header, submissions)
    evidence = node.prover.evidence(blocks, pinned)
    evidence.changes = changes
    return evidence


@routes.get("/v1/accounts/{address}/proof", limited=Limited.CLOSED)
async def get_balance_proof(call: Call, address: Address) -> wire.Proof:
    """Returns the proof of an account's balance and nonce at the final height."""
    height, proof = call.node.prover.balance(parse_address(address))
    return wire.Proof(height=height, proof=proof.hex())


@routes.get("/v1/blocks/{height}/proof", limited=Limited.CLOSED)
async def get_block_proof(call: Call, height: Uint, size: Size | None = None) -> wire.BlockProof:
    """Returns a final block's signed header, and its Merkle path in the log at `size`."""
    size = size or call.node.prover.log_size
    path = call.node.prover.block_in_log(height, size)
    signed = call.node.ledger.store.header(height)
    return wire.BlockProof(
        height=height,
        hash=signed.hash.hex(),
        header=signed.raw.hex(),
        signature=signed.signature.hex(),
        size=size,
        proof=[node.hex() for node in path],
    )


@routes.get("/v1/checkpoint", answer_type="text/plain", limited=Limited.OPEN)
async def get_checkpoint(call: Call) -> Response:
    """Returns the size and root of the log of final blocks, as a C2SP signed note."""
    return Response(call.node.prover.checkpoint().encode(), TEXT)


@routes.get("/v1/consistency", limited=Limited.OPEN)
async def get_consistency(call: Call, from_: Size, to: Size) -> wire.Consistency:
    """Returns the RFC 6962 proof that the log at size `to` extends the log at size `from`."""
    proof = call.node.prover.consistency(from_, to)
    return wire.Consistency(proof=[node.hex() for node in proof])


async def receipt_file(call: Call, transaction_hash: str) -> tuple[int, bytes]:
    """Returns a transaction's height and receipt file.

    It looks the hash up twice, since the chain may change while it waits for its turn.
    """
    async with _turn_for(call, find_or_refuse(call, transaction_hash)):
        return call.node.prover.receipt(find_or_refuse(call, transaction_hash))


def _turn_for(call: Call, *submissions: Submission) -> AbstractAsyncContextManager[None]:
    """Returns a bulk turn if proving these entries of one block may be costly, else no wait."""
    header = submissions[0].header
    is_costly = header and not call.node.prover.is_cheap_to_prove(header)
    # An account may have changed its signers any number of times.
    is_costly = is_costly or any(each.transaction.approvals for each in submissions)
    return call.quotas.bulk_turn("proofs") if is_costly else nullcontext()
