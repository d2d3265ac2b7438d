"""`send`, which makes each payment exactly once although requests and replies can be lost.

A payment goes through `preparing.py`, `sending.py`, `loop.py` and `results.py`, in that order.
Start with `loop.py`, which has the loop and defines the words that this package uses.
"""
