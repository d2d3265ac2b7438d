"""Reads a payout's file. Start with `rows.py`.

A file pays only if the reader accounts for all of it. Each column with content must be used
(`columns.py`), be a plain label (`labels.py`), or be settled by the user (`unread.py`). Each row
must be valid, unless the user's conditions leave it out (`selection.py`). If a cell can be read in
two ways that pay differently, the file is refused with both readings and the way to choose.
"""
