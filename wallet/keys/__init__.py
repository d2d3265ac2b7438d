"""Signing keys, their recovery phrases, and the names by which accounts are known."""
