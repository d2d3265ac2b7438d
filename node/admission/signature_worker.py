"""The worker process of `signatures.py`.

It exits at end of input, so it never outlives the node.
"""

import marshal
import os
import sys

from chain.keys import is_signed_by

READY = b"\n"


def main() -> None:
    """Reads lists of signatures, and answers with a byte for each: 1 if it is valid, else 0."""
    os.nice(5)  # The node's one thread has work that no other core can do.
    requests, answer = sys.stdin.buffer, READY
    try:
        while os.write(sys.stdout.fileno(), answer):
            claims = marshal.loads(requests.read(int.from_bytes(requests.read(4))))
            answer = bytes([is_signed_by(*claim) for claim in claims])
    except (ConnectionError, EOFError):  # The node has exited, perhaps in the middle of a message.
        pass


if __name__ == "__main__":
    main()
