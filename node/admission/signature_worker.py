"""A worker process of `signatures.py`. It ends with its input, so it never outlives the node."""

import os
import sys
from contextlib import suppress

import cbor2

from chain.keys import is_signed_by


def main() -> None:
    os.nice(5)  # The node's one thread has work that no other core can do.
    requests = sys.stdin.buffer
    with suppress(ConnectionError, cbor2.CBORDecodeError):  # The node was killed in mid-word.
        while size := requests.read(4):
            checks = cbor2.loads(requests.read(int.from_bytes(size)))
            os.write(sys.stdout.fileno(), bytes(is_signed_by(*check) for check in checks))


if __name__ == "__main__":
    main()
