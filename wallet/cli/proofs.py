"""The commands `receipt`, `verify`, `audit` and `export`, which save and check proofs."""

import shlex
from pathlib import Path

import click

from chain.amounts import format_coins
from chain.api import described, wire
from chain.api.described import format_place
from chain.moves import payments_of
from chain.outcome import Outcome, in_plain_words
from chain.proofs.receipts import MAX_PROOF_BYTES
from wallet import CheckFailed, Losses, open_receipt, verify_receipt
from wallet.cli import options
from wallet.cli.command import FILE, command
from wallet.cli.files import read_file, save_file
from wallet.cli.output import facts
from wallet.cli.restores import loss_lines, undone_signer_lines
from wallet.cli.session import Session
from wallet.home.names import Names
from wallet.home.wording import order_in_words


@command()
@click.argument("transaction_hash", metavar="HASH")
@click.option("--out", type=FILE, required=True, help="Save the receipt to this file.")
@options.timeout()
def receipt(session: Session, transaction_hash: str, out: Path, timeout: float) -> None:
    """Save a receipt that proves a transaction's outcome.

    HASH is the transaction's hash, or its first 12 or more digits. Anyone can check the receipt
    with `lull-wallet verify`, without a node.
    """
    data = session.client.receipt_file(transaction_hash, timeout)
    proved = open_receipt(data, chain_id := session.client.full_chain_id())
    wanted = proved.transaction.hash.hex()
    save_file(out, data)
    session.show(
        {"hash": wanted, "outcome": proved.outcome, "chain_id": chain_id, "file": str(out)},
        [
            f"Saved {out} ({len(data):,} bytes). It proves the outcome {proved.outcome}.",
            f"Check it with: lull-wallet verify {shlex.quote(str(out))} --chain-id {chain_id}",
        ],
    )


@command()
@click.argument("file", type=FILE)
@click.option(
    "--chain-id",
    metavar="HEX",
    required=True,
    help="The chain's id. Get it from a source that you trust, not from the receipt. "
    "If the validator's key has been replaced, give CHAIN_ID.KEY, unless `use` has saved that.",
)
@options.expected_to
@options.expected_amount
def verify(session: Session, file: Path, chain_id: str, to: str | None, amount: str | None) -> None:
    """Check a receipt from `lull-wallet receipt`, without a node.

    The exit code is 0 only if FILE is a valid receipt and its transaction succeeded. A receipt for
    a hold, or for a hold that was settled for 0, gives exit code 1, because nobody was paid.

    \b
    Example:
      lull-wallet verify rent.receipt --chain-id HEX --to bob --amount 12.50
    """
    chain_id = session.client.full_chain_id(chain_id)
    proved = open_receipt(data := read_file(file, MAX_PROOF_BYTES), chain_id)
    genesis, header = proved.genesis, proved.block.header
    fields, is_good = described.decoded(proved.transaction), proved.outcome is Outcome.OK

    def coins(units: str | int) -> str:
        return format_coins(int(units), genesis.decimals)

    payments = payments_of(proved.transaction) if is_good else ()
    legs = [wire.Leg(to=format_place(each.target), amount=str(each.amount)) for each in payments]
    payer = format_place(payments[0].source) if payments else None
    if not is_good:
        verdict = f"NOT A PAYMENT: this receipt proves a failure. {in_plain_words(proved.outcome)}"
    elif payer:
        paid = ", ".join(f"{coins(leg.amount)} to {leg.to}" for leg in legs)
        verdict = f"Valid: {payer} paid {paid}."
    elif fields.held or fields.taken:
        is_good = False
        verdict = f"NOT A PAYMENT: this receipt proves only {order_in_words(fields, coins, str)}."
    else:
        kind = "change of signers" if fields.signers else fields.kind
        verdict = f"Valid, and not a payment: it proves a successful {kind}."
    if is_good and (to, amount) != (None, None):
        payee = to and Names(session.client.keystore, lambda: bool(genesis.dev)).address(to)
        try:
            verify_receipt(data, chain_id, to=payee, amount=amount)
        except CheckFailed as error:
            verdict, is_good = f"NOT THAT PAYMENT. {error}", False
    details = {
        "chain": f"{genesis.name}{' (a dev chain, with free coins)' if genesis.dev else ''}",
        "from": payer or fields.sender,
        "to": fields.to,
        "amount": fields.amount and coins(fields.amount),
        "fee": coins(proved.fee),
        "memo": fields.memo,
        "key": fields.key,
        "resource": fields.resource,
        "signers": fields.signers and f"{fields.signers.need} of {', '.join(fields.signers.keys)}",
        "approved by": ", ".join(fields.approvals or ()),
        "time": session.time(header.time_ms),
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
        "payer": payer,
        "paid": legs,
    }
    session.conclude(value, [verdict, *facts(details)], 0 if is_good else 1)


@command()
@click.option(
    "--accept",
    is_flag=True,
    help="Trust the node as it is now, after a deliberate restore or replacement.",
)
def audit(session: Session, accept: bool) -> None:
    """Check that the node has not rewritten its history.

    The wallet keeps the newest signed checkpoint that it has verified, which is called its pin.
    This command checks that the node's chain extends the pin, and then moves the pin forward.
    """
    losses = session.client.accept() if accept else Losses([], [])
    pin = session.client.audit()
    chain_id = session.client.full_chain_id()
    verdict = (
        "Accepted the node as it is now." if accept else "The node contradicts nothing pinned."
    )
    if not pin:
        unpinned = "A dev chain is not pinned."
        words = f"{verdict} {unpinned}" if accept else unpinned
        session.show({"chain_id": chain_id, "pinned": False}, [words])
        return
    session.show(
        {
            "chain_id": chain_id,
            "pinned": True,
            "size": pin.size,
            "checkpoint": pin.note,
            "was_restored": losses.was_restored,
            "lost": losses.queued,
            "may_have_paid": losses.may_have_paid,
            "may_be_incomplete": bool(
                losses.predates_journal or losses.damaged_lines or losses.unread_accounts
            ),
            "unread_accounts": losses.unread_accounts,
            "overtaken": [each for _, each in losses.overtaken],
            "damaged_lines": losses.damaged_lines,
        },
        [
            *undone_signer_lines(session, losses),
            verdict,
            *facts({"chain id": chain_id, "pinned to": f"final height {pin.size - 1}"}),
            *loss_lines(session, losses),
        ],
    )


@command()
@options.out("The file to create.", required=True)
def export(session: Session, out: Path) -> None:
    """Save the whole chain to a file, for an auditor.

    The file holds every block, and no secret. `lull-node verify FILE` checks it with no node, and
    `lull-node catch-up` can add its newest blocks to a backup.
    """
    saved = session.client.export(out)
    session.show(
        {"chain_id": saved.chain_id, "height": saved.height, "file": str(out)},
        [
            f"Exported the blocks to height {saved.height}, into {out}.",
            f"Check it with: lull-node verify {shlex.quote(str(out))} --chain-id {saved.chain_id}",
        ],
    )
