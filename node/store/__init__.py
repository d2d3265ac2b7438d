"""What the node keeps on disk: one SQLite database in a locked directory."""
