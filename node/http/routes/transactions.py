"""Routes that submit transactions and look them up."""

from collections.abc import Sequence
from itertools import chain, islice
from typing import Annotated

from msgspec import Meta

from chain.api import described, wire
from chain.encoding import Uint
from chain.text.sentences import WHY_UNKNOWN
from chain.transaction import MAX_APPROVED_BYTES
from node.admission.admitter import Screen, parse_batch
from node.audit.prover import provable_by_block
from node.errors import Refusal
from node.http import views
from node.http.access import Limited
from node.http.limits import MAX_BATCH_BYTES
from node.http.messages import problem
from node.http.parties import SubmissionScreen, find_seen, without_others
from node.http.routing import Call, Hash, Limit, Pinned, Routes, Wait
from node.store import queries
from node.tracking.submission import Submission

Prefix = Annotated[str, Meta(pattern=f"^[0-9a-fA-F]{{{wire.MIN_PREFIX_DIGITS},64}}$")]

routes = Routes()


@routes.post(
    "/v1/transactions",
    max_body_bytes=MAX_APPROVED_BYTES,
    statuses=(200, 202),
    limited=Limited.FILTERED,
)
async def submit_transaction(
    call: Call, body: bytes, wait: Wait = 0, pinned: Pinned = ()
) -> wire.Receipt:
    """Submits one transaction. The status is 200 if it is final or dropped, else 202."""
    call.count_as_waiter(wait)
    (submission,) = await call.node.admitter.submit([body], _screen(call))
    if isinstance(submission, Refusal):
        raise submission
    (receipt,) = await _receipts(call, [submission], wait)
    receipt.evidence = _evidence(call, [submission], pinned)
    call.status = 200 if receipt.is_settled else 202
    return receipt


@routes.post("/v1/batches", max_body_bytes=MAX_BATCH_BYTES, limited=Limited.FILTERED)
async def submit_batch(
    call: Call, body: bytes, wait: Wait = 0, pinned: Pinned = ()
) -> wire.BatchResults:
    """Submits a CBOR array of transactions, which enter the mempool together and in order."""
    call.count_as_waiter(wait)
    call.take(call.quotas.batch_items, len(raws := parse_batch(body)))
    answers = await call.node.admitter.submit(raws, _screen(call))
    call.node.reporter.refusals.update(each.code for each in answers if isinstance(each, Refusal))
    admitted = [each for each in answers if isinstance(each, Submission)]
    receipts = iter(await _receipts(call, admitted, wait))
    results = [problem(each) if isinstance(each, Refusal) else next(receipts) for each in answers]
    return wire.BatchResults(results=results, evidence=_evidence(call, admitted, pinned))


@routes.get("/v1/transactions/{hash}", limited=Limited.FILTERED)
async def get_transaction(call: Call, hash_: Hash, wait: Wait = 0) -> wire.Receipt:
    """Returns a receipt: the permanent outcome, else the queued attempt, else the last failure."""
    submission = find_or_refuse(call, hash_)
    if not submission.is_settled:
        call.count_as_waiter(wait)
        await call.node.waiters.until_settled([submission], wait)
    return views.receipt_in_context(call, submission)


@routes.get("/v1/pool", is_bulky=True, limited=Limited.CLOSED)
async def get_pool(call: Call, after: Uint = 0, limit: Limit = 100) -> wire.Page[wire.Fields]:
    """Lists the transactions in the mempool, in the order in which they will run."""
    pool = call.node.pool
    skipped = min(len(pool), max(0, after - pool.drained))
    submissions = islice(pool, skipped, skipped + limit + 1)
    items = [described.decoded(submission.transaction) for submission in submissions]
    return views.page(items, limit, lambda _: pool.drained + skipped + limit)


@routes.get("/v1/hashes/{prefix}", is_bulky=True, limited=Limited.FILTERED)
async def get_hashes(call: Call, prefix: Prefix) -> wire.Page[str]:
    """Lists the known transaction hashes that begin with these 12 or more hex digits."""
    return wire.Page(hashes_beginning(call, prefix.strip().lower()), None)


def hashes_beginning(call: Call, prefix: str) -> list[str]:
    """Returns the hashes that have this lower-case prefix, and that the caller may see, sorted."""
    node = call.node
    included = (made.block.entries for made in node.ledger.unfinal)
    start = bytes.fromhex(prefix[: wire.MIN_PREFIX_DIGITS])
    found = queries.hashes_with_prefix(node.ledger.store, prefix) | {
        each.transaction.hash
        for each in (*node.pool, *chain.from_iterable(included))
        if each.transaction.hash.startswith(start)
    }
    if call.access.is_limited:
        found = {each for each in found if find_seen(call, each)}
    return sorted(each.hex() for each in found if each.hex().startswith(prefix))


def find_or_refuse(call: Call, transaction_hash: str) -> Submission:
    """Returns a hash's submission. Others' transactions are refused just as unknown ones are."""
    if submission := find_seen(call, bytes.fromhex(transaction_hash)):
        return submission
    why = WHY_UNKNOWN
    if call.access.is_limited:
        why += " Your access token shows only the transactions of its own accounts."
    elif call.node.tracker.was_removed_by_reorg(bytes.fromhex(transaction_hash)):
        why = "A reorg removed its block before that was final. It may be submitted again."
    raise Refusal("unknown", f"The node has no record of this transaction. {why}")


def _screen(call: Call) -> Screen | None:
    return SubmissionScreen(call) if call.access.is_limited else None


async def _receipts(call: Call, admitted: Sequence[Submission], wait: float) -> list[wire.Receipt]:
    """Returns the receipts after waiting. With no wait, they always say `pending`."""
    if not wait:
        return [Submission(each.transaction).receipt() for each in admitted]
    await call.node.waiters.until_settled(admitted, wait)
    return [without_others(call, each.receipt()) for each in admitted]


def _evidence(
    call: Call, admitted: Sequence[Submission], pinned: Sequence[int]
) -> wire.Evidence | None:
    if not pinned:
        return None
    prover, blocks = call.node.prover, provable_by_block(admitted).items()
    entries = {header.height: prover.entries(header, ours, whole=False) for header, ours in blocks}
    return prover.evidence(entries, pinned)
