"""What a caller can order: how each is checked, and what comes back. `delivery` sends them."""
