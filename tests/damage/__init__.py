"""Flips bits in, and cuts short, the files of a data directory and a wallet home."""
