"""What a workbook's number format does to a value, and whether it is plain enough to pay.

A format can show 1250 as 12.50, as -1250 or as nothing. So only these are plain: General, text, and
digits with the usual separators, with a currency or padding around them.
"""

import re
import unicodedata
from functools import lru_cache

from msgspec import Struct, field

_LONGEST_CODE = 255  # A spreadsheet allows no more.

_TOKEN = re.compile(
    r'"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|(?P<padding>_.|\* )|\[(?P<bracket>[^\]]*)\]'
    r"|(?P<code>(?i:general)|[0#?.,@*])|(?P<bare>.)",
    re.DOTALL,
)
_COLOUR = re.compile(r"black|blue|cyan|green|magenta|red|yellow|color ?(?!2$)\d+", re.IGNORECASE)
_CONDITION = re.compile(r"(<|<=|>|>=|=|<>)-?[\d.]+")
_ONLY_NEGATIVES = re.compile(r"<0|<=?-[\d.]+")
# A currency and a locale. The locales F400 and F800 stand for the system's time and date.
_CURRENCY_AND_LOCALE = re.compile(r"\$(?P<sign>[^-]*)(-(?!f[48]00|x-sys)[\w,-]+)?", re.IGNORECASE)

# In a section's shape, `'` stands for a thousands separator that is written out, as India's is.
_DIGITS = re.compile(
    r"(?P<whole>[#?0]+(,[#?0]+)*|#+('#{2,3})*'##[#0]|(?=\.[#?0]))(\.(?P<decimals>[#?0]*))?"
)
_WRITTEN_SEPARATORS = {",", " ", "\u00a0", "\u202f", "'", "\u2019"}
_DASHES = {"-", "\u2013", "\u2014"}
_SIGNS_OF_A_NEGATIVE = str.maketrans("", "", "-\u2212()")
_DIRECTION_MARKS = str.maketrans("", "", "\u200e\u200f")
# Spreadsheets write some currencies as quoted letters. Other words may scale, as `k` and `Mio` do.
_CURRENCY_IN_LETTERS = re.compile(
    r"[A-Z]{3}|(?i:lull|coins?|euros?|kr|zł|kč|ft|s?fr|lei|kn|tl|rs|rp|rm|r|s/"
    r"|\u0440|\u0440\u0443\u0431|лв|грн|円|元|원)\.?"
)


class NumberFormat(Struct, frozen=True):
    """How a cell shows a positive number."""

    code: str
    is_plain: bool = False
    is_date: bool = False
    decimals: int | None = None  # The most that it shows. None stands for all.
    least_digits: int = 0  # 3 for `000`, which shows 7 as 007.
    currency: str = ""


class _Section(Struct):
    """The part of a format between two semicolons."""

    # Each piece of text, and whether it is shown as it is written.
    pieces: list[tuple[str, bool]] = field(default_factory=list)
    unquoted: str = ""  # In lower case, and without brackets, padding or currency signs.
    condition: str = ""
    declared_currency: str = ""
    has_unknown_bracket: bool = False


@lru_cache(maxsize=1024)
def number_format(code: str) -> NumberFormat:
    """Returns the meaning of a format's code, such as `#,##0.00 "EUR"`."""
    sections = _sections(code[:_LONGEST_CODE] or "General")
    first = sections[0].unquoted.strip()
    least_digits = (
        0 if first.strip("0") else len(first)
    )  # Even if not plain: it shapes an id's key.
    has_conditions = any(each.condition for each in sections)
    positive: list[tuple[int | None, str]] = []
    is_plain = len(code) <= _LONGEST_CODE and len(sections) <= 4
    for at, section in enumerate(sections):
        if has_conditions:
            is_negative = bool(_ONLY_NEGATIVES.fullmatch(section.condition))
            is_zero = section.condition == "=0"
        else:
            is_negative, is_zero = at == 1, at == 2
        is_text = at > 0 and section.unquoted.strip() == "@"
        shown = _plain_display(section, is_negative, is_zero)
        is_plain &= shown is not None and (is_text or at < 3)
        if shown and not (is_negative or is_zero or is_text):
            positive.append(shown)
    currencies = {currency for _, currency in positive}
    if not is_plain or len(currencies) != 1:
        is_date = bool(re.search("[dmyhs]", first))
        return NumberFormat(code, is_date=is_date, least_digits=least_digits)
    # With conditions, any of several sections may apply, so the one that shows least counts.
    decimals = min((each for each, _ in positive if each is not None), default=None)
    return NumberFormat(code, True, False, decimals, least_digits, currencies.pop())


def _sections(code: str) -> list[_Section]:
    sections = [_Section()]
    for token in _TOKEN.finditer(code):
        section, kind = sections[-1], token.lastgroup or ""
        if token["bare"] == ";":
            sections.append(_Section())
        elif kind == "bracket":
            _read_bracket(section, token[kind])
        elif kind == "padding":
            section.pieces.append(("\t", True))  # Space that must not stand between digits.
        else:
            section.pieces.append((token[kind], kind != "code"))
            if kind == "code" or (kind == "bare" and unicodedata.category(token[0]) != "Sc"):
                section.unquoted += token[0].lower()
    return sections


def _read_bracket(section: _Section, text: str) -> None:
    if _CONDITION.fullmatch(text):
        section.condition = text
    elif found := _CURRENCY_AND_LOCALE.fullmatch(text):
        section.pieces.append((found["sign"], True))
        section.declared_currency = found["sign"].translate(_DIRECTION_MARKS).strip()
    elif not _COLOUR.fullmatch(text):
        section.has_unknown_bracket = True


def _plain_display(
    section: _Section, is_negative: bool, is_zero: bool
) -> tuple[int | None, str] | None:
    """Returns the decimals and the currency that a section shows, or None if it is not plain."""
    pieces = section.pieces
    coded = [at for at, (_, is_literal) in enumerate(pieces) if not is_literal]
    start, end = (coded[0], coded[-1] + 1) if coded else (0, 0)
    shape = "".join(
        ("'" if text in _WRITTEN_SEPARATORS else "!") if is_literal else text.lower()
        for text, is_literal in pieces[start:end]
    )
    around = "".join(text for text, _ in pieces[:start] + pieces[end:]).translate(_DIRECTION_MARKS)
    if is_negative:
        around = around.translate(_SIGNS_OF_A_NEGATIVE)
    elif is_zero:  # Accounts show zero as a dash, or leave it blank.
        around = "".join(each for each in around if each not in _DASHES)
    currency, digits = around.strip(), _DIGITS.fullmatch(shape)
    if section.has_unknown_bracket or not _is_currency(currency, section.declared_currency):
        return None
    if digits:
        return len(digits["decimals"] or ""), currency
    return (None, currency) if shape in ("general", "@") or (is_zero and not shape) else None


def _is_currency(text: str, declared: str) -> bool:
    """Returns whether the text is empty, or a currency such as `€`, `R$`, `CHF` or `kr.`."""
    if not text or _CURRENCY_IN_LETTERS.fullmatch(text):
        return True
    if text == declared and text[0].isalpha() and len(text) > 1:
        return all(each.isalpha() or each in "./$ " for each in text)
    has_sign = unicodedata.category(text[-1]) == "Sc" and text[-1] != "¢"
    return has_sign and bool(re.fullmatch("[A-Z]{0,3}", text[:-1])) and text[:-1] not in ("K", "M")
