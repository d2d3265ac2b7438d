"""`receipt`, `verify` and `audit`."""

import shlex
from pathlib import Path

import click
from msgspec.structs import replace

from chain import wire
from chain.amounts import format_coins
from chain.display import counted, format_time
from chain.outcome import Outcome, in_plain_words
from chain.proofs import MAX_PROOF_BYTES
from wallet.cli.items import describe
from wallet.cli.output import facts
from wallet.cli.session import PATH, Session, read_file, save_file, timeout_option, with_session
from wallet.delivery.restores import Losses
from wallet.delivery.review import item_of
from wallet.errors import CheckFailed
from wallet.remote.blocking import drive
from wallet.trust.proving import Claim, prove
from wallet.trust.receipts import open_receipt, parse_hash


@click.command()
@click.argument("transaction_hash", metavar="HASH")
@click.option("--out", type=PATH, metavar="FILE", required=True, help="A new file.")
@timeout_option()
@with_session
def receipt(session: Session, transaction_hash: str, out: Path, timeout: float) -> None:
    """Save a proof that anyone can check without the node."""
    wanted, chain_id = parse_hash(transaction_hash), session.client.genesis.chain_id.hex()
    told = session.client.wait(wanted.hex(), timeout)
    data = session.client.api.receipt_file(wanted.hex())
    proved = open_receipt(data, chain_id)
    if proved.transaction.hash != wanted:
        raise CheckFailed("The node gave the receipt of another transaction.")
    header = proved.block.header
    shown = replace(told, outcome=proved.outcome, height=header.height, time_ms=header.time_ms)
    drive(prove(session.chain, [Claim(shown, proved.transaction.raw)]))
    save_file(out, data)
    session.show(
        {"hash": wanted.hex(), "outcome": proved.outcome, "chain_id": chain_id, "file": str(out)},
        [
            f"Saved {out} ({len(data):,} bytes). It proves the outcome {proved.outcome}.",
            f"Check it with: lull-wallet verify {shlex.quote(str(out))} --chain-id {chain_id}",
        ],
    )


@click.command()
@click.argument("file", type=PATH)
@click.option("--chain-id", metavar="HEX", required=True, help="From a source that you trust.")
@with_session
def verify(session: Session, file: Path, chain_id: str) -> None:
    """Check a receipt, with no node. Exit 0 only if it is valid and its outcome is ok."""
    proved = open_receipt(read_file(file, MAX_PROOF_BYTES), chain_id)
    genesis, header = proved.genesis, proved.block.header
    fields = wire.decoded(proved.transaction)
    amount = fields.amount and format_coins(int(fields.amount), genesis.decimals)
    if proved.outcome is not Outcome.OK:
        verdict = f"NOT A PAYMENT: this receipt proves a failure. {in_plain_words(proved.outcome)}"
    elif amount:
        verdict = f"Valid: {fields.sender} paid {amount} to {fields.to}."
    else:
        verdict = f"Valid, and not a payment: it proves a successful {fields.kind}."
    details = {
        "chain": f"{genesis.name}{' (a dev chain, with free coins)' if genesis.dev else ''}",
        "from": fields.sender,
        "to": fields.to,
        "amount": amount,
        "fee": format_coins(proved.fee, genesis.decimals),
        "memo": fields.memo,
        "key": fields.key,
        "resource": fields.resource,
        "time": format_time(header.time_ms),
        "block": header.height,
        "outcome": proved.outcome,
        "hash": fields.hash,
    }
    value = {
        "hash": fields.hash,
        "chain_id": header.chain_id.hex(),
        "decimals": genesis.decimals,
        "height": header.height,
        "time_ms": header.time_ms,
        "outcome": proved.outcome,
        "fee": str(proved.fee),
        "transaction": fields,
    }
    session.conclude(value, [verdict, *facts(details)], 0 if proved.outcome is Outcome.OK else 1)


@click.command()
@click.option("--accept", is_flag=True, help="Trust the node as it is now, after a restore.")
@with_session
def audit(session: Session, accept: bool) -> None:
    """Check the node against what it showed before, and move the pin."""
    losses = session.client.accept() if accept else Losses([], [])
    pin = session.client.audit()
    chain_id = session.client.genesis.chain_id.hex()
    if not pin:
        session.show({"chain_id": chain_id, "pinned": False}, ["A dev chain is not pinned."])
        return
    lost = [*map(item_of, losses.queued)]
    verdict = (
        "Accepted the node as it is now." if accept else "The node contradicts nothing pinned."
    )
    session.show(
        {
            "chain_id": chain_id,
            "pinned": True,
            "size": pin.size,
            "checkpoint": pin.note,
            "lost": lost,
            "overtaken": [each for _, each in losses.overtaken],
            "damaged_lines": losses.damaged_lines,
        },
        [
            verdict,
            *facts({"chain id": chain_id, "pinned to": f"final height {pin.size - 1}"}),
            *_loss_lines(session, losses),
        ],
    )


def _loss_lines(session: Session, losses: Losses) -> list[str]:
    lines = []
    if items := [*map(item_of, losses.queued)]:
        lines += [f"The ledger has lost {counted(len(items), 'thing')} that this wallet had done:"]
        lines += [f"  {each.id}  {describe(session, each)}  (key {each.key})" for each in items]
        lines += [
            "They are in the review queue. `lull-wallet review replay --lost` makes them again. "
            "Do that before any other machine pays, since it knows of no cancellation."
        ]
    for errand, effect in losses.overtaken:
        was = describe(session, item_of(errand))
        lines += [f"The key {effect.key} was {was}, and is now {effect.state} by {effect.hash}."]
    if losses.damaged_lines:
        damage = counted(losses.damaged_lines, "damaged line")
        lines += [f"This wallet's record of what it paid has {damage}, so more may have been lost."]
    return lines
