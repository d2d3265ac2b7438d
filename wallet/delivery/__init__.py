"""Gets a payment made exactly once: its states, its sender, its record and its review."""
