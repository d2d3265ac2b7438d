"""The OpenAPI description, held to the real routes and answers, and used to fuzz them."""

import json
from contextlib import suppress

import jsonschema
import pytest
import schemathesis
import urllib3
from hypothesis import given, settings
from hypothesis.errors import Unsatisfiable
from schemathesis import checks

from chain.encoding import encode
from chain.transaction import Acquire, Cancel, Fence
from node.http.app import Application
from node.http.guard import Guard
from tests.support.signing import ALICE, BOB, address, approved, hold, signers, split, transfer

STREAM = "/v1/events"
EXPORT = "/v1/export"

schemathesis.serializer.alias("application/cbor", "application/octet-stream")


async def test_every_route_is_described_and_answers_as_described(node):
    description = (await node.get("/openapi.json")).json
    described = {
        (method.upper(), path)
        for path, methods in description["paths"].items()
        for method in methods
    }
    served = {(route.method, route.path) for route in Application(node.parts, Guard()).routes}
    assert described == {
        each for each in served if each[1].startswith(("/v1/", "/metrics", "/openapi"))
    }

    paid = node.sign(1, transfer(key="k", memo="m", fence=Fence("job", 1)))
    await node.batch([node.sign(0, Acquire("job", "me", 60_000)), paid, node.sign(2, Cancel("c"))])
    await node.submit(node.sign(0, transfer(to=ALICE), sender=BOB))
    await node.batch([node.sign(3, hold()), node.sign(4, split({ALICE: 1, BOB: 1}, key="s"))])
    await node.submit(approved(node.chain_id, 5, signers(1, ALICE, BOB), [ALICE, BOB]))
    await node.dev("snapshots")
    await node.dev("pause")
    await node.submit(node.sign(6), wait=0)
    values = {"hash": paid.hash.hex(), "address": address(ALICE), "height": 1, "id": 1}
    values["prefix"] = paid.hash.hex()[:12]
    bodies = {
        "/v1/transactions": node.sign(7).raw,
        "/v1/batches": encode([paid.raw, node.sign(8).raw, b""]),
        "/v1/dev/time": b'{"seconds": 1}',
        "/v1/dev/faucet": json.dumps({"to": address(ALICE), "amount": "1"}).encode(),
        "/v1/dev/faults": b'{"kind": "forget", "count": 0}',
    }
    last = ["/v1/dev/resume", "/v1/dev/reset"]
    for method, path in sorted(
        described - {("GET", STREAM), ("GET", EXPORT)},
        key=lambda each: (last.index(each[1]) if each[1] in last else -1, each),
    ):
        operation = description["paths"][path][method.lower()]
        headers = {"content-type": "".join(operation.get("requestBody", {}).get("content", []))}
        reply = await node.request(
            method, path.format(**values) + "?from=1&to=2", bodies.get(path, b""), headers
        )
        content = operation["responses"][str(reply.status)]["content"]
        schema = content[reply.headers["content-type"].partition(";")[0]]["schema"]
        answer = reply.body.decode() if schema == {"type": "string"} else reply.json
        jsonschema.validate(answer, {**schema, "components": description["components"]})
        assert not isinstance(answer, dict) or answer.get("items") != [], path


@pytest.mark.parametrize("mode", list(schemathesis.GenerationMode), ids=lambda mode: mode.name)
@pytest.mark.slow
def test_no_request_gives_a_500_or_an_answer_outside_the_description(lull, mode):
    lull.alice.send("bob", 1)
    schema = schemathesis.openapi.from_url(f"{lull.url}/openapi.json")
    wanted = [
        checks.status_code_conformance,
        checks.content_type_conformance,
        checks.response_schema_conformance,
    ]
    for result in schema.get_all_operations():
        operation = result.ok()
        if operation.path in (STREAM, "/v1/dev/faults"):  # One never ends, and one cuts replies.
            continue

        @settings(max_examples=settings().max_examples // 10)
        @given(operation.as_strategy(generation_mode=mode))
        def fuzz(case):
            if "address" in (case.path_parameters or {}) and len(str(case.path_parameters)) % 2:
                case.path_parameters["address"] = lull.alice.address
            if "wait" in (case.query or {}) and case.path.endswith(("/deposits", "/history")):
                case.query["wait"] = 0  # Nothing will come.
            assert case.call_and_validate(checks=wanted).status_code != 500

        with suppress(Unsatisfiable):  # A route with no input has no bad input.
            fuzz()
    assert urllib3.request("GET", f"{lull.url}/v1/status").status == 200
    assert "Traceback" not in lull.log()
