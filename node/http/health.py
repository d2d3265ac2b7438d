"""This module answers `GET /healthz`, which tells a load balancer where to send requests.

A load balancer has no access token, and may send any `Host`. So this request skips the guard, and
its answer says nothing about the chain.
"""

from node.http.messages import TEXT, Request, Response


def is_health_check(request: Request) -> bool:
    return request.path == "/healthz" and request.method in ("GET", "HEAD")


def health(is_serving: bool) -> Response:
    """Returns an empty response with the status 200, or 503 if the node is not serving."""
    return Response(b"", TEXT, 200 if is_serving else 503)
