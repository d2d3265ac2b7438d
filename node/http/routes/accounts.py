"""The routes that read one account. All of them show final state."""

from collections.abc import Callable, Sequence
from typing import Annotated

from msgspec import Meta

from chain.address import format_address, parse_address
from chain.api import described, wire
from chain.encoding import Uint
from chain.execution import token_of
from node.errors import Refusal
from node.http import views
from node.http.access import FULL, Limited
from node.http.cursors import Cursor, page_span
from node.http.parties import is_party
from node.http.routing import Address, Call, Hash, Limit, Routes, Wait
from node.store import listings, queries
from node.store.listings import Side

Keys = Annotated[Sequence[str], Meta(max_length=wire.MAX_LOOK_UPS)]

routes = Routes()


@routes.get("/v1/accounts/{address}", limited=Limited.OWN_ADDRESS)
async def get_account(call: Call, address: Address) -> wire.Account:
    """Returns an account's balance and nonce. An unused address has zeros."""
    return views.account(call.node, parse_address(address))


@routes.get("/v1/accounts/{address}/history", limited=Limited.OWN_ADDRESS)
async def get_history(
    call: Call,
    address: Address,
    after: Annotated[Cursor | None, Meta(description="List oldest first from this cursor.")] = None,
    before: Annotated[
        Cursor | None, Meta(description="List newest first from this cursor.")
    ] = None,
    limit: Limit = 100,
    fees: Annotated[bool, Meta(description="For the fee account: include fee payments.")] = False,
    wait: Wait = 0,
) -> wire.Page[wire.Entry]:
    """Lists what an account sent, what paid it, and what settled its holds. It can wait for one."""
    ledger, public = call.node.ledger, parse_address(address)
    has_every_entry = fees and public == ledger.genesis.fee_account

    def places(count: int) -> list[queries.Placed]:
        span = page_span(ledger, after, before, count)
        if has_every_entry:
            return queries.permanent_entries(ledger.store, ledger.final.header.height, span)
        return queries.history(ledger.store, public, span)

    await _wait_for(call, lambda: bool(places(0)), wait)
    async with call.quotas.bulk_turn("history"):
        access = FULL if has_every_entry else call.access
        return views.page_of_entries(ledger, places(limit), limit, public, access)


@routes.get("/v1/accounts/{address}/deposits", limited=Limited.OWN_ADDRESS)
async def get_deposits(
    call: Call, address: Address, after: Cursor = "0", limit: Limit = 100, wait: Wait = 0
) -> wire.Page[wire.Entry]:
    """Lists the payments to an account from others, oldest first. It can wait for one."""
    ledger, public = call.node.ledger, parse_address(address)

    def has_any() -> bool:
        return bool(queries.deposits(ledger.store, public, page_span(ledger, after, None, 0)))

    await _wait_for(call, has_any, wait)
    if not has_any():
        return wire.Page([], None)
    async with call.quotas.bulk_turn("deposits"):
        places = queries.deposits(ledger.store, public, page_span(ledger, after, None, limit))
        return views.page_of_entries(ledger, places, limit, public)


@routes.get("/v1/accounts/{address}/effects", limited=Limited.OWN_ADDRESS)
async def get_effects(
    call: Call,
    address: Address,
    prefix: str = "",
    after: str = "",
    limit: Limit = 100,
    key: Keys = (),
) -> wire.Page[wire.Effect]:
    """Lists an account's used effect keys: those named in `key`, or all with a `prefix`."""
    store, sender = call.node.ledger.store, parse_address(address)
    if key:
        places = queries.effects_by_key(store, sender, key)
        return wire.Page(views.effects(store, places), None)
    async with call.quotas.bulk_turn("effects"):
        places = queries.effects(store, sender, prefix, after, limit + 1)
        return views.page(views.effects(store, places), limit, lambda effect: effect.key)


@routes.get("/v1/accounts/{address}/holds", is_bulky=True, limited=Limited.OWN_ADDRESS)
async def get_holds(
    call: Call,
    address: Address,
    side: Annotated[Side, Meta(description="The account's role in the holds.")] = "payer",
    after: Annotated[str, Meta(pattern="^[0-9]{1,18}-[0-9]{1,18}$")] = "0-0",
    limit: Limit = 100,
) -> wire.Page[wire.OpenHold]:
    """Lists an account's holds that are not settled, in the order in which they expire."""
    store, now_ms = call.node.ledger.store, call.node.clock.now_ms()
    span = queries.Span(listings.end_key(*map(int, after.split("-"))), None, limit + 1)
    found = listings.open_holds(store, parse_address(address), side, span)
    page = views.page(found, limit, lambda hold: f"{hold.end_ms}-{hold.slot}")
    return wire.Page([views.open_hold(store, hold, now_ms) for hold in page.items], page.next)


@routes.get("/v1/accounts/{address}/leases", limited=Limited.OWN_ADDRESS)
async def get_leases(
    call: Call,
    address: Address,
    prefix: str = "",
    after: str = "",
    limit: Limit = 100,
    resource: str | None = None,
) -> wire.Page[wire.Lease]:
    """Lists the newest lease of one `resource`, or of each resource with a `prefix`."""
    store, sender = call.node.ledger.store, parse_address(address)
    if resource is None:
        found = queries.leases(store, sender, prefix, after, limit + 1)
    else:
        found = [lease] if (lease := store.lease(sender, resource)) else []
    items = [views.lease(lease, call.node.clock.now_ms()) for lease in found]
    return views.page(items, limit, lambda lease: lease.resource)


@routes.get("/v1/accounts/{address}/grants", is_bulky=True, limited=Limited.OWN_ADDRESS)
async def get_grants(
    call: Call,
    address: Address,
    after: Annotated[Uint | None, Meta(description="Oldest first from this fencing token.")] = None,
    before: Annotated[
        Uint | None, Meta(description="Newest first from this fencing token.")
    ] = None,
    limit: Limit = 100,
    resource: str | None = None,
    ahead_of: Hash | None = None,
) -> wire.Page[wire.Grant]:
    """Lists an account's leases by fencing token: all, or those `ahead_of` a transaction."""
    store, sender = call.node.ledger.store, parse_address(address)
    span = queries.Span(after, before, limit + 1)
    last = queries.find_entry(store, bytes.fromhex(ahead_of)) if ahead_of else None
    if ahead_of and not (last and is_party(call, last.entry.transaction, last.entry.outcome)):
        raise Refusal("unknown", "No final block holds that transaction.")
    places = queries.grants(store, sender, resource, span, last.position if last else None)
    return views.page(list(map(_grant, places)), limit, lambda grant: grant.token)


@routes.get("/v1/accounts/{address}/signers", limited=Limited.OPEN)
async def get_signers(call: Call, address: Address) -> wire.AccountSigners:
    """Returns who signs for an account, with none of its figures."""
    store, public = call.node.ledger.store, parse_address(address)
    first_hold = queries.Span(listings.end_key(0, 0), None, 1)
    is_used = store.account(public) or listings.open_holds(store, public, "payee", first_hold)
    return wire.AccountSigners(
        address=format_address(public),
        is_unused=not is_used,
        signers=views.signers(store, public),
        key_replaced_by=views.key_replaced_by(store, public),
    )


@routes.get("/v1/accounts/{address}/signer-changes", is_bulky=True, limited=Limited.OWN_ADDRESS)
async def get_signer_changes(
    call: Call, address: Address, before: Cursor | None = None, limit: Limit = 100
) -> wire.Page[wire.Entry]:
    """Lists the transactions that changed an account's signers, newest first."""
    ledger, public = call.node.ledger, parse_address(address)
    places = queries.signer_changes(ledger.store, public, page_span(ledger, None, before, limit))
    return views.page_of_entries(ledger, places, limit)


@routes.get("/v1/accounts/{address}/signs-for", is_bulky=True, limited=Limited.OPEN)
async def get_signs_for(
    call: Call, address: Address, after: Address | None = None, limit: Limit = 100
) -> wire.Page[str]:
    """Lists the accounts that have made the key with this address one of their signers."""
    key, start = parse_address(address), parse_address(after) if after else b""
    found = queries.signed_for(call.node.ledger.store, key, start, limit + 1)
    return views.page([*map(format_address, found)], limit, str)


async def _wait_for(call: Call, has_any: Callable[[], bool], seconds: float) -> None:
    if seconds and not has_any():
        call.count_as_waiter(seconds)
        await call.node.waiters.until(has_any, seconds)


def _grant(placed: queries.Placed) -> wire.Grant:
    fields = described.fields_of(placed.entry.transaction)
    return wire.Grant(
        resource=fields["resource"],
        holder=fields["holder"],
        lease_id=fields["hash"],
        token=token_of(placed.entry.transaction),
        height=placed.header.height,
    )
