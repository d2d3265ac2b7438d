"""This package keeps a copy of the blocks in PostgreSQL, and lets a standby take over from it."""
