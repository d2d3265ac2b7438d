"""Pays a whole file exactly once: its columns, its amounts, its rows, the plan, then the run.

One rule governs the reading. Where a file has two readings that pay differently, and nothing in
it rules one out, it is refused with both, and with what settles it.
"""
