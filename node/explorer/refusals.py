"""A refusal as a browser should get it, where the API would answer with JSON."""

from node.errors import Refusal
from node.explorer.live import SEEN_HEADER
from node.explorer.render import render
from node.http.messages import TEXT, Request, Response
from node.wiring import Parts

_SECTIONS = ("account", "block", "pool", "search", "tx")
_BAD_LINK = "This link is cut short or mistyped. Search for a height, a hash or an address."
# None of the guard's: a page tells of the chain, which whoever the guard stops must not see.
_SHOWN = ("not_found", "malformed", "unknown", "unknown_cursor", "not_final", "not_permanent")


def for_browser(node: Parts, request: Request, refusal: Refusal) -> Response | None:
    """None if the API's own answer should stand."""
    is_refresh = SEEN_HEADER in request.headers
    if is_refresh and refusal.code == "unauthorized":
        # With a challenge, the browser would hold the answer back behind a password prompt.
        return Response(refusal.detail.encode(), TEXT, refusal.status)
    section = request.path.removeprefix("/").partition("/")[0]
    wants_page = is_refresh or "text/html" in request.headers.get("accept", "")
    if refusal.code not in _SHOWN or not (section in _SECTIONS or (wants_page and section != "v1")):
        return None
    why = _BAD_LINK if refusal.code in ("not_found", "malformed") else refusal.detail
    return render("not_found.html", node, request.headers, 404, why=why)
