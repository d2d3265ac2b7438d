"""Finds what is stored by the start of its hash, in hex: at least the 12 digits of the index."""

from chain.transaction import parse_transaction
from node.store.chain_store import Store
from node.store.schema import BLOCK_INDEX, POSITIONS_PER_BLOCK, hash_prefix


def transaction_hashes(store: Store, prefix: str) -> set[bytes]:
    """The hashes with this prefix of transactions in final blocks, and in quarantine."""
    lowest, highest = (bytes.fromhex(prefix.ljust(64, digit)) for digit in "0f")
    query = "SELECT DISTINCT raw FROM hashes JOIN entries USING (position) WHERE prefix = ?"
    rows = store.db.execute(query, (hash_prefix(lowest),))
    found = {parse_transaction(raw).hash for (raw,) in rows}
    query = "SELECT hash FROM quarantine WHERE hash BETWEEN ? AND ?"
    found.update(each for (each,) in store.db.execute(query, (lowest, highest)))
    return {each for each in found if lowest <= each <= highest}


def block_heights(store: Store, prefix: str) -> list[int]:
    """The heights of the final blocks whose hashes have this prefix."""
    rows = store.db.execute(
        "SELECT position / ?1 FROM hashes WHERE prefix = ?2 AND position % ?1 = ?3",
        (POSITIONS_PER_BLOCK, hash_prefix(bytes.fromhex(prefix.ljust(64, "0"))), BLOCK_INDEX),
    )
    heights = [height for (height,) in rows]
    return [height for height in heights if store.header(height).hash.hex().startswith(prefix)]
