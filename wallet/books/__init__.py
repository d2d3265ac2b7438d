"""Reports on the chain's past: balances, deposits, statements, journals and explanations."""
