"""Names the other accounts that a key signs for. `balance` can load it without any signing code."""

from collections.abc import Sequence
from contextlib import suppress

from chain.text.display import counted
from wallet.cli.output import columns, note
from wallet.cli.session import Session
from wallet.errors import LullError


def signs_for_lines(session: Session, name: str, accounts: Sequence[str]) -> list[str]:
    """Returns the lines that name the other accounts which a key signs for, if there are any."""
    if not accounts:
        return []
    rows = [("", each, session.client.names.label(each)) for each in accounts]
    title = f"The key {name} signs for {counted(len(accounts), 'other account')}:"
    return [title, *columns(rows)]


def note_other_accounts(session: Session, name: str) -> None:
    """Points out the other accounts that a stored key signs for, if the node can be asked."""
    with suppress(LullError):
        own = session.client.keystore.address(name)
        if accounts := [each for each in session.client.signs_for(name) if each != own]:
            use = "To use one, give its address as --from, or to `key import` as --account."
            note(*signs_for_lines(session, name, accounts), use)
