"""The worker process of `signatures.py`, with one thread for each core.

A check releases the GIL, and nothing else runs here, so the threads are as fast as processes. The
worker exits at end of input, so it never outlives the node.

`is_signed_by` defines which signatures are valid. The worker uses libsodium, through PyNaCl, which
gives the same verdicts in little more than half the time.
"""

import marshal
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from threading import Lock, Thread

from nacl.bindings import crypto_sign_open
from nacl.exceptions import BadSignatureError

from chain.keys import is_signed_by

READY = b"\n"
NUMBER_BYTES = 8

# An invalid signature, whose R is off by a point of order 8. RFC 8032 lets a library accept it.
NEEDS_THE_COFACTOR = (
    bytes.fromhex("5866666666666666666666666666666666666666666666666666666666666666"),
    bytes.fromhex(
        "da99e28ba529cdde35a25fba9059e78ecaee239f99755b9b1aa4f65df00803e2"
        "a740471e19e5af796b8edcce2d1b69fbe40981a710e31583aaee7ff4f87e0b05"
    ),
    b"",
)

IsSigned = Callable[[bytes, bytes, bytes], bool]

_reading = Lock()


def main(threads: int) -> None:
    os.nice(5)  # The node's one thread has work that no other core can do.
    is_signed = choose_check()
    with suppress(ConnectionError):
        os.write(sys.stdout.fileno(), READY)
    for _ in range(threads):
        Thread(target=_answer_frames, args=[is_signed]).start()


def choose_check() -> IsSigned:
    """Returns libsodium's check, unless the installed build accepts more than the chain does."""
    return is_signed_by if is_signed_by_sodium(*NEEDS_THE_COFACTOR) else is_signed_by_sodium


def is_signed_by_sodium(public: bytes, signature: bytes, message: bytes) -> bool:
    if len(public) != 32 or len(signature) != 64:  # libsodium takes both lengths on trust.
        return False
    try:
        crypto_sign_open(signature + message, public)
    except BadSignatureError:
        return False
    return True


def _answer_frames(is_signed: IsSigned) -> None:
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
