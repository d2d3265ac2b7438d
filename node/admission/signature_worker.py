"""The worker process of `signatures.py`, with one thread for each core.

A check releases the GIL, and nothing else runs here, so the threads are as fast as processes. The
worker exits at end of input, so it never outlives the node.
"""

import marshal
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from threading import Lock, Thread

READY = b"\n"
NUMBER_BYTES = 8

_reading = Lock()


def main(threads: int) -> None:
    from node.admission.sodium import choose_check  # The node itself starts sooner without it.

    os.nice(5)  # The node's one thread has work that no other core can do.
    is_signed = choose_check()
    with suppress(ConnectionError):
        os.write(sys.stdout.fileno(), READY)
    for _ in range(threads):
        Thread(target=_answer_frames, args=[is_signed]).start()


def _answer_frames(is_signed: Callable[..., bool]) -> None:
    """Answers each frame with its number, and a byte for each signature: 1 if it is valid."""
    frames = sys.stdin.buffer
    with suppress(ConnectionError, EOFError):  # The node has exited, perhaps in mid-frame.
        while True:
            with _reading:
                number, claims = marshal.loads(frames.read(int.from_bytes(frames.read(4))))
            verdicts = bytes([is_signed(*claim) for claim in claims])
            # One short write, which the kernel never mixes with another thread's.
            os.write(sys.stdout.fileno(), number.to_bytes(NUMBER_BYTES) + verdicts)


if __name__ == "__main__":
    main(int(sys.argv[1]))
