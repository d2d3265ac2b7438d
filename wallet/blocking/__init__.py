"""The blocking classes, each the twin of an async one. `twins.py` makes their methods."""
