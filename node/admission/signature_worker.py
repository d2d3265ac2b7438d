"""A worker process of `signatures.py`. It ends with its input, so it never outlives the node."""

import marshal
import os
import sys

from chain.keys import is_signed_by

READY = b"\n"


def main() -> None:
    """Reads lists of claims, and answers each with one byte for each claim."""
    requests, answer = sys.stdin.buffer, READY
    try:
        while os.write(sys.stdout.fileno(), answer):
            claims = marshal.loads(requests.read(int.from_bytes(requests.read(4))))
            answer = bytes([is_signed_by(*claim) for claim in claims])
    except (ConnectionError, EOFError):  # The node has gone, perhaps in mid-word.
        pass


if __name__ == "__main__":
    main()
