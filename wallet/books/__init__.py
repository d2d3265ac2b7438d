"""What the chain shows of the past: deposits, statements and explanations."""
