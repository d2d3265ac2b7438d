"""Serves the explorer's pages and files, and a page in place of the API's refusal."""

from collections.abc import Callable
from functools import wraps
from importlib.resources import files
from typing import Any, Literal, TypeVar

from chain.encoding import Malformed
from node.errors import Refusal
from node.explorer.live import SEEN_HEADER, needs_no_refresh
from node.explorer.render import PAGE_HEADERS, render, render_bare
from node.http.access import Limited
from node.http.messages import TEXT, Response, refusal_response
from node.http.routing import Call, Routes

_STATIC_TYPES = {
    "css": "text/css; charset=utf-8",
    "js": "text/javascript; charset=utf-8",
    "svg": "image/svg+xml",
}
_SECTIONS = ("account", "block", "pool", "search", "tx")
_BAD_LINK = "This link is cut short or mistyped. Search for a height, a hash or an address."
# The guard's refusals are left out. The full page shows facts about the chain, which a client that
# the guard has refused must not see.
_NOT_FOUND = ("not_found", "malformed", "unknown", "unknown_cursor", "not_final", "not_permanent")

Draw = TypeVar("Draw", bound=Callable[..., Response])
StaticName = Literal["explorer.css", "live.js", "morph.js", "times.js", "icon.svg"]

routes = Routes()


class Pages(Routes):
    """A module's routes, with a decorator for those that draw a page."""

    def page(self, path: str, limited: Limited) -> Callable[[Draw], Draw]:
        """Declares a page, whose path may also end in a slash. It waits its turn to be drawn."""

        def add(draw: Draw) -> Draw:
            @wraps(draw)
            async def handler(call: Call, **arguments: Any) -> Response:
                if needs_no_refresh(call):
                    return Response(b"", TEXT, 200, PAGE_HEADERS)
                async with call.quotas.bulk_turn(path):
                    try:
                        return draw(call, **arguments)
                    except (Refusal, Malformed) as error:
                        return not_found(call, error)

            for each in {path, path.rstrip("/") + "/"}:
                self.get(each, limited=limited)(handler)
            return draw

        return add


@routes.get("/static/{name}", limited=Limited.OPEN)
async def static_file(call: Call, name: StaticName) -> Response:
    content = files("node.explorer").joinpath("static", name).read_bytes()
    return Response(content, _STATIC_TYPES[name.partition(".")[2]], 200, PAGE_HEADERS)


def not_found(call: Call, error: Exception, searched: str = "") -> Response:
    why = str(error)
    if isinstance(error, Refusal) and error.code == "unknown_cursor":
        why = "This page of the history is from blocks that the chain no longer has."
    return render(call, "not_found.html", 404, why=why, searched=searched)


def refusal_page(call: Call, path: str, refusal: Refusal) -> Response | None:
    """Returns a refusal for a browser, or None if the API's own answer should stand."""
    is_refresh, is_unauthorized = SEEN_HEADER in call.headers, refusal.code == "unauthorized"
    if is_refresh and is_unauthorized:
        # Omit WWW-Authenticate, or the browser would show a password prompt at each refresh.
        return Response(refusal.detail.encode(), TEXT, refusal.status)
    section = path.removeprefix("/").partition("/")[0]
    wants_page = section != "v1" and (is_refresh or "text/html" in call.headers.get("accept", ""))
    if refusal.code in _NOT_FOUND and (wants_page or section in _SECTIONS):
        why = _BAD_LINK if refusal.code in ("not_found", "malformed") else refusal.detail
        return render(call, "not_found.html", 404, why=why)
    if refusal.code != "wrong_method" and (
        wants_page or (is_unauthorized and section in ("", *_SECTIONS))
    ):
        headers = refusal_response(refusal).headers or {}
        has_token = "authorization" in call.headers
        return render_bare(refusal.status, headers, refusal=refusal, has_token=has_token)
    return None
