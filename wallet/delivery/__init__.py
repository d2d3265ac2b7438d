"""Makes each payment exactly once, although requests and replies can be lost.

Start with `loop.py`, which has the loop and defines the words that this package uses.
"""
