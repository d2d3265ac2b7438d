"""The briefing: the one request that tells a wallet all that it needs before it signs."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from chain.address import parse_address
from chain.api import wire
from chain.api.described import nonce_name, parse_hold_name
from chain.transaction import NonceKey
from node.errors import Refusal
from node.http import views
from node.http.access import Limited
from node.http.parties import (
    find_seen,
    pending_holds_seen,
    sees_hold,
    sees_transaction,
    without_others,
)
from node.http.routing import Address, Call, Hashes, Pinned, Routes, Wait
from node.store import queries
from node.tracking.submission import Submission

Names = Annotated[Sequence[str], Meta(max_length=wire.MAX_PAGE_ITEMS)]

routes = Routes()


@routes.get("/v1/accounts/{address}/briefing", limited=Limited.OWN_ADDRESS)
async def get_briefing(
    call: Call,
    address: Address,
    key: Names = (),
    hash_: Hashes = (),
    resource: Names = (),
    hold: Names = (),
    pinned: Pinned = (),
    wait: Wait = 0,
) -> wire.Briefing:
    """Returns an account with the named effect keys, transactions, leases and holds."""
    node, public = call.node, parse_address(address)
    hashes = [*map(bytes.fromhex, hash_)]
    if wait and (on_their_way := _on_their_way(call, hashes)):
        call.count_as_waiter(wait)
        await node.waiters.until_settled(on_their_way, wait)

    store, time_ms = node.ledger.store, node.clock.now_ms()
    account = store.account(public)
    briefing = wire.Briefing(
        chain_id=node.ledger.chain_id.hex(),
        time_ms=time_ms,
        final_time_ms=node.ledger.final.header.time_ms,
        paused=bool(node.dev and node.dev.is_paused),
        balance=str(account.balance if account else 0),
        incoming=str(node.tracker.incoming(public)),
        nonce=account.nonce if account else 0,
        next_nonce=node.tracker.next_nonce(public),
        effects={},
        receipts={},
        leases={},
        head=node.prover.head(pinned) if pinned else None,
        has_account=account is not None,
        signers=views.signers(node.ledger.newest_state, public),
    )
    if key or hold:
        _add_keys(call, briefing, _nonce_keys(public, key, hold))
    if hold:
        briefing.holds, briefing.pending_holds = _holds(call, hold)
    for each in hashes:
        if found := find_seen(call, each):
            briefing.receipts[each.hex()] = without_others(call, found.receipt())
    for name in resource:
        if lease := store.lease(public, name):
            briefing.leases[name] = views.lease(lease, time_ms)
    return briefing


def _on_their_way(call: Call, hashes: Sequence[bytes]) -> list[Submission]:
    return [each for each in call.node.tracker.unsettled(hashes) if sees_transaction(call, each)]


def _add_keys(call: Call, briefing: wire.Briefing, names: Sequence[NonceKey]) -> None:
    """Adds each key's effect, its nonce, and the first attempt that waits with that nonce."""
    store = call.node.ledger.store
    places, nonces = queries.effects_and_nonces(store, names)
    if places:
        briefing.effects = {effect.key: effect for effect in views.effects(store, places)}
    for name, nonce in nonces.items():
        if nonce:
            briefing.key_nonces[nonce_name(name)] = nonce
    for name, attempt in call.node.tracker.attempts_at(nonces).items():
        briefing.attempts[nonce_name(name)] = without_others(call, views.receipt(attempt))


def _nonce_keys(sender: bytes, keys: Sequence[str], holds: Sequence[str]) -> list[NonceKey]:
    names = [(sender, b"", key) for key in keys]
    if not holds:
        return names
    if set(holds) & set(keys):
        detail = "A `key` and a `hold` have the same text. Ask about them in separate requests."
        raise Refusal("malformed", detail)
    return names + [(sender, hold.payer, hold.key) for hold in map(parse_hold_name, holds)]


def _holds(call: Call, texts: Sequence[str]) -> tuple[dict[str, wire.Effect], list[str]]:
    """Returns the effects of the named holds that are final, and the names of those pending."""
    store, names = call.node.ledger.store, {text: parse_hold_name(text) for text in texts}
    final = {
        text: name
        for text, name in names.items()
        if (hold := store.hold(name)) and sees_hold(call.access, hold)
    }
    places = [queries.entry_of_key(store, name.payer, name.key) for name in final.values()]
    effects = dict(zip(final, views.effects(store, places), strict=True))
    others = [text for text in names if text not in final]
    pending = pending_holds_seen(call) if others else set()
    return effects, [text for text in others if names[text] in pending]
