"""Receipts, balance proofs and checkpoints, which verify against a chain id alone."""
