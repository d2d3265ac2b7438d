"""Escapes the text of a CSV cell, so that a spreadsheet never runs it as a formula."""

import re

from chain.text.display import printable

_EQUALS, _SIGNS = "=\uff1d", r"+\-@\uff0b\uff0d\uff20"
# A spreadsheet may split a line at another separator than the comma, and quotes do not stop that.
# Tabs and line ends are spelled out by `printable`. Spaces, commas and colons are common in prose,
# so after those a sign is left alone where it can call nothing, as in "Rent - May" and "@maria".
_BEFORE_FORMULA = re.compile(
    rf"""(?:^|(?<=[;|]))(?=[\s"']*[{_EQUALS}{_SIGNS}])"""
    rf"""|(?<=[\s,:])(?=["']*(?:[{_EQUALS}](?!\s)|[{_SIGNS}](?![\w.,%]*(?:\s|$))))"""
)


def text_cell(text: str) -> str:
    """Returns the text with a `'` wherever a spreadsheet could take the rest for a formula."""
    return text if text.isalnum() else _BEFORE_FORMULA.sub("'", printable(text))


def original_text(cell: str) -> str:
    """Returns the cell without the `'` marks that `text_cell` adds."""
    return re.sub("'", lambda mark: "" if _BEFORE_FORMULA.match(cell, mark.start()) else "'", cell)
