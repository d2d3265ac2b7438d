"""Changes of the keys that sign for an account, approvals, and the rotation of a key."""
