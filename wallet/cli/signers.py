"""The commands `signers` and `approve`, for accounts whose keys change or must agree."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import click
import msgspec

from chain.amounts import MAX_DECIMALS
from chain.api import wire
from chain.text.display import counted, exact_duration, in_a_list
from chain.text.key_names import replaced_signer_warning
from chain.text.sentences import amount_of
from chain.transaction import KINDS, parse_transaction
from wallet import Approvals, NeedsApprovals, Unreachable
from wallet.cli import options
from wallet.cli.command import FILE, command, group
from wallet.cli.files import read_transaction, save_file
from wallet.cli.other_accounts import signs_for_lines
from wallet.cli.output import columns, facts
from wallet.cli.prompts import confirm
from wallet.cli.session import Session
from wallet.files import write_whole, writing
from wallet.home.wording import KeyName

F = TypeVar("F", bound=Callable[..., object])

out_option = options.out("If others must approve it too, save the transaction to this new file.")


def offline_options(chain_id_help: str) -> Callable[[F], F]:
    """Returns --chain-id and --decimals, which tell a command what it would ask a node."""
    chain_id = click.option("--chain-id", metavar="ID", help=chain_id_help)
    decimals = click.option(
        "--decimals",
        type=click.IntRange(0, MAX_DECIMALS),
        metavar="N",
        help="The coin's decimal places, as `status` shows them.",
    )
    return lambda function: chain_id(decimals(function))


@group()
def signers() -> None:
    """Show or change the keys that sign for an account.

    An account keeps its address, its coins and its history when its signers change.
    """


@signers.command(name="set")
@click.argument("signers", metavar="WHO...", nargs=-1, required=True)
@click.option("--need", type=int, metavar="N", help="How many of them must approve a payment.")
@options.sender("The account.")
@out_option
@options.expires_in
@options.timeout()
def set_signers(
    session: Session, sender: str, out: Path | None, expires_in: float, **change: Any
) -> None:
    """Replace an account's signers with 1 to 7 signing keys.

    The present signers must approve the change, and so must every new key. It is sent if this
    wallet has all those keys. Otherwise it is saved to --out, for the others to `approve`.

    \b
    Example:
      lull-wallet signers set ana ben cara --need 2 --from treasury --out change.tx
    """
    wallet = session.wallet(sender)
    try:
        made = wallet.set_signers(**change)
    except NeedsApprovals:
        if not out:
            raise
        save_for_approval(session, out, wallet.sign_signers(expires_in=expires_in, **change))
    fields = {"address": wallet.address, "need": made.need, "keys": made.keys, "sent": True}
    session.conclude(fields, ["Changed.", *signer_lines(session, wallet.address, made)])


@signers.command()
@options.who()
def show(session: Session, who: str) -> None:
    """List the keys that sign for an account, and how many must approve."""
    address, found = session.client.names.address(who), session.client.signers(who)
    signs_for = [each for each in session.client.signs_for(who) if each != address]
    session.show(
        {"address": address, "need": found.need, "keys": found.keys, "signs_for": signs_for},
        [*signer_lines(session, address, found), *signs_for_lines(session, who, signs_for)],
    )


@command()
@click.argument("file", type=FILE)
@click.option("--with", "name", metavar="KEY", required=True, help="The signing key that approves.")
@offline_options("The chain's id. With --decimals too, approving needs no node.")
@options.yes
@options.timeout()
def approve(
    session: Session,
    file: Path,
    name: str,
    chain_id: str | None,
    decimals: int | None,
    yes: bool,
    timeout: float,
) -> None:
    """Add your approval to a file from `sign` or `signers set`.

    It first shows what the file would do and who must still approve it, and asks. It sends
    nothing. Once the file has all its approvals, anyone can `submit` it. Officers may also each
    approve a copy of their own, since `submit` merges copies.

    With --chain-id and --decimals it asks no node, and says what it therefore could not check.

    \b
    Example:
      lull-wallet approve payment.tx --with ben
    """
    signed, wallet, offline_id = read_transaction(file), session.wallet(name), None
    if chain_id is not None and decimals is not None:
        offline_id = chain_id
        session.go_offline(decimals, parse_transaction(signed).sender)
    try:
        before = session.client.approvals(signed, timeout, chain_id=offline_id)
    except Unreachable as error:
        error.add_note("To approve with no node, give both --chain-id and --decimals.")
        raise
    progress, warnings = _progress(session, before)
    session.say(*_in_words(session, before), *progress, *warnings, *_unchecked(before))
    if not yes:
        confirm(f"Approve this with {name}?", "nothing was approved")
    approved = wallet.approve(signed, timeout, chain_id=chain_id, decimals=decimals)
    with writing(file):
        write_whole(file, approved, overwrite=True, private=False)
    after = session.client.approvals(approved, timeout, chain_id=offline_id)
    steps = [line for line in next_steps(session, after, file) if line not in warnings]
    session.show(_fields(after, file), [f"Approved {file}.", *steps])


def save_for_approval(
    session: Session, out: Path, signed: bytes, more: Mapping[str, object] = {}
) -> NoReturn:
    """Saves a transaction that others must approve, says who, and exits."""
    save_file(out, signed)
    found = session.client.approvals(signed)
    lines = [f"Nothing was sent. Signed into {out}", *next_steps(session, found, out)]
    session.show({**_fields(found, out), **more}, lines)
    raise click.exceptions.Exit


def next_steps(session: Session, found: Approvals, file: Path) -> list[str]:
    """Returns who has approved a file, and what to do with it next."""
    path = shlex.quote(str(file))
    if found.is_complete:
        step = f"It has all its approvals. Send it with: lull-wallet submit {path}"
    elif found.unchecked:
        step = f"Take it to a machine with a node. There, run: lull-wallet submit {path} --dry-run"
    else:
        step = f"Pass it on. Each of them runs: lull-wallet approve {path} --with KEY"
    progress, warnings = _progress(session, found)
    return [*progress, *warnings, step]


def signer_lines(session: Session, account: str, found: wire.Signers) -> list[str]:
    """Returns an account's signers as a title and a table."""
    keys = f"{found.need} of these {len(found.keys)} keys" if found.keys[1:] else "this key"
    names = session.key_names(found.keys, account)
    title = f"{session.name(account)} needs the approval of {keys}:"
    return [title, *_table(names), *_warnings(session, names, account)]


def approver_names(session: Session, tx: wire.Fields) -> str:
    """Returns the keys that have approved a transaction, unless only its account's own has."""
    names = session.key_names(tx.approvals, tx.sender) if tx.approvals else {}
    return in_a_list([name.text for name in names.values()])


def _table(names: Mapping[str, KeyName]) -> list[str]:
    return columns([("", key, name.text * (name.text != key)) for key, name in names.items()])


def _warnings(session: Session, signers: Mapping[str, KeyName], account: str) -> list[str]:
    replaced = [name.text for name in signers.values() if name.is_replaced]
    return [session.sentence(replaced_signer_warning((name,), account)) for name in replaced]


def signed_facts(session: Session, tx: wire.Fields) -> dict[str, object]:
    """Returns what was signed, by label. Addresses are in full, since a name can mislead."""
    return {
        "from": tx.sender,
        "to": tx.to or tx.payee or ", ".join(leg.to for leg in tx.legs or ()),
        "memo": tx.memo,
        "key": tx.key,
        "fence": tx.fence and f"{tx.fence.resource}:{tx.fence.token}",
        "lasts": tx.ttl_ms and exact_duration(tx.ttl_ms),
        "nonce": f"{tx.nonce}, of its {tx.nonce_owner}",
        "expires": session.time(tx.expires_ms),
        "hash": tx.hash,
    }


def base_units(tx: wire.Fields) -> dict[str, object]:
    """Returns the amount in base units, by label. With the wrong --decimals, only that is right."""
    return {"base units": f"{units:,}"} if (units := amount_of(tx)) else {}


def _in_words(session: Session, found: Approvals) -> list[str]:
    tx = found.transaction
    details = signed_facts(session, tx)
    if not found.unchecked:
        details["fee"] = session.coins(session.client.genesis.fee(KINDS.index(tx.kind)))
    else:
        details |= base_units(tx)
    lines = [f"A {tx.kind}: {session.order(tx)}" if tx.to else session.order(tx), *facts(details)]
    if tx.signers:
        lines.append("Only these keys would then control the account:")
        lines += _table(names := session.key_names(tx.signers.keys, tx.sender))
        lines += [
            f"Warning: {name.text} may have leaked. Ask its owner before you approve."
            for name in names.values()
            if name.is_replaced
        ]
    return lines


def _progress(session: Session, found: Approvals) -> tuple[list[str], list[str]]:
    """Returns who has approved and who still must, and a warning for each replaced key."""
    account = found.transaction.sender
    keys = [*found.approved, *found.candidates, *found.required, *found.stale]
    names = session.key_names(keys, account)

    def listed(keys: Sequence[str], last_word: str = "and") -> str:
        return in_a_list([names[key].text for key in keys], last_word)

    # A new key that is also a present signer counts for both, so it is named once.
    others = [key for key in found.candidates if key not in found.required]
    short = found.short - (len(found.candidates) - len(others))
    musts = [*found.required, *(others if short >= len(others) else ())]
    needed = [f"the approval of {listed(musts)}"] if musts else []
    if 0 < short < len(others):
        needed.append(f"{counted(short, 'more approval')}, from {listed(others, 'or')}")
    if found.stale and not needed:
        needed = [f"any signer to approve again, which drops {listed(found.stale)}"]
    details = {"approved by": listed(found.approved), "still needs": ", and ".join(needed)}
    # The keys that a change would bring in do not sign yet, and have their own warning.
    new = found.transaction.signers.keys if found.transaction.signers else ()
    present = {key: names[key] for key in (*found.approved, *found.candidates) if key not in new}
    return facts(details), _warnings(session, present, account)


def _unchecked(found: Approvals) -> list[str]:
    title = ["With no node, this wallet could not check:"] if found.unchecked else []
    return [*title, *(f"  - {each}" for each in found.unchecked)]


def _fields(found: Approvals, file: Path) -> dict[str, object]:
    extra = {"is_complete": found.is_complete, "file": str(file), "sent": False}
    return {**msgspec.to_builtins(found), **extra}
