"""The routes that read one account. All of them show final state."""

from typing import Annotated

from msgspec import Meta, Struct, field

from chain import described, wire
from chain.address import format_address, parse_address
from chain.encoding import Uint
from chain.execution import token_of
from node.errors import Refusal
from node.http import views
from node.http.cursors import Cursor, position_of
from node.http.routing import Address, Call, Hash, Limit, Routes, Wait
from node.store import queries
from node.store.queries import Side

routes = Routes()


class AccountQuery(Struct):
    address: Address


class HistoryQuery(AccountQuery):
    after: Annotated[Cursor | None, Meta(description="List oldest first from this cursor.")] = None
    before: Annotated[Cursor | None, Meta(description="List newest first from this cursor.")] = None
    limit: Limit = 100
    fees: Annotated[bool, Meta(description="For the fee account: include fee payments.")] = False


class DepositsQuery(AccountQuery):
    after: Cursor = "0"
    limit: Limit = 100
    wait: Wait = 0


class GrantsQuery(AccountQuery):
    after: Annotated[Uint | None, Meta(description="Oldest first from this fencing token.")] = None
    before: Annotated[Uint | None, Meta(description="Newest first from this fencing token.")] = None
    limit: Limit = 100
    resource: str | None = None
    ahead_of: Hash | None = None


class NamesQuery(AccountQuery):
    prefix: str = ""
    after: str = ""
    limit: Limit = 100


class EffectsQuery(NamesQuery):
    key: Annotated[list[str], Meta(max_length=wire.MAX_LOOK_UPS)] = field(default_factory=list)


class LeasesQuery(NamesQuery):
    resource: str | None = None


class ChangesQuery(AccountQuery):
    before: Cursor | None = None
    limit: Limit = 100


class SignsForQuery(AccountQuery):
    after: Address | None = None
    limit: Limit = 100


class HoldsQuery(AccountQuery):
    side: Annotated[Side, Meta(description="The account's role in the holds.")] = "payer"
    after: Annotated[str, Meta(pattern="^[0-9]{1,18}-[0-9]{1,18}$")] = "0-0"
    limit: Limit = 100


@routes.get("/v1/accounts/{address}")
async def get_account(call: Call, query: AccountQuery) -> wire.Account:
    """Returns an account's balance and nonce. An unused address has zeros."""
    return views.account(call.node, parse_address(query.address))


@routes.get("/v1/accounts/{address}/history", is_bulky=True)
async def get_history(call: Call, query: HistoryQuery) -> wire.Page[wire.Entry]:
    """Lists the transactions that an account sent, that paid it, or that settled its holds."""
    ledger, public = call.node.ledger, parse_address(query.address)
    ends = position_of(ledger, query.after), position_of(ledger, query.before)
    span = queries.Span(*ends, query.limit + 1)
    if query.fees and public == ledger.genesis.fee_account:
        places = queries.permanent_entries(ledger.store, ledger.final.header.height, span)
    else:
        places = queries.history(ledger.store, public, span)
    items = [views.entry(placed, ledger, public) for placed in places]
    return views.page(items, query.limit, lambda entry: entry.cursor)


@routes.get("/v1/accounts/{address}/deposits")
async def get_deposits(call: Call, query: DepositsQuery) -> wire.Page[wire.Entry]:
    """Lists the payments to an account from others, oldest first. It can wait for one."""
    ledger, public = call.node.ledger, parse_address(query.address)

    def span(limit: int) -> queries.Span:
        return queries.Span(position_of(ledger, query.after), None, limit)

    def has_any() -> bool:
        return bool(queries.deposits(ledger.store, public, span(1)))

    if query.wait and not has_any():
        call.count_as_waiter(query.wait)
        await call.node.waiters.until(has_any, query.wait)
    if not has_any():
        return wire.Page([], None)
    async with call.quotas.bulk_turn("deposits"):
        places = queries.deposits(ledger.store, public, span(query.limit + 1))
        items = [views.entry(placed, ledger, public) for placed in places]
        return views.page(items, query.limit, lambda entry: entry.cursor)


@routes.get("/v1/accounts/{address}/effects")
async def get_effects(call: Call, query: EffectsQuery) -> wire.Page[wire.Effect]:
    """Lists an account's used effect keys: those named in `key`, or all with a `prefix`."""
    store, sender = call.node.ledger.store, parse_address(query.address)
    if query.key:
        places = queries.effects_by_key(store, sender, query.key)
        return wire.Page(views.effects(store, places), None)
    async with call.quotas.bulk_turn("effects"):
        places = queries.effects(store, sender, query.prefix, query.after, query.limit + 1)
        return views.page(views.effects(store, places), query.limit, lambda effect: effect.key)


@routes.get("/v1/accounts/{address}/holds", is_bulky=True)
async def get_holds(call: Call, query: HoldsQuery) -> wire.Page[wire.OpenHold]:
    """Lists an account's holds that are not settled, in the order in which they expire."""
    store, now_ms = call.node.ledger.store, call.node.clock.now_ms()
    end_ms, slot = map(int, query.after.split("-"))
    public = parse_address(query.address)
    found = queries.open_holds(store, public, query.side, (end_ms, slot), query.limit + 1)
    page = views.page(found, query.limit, lambda hold: f"{hold.end_ms}-{hold.slot}")
    return wire.Page([views.open_hold(store, hold, now_ms) for hold in page.items], page.next)


@routes.get("/v1/accounts/{address}/leases")
async def get_leases(call: Call, query: LeasesQuery) -> wire.Page[wire.Lease]:
    """Lists the newest lease of one `resource`, or of each resource with a `prefix`."""
    store, sender = call.node.ledger.store, parse_address(query.address)
    if query.resource is None:
        found = queries.leases(store, sender, query.prefix, query.after, query.limit + 1)
    else:
        found = [lease] if (lease := store.lease(sender, query.resource)) else []
    items = [views.lease(lease, call.node.clock.now_ms()) for lease in found]
    return views.page(items, query.limit, lambda lease: lease.resource)


@routes.get("/v1/accounts/{address}/grants", is_bulky=True)
async def get_grants(call: Call, query: GrantsQuery) -> wire.Page[wire.Grant]:
    """Lists an account's leases by fencing token: all, or those `ahead_of` a transaction."""
    store, sender = call.node.ledger.store, parse_address(query.address)
    span = queries.Span(query.after, query.before, query.limit + 1)
    last = queries.find_entry(store, bytes.fromhex(query.ahead_of)) if query.ahead_of else None
    if query.ahead_of and not last:
        raise Refusal("unknown", "No final block holds that transaction.")
    places = queries.grants(store, sender, query.resource, span, last.position if last else None)
    return views.page(list(map(_grant, places)), query.limit, lambda grant: grant.token)


@routes.get("/v1/accounts/{address}/signer-changes", is_bulky=True)
async def get_signer_changes(call: Call, query: ChangesQuery) -> wire.Page[wire.Entry]:
    """Lists the transactions that changed an account's signers, newest first."""
    ledger, public = call.node.ledger, parse_address(query.address)
    span = queries.Span(None, position_of(ledger, query.before), query.limit + 1)
    places = queries.signer_changes(ledger.store, public, span)
    items = [views.entry(placed, ledger) for placed in places]
    return views.page(items, query.limit, lambda entry: entry.cursor)


@routes.get("/v1/accounts/{address}/signs-for", is_bulky=True)
async def get_signs_for(call: Call, query: SignsForQuery) -> wire.Page[str]:
    """Lists the accounts that have made the key with this address one of their signers."""
    key, after = parse_address(query.address), parse_address(query.after) if query.after else b""
    found = queries.signed_for(call.node.ledger.store, key, after, query.limit + 1)
    return views.page([*map(format_address, found)], query.limit, str)


def _grant(placed: queries.Placed) -> wire.Grant:
    fields = described.fields_of(placed.entry.transaction)
    return wire.Grant(
        resource=fields["resource"],
        holder=fields["holder"],
        lease_id=fields["hash"],
        token=token_of(placed.entry.transaction),
        height=placed.header.height,
    )
