"""The node's storage: one SQLite database in a locked directory."""
