"""One method for each of the node's routes, in the API's own names and units."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar
from urllib.parse import urlencode

import msgspec

from chain import wire
from chain.encoding import encode
from wallet.errors import Refused, Unreachable
from wallet.remote.transport import NoReply, Transport

KEYS_PER_REQUEST = 30  # What fits in a request line, at 128 escaped bytes each.

T = TypeVar("T")


class Api:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def status(self) -> wire.Status:
        return self._get(wire.Status, "/v1/status")

    def genesis(self) -> wire.Genesis:
        return self._get(wire.Genesis, "/v1/genesis")

    def block(self, height: int) -> wire.Block:
        return self._get(wire.Block, f"/v1/blocks/{height}")

    def pool(self, limit: int = wire.MAX_PAGE_ITEMS) -> Iterator[wire.Fields]:
        return self._pages(wire.Page[wire.Fields], "/v1/pool", "after", limit=limit)

    def account(self, address: str) -> wire.Account:
        return self._get(wire.Account, f"/v1/accounts/{address}")

    def history(
        self,
        address: str,
        after: str | None = None,
        fees: bool = False,
        limit: int = wire.MAX_PAGE_ITEMS,
    ) -> Iterator[wire.Entry]:
        """Newest first, or oldest first from `after`, where "0" is the start."""
        path, cursor = f"/v1/accounts/{address}/history", "before" if after is None else "after"
        query = {"after": after, "fees": str(fees).lower(), "limit": limit}
        return self._pages(wire.Page[wire.Entry], path, cursor, **query)

    def effects(self, address: str, keys: Sequence[str]) -> dict[str, wire.Effect]:
        found = {}
        for at in range(0, len(keys), KEYS_PER_REQUEST):
            path, some = f"/v1/accounts/{address}/effects", keys[at : at + KEYS_PER_REQUEST]
            page = self._get(wire.Page[wire.Effect], path, key=some)
            found.update({effect.key: effect for effect in page.items})
        return found

    def effects_page(self, address: str, prefix: str, after: str) -> wire.Page[wire.Effect]:
        path = f"/v1/accounts/{address}/effects"
        query = {"prefix": prefix, "after": after, "limit": wire.MAX_PAGE_ITEMS}
        return self._get(wire.Page[wire.Effect], path, **query)

    def leases(self, address: str, resource: str | None = None) -> Iterator[wire.Lease]:
        path = f"/v1/accounts/{address}/leases"
        return self._pages(wire.Page[wire.Lease], path, "after", resource=resource)

    def lease(self, address: str, resource: str) -> wire.Lease | None:
        return next(self.leases(address, resource), None)

    def grant(
        self, address: str, resource: str | None, after: int | None, before: int | None
    ) -> wire.Grant | None:
        """The first with a token above `after` or, without that, the last below `before`."""
        query = {"resource": resource, "after": after, "before": before, "limit": 1}
        page = self._get(wire.Page[wire.Grant], f"/v1/accounts/{address}/grants", **query)
        return page.items[0] if page.items else None

    def transaction(self, transaction_hash: str, wait: float = 0) -> wire.Receipt | None:
        """None if the node has no record of it."""
        try:
            return self._get(wire.Receipt, f"/v1/transactions/{transaction_hash}", wait=wait)
        except Refused as refusal:
            if refusal.code == "unknown":
                return None
            raise

    def submit(self, raws: Sequence[bytes], wait: float = 0) -> list[wire.Receipt | wire.Problem]:
        """Sends once, and answers for each. `NoReply` means that they may have arrived."""
        try:
            if len(raws) == 1:
                return [self._post(wire.Receipt, "/v1/transactions", raws[0], wait)]
            results = self._post(wire.BatchResults, "/v1/batches", encode(raws), wait).results
            return [
                msgspec.convert(each, wire.Problem)
                if "code" in each
                else msgspec.convert(each, wire.Receipt)
                for each in results
            ]
        except Refused as refusal:
            return [refusal.problem] * len(raws)

    def receipt_file(self, transaction_hash: str) -> bytes:
        path = f"/v1/transactions/{transaction_hash}/proof"
        return bytes.fromhex(self._get(wire.Proof, path).proof)

    def balance_proof(self, address: str) -> bytes:
        return bytes.fromhex(self._get(wire.Proof, f"/v1/accounts/{address}/proof").proof)

    def block_proof(self, height: int, size: int) -> list[bytes]:
        answer = self._get(wire.BlockProof, f"/v1/blocks/{height}/proof", size=size)
        return [bytes.fromhex(node) for node in answer.proof]

    def checkpoint(self) -> str:
        return self._transport.get("/v1/checkpoint").decode(errors="replace")

    def consistency(self, old_size: int, new_size: int) -> list[bytes]:
        answer = self._get(
            wire.Consistency, "/v1/consistency", **{"from": old_size, "to": new_size}
        )
        return [bytes.fromhex(node) for node in answer.proof]

    def events(self, after: str) -> Iterator[wire.Block]:
        """The blocks of one connection."""
        fields: dict[bytes, bytes] = {}
        for line in self._transport.lines(f"/v1/events?{urlencode({'after': after})}"):
            if line != b"\n":
                name, _, value = line.partition(b": ")
                fields[name] = value.strip()
            elif data := fields.pop(b"data", None):
                if fields.pop(b"event", None):
                    raise Refused(msgspec.json.decode(data, type=wire.Problem))
                yield msgspec.json.decode(data, type=wire.Block)

    def dev(self, shape: type[T], control: str, **body: object) -> T:
        path, content = f"/v1/dev/{control}", msgspec.json.encode(body)
        answer = self._transport.post(path, content, "application/json", wire.MAX_WAIT_SECONDS)
        return msgspec.json.decode(answer, type=shape)

    def _get(self, shape: type[T], path: str, **query: Any) -> T:
        given = urlencode({name: value for name, value in query.items() if value is not None}, True)
        answer = self._transport.get(f"{path}?{given}" if given else path, query.get("wait", 0))
        try:
            return msgspec.json.decode(answer, type=shape)
        except msgspec.DecodeError:
            raise Unreachable(
                f"What answers at {self._transport.url} is not a Lull node."
            ) from None

    def _post(self, shape: type[T], path: str, body: bytes, wait: float) -> T:
        answer = self._transport.post(f"{path}?wait={wait:.3f}", body, "application/cbor", wait)
        try:
            return msgspec.json.decode(answer, type=shape)
        except msgspec.DecodeError:
            raise NoReply(f"The reply from {self._transport.url} cannot be read.") from None

    def _pages(
        self, shape: type[wire.Page[T]], path: str, cursor: str, **query: Any
    ) -> Iterator[T]:
        while True:
            page = self._get(shape, path, **query)
            yield from page.items
            if page.next is None:
                return
            query[cursor] = page.next
