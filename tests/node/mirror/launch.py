"""Runs `lull-node` with a shorter lease, or with the check that fences its writes removed.

Usage: python -m tests.node.mirror.launch TIME_SCALE fenced|unfenced ARGUMENTS...
"""

import sys

from node.__main__ import main
from node.mirror import database, lease, schema, standby, waits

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


def remove_fence():
    """Lets a node write although another has taken the lease and added blocks."""
    fence = "epoch = own_epoch AND holder = own_name AND hash = parent"
    assert fence in schema.GUARD
    schema.GUARD = schema.GUARD.replace(fence, "true")


if __name__ == "__main__":
    scale, fencing = float(sys.argv.pop(1)), sys.argv.pop(1)
    for module, name in TIMES:
        setattr(module, name, scale * getattr(module, name))
    if fencing == "unfenced":
        remove_fence()
    main()
