"""What a bad disk does to a file."""

import os


def harm(chance, path):
    """Flips a bit or cuts the file short, in place, and says what it did."""
    size = path.stat().st_size
    if chance.random() < 0.2:
        # Half of the cuts are near the end, where the least is missing to give them away.
        end = chance.randrange(chance.choice([0, max(0, size - 2048)]), size)
        os.truncate(path, end)
        return f"cut at byte {end} of {size}"
    data = path.read_bytes()
    # Much of a database is unused, so up to three draws look for a byte that is not 0.
    draws = [chance.randrange(size) for _ in range(3)]
    flip(path, at := next((at for at in draws if data[at]), draws[0]), bit := chance.randrange(8))
    return f"bit {bit} of byte {at} of {size} flipped"


def flip(path, at, bit=0):
    with path.open("r+b") as file:
        file.seek(at)
        (byte,) = file.read(1)
        file.seek(at)
        file.write(bytes([byte ^ 1 << bit]))
