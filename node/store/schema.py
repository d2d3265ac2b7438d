"""The database's tables. An older format is migrated by replaying its blocks into these."""

from chain.api.cursors import POSITIONS_PER_BLOCK

FORMAT_VERSION = 3
# Added to the stored version once the validator's key has been replaced. A Lull that knows only the
# key in genesis then calls the store newer, where it would otherwise call every block damaged.
REKEYED = 100
APPLICATION_ID = int.from_bytes(b"lull")

BLOCK_INDEX = POSITIONS_PER_BLOCK - 1  # Stands for the block itself.

# In the order of their records' fields.
ACCOUNT_COLUMNS = "slot, public, balance, nonce"
LEASE_COLUMNS = "slot, sender, resource, holder, lease_id, token, expires_ms"
HOLD_COLUMNS = "slot, payer, key, payee, amount, end_ms, taken, settled_by"
SIGNERS_COLUMNS = "slot, account, need, keys"

SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};

-- The chain itself, which is the same in every format. Block 0 holds the genesis header. It has no
-- signature, so that column holds the validator's key once that has been replaced.
CREATE TABLE openings (public BLOB PRIMARY KEY, balance INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE blocks (height INTEGER PRIMARY KEY, header BLOB NOT NULL, signature BLOB NOT NULL);
CREATE TABLE entries (position INTEGER PRIMARY KEY, raw BLOB NOT NULL, outcome TEXT NOT NULL);

-- Derived from the final blocks. `account` is a slot, and `height` is that of the last change.
CREATE TABLE accounts (
    public BLOB PRIMARY KEY, slot INTEGER, balance INTEGER, nonce INTEGER, height INTEGER
) WITHOUT ROWID;
CREATE TABLE leases (
    sender BLOB, resource TEXT, slot INTEGER, holder TEXT, lease_id BLOB, token INTEGER,
    expires_ms INTEGER, height INTEGER, PRIMARY KEY (sender, resource)
) WITHOUT ROWID;
CREATE INDEX leases_by_end ON leases (sender, expires_ms, slot);
CREATE TABLE grants (
    account INTEGER, token INTEGER, resource TEXT, position INTEGER, PRIMARY KEY (account, token)
) WITHOUT ROWID;
CREATE INDEX grants_by_resource ON grants (account, resource, token);
CREATE TABLE holds (
    payer BLOB, key TEXT, slot INTEGER, payee BLOB, amount INTEGER, end_ms INTEGER, taken INTEGER,
    settled_by BLOB, height INTEGER, PRIMARY KEY (payer, key)
) WITHOUT ROWID;
CREATE INDEX open_by_payer ON holds (payer, end_ms, slot) WHERE taken IS NULL;
CREATE INDEX open_by_payee ON holds (payee, end_ms, slot) WHERE taken IS NULL;
-- `keys` are joined end to end. `signer_keys` has a row for each, to find what a key signs for.
CREATE TABLE signers (
    account BLOB PRIMARY KEY, slot INTEGER, need INTEGER, keys BLOB, height INTEGER
) WITHOUT ROWID;
CREATE TABLE signer_keys (
    account BLOB, key BLOB, height INTEGER, PRIMARY KEY (account, key)
) WITHOUT ROWID;
CREATE INDEX accounts_by_key ON signer_keys (key, account);
CREATE TABLE signer_changes (
    account INTEGER, position INTEGER, PRIMARY KEY (account, position)
) WITHOUT ROWID;
CREATE TABLE effects (
    account INTEGER, key TEXT, position INTEGER, PRIMARY KEY (account, key)
) WITHOUT ROWID;
-- `payer` is empty unless the nonce is for settles. A key that succeeded at its first attempt has
-- no row: its nonce of 1 follows from its effect, or from its hold's settle.
CREATE TABLE key_nonces (
    account INTEGER, payer BLOB, key TEXT, nonce INTEGER, height INTEGER,
    PRIMARY KEY (account, payer, key)
) WITHOUT ROWID;
-- An account's history is these two, merged. `balance` is the account's after that whole block.
-- `sent` has everything but deposits: what the account signed, and the settles of its holds.
CREATE TABLE deposits (
    account INTEGER, position INTEGER, balance INTEGER, PRIMARY KEY (account, position)
) WITHOUT ROWID;
CREATE TABLE sent (
    account INTEGER, position INTEGER, balance INTEGER, PRIMARY KEY (account, position)
) WITHOUT ROWID;
-- The entries that paid a fee, but only on a chain where some kinds are free and others are not.
-- On any other chain, an entry's outcome tells that.
CREATE TABLE fee_payments (position INTEGER PRIMARY KEY);
-- The sum of an account's open holds, after each block that changed it.
CREATE TABLE held (
    account INTEGER, height INTEGER, amount INTEGER, PRIMARY KEY (account, height)
) WITHOUT ROWID;
-- Only the start of each hash, since this index is written at random and its size sets the pace.
CREATE TABLE hashes (
    prefix INTEGER, position INTEGER, PRIMARY KEY (prefix, position)
) WITHOUT ROWID;
-- The hashes of the log's full subtrees that end at this block, smallest first. The fee
-- account's balance after it stands here too, since a table of its own would slow every commit.
CREATE TABLE log (height INTEGER PRIMARY KEY, subtrees BLOB, fee_balance INTEGER);

-- The node's own notes, which are no part of the chain.
CREATE TABLE quarantine (
    id INTEGER PRIMARY KEY, hash BLOB UNIQUE, raw BLOB, reason TEXT, height INTEGER
);
CREATE TABLE notes (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
"""


def hash_prefix(full_hash: bytes) -> int:
    """Returns the key of the `hashes` table: 6 bytes, signed so that SQLite stores only 6."""
    return int.from_bytes(full_hash[:6], signed=True)
