"""Where each submission is, who waits for it, and whose turn it is at a nonce."""
