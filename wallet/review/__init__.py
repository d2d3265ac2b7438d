"""The review queue, which holds whatever needs a person's decision.

That is a payout's parked rows, single payments that are not known yet, and what `audit --accept`
found the ledger to lack. Nothing in the queue is sent until a person replays it.
"""
