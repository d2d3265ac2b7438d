"""Turns a template into a page. Whatever comes from the chain is escaped."""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING

from chain import wire
from chain.address import parse_address
from chain.amounts import format_coins
from chain.dev_accounts import dev_name
from chain.display import LAST_DATE_MS, counted, format_time, printable
from chain.finality import ROUNDS_TO_FINALITY
from chain.outcome import in_plain_words
from node.explorer.live import seen_now, upset_since
from node.http import views
from node.http.messages import Response
from node.wiring import Parts

if TYPE_CHECKING:
    import jinja2

PAGE_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "referrer-policy": "no-referrer",
}


def render(
    template: str,
    node: Parts,
    request_headers: Mapping[str, str],
    http_status: int = 200,
    **values: object,
) -> Response:
    status = views.status(node)

    def coins(units: str | int) -> str:
        whole, point, fraction = format_coins(int(units), status.decimals).partition(".")
        return f"{int(whole):,}{point}{fraction}"

    def signed(units: int) -> str:
        return ("+" if units > 0 else "\N{MINUS SIGN}" if units < 0 else "") + coins(abs(units))

    @cache
    def name_of(address: str) -> str | None:
        return dev_name(parse_address(address)) if status.dev else None

    page = _templates().get_template(template)
    html = page.render(
        values,
        status=status,
        seen=seen_now(node.ledger),
        upset=upset_since(node.ledger, request_headers),
        coins=coins,
        signed=signed,
        name_of=name_of,
    )
    # Or the Back button would bring up an old page as if it were new.
    headers = {**PAGE_HEADERS, "cache-control": "no-store"}
    return Response(html.encode(), "text/html; charset=utf-8", http_status, headers)


def _asked(fields: wire.Fields) -> int | None:
    """The amount that a transaction names, whatever came of it."""
    if fields.legs:
        return sum(int(leg.amount) for leg in fields.legs)
    units = fields.taken or fields.held or fields.amount
    return int(units) if units else None


def _duration(milliseconds: int) -> str:
    minutes, seconds = divmod(max(0, milliseconds) // 1000, 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h {minutes}m" if hours else f"{minutes}m {seconds:02}s"


@cache
def _templates() -> "jinja2.Environment":
    import jinja2  # Only a node that is looked at pays for it.

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("node.explorer"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        asked=_asked,
        counted=counted,
        duration=_duration,
        in_plain_words=in_plain_words,
        number="{:,}".format,
        printable=printable,
        time=format_time,
    )
    environment.globals.update(
        LAST_DATE_MS=LAST_DATE_MS,
        ROUNDS_TO_FINALITY=ROUNDS_TO_FINALITY,
    )
    return environment
