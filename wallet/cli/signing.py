"""`sign` and `submit`: one attempt, made by hand."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NoReturn

import click
import msgspec

from chain import described, dev_accounts, wire
from chain.address import format_address
from chain.amounts import MAX_DECIMALS
from chain.transaction import (
    MAX_TRANSACTION_BYTES,
    Transaction,
    Transfer,
    check_text,
    parse_transaction,
    sign_transaction,
)
from wallet.books.preview import Preview
from wallet.cli.advice import node_option
from wallet.cli.files import PATH, check_is_new, read_file, save_file
from wallet.cli.options import Seconds, timeout_option, with_session
from wallet.cli.order_options import order_options, with_order
from wallet.cli.output import facts
from wallet.cli.session import Session
from wallet.coins import to_coins, to_units
from wallet.errors import BadInput, NotKnownYet, checking
from wallet.journal import Journal
from wallet.keys.names import Names
from wallet.orders.direct import put_on_record, submit_once
from wallet.orders.preparing import Order, is_untidy, untidy_key
from wallet.remote.blocking import drive
from wallet.trust.receipts import parse_hash

DAY_SECONDS = 86_400


@click.command()
@click.argument("amount")
@order_options
@click.option("--out", type=PATH, metavar="FILE", required=True, help="A new file.")
@click.option("--expires-in", type=Seconds(), default=DAY_SECONDS, help="By default, a day.")
@click.option("--chain-id", metavar="HEX", help="With --nonce and --decimals, no node is needed.")
@click.option("--decimals", type=click.IntRange(0, MAX_DECIMALS), metavar="N")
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
    """Sign a payment into a file, and send nothing."""
    client, chain = session.client, parse_hash(chain_id) if chain_id else None
    runtime = client.core.runtime
    if chain and nonce is not None and decimals is not None:
        # A dev account holds coins only on a dev chain, so such a sender tells what this one is.
        is_dev = sender.lower() in dev_accounts.ALL_NAMES and sender not in client.keystore
        names, now_ms = Names(client.keystore, lambda: is_dev), time.time_ns() // 1_000_000
    else:
        session.connect(timeout)
        genesis = client.genesis
        if chain not in (None, genesis.chain_id) or decimals not in (None, genesis.decimals):
            raise BadInput("The node's chain has another id or other decimals than those given.")
        chain, decimals = genesis.chain_id, genesis.decimals
        names, now_ms = client.names, client.status().time_ms
        nonce = client.api.account(names.address(sender)).next_nonce if nonce is None else nonce
    with checking("The payment"):
        check_text("key", key := runtime.unique_name() if order.key is None else order.key)
        if is_untidy(key):
            raise untidy_key(key)
        to, units = names.recipient(order.to), to_units(order.amount, decimals)
        body = Transfer(to, units, order.memo, key, order.fence)
        purpose = f", to sign {to_coins(units, decimals):f} to {names.name(format_address(to))}"
        private = names.private_key(sender, partial(session.password, sender, purpose=purpose))
        signed = sign_transaction(private, chain, nonce, now_ms + round(expires_in * 1000), body)
    check_is_new(out)
    drive(put_on_record(Journal(client.home, chain, runtime), [signed], in_file=True))
    save_file(out, signed.raw)
    details = {
        "hash": signed.hash.hex(),
        "key": key,
        "nonce": nonce,
        "expires": session.time(signed.expires_ms),
    }
    session.show(described.decoded(signed), [f"Signed into {out}", *facts(details)])


@click.command()
@click.argument("files", type=PATH, nargs=-1, required=True)
@timeout_option()
@click.option("--no-wait", is_flag=True, help="Return once the node has accepted them.")
@click.option("--dry-run", is_flag=True, help="Show what they would do, and send nothing.")
@with_session
def submit(
    session: Session, files: Sequence[Path], timeout: float, no_wait: bool, dry_run: bool
) -> None:
    """Send signed files once, in order, and report on each."""
    if len(files) > wire.MAX_BATCH_TRANSACTIONS:
        raise BadInput(f"At most {wire.MAX_BATCH_TRANSACTIONS:,} files can be submitted at once.")
    transactions = [_read_transaction(path) for path in files]
    if dry_run:
        _show_previews(session, session.client.preview([each.raw for each in transactions]))
    submit_and_show(session, transactions, session.connect(timeout), wait=not no_wait)


def _show_previews(session: Session, previews: Sequence[Preview]) -> NoReturn:
    values, lines = [], ["Nothing was sent."]
    for each in previews:
        fields, is_this_chain = each.transaction, each.outcome != "wrong_chain"
        details = {
            "what": session.summary(fields) if is_this_chain else None,
            "from": fields.sender,
            "to": fields.to or fields.payee or ", ".join(leg.to for leg in fields.legs or ()),
            "fee": f"{each.fee:f}",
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
    session: Session, transactions: Sequence[Transaction], timeout: float, wait: bool
) -> None:
    chain = session.chain
    try:
        attempts = drive(submit_once(chain, transactions, chain.deadline(timeout), wait))
    except KeyboardInterrupt:
        asks = [f"  lull-wallet tx {each.hash.hex()} --wait" for each in transactions]
        raise NotKnownYet(
            "Not known yet: the command was interrupted. Find out with:", *asks
        ) from None
    values, lines, saved = [], [], session.client.saved
    node = node_option(chain.url, saved.url if saved else None)
    for told in attempts:
        fields = described.decoded(told.transaction)
        answer = msgspec.to_builtins(told.answer) or {}
        values.append({"hash": fields.hash, "key": fields.key, **answer, "detail": told.words})
        fee = session.coins(answer.get("fee"))
        details = {
            "what": session.summary(fields),
            "hash": fields.hash,
            "key": fields.key,
            "fee": fee,
        }
        lines += [told.words, *facts(details)]
        if told.verdict == "not_known_yet":
            lines.append(f"Find out with: lull-wallet tx {fields.hash} --wait{node}")
    verdicts = {told.verdict for told in attempts}
    # Doubt comes first, so that nothing which may yet pay is taken for a failure.
    exit_code = 3 if "not_known_yet" in verdicts else 1 if "failed" in verdicts else 0
    session.conclude(values[0] if len(values) == 1 else {"results": values}, lines, exit_code)


def _read_transaction(path: Path) -> Transaction:
    with checking(f"{path} is not a file from `lull-wallet sign`, and"):
        return parse_transaction(read_file(path, MAX_TRANSACTION_BYTES))
