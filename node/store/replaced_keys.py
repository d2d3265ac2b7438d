"""An index in memory, from a signing key to the accounts that have replaced it.

The tables lead only from an account to its changes of signers. Such changes are rare, so this is
built from them at each start, and nothing is stored.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

import apsw

from chain.block import Entry
from chain.transaction import Signers
from node.store.damage import Damaged

MOST_ACCOUNTS = 10  # Listed for one key.

# An account's first change replaces only the key that is its address, which needs no index.
_CHANGED_TWICE = """SELECT signers.account FROM signers JOIN accounts ON public = signers.account
    WHERE (SELECT count(*) FROM signer_changes WHERE account = accounts.slot) > 1"""
_CHANGES = """SELECT position FROM signer_changes
    WHERE account = (SELECT slot FROM accounts WHERE public = ?) AND position > ?
    ORDER BY position"""


class ReplacedKeys:
    """The keys that could sign for an account alone, until a change put others in their place.

    A key that was ever an account's only signer counts however it left.
    """

    def __init__(
        self, db: apsw.Connection, entries: Callable[[Sequence[int]], Iterable[Entry]]
    ) -> None:
        self._db, self._entries = db, entries
        self._unread: set[bytes] | None = None  # Accounts that may have changes to read.
        self._last_read: dict[bytes, tuple[int, Signers]] = {}
        self._sole_signers = defaultdict[bytes, set[bytes]](set)  # Past and present, by account.
        self._accounts = defaultdict[bytes, dict[bytes, None]](dict)  # Ordered sets, by key.

    def note_changes(self, accounts: Iterable[bytes]) -> None:
        """Takes note that these accounts have new, final changes of signers."""
        if self._unread is not None:
            self._unread.update(accounts)

    def replaced_by(self, key: bytes) -> list[bytes]:
        """Returns the accounts that have replaced a key and not taken it back, except its own."""
        self.catch_up()
        return [*islice(self._accounts.get(key, ()), MOST_ACCOUNTS)]

    def catch_up(self) -> None:
        """Reads the final changes that the index lacks."""
        if self._unread is None:
            self._unread = {account for (account,) in self._db.execute(_CHANGED_TWICE)}
        for account in sorted(self._unread):
            self._read_changes(account)
            self._unread.remove(account)

    def _read_changes(self, account: bytes) -> None:
        after, old = self._last_read.get(account, (0, None))
        sole_signers = self._sole_signers[account]
        positions = [position for (position,) in self._db.execute(_CHANGES, (account, after))]
        for position, entry in zip(positions, self._entries(positions), strict=True):
            if not isinstance(new := entry.transaction.body, Signers):
                raise Damaged("in its signer_changes table: a row names another kind of entry")
            if old:
                dropped_keys = set(old.keys) - {*new.keys, account}
                has_new_key = not set(new.keys) <= set(old.keys)
                for key in dropped_keys:
                    if (old.need == 1 and has_new_key) or key in sole_signers:
                        self._accounts[key][account] = None
            if len(new.keys) == 1:
                sole_signers.update(new.keys)
            for key in new.keys:
                self._accounts.get(key, {}).pop(account, None)
            self._last_read[account], old = (position, new), new
