"""The OpenAPI description, made from the routes themselves so that it cannot drift from them."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from chain.api import wire
from node.http.access import Limited
from node.http.messages import CBOR, JSON
from node.http.routing import Call, Route, Routes

_REFERENCE = "#/components/schemas/{name}"


def routes_describing(api: Sequence[Route]) -> Routes:
    """Returns the route `/openapi.json`, which describes `api` and itself."""
    routes = Routes()

    @routes.get("/openapi.json", limited=Limited.OPEN)
    async def get_openapi(call: Call) -> dict[str, Any]:
        """Returns this OpenAPI description."""
        return describe([*api, *routes])

    return routes


def describe(api: Sequence[Route]) -> dict[str, Any]:
    """Returns the OpenAPI document for these routes."""
    shapes: list[Any] = [wire.Problem]
    shapes += [route.answer for route in api if route.answer_type == JSON]
    shapes += [route.body for route in api if route.body and route.body_type == JSON]
    schemas, components = msgspec.json.schema_components(shapes, ref_template=_REFERENCE)
    schema_of = dict(zip(shapes, schemas, strict=True))
    paths: dict[str, dict[str, Any]] = {}
    for route in api:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schema_of)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Lull", "version": version("lullchain")},
        "paths": paths,
        "security": [{}, {"token": []}],
        "components": {
            "schemas": _without_false_items(components),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _without_false_items(schema: Any) -> Any:
    """Returns a schema without `items: false`, which some generators of clients cannot read.

    msgspec writes that for a tuple, whose `maxItems` already says the same.
    """
    if isinstance(schema, list):
        return [_without_false_items(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {name: each for name, each in schema.items() if (name, each) != ("items", False)}
    return {name: _without_false_items(each) for name, each in kept.items()}


def _operation(route: Route, schema_of: dict[Any, Any]) -> dict[str, Any]:
    answer = {route.answer_type: {"schema": schema_of.get(route.answer, {"type": "string"})}}
    refusal = {"application/problem+json": {"schema": schema_of[wire.Problem]}}
    responses = {str(code): {"description": "Done.", "content": answer} for code in route.statuses}
    responses |= {code: {"description": "Refused.", "content": refusal} for code in ("4XX", "503")}
    operation: dict[str, Any] = {
        "operationId": route.handler.__name__,
        "summary": route.handler.__doc__,
        "parameters": _parameters(route),
        "responses": responses,
    }
    if route.body:
        binary = {"type": "string", "format": "binary"}
        schema = binary if route.body_type == CBOR else schema_of[route.body]
        content = {route.body_type: {"schema": schema}}
        operation["requestBody"] = {"required": True, "content": content}
    return operation


def _parameters(route: Route) -> list[dict[str, Any]]:
    (query,) = msgspec.json.schema_components([route.query])[1].values()
    parameters = []
    for name, schema in query["properties"].items():
        if "anyOf" in schema:  # A query has no null: an optional value is just left out.
            del schema["default"]
            schema |= next(each for each in schema.pop("anyOf") if each["type"] != "null")
        place = "path" if f"{{{name}}}" in route.path else "query"
        is_required = name in query["required"]
        parameters.append({"name": name, "in": place, "required": is_required, "schema": schema})
    return parameters
