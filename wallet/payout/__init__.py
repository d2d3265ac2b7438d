"""Pays a whole file exactly once: its table, its amounts, its rows, the plan, then the run."""
