"""Where each submission is, and who waits for it."""
