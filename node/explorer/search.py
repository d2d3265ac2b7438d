"""Finds the pages that a visitor's text could mean."""

import re

from chain.address import format_address, looks_like_address, parse_address
from chain.dev_accounts import ALL_NAMES, dev_key
from chain.wire import MIN_PREFIX_DIGITS
from node.errors import Refusal
from node.http.routes.hashes import hashes_beginning
from node.store import prefixes
from node.wiring import Parts


def paths_for(node: Parts, searched: str) -> list[str]:
    """At least one, and more if a short hash is ambiguous. Raises `Refusal` or `Malformed`."""
    text = searched.strip().lower()
    if match := re.fullmatch(rf"(?:0x)?([0-9a-f]{{{MIN_PREFIX_DIGITS},64}})(?:…|\.\.\.)?", text):
        if not (paths := _paths_of_hash(node, match[1])):
            raise Refusal("unknown", "No transaction or block has a hash that begins like this.")
        return paths
    if match := re.fullmatch(r"(?:block |#)?([0-9]{1,18})", text.replace(",", "")):
        return [f"/block/{int(match[1])}"]
    if looks_like_address(text):
        return [f"/account/{format_address(parse_address(text))}"]
    if node.dev and text in ALL_NAMES:
        return [f"/account/{format_address(dev_key(text).public)}"]
    raise Refusal(
        "unknown",
        f"Search for a block's height, an address, or {MIN_PREFIX_DIGITS} or more of a hash's "
        "first digits.",
    )


def _paths_of_hash(node: Parts, prefix: str) -> list[str]:
    unfinal = (made.block for made in node.ledger.unfinal)
    heights = prefixes.block_heights(node.ledger.store, prefix)
    heights += [block.header.height for block in unfinal if block.hash.hex().startswith(prefix)]
    transactions = [f"/tx/{each}" for each in hashes_beginning(node, prefix)]
    return transactions + [f"/block/{height}" for height in heights]
