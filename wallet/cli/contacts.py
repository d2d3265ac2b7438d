"""The `contact` commands, which give names to other people's addresses."""

import io
from pathlib import Path

import click

from chain.text.display import counted, cut_short
from wallet.cli import options
from wallet.cli.command import FILE, group
from wallet.cli.output import columns
from wallet.cli.session import Session
from wallet.errors import BadInput
from wallet.home.contact_changes import ContactChanges
from wallet.home.contact_tables import contact_rows
from wallet.tables.spreadsheet import write_rows

_FIRST_SHOWN = 3
_MOST_LISTED = 10

_replace_option = click.option(
    "--replace", is_flag=True, help="If the name is already a contact, change its address."
)


@group()
def contact() -> None:
    """Give names to other people's addresses.

    A contact's name works wherever an address does. Contacts are kept in the wallet's home
    directory, and never on the chain.
    """


@contact.command()
@click.argument("name")
@click.argument("address")
@_replace_option
def add(session: Session, name: str, address: str, replace: bool) -> None:
    """Save ADDRESS under NAME.

    Put quotes around a name that has spaces.

    \b
    Example:
      lull-wallet contact add "Maria Silva" lull1...
    """
    changes = session.client.add_contact(name, address, replace=replace)
    lines = [f"Added {each.name}: {each.address}" for each in changes.added]
    lines += [f"{each.name} is already {each.address}" for each in changes.unchanged]
    session.show(changes, lines + _warnings(changes))


@contact.command(name="list")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV that `contact import` can read.")
def list_contacts(session: Session, as_csv: bool) -> None:
    """List the contacts and their addresses."""
    if as_csv:
        if session.as_json:
            raise BadInput("Give either --json or --csv.")
        contacts_by_name = session.client.keystore.contacts.by_folded_name()
        write_rows(text := io.StringIO(), contact_rows(contacts_by_name.values()))
        # The terminal's own encoding may lack some letters, which would change the names.
        click.echo(text.getvalue().encode(), nl=False)
        return
    contacts = session.client.contacts()
    lines = [] if session.as_json else columns((each.name, each.address) for each in contacts)
    none = "There are no contacts yet. Add one with `lull-wallet contact add NAME ADDRESS`."
    session.show(contacts, lines or [none])


@contact.command()
@click.argument("name")
def remove(session: Session, name: str) -> None:
    """Remove the contact NAME. Nothing changes on the chain."""
    removed = session.client.remove_contact(name)
    session.show(removed, [f"Removed {removed.name}, which was {removed.address}"])


@contact.command(name="import")
@click.argument("path", metavar="FILE", type=FILE)
@_replace_option
@options.column("name", "The column of names, by title or number (from 1).")
@options.column("address", "The column of addresses, by title or number.")
@options.encoding
@options.sheet
def import_contacts(session: Session, path: Path, replace: bool, **reading: str | None) -> None:
    """Add contacts from a CSV or .xlsx file.

    FILE needs a column of names and a column of addresses. If any row is bad, no contact is added.
    """
    changes = session.client.import_contacts(path, replace=replace, **reading)
    summary = (
        f"Added {counted(len(changes.added), 'contact')}, replaced {len(changes.replaced):,}, "
        f"and had {len(changes.unchanged):,} already."
    )
    # Names with accents come first, since they reveal a wrong encoding.
    sample = sorted(changes.added, key=lambda each: each.name.isascii())[:_FIRST_SHOWN]
    first = columns(("", each.name, each.address) for each in sample)
    others = len(changes.added) - len(sample)
    more = [f"  and {others:,} more"] if others else []
    session.show(changes, [summary, *first, *more, *_encoding_note(changes), *_warnings(changes)])


def _encoding_note(changes: ContactChanges) -> list[str]:
    names = [each.name for each in changes.added + changes.unchanged]
    names += [each.name for each in changes.replaced]
    sample = next((name for name in names if not name.isascii()), None)
    if not (changes.guessed_encoding and sample):
        return []
    return [
        f"The file is not Unicode. It was read as {changes.guessed_encoding}, so one name is "
        f"{sample!r}. If that is wrong, remove the garbled names, and import the file again with "
        "--encoding, such as cp1251."
    ]


def _warnings(changes: ContactChanges) -> list[str]:
    replaced = [
        f"{each.name} is now {each.address}, and was {each.old_address}"
        for each in changes.replaced
    ]
    notes = [
        f"Note: {address} has {len(names):,} names: {', '.join(map(repr, names[:_MOST_LISTED]))}."
        for address, names in changes.shared.items()
    ]
    notes += [f"Line {line} was passed over as a title or a note." for line in changes.passed_over]
    return replaced + cut_short(notes, _MOST_LISTED)
