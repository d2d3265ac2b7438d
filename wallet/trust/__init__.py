"""Verifies what a node says, with pinned checkpoints, Merkle proofs and receipts."""
