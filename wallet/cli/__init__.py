"""The `lull-wallet` command. Each module has a few commands, and `program.py` lists them all."""

from wallet.cli.program import main

__all__ = ["main"]
