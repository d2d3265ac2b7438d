"""Turns a template into a page. Whatever comes from the chain is escaped."""

from functools import cache
from typing import TYPE_CHECKING

from chain import wire
from chain.address import parse_address
from chain.amounts import format_coins
from chain.dev_accounts import dev_name
from chain.display import counted, format_time, printable
from chain.outcome import in_plain_words
from node.http.messages import Response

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
    template: str, status: wire.Status, http_status: int = 200, **values: object
) -> Response:
    def coins(units: str | int) -> str:
        whole, point, fraction = format_coins(int(units), status.decimals).partition(".")
        return f"{int(whole):,}{point}{fraction}"

    def name_of(address: str) -> str | None:
        return dev_name(parse_address(address)) if status.dev else None

    page = _templates().get_template(template)
    html = page.render(status=status, coins=coins, name_of=name_of, **values)
    return Response(html.encode(), "text/html; charset=utf-8", http_status, PAGE_HEADERS)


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
        net_for=wire.Entry.net_for,
        duration=_duration,
        in_plain_words=in_plain_words,
        printable=printable,
        time=format_time,
    )
    return environment
