"""Tracks the progress of each submitted transaction, and wakes the requests that wait for it."""
