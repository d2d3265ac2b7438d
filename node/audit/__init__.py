"""Replay, export and proofs, which let others check the chain."""
