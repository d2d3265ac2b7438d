"""`contact`: names for other people's accounts."""

import io
from pathlib import Path

import click

from chain.display import counted, cut_short
from wallet.cli.files import PATH
from wallet.cli.options import with_session
from wallet.cli.output import columns
from wallet.cli.payout_reading import advising_on_options, sheet_option
from wallet.cli.session import Session
from wallet.errors import BadInput
from wallet.keys.contact_changes import ContactChanges
from wallet.keys.contact_tables import contact_rows
from wallet.tables.spreadsheet import write_rows

_FIRST_SHOWN = 3
_MOST_LISTED = 10

_replace_option = click.option(
    "--replace", is_flag=True, help="Change the address of a name that has another."
)


@click.group()
def contact() -> None:
    """Give names to other people's accounts."""


@contact.command()
@click.argument("name")
@click.argument("address")
@_replace_option
@with_session
def add(session: Session, name: str, address: str, replace: bool) -> None:
    """Name an address. Put quotes around a name with spaces."""
    changes = session.client.add_contact(name, address, replace=replace)
    lines = [f"Added {each.name}: {each.address}" for each in changes.added]
    lines += [f"{each.name} is already {each.address}" for each in changes.unchanged]
    session.show(changes, lines + _worth_a_look(changes))


@contact.command(name="list")
@click.option("--csv", "as_csv", is_flag=True, help="As CSV, which `contact import` reads.")
@with_session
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
@with_session
def remove(session: Session, name: str) -> None:
    """Forget a name. Its account is not touched."""
    removed = session.client.remove_contact(name)
    session.show(removed, [f"Removed {removed.name}, which was {removed.address}"])


@contact.command(name="import")
@click.argument("path", metavar="FILE", type=PATH)
@_replace_option
@click.option("--name-column", metavar="COLUMN", help="The names: a title, or a number from 1.")
@click.option("--address-column", metavar="COLUMN", help="The addresses, likewise.")
@click.option("--encoding", metavar="NAME", help="For a code page other than Windows-1252.")
@sheet_option
@with_session
def import_contacts(session: Session, path: Path, replace: bool, **told: str | None) -> None:
    """Add every row of a CSV or .xlsx file of names and addresses, or else none."""
    with advising_on_options():
        changes = session.client.import_contacts(path, replace=replace, **told)
    summary = (
        f"Added {counted(len(changes.added), 'contact')}, replaced {len(changes.replaced):,}, "
        f"and had {len(changes.unchanged):,} already."
    )
    # Accents first: they show whether the file's encoding was read rightly.
    sample = sorted(changes.added, key=lambda each: each.name.isascii())[:_FIRST_SHOWN]
    first = columns(("", each.name, each.address) for each in sample)
    others = len(changes.added) - len(sample)
    more = [f"  and {others:,} more"] if others else []
    session.show(changes, [summary, *first, *more, *_worth_a_look(changes)])


def _worth_a_look(changes: ContactChanges) -> list[str]:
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
