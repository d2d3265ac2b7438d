"""`make bench`: drives real node processes over HTTP, with their default settings."""
