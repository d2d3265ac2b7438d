"""Column titles, which people spell in many ways."""

import re
import unicodedata

# `%` and currency signs are not among these: they change what a title means.
_DECORATION = re.compile(r"[\s_\-.:*()\[\]]+")
_WORD = re.compile(r"[^\W_]+")
_CAMEL_CASE = re.compile("(?<=[a-z])(?=[A-Z])")


def title_key(title: str) -> str:
    """The same for `Wallet Address`, `wallet_address` and `walletAddress`."""
    return _DECORATION.sub("", title.casefold())


def title_words(title: str) -> str:
    """Returns the words in lower case: `net pay` for `Net Pay:`, `net_pay` and `netPay`."""
    spaced = _CAMEL_CASE.sub(" ", unicodedata.normalize("NFKC", title))
    return " ".join(_WORD.findall(spaced.casefold()))
