"""The commands `sign`, `submit` and `decode`, which handle one transaction by hand."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import click
import msgspec

from chain.address import looks_like_address
from chain.amounts import MAX_DECIMALS
from chain.api import described
from chain.proofs.receipts import MAX_PROOF_BYTES
from chain.transaction import parse_transaction
from wallet import NotKnownYet, Preview
from wallet.cli import options
from wallet.cli.command import FILE, command
from wallet.cli.files import read_file, read_transaction, save_file
from wallet.cli.output import columns, facts, note
from wallet.cli.session import Session
from wallet.cli.signers import approver_names, base_units, next_steps, offline_options, signed_facts
from wallet.coins import to_units
from wallet.errors import BadInput, LullError

T = TypeVar("T")


@command()
@click.argument("amount")
@options.sender()
@options.to
@options.memo
@options.key
@options.fence
@options.nonce
@options.out("Save the transaction to this new file.", required=True)
@options.expires_in
@offline_options("The chain's id. With --nonce and --decimals too, signing needs no node.")
@options.timeout()
def sign(session: Session, amount: str, to: str, sender: str, out: Path, **terms: Any) -> None:
    """Sign a payment of AMOUNT coins into a file, and send nothing.

    Anyone can send the file later, with `lull-wallet submit`. If the account needs several
    approvals, its other signers first add theirs with `lull-wallet approve`.

    \b
    Example:
      lull-wallet sign 5 --from alice --to bob --out payment.tx
    """
    check_without_a_node(session, amount, to)
    save_file(out, raw := session.wallet(sender).sign(to, amount, **terms))
    fields = described.decoded(parse_transaction(raw))
    steps = next_steps(session, session.client.approvals(raw), out) if fields.version == 2 else []
    units = {} if session.client.core.known_chain else base_units(fields)
    details = facts({"amount": amount, **units, **signed_facts(session, fields)})
    session.show(fields, [f"Signed into {out}", *details, *steps])
    if session.client.core.known_chain and (key := terms["key"]):  # Offline, it asks no node.
        with suppress(LullError):
            if taken := session.client.api.effects(fields.sender, [key]).get(key):
                note(f"Warning: this file can pay nothing, since {taken.hash} has used its key.")


def check_without_a_node(session: Session, amount: str | None, to: str) -> None:
    """Raises `BadInput` for an amount or an address that no chain would take."""
    if amount is not None:
        to_units(amount, decimals=min(MAX_DECIMALS, len(amount.partition(".")[2].rstrip("0"))))
    if looks_like_address(to):
        session.client.names.public(to)


@command()
@click.argument("files", type=FILE, nargs=-1, required=True)
@options.timeout()
@options.no_wait("them")
@click.option("--dry-run", is_flag=True, help="Show what they would do, and send nothing.")
def submit(
    session: Session, files: Sequence[Path], timeout: float, wait: bool, dry_run: bool
) -> None:
    """Send files from `lull-wallet sign`, in order, and report on each.

    Each file is sent once, exactly as it was signed. But copies of one file, which different
    officers have approved, are merged and sent as one.

    \b
    Example:
      lull-wallet submit payment.tx
      lull-wallet submit from-ana.tx from-ben.tx
    """
    signed = [read_transaction(path) for path in files]
    if dry_run:
        _show_previews(session, session.client.preview(signed))
    submit_and_show(session, signed, timeout, wait)


@command()
@click.argument("file", type=FILE)
def decode(session: Session, file: Path) -> None:
    """Show each field of a signed file or a receipt, with its bytes.

    It needs no node. Amounts are in base units, and the bytes are CBOR in hex. The exit code is 1
    if a signature or a proof in the file does not hold.
    """
    from wallet import decode

    found = decode(data := read_file(file, MAX_PROOF_BYTES))
    verdicts = {
        name: "holds" if holds else "DOES NOT HOLD" for name, holds in found.signatures.items()
    }
    rows = [
        ("", each.name, verdicts.get(each.name, each.value), each.cbor) for each in found.fields
    ]
    lines = [
        f"A {found.kind} of {len(data):,} bytes",
        *facts({"hash": found.hash, "chain id": found.chain_id}),
        "",
        *columns([("", "field", "value", "bytes"), *rows]),
        "",
        f"It is not valid: {found.fault}." if found.fault else "Every signature holds.",
    ]
    if found.kind == "receipt" and not found.fault:
        lines.append(
            "Anyone can make up a chain, so `verify` it against a chain id that you trust."
        )
    session.conclude(found, lines, 1 if found.fault else 0)


def _each_once(results: Sequence[T]) -> list[T]:
    """Returns the results without repeats, since copies that were merged share one."""
    return [*{id(each): each for each in results}.values()]


def _show_previews(session: Session, previews: Sequence[Preview]) -> NoReturn:
    values, lines = [], ["Nothing was sent."]
    for each in _each_once(previews):
        fields, is_this_chain = each.transaction, each.outcome != "wrong_chain"
        details = {
            "what": session.summary(fields) if is_this_chain else None,
            **signed_facts(session, fields),
            "fee": f"{each.fee:f}",
            "approved by": approver_names(session, fields) if is_this_chain else None,
            "leaves": None if each.balance is None else f"{each.balance:f}",
        }
        verdict = (
            "It would succeed." if each.outcome == "ok" else f"It would fail ({each.outcome})."
        )
        lines += [verdict, *facts(details)]
        values.append({**msgspec.to_builtins(fields), "would_be": each.outcome})
    exit_code = int(any(each.outcome != "ok" for each in previews))
    session.conclude(values[0] if len(values) == 1 else {"results": values}, lines, exit_code)


def submit_and_show(
    session: Session, signed: Sequence[bytes], timeout: float, wait: bool
) -> NoReturn:
    def look_up(transaction_hash: str) -> str:
        return f"lull-wallet tx {transaction_hash} --wait{session.node_option}"

    try:
        attempts = session.client.submit(signed, timeout=timeout, wait=wait)
    except KeyboardInterrupt:
        asks = [f"  {look_up(parse_transaction(raw).hash.hex())}" for raw in signed]
        raise NotKnownYet(
            "Not known yet: the command was interrupted. Find out with:", *asks
        ) from None
    values, lines = [], []
    for attempt in _each_once(attempts):
        fields = described.decoded(attempt.transaction)
        answer = msgspec.to_builtins(attempt.answer) or {}
        values.append({"hash": fields.hash, "key": fields.key, **answer, "detail": attempt.words})
        details = {"what": session.summary(fields), "hash": fields.hash, "key": fields.key}
        details["fee"] = session.coins(answer.get("fee"))
        if len(fields.approvals or ()) > 1:
            details["approved by"] = approver_names(session, fields)
        lines += [attempt.words, *facts(details)]
        if attempt.verdict == "not_known_yet":
            lines.append(f"Find out with: {look_up(fields.hash)}")
    exit_code = _exit_code({attempt.verdict for attempt in attempts})
    session.conclude(values[0] if len(values) == 1 else {"results": values}, lines, exit_code)


def _exit_code(verdicts: set[str]) -> int:
    if verdicts == {"not_allowed"}:
        return BadInput.exit_code  # The access token is wrong, and the node took nothing.
    # "Not known yet" outranks "failed", so that a script never retries what may still pay.
    if verdicts & {"not_known_yet", "not_allowed"}:
        return NotKnownYet.exit_code
    return 1 if "failed" in verdicts else 0
