"""The commands `sign`, `submit` and `decode`, which handle one transaction by hand."""

from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import click
import msgspec

from chain import described
from chain.amounts import MAX_DECIMALS
from chain.proofs import MAX_PROOF_BYTES
from chain.transaction import parse_transaction
from wallet import NotKnownYet, Order, Preview
from wallet.cli.advice import node_option
from wallet.cli.files import PATH, check_is_new, read_file, read_transaction, save_file
from wallet.cli.options import expires_in_option, timeout_option, with_session
from wallet.cli.order_options import order_options, with_order
from wallet.cli.output import columns, facts
from wallet.cli.session import Session
from wallet.cli.signers import next_steps


@click.command()
@click.argument("amount")
@order_options
@click.option(
    "--out", type=PATH, metavar="FILE", required=True, help="Save the transaction to this new file."
)
@expires_in_option
@click.option(
    "--chain-id",
    metavar="HEX",
    help="The chain's id. With --nonce and --decimals too, signing needs no node.",
)
@click.option(
    "--decimals",
    type=click.IntRange(0, MAX_DECIMALS),
    metavar="N",
    help="The coin's decimal places, as `status` shows them.",
)
@timeout_option()
@with_session
@with_order
def sign(
    session: Session,
    order: Order,
    sender: str,
    nonce: int | None,
    out: Path,
    expires_in: float,
    chain_id: str | None,
    decimals: int | None,
    timeout: float,
) -> None:
    """Sign a payment of AMOUNT coins into a file, and send nothing.

    Anyone can send the file later, with `lull-wallet submit`. If the account needs several
    approvals, its other signers first add theirs with `lull-wallet approve`.

    \b
    Example:
      lull-wallet sign 5 --from alice --to bob --out payment.tx
    """
    check_is_new(out)
    raw = session.wallet(sender).sign(
        order.to,
        order.amount,
        nonce=nonce,
        memo=order.memo,
        key=order.key,
        fence=order.fence,
        expires_in=expires_in,
        chain_id=chain_id,
        decimals=decimals,
        timeout=timeout,
    )
    save_file(out, raw)
    fields = described.decoded(parse_transaction(raw))
    details = {
        "hash": fields.hash,
        "key": fields.key,
        "nonce": fields.nonce,
        "expires": session.time(fields.expires_ms),
    }
    steps = next_steps(session, session.client.approvals(raw), out) if fields.version == 2 else []
    session.show(fields, [f"Signed into {out}", *facts(details), *steps])


@click.command()
@click.argument("files", type=PATH, nargs=-1, required=True)
@timeout_option()
@click.option(
    "--no-wait",
    is_flag=True,
    help="Return once the node accepts them, without waiting for finality.",
)
@click.option("--dry-run", is_flag=True, help="Show what they would do, and send nothing.")
@with_session
def submit(
    session: Session, files: Sequence[Path], timeout: float, no_wait: bool, dry_run: bool
) -> None:
    """Send files from `lull-wallet sign`, in order, and report on each.

    Each file is sent once, exactly as it was signed.

    \b
    Example:
      lull-wallet submit payment.tx
    """
    signed = [read_transaction(path) for path in files]
    if dry_run:
        _show_previews(session, session.client.preview(signed))
    submit_and_show(session, signed, timeout, wait=not no_wait)


@click.command()
@click.argument("file", type=PATH)
@with_session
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


def _show_previews(session: Session, previews: Sequence[Preview]) -> NoReturn:
    values, lines = [], ["Nothing was sent."]
    for each in previews:
        fields, is_this_chain = each.transaction, each.outcome != "wrong_chain"
        details = {
            "what": session.summary(fields) if is_this_chain else None,
            "from": fields.sender,
            "to": fields.to or fields.payee or ", ".join(leg.to for leg in fields.legs or ()),
            "fee": f"{each.fee:f}",
            "approved by": ", ".join(map(session.client.names.key_name, fields.approvals or ())),
            "leaves": None if each.balance is None else f"{each.balance:f}",
            "key": fields.key,
            "fence": fields.fence and f"{fields.fence.resource}:{fields.fence.token}",
            "nonce": f"{fields.nonce}, of its {fields.nonce_owner}",
            "expires": session.time(fields.expires_ms),
            "hash": fields.hash,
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
    try:
        attempts = session.client.submit(signed, timeout=timeout, wait=wait)
    except KeyboardInterrupt:
        asks = [f"  lull-wallet tx {parse_transaction(raw).hash.hex()} --wait" for raw in signed]
        raise NotKnownYet(
            "Not known yet: the command was interrupted. Find out with:", *asks
        ) from None
    values, lines, saved = [], [], session.client.saved
    node = node_option(session.client.url, saved.url if saved else None)
    for attempt in attempts:
        fields = described.decoded(attempt.transaction)
        answer = msgspec.to_builtins(attempt.answer) or {}
        values.append({"hash": fields.hash, "key": fields.key, **answer, "detail": attempt.words})
        fee = session.coins(answer.get("fee"))
        details = {
            "what": session.summary(fields),
            "hash": fields.hash,
            "key": fields.key,
            "fee": fee,
        }
        lines += [attempt.words, *facts(details)]
        if attempt.verdict == "not_known_yet":
            lines.append(f"Find out with: lull-wallet tx {fields.hash} --wait{node}")
    verdicts = {attempt.verdict for attempt in attempts}
    # "Not known yet" outranks "failed", so that a script never retries what may still pay.
    exit_code = 3 if "not_known_yet" in verdicts else 1 if "failed" in verdicts else 0
    session.conclude(values[0] if len(values) == 1 else {"results": values}, lines, exit_code)
