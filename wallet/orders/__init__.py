"""The orders that a caller can give, with their checks and results. `delivery` sends them."""
