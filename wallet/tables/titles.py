"""Column titles, which people spell in many ways."""

import re

# `%` and currency signs are not among these: they change what a title means.
_DECORATION = re.compile(r"[\s_\-.:*()\[\]]+")


def title_key(title: str) -> str:
    """The same for `Wallet Address`, `wallet_address` and `walletAddress`."""
    return _DECORATION.sub("", title.casefold())
