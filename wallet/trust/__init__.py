"""Takes no word of a node on trust: pins, proofs and receipts."""
