"""One method for each of the node's routes, in the API's own names and units."""

from collections.abc import AsyncGenerator, Iterable, Iterator, Sequence
from contextlib import aclosing
from functools import partial
from typing import Any, Literal, TypeVar
from urllib.parse import quote

import msgspec

from chain.api import wire
from chain.encoding import encode
from wallet.errors import BadInput, CheckFailed, NoReply, Refused, Unreachable
from wallet.remote.deadline import Deadline, cutoff_in_force
from wallet.remote.transport import Transport

PAGE_SECONDS = 10
BUSY_SECONDS = 5
BATCH_BYTES = 900_000  # nginx takes a body of 1 MB.
QUERY_CHARACTERS = 6000  # nginx takes a request line of 8 KB.

Answer = wire.Receipt | wire.Problem
T = TypeVar("T")


class _Batch(msgspec.Struct):
    """`wire.BatchResults`, with each result still to be read."""

    results: list[msgspec.Raw]
    evidence: wire.Evidence | None = None


# Every payment needs this one, so it is built once, before a server forks its workers.
_decode_receipt = msgspec.json.Decoder(wire.Receipt).decode


class AsyncApi:
    """The node's HTTP API. Nothing is proved, and a read raises `Unreachable` or `Refused`."""

    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.batch_bytes = BATCH_BYTES  # The largest batch that is worth trying.

    async def status(self) -> wire.Status:
        """Returns the node's status."""
        return await self._get(wire.Status, "/v1/status")

    async def genesis(self) -> wire.Genesis:
        """Returns the chain id, and the header that hashes to it."""
        return await self._get(wire.Genesis, "/v1/genesis")

    async def block(self, height: int) -> wire.Block:
        """Returns a block with its transactions. It may not be final."""
        return await self._get(wire.Block, f"/v1/blocks/{height}")

    def pool(self, limit: int = wire.MAX_PAGE_ITEMS) -> AsyncGenerator[wire.Fields, None]:
        """Yields the transactions that wait in the mempool, in their order."""
        return self._pages(wire.Page[wire.Fields], "/v1/pool", limit=limit)

    async def account(self, address: str) -> wire.Account:
        """Returns an account's final balance and its nonce."""
        return await self._get(wire.Account, f"/v1/accounts/{address}")

    async def signers(self, address: str) -> wire.AccountSigners:
        """Returns who signs for an account. Unlike `account`, any access token may ask this."""
        return await self._get(wire.AccountSigners, f"/v1/accounts/{address}/signers")

    async def briefing(
        self,
        address: str,
        *,
        keys: Iterable[str] = (),
        hashes: Iterable[str] = (),
        resources: Iterable[str] = (),
        holds: Iterable[str] = (),
        pinned: Sequence[int] = (),
        wait: float = 0,
    ) -> wire.Briefing:
        """Returns all that a sender must know before it signs.

        If that takes several requests, the account is read first and the effect keys last.
        """
        path = f"/v1/accounts/{address}/briefing"
        first, *others = _in_parts(resource=resources, hash=hashes, key=keys, hold=holds)
        whole = await self._get(wire.Briefing, path, first, pinned=pinned, wait=wait or None)
        for query in others:
            part = await self._get(wire.Briefing, path, query)
            if part.chain_id != whole.chain_id:
                return part
            whole.leases |= part.leases
            whole.receipts |= part.receipts
            whole.effects |= part.effects
            whole.holds |= part.holds
            whole.pending_holds += part.pending_holds
            whole.key_nonces |= part.key_nonces
            whole.attempts |= part.attempts
        return whole

    def history(
        self,
        address: str,
        after: str | None = None,
        fees: bool = False,
        limit: int = wire.MAX_PAGE_ITEMS,
        before: str | None = None,
    ) -> AsyncGenerator[wire.Entry, None]:
        """Yields an account's entries newest first or, from the cursor `after`, oldest first."""
        path, cursor = f"/v1/accounts/{address}/history", "before" if after is None else "after"
        query = {"after": after, "before": before, "fees": str(fees).lower(), "limit": limit}
        return self._pages(wire.Page[wire.Entry], path, cursor, **query)

    async def history_page(self, address: str, after: str, wait: float) -> wire.Page[wire.Entry]:
        """Returns a page of an account's entries after a cursor. It can wait for the first."""
        path = f"/v1/accounts/{address}/history"
        return await self._page(wire.Page[wire.Entry], path, after=after, wait=wait)

    async def moment(self, before_ms: int | None = None) -> wire.Moment:
        """Returns the last final block before a time, with a cursor for its end."""
        return await self._get(wire.Moment, "/v1/moment", before_ms=before_ms)

    async def balance(self, address: str, at: str | None = None) -> wire.Balance:
        """Returns an account's balance, now or at a cursor."""
        return await self._get(wire.Balance, f"/v1/accounts/{address}/balance", at=at)

    def balances(self, at: str) -> AsyncGenerator[wire.Balance, None]:
        """Yields every account's balance at a cursor."""
        return self._pages(wire.Page[wire.Balance], "/v1/balances", at=at)

    def entries(
        self, after: str = "0", before: str | None = None
    ) -> AsyncGenerator[wire.Entry, None]:
        """Yields the chain's final, permanent entries between two cursors, oldest first."""
        return self._pages(wire.Page[wire.Entry], "/v1/entries", after=after, before=before)

    async def deposits(self, address: str, after: str, wait: float = 0) -> wire.Page[wire.Entry]:
        """Returns a page of what others have paid an account. It can wait for the first."""
        path = f"/v1/accounts/{address}/deposits"
        return await self._page(wire.Page[wire.Entry], path, after=after, wait=wait)

    async def effects(self, address: str, keys: Sequence[str]) -> dict[str, wire.Effect]:
        """Returns what each of a sender's effect keys has done. A free key is left out."""
        return (await self.briefing(address, keys=keys)).effects

    async def effects_page(self, address: str, prefix: str, after: str) -> wire.Page[wire.Effect]:
        """Returns a page of a sender's effect keys that begin with a prefix."""
        path = f"/v1/accounts/{address}/effects"
        return await self._page(wire.Page[wire.Effect], path, prefix=prefix, after=after)

    def holds(
        self, address: str, side: Literal["payer", "payee"], limit: int = wire.MAX_PAGE_ITEMS
    ) -> AsyncGenerator[wire.OpenHold, None]:
        """Yields the unsettled holds that an account has placed, or that are for it."""
        path = f"/v1/accounts/{address}/holds"
        return self._pages(wire.Page[wire.OpenHold], path, side=side, limit=limit)

    def signer_changes(self, address: str) -> AsyncGenerator[wire.Entry, None]:
        """Yields the transactions that changed an account's signers, newest first."""
        path = f"/v1/accounts/{address}/signer-changes"
        return self._pages(wire.Page[wire.Entry], path, "before")

    def signs_for(self, address: str) -> AsyncGenerator[str, None]:
        """Yields the accounts that have made the key with this address one of their signers."""
        return self._pages(wire.Page[str], f"/v1/accounts/{address}/signs-for")

    def leases(
        self, address: str, resource: str | None = None, prefix: str | None = None
    ) -> AsyncGenerator[wire.Lease, None]:
        """Yields the newest lease of each of an account's resources."""
        path = f"/v1/accounts/{address}/leases"
        return self._pages(wire.Page[wire.Lease], path, resource=resource, prefix=prefix)

    async def lease(self, address: str, resource: str) -> wire.Lease | None:
        """Returns a resource's newest lease, or None if it never had one."""
        return (await self.briefing(address, resources=[resource])).leases.get(resource)

    async def grant(
        self,
        address: str,
        resource: str | None,
        after: int | None,
        before: int | None = None,
        ahead_of: str | None = None,
    ) -> wire.Grant | None:
        """Returns the first lease with a token above `after`, or else the last below `before`.

        With a transaction's hash as `ahead_of`, only leases acquired before that one count.
        """
        query: dict[str, Any] = {"resource": resource, "after": after, "before": before}
        path = f"/v1/accounts/{address}/grants"
        page = await self._get(wire.Page[wire.Grant], path, ahead_of=ahead_of, limit=1, **query)
        return page.items[0] if page.items else None

    async def transaction(self, transaction_hash: str, wait: float = 0) -> wire.Receipt | None:
        """Returns a transaction's receipt, or None if the node has no record of it."""
        try:
            found = await self._get(wire.Receipt, f"/v1/transactions/{transaction_hash}", wait=wait)
        except Refused as refusal:
            if refusal.code == "unknown":
                return None
            raise
        if found.hash != transaction_hash.lower():
            raise CheckFailed("The node gave the receipt of another transaction.")
        return found

    async def hashes(self, prefix: str) -> list[str]:
        """Returns the known hashes that begin with these 12 or more hex digits."""
        return (await self._get(wire.Page[str], f"/v1/hashes/{prefix}")).items

    async def submit(self, raws: Sequence[bytes], wait: float = 0) -> list[Answer]:
        """Sends signed bytes once, and returns an answer for each.

        Raises `NoReply` if they may have arrived.
        """
        return (await self.submit_for_evidence(raws, wait, pinned=()))[0]

    async def submit_for_evidence(
        self, raws: Sequence[bytes], wait: float, pinned: Sequence[int]
    ) -> tuple[list[Answer], wire.Evidence | None]:
        """Submits like `submit`, and also returns any proofs that came with the answers."""
        query = f"wait={wait:.3f}" + "".join([f"&pinned={size}" for size in pinned])
        try:
            route, body = ("transactions", raws[0]) if len(raws) == 1 else ("batches", encode(raws))
            data = await self.transport.post(f"/v1/{route}?{query}", body, "application/cbor", wait)
            if len(raws) == 1:
                receipt = _decode_receipt(data)
                evidence, receipt.evidence = receipt.evidence, None
                return [receipt], evidence
            batch = msgspec.json.decode(data, type=_Batch)
            if len(batch.results) != len(raws):
                raise msgspec.DecodeError
            return [*map(_answer, batch.results)], batch.evidence
        except Refused as refusal:
            return [refusal.problem] * len(raws), None
        except msgspec.DecodeError:
            raise NoReply(f"The reply from {self.transport.url} cannot be read.") from None

    async def evidence(self, hashes: Sequence[str], pinned: Sequence[int]) -> wire.Evidence:
        """Returns the checkpoint, with proofs that it holds these transactions."""
        return await self._get(wire.Evidence, "/v1/evidence", hash=hashes, pinned=pinned)

    async def receipt_file(self, transaction_hash: str) -> bytes:
        """Returns a transaction's receipt file, unchecked."""
        path = f"/v1/transactions/{transaction_hash}/proof"
        return unhex([(await self._get(wire.Proof, path)).proof])[0]

    async def balance_proof(self, address: str) -> bytes:
        """Returns the proof of an account's balance, unchecked."""
        return unhex([(await self._get(wire.Proof, f"/v1/accounts/{address}/proof")).proof])[0]

    async def block_proof(self, height: int, size: int) -> list[bytes]:
        """Returns a block's Merkle path in the log of that size."""
        answer = await self._get(wire.BlockProof, f"/v1/blocks/{height}/proof", size=size)
        return unhex(answer.proof)

    async def checkpoint(self) -> str:
        """Returns the node's newest signed checkpoint."""
        return (await self.transport.get("/v1/checkpoint")).decode(errors="replace")

    async def consistency(self, old_size: int, new_size: int) -> list[bytes]:
        """Returns the proof that the log of `new_size` blocks extends that of `old_size`."""
        sizes = _query(**{"from": old_size, "to": new_size})
        return unhex((await self._get(wire.Consistency, "/v1/consistency", sizes)).proof)

    async def export(self) -> AsyncGenerator[bytes, None]:
        """Yields the chain's export in pieces. If the connection is cut, it just ends early."""
        transport = self.transport
        try:
            async with aclosing(transport.stream("/v1/export", transport.closings)) as pieces:
                async for piece in pieces:
                    yield piece
        except Refused as refusal:
            raise self._explained(refusal) from None

    async def events(
        self, after: str, closings: int | None = None
    ) -> AsyncGenerator[wire.Block, None]:
        """Yields final blocks as they come, until its one connection ends."""
        unread, path = bytearray(), f"/v1/events?{_query(after=after)}"
        closings = self.transport.closings if closings is None else closings
        async with aclosing(self.transport.stream(path, closings)) as pieces:
            async for piece in pieces:
                searched = max(0, len(unread) - 1)
                unread += piece
                while (end := unread.find(b"\n\n", searched)) >= 0:
                    fields = dict(
                        line.partition(b": ")[::2] for line in bytes(unread[:end]).split(b"\n")
                    )
                    del unread[: end + 2]
                    searched = 0
                    if b"event" in fields:
                        raise Refused(msgspec.json.decode(fields[b"data"], type=wire.Problem))
                    if b"data" in fields:
                        yield msgspec.json.decode(fields[b"data"], type=wire.Block)

    async def dev(self, shape: type[T], control: str, **body: object) -> T:
        path, content = f"/v1/dev/{control}", msgspec.json.encode(body)
        answer = await self.transport.post(path, content, "application/json", wire.MAX_WAIT_SECONDS)
        try:
            return msgspec.json.decode(answer, type=shape)
        except msgspec.DecodeError:
            raise NoReply(f"What answers at {self.transport.url} is not a Lull node.") from None

    async def _get(self, shape: type[T], path: str, terms: str = "", **query: Any) -> T:
        target = f"{path}?{'&'.join(filter(None, [terms, _query(**query)]))}".removesuffix("?")
        transport, deadline = self.transport, None
        while True:
            try:
                answer = await transport.get(target, query.get("wait") or 0)
                return msgspec.json.decode(answer, type=shape)
            except msgspec.DecodeError:
                raise Unreachable(f"What answers at {transport.url} is not a Lull node.") from None
            except Refused as refusal:
                seconds = transport.timeout or BUSY_SECONDS
                deadline = deadline or Deadline(transport.runtime, seconds)
                # A caller with a deadline asks again by itself.
                if refusal.code != "busy" or cutoff_in_force() or deadline.is_over:
                    raise self._explained(refusal) from None
                pause = deadline.backoff(refusal)
            await transport.runtime.sleep(pause)

    async def _page(self, shape: type[wire.Page[T]], path: str, **query: Any) -> wire.Page[T]:
        return await self._get(shape, path, "", **{"limit": wire.MAX_PAGE_ITEMS, **query})

    async def _pages(
        self, shape: type[wire.Page[T]], path: str, cursor: str = "after", **query: Any
    ) -> AsyncGenerator[T, None]:
        deadline = None
        while True:
            read = partial(self._page, shape, path, **query)
            # A long report should outlive one busy moment, or a restart of the node.
            page = await (deadline.retry(read) if deadline else read())
            deadline = Deadline(self.transport.runtime, self.transport.timeout or PAGE_SECONDS)
            for item in page.items:
                yield item
            if page.next is None:
                return
            query[cursor] = page.next

    def _explained(self, refusal: Refused) -> Exception:
        url, path = self.transport.url, self.transport.address.path
        if refusal.code != "not_found":
            return refusal
        if path:
            return BadInput(
                f"There is no node's API under the path {path}. Use {url.removesuffix(path)}."
            )
        return BadInput(f"The node at {url} is older than this wallet. Upgrade it first.")


def unhex(texts: Iterable[str]) -> list[bytes]:
    try:
        return [*map(bytes.fromhex, texts)]
    except ValueError:
        raise CheckFailed("The node's proof is not in hex.") from None


def _answer(data: msgspec.Raw) -> Answer:
    try:
        return _decode_receipt(data)
    except msgspec.ValidationError:
        return msgspec.json.decode(data, type=wire.Problem)


def _query(**values: object) -> str:
    """Returns a query string. A list gives one term for each item, and None gives none."""
    terms = []
    for name, value in values.items():
        for each in value if isinstance(value, (list, tuple)) else [value]:
            if each is not None:
                terms.append(f"{name}={each if isinstance(each, int) else quote(str(each))}")
    return "&".join(terms)


def _in_parts(**named: Iterable[str]) -> Iterator[str]:
    """Yields one or more query strings, each short enough for a proxy."""
    part = ""
    for name, values in named.items():
        for value in values:
            if len(part) > QUERY_CHARACTERS:
                yield part[1:]
                part = ""
            part += f"&{name}={quote(value)}"
    yield part[1:]
