"""Runs `lull-node` with a shorter lease, or with its epoch's check removed.

Usage: python -m tests.mirror.launch TIME_SCALE fenced|unfenced ARGUMENTS...
"""

import re
import sys

from node.__main__ import main
from node.mirror import database, lease, schema, standby, tables, waits

TIMES = [
    (lease, "LEASE_SECONDS"),
    (lease, "HOLDER_SECONDS"),
    (lease, "RENEW_SECONDS"),
    (database, "STATEMENT_SECONDS"),
    (database, "CONNECT_SECONDS"),
    (standby, "POLL_SECONDS"),
    (waits, "OBJECT_SECONDS"),
    (waits, "FIRST_BACKOFF_SECONDS"),
    (waits, "LONGEST_BACKOFF_SECONDS"),
]


def remove_epoch_check():
    for module, name in ((schema, "GUARD"), (tables, "_RELEASE")):
        statement, count = re.subn(r"epoch = \S+ AND holder = \S+", "true", getattr(module, name))
        assert count == 1
        setattr(module, name, statement)


if __name__ == "__main__":
    scale, fencing = float(sys.argv.pop(1)), sys.argv.pop(1)
    for module, name in TIMES:
        setattr(module, name, scale * getattr(module, name))
    if fencing == "unfenced":
        remove_epoch_check()
    main()
