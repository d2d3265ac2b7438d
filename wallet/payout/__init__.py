"""Payouts, which pay every row of a file exactly once.

`reader/` reads the file, `plan.py` works out which rows are still due, and `run.py` pays them.
"""
