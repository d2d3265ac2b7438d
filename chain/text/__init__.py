"""Words for people, which the wallet and the explorer share. No rule depends on them."""
