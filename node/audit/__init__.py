"""What lets others check the chain: replay, export and proofs."""
