"""Payouts, which pay every row of a file exactly once.

`rows.py` reads the file, `plan.py` works out which rows are still due, and `run.py` pays them. The
other modules serve those three.

The reader never guesses. If a file can be read in two ways that pay differently, it is refused with
a message that shows both readings and says how to choose.
"""
