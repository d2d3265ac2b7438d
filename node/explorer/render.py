"""Turns a template into a page. Whatever comes from the chain is escaped."""

from base64 import b64encode
from collections.abc import Mapping
from functools import cache
from hashlib import sha256
from typing import TYPE_CHECKING

from chain.finality import ROUNDS_TO_FINALITY
from chain.outcome import in_plain_words
from chain.text import sentences
from chain.text.display import LAST_DATE_MS, counted, exact_duration, printable
from node.explorer import markup
from node.explorer.live import format_window, rewrite_since, seen_now
from node.http import views
from node.http.messages import TEXT, Response
from node.http.routing import Call

if TYPE_CHECKING:
    import jinja2

PAGE_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "referrer-policy": "no-referrer",
}

_HTML = "text/html; charset=utf-8"
# A browser that is refused cannot load the style sheet either, so its page brings its own.
_BARE_STYLE = (
    ":root { color-scheme: light dark } body { max-width: 36rem; margin: 3rem auto; "
    "padding: 0 1rem; font: 1rem/1.5 system-ui, sans-serif; overflow-wrap: anywhere }"
)
_BARE_POLICY = (
    "default-src 'none'; frame-ancestors 'none'; "
    f"style-src 'sha256-{b64encode(sha256(_BARE_STYLE.encode()).digest()).decode()}'"
)


def render(call: Call, template: str, http_status: int = 200, /, **values: object) -> Response:
    """Returns a page, made from a template with `values` and the chain's status."""
    page = _templates().get_template(template)
    status = views.status(call.node)
    html = page.render(
        values,
        status=status,
        full_chain_id=status.chain_id + (f".{status.validator}" if status.validator else ""),
        seen=seen_now(call),
        rewrite=rewrite_since(call),
        show=markup.Writer(call.node, call.access),
        is_limited=call.access.is_limited,
    )
    return Response(html.encode(), _HTML, http_status, PAGE_HEADERS)


def redirect(path: str) -> Response:
    return Response(b"", TEXT, 303, {**PAGE_HEADERS, "location": path})


def render_bare(http_status: int, headers: Mapping[str, str], **values: object) -> Response:
    """Returns an error page that reveals nothing about the chain, not even its name."""
    html = _templates().get_template("refused.html").render(values, style=_BARE_STYLE)
    headers = {**headers, **PAGE_HEADERS, "content-security-policy": _BARE_POLICY}
    return Response(html.encode(), _HTML, http_status, headers)


def _countdown(milliseconds: int) -> str:
    minutes, seconds = divmod(max(0, milliseconds) // 1000, 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h {minutes}m" if hours else f"{minutes}m {seconds:02}s"


@cache
def _templates() -> "jinja2.Environment":
    import jinja2  # Imported late, to keep start-up fast.

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("node.explorer"),
        autoescape=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        amount=sentences.amount_of,
        countdown=_countdown,
        counted=counted,
        duration=exact_duration,
        hold_in_short=sentences.hold_in_short,
        in_plain_words=in_plain_words,
        kind=sentences.kind_of,
        link=markup.link,
        number="{:,}".format,
        printable=printable,
        text=markup.text,
        time=markup.time,
        window=format_window,
    )
    environment.globals.update(LAST_DATE_MS=LAST_DATE_MS, ROUNDS_TO_FINALITY=ROUNDS_TO_FINALITY)
    return environment
