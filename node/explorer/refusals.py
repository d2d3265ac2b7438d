"""Answers a browser's refused request with a page, where the API would answer with JSON."""

from node.errors import Refusal
from node.explorer.live import SEEN_HEADER
from node.explorer.render import render, render_bare
from node.http.messages import TEXT, Request, Response
from node.http.views import refusal_response
from node.wiring import Parts

_SECTIONS = ("account", "block", "pool", "search", "tx")
_BAD_LINK = "This link is cut short or mistyped. Search for a height, a hash or an address."
# The guard's refusals are left out. The full page shows facts about the chain, which a client that
# the guard has refused must not see.
_NOT_FOUND = ("not_found", "malformed", "unknown", "unknown_cursor", "not_final", "not_permanent")


def for_browser(node: Parts, request: Request, refusal: Refusal) -> Response | None:
    """Returns the answer for a browser, or None if the API's own answer should stand."""
    is_refresh, is_unauthorized = SEEN_HEADER in request.headers, refusal.code == "unauthorized"
    if is_refresh and is_unauthorized:
        # Omit WWW-Authenticate, or the browser would show a password prompt at each refresh.
        return Response(refusal.detail.encode(), TEXT, refusal.status)
    section = request.path.removeprefix("/").partition("/")[0]
    wants_page = section != "v1" and (
        is_refresh or "text/html" in request.headers.get("accept", "")
    )
    if refusal.code in _NOT_FOUND and (wants_page or section in _SECTIONS):
        why = _BAD_LINK if refusal.code in ("not_found", "malformed") else refusal.detail
        return render("not_found.html", node, request.headers, 404, why=why)
    if refusal.code != "wrong_method" and (
        wants_page or (is_unauthorized and section in ("", *_SECTIONS))
    ):
        headers = refusal_response(refusal).headers or {}
        has_token = "authorization" in request.headers
        return render_bare(refusal.status, headers, refusal=refusal, has_token=has_token)
    return None
