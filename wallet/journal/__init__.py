"""The wallet's append-only record of one chain: its attempts, their results and its pins.

The journal lets the wallet ask about an attempt after a crash. Only the chain decides whether that
attempt paid. Start with `protocol.py`, which says what a journal does.
"""
