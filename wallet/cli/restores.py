"""Messages about what the ledger lacks of this home's work, as after a restore from a backup."""

import shlex
from collections.abc import Sequence
from contextlib import suppress

from chain.text.display import counted
from wallet import Losses, LullError, ReviewItem
from wallet.cli.session import Session


def loss_lines(session: Session, losses: Losses) -> list[str]:
    lines = []
    if lost := [each for each in losses.queued if not (each.is_owed or each.signers)]:
        lines += [
            f"The ledger has lost {counted(len(lost), 'thing')} that this wallet had done:",
            *_listed(session, lost),
            "They are in the review queue, and `lull-wallet review replay --lost` makes them "
            "again.",
        ]
    if any(each.kind == "cancel" for each in lost):
        lines += [
            "Run that before you pay from any other machine. The restore undid your cancellations, "
            "so those payments could go through."
        ]
    if owed := [each for each in losses.queued if each.is_owed]:
        lines += [
            "These holds have ended since, so their payers owe what had been taken from them:",
            *_listed(session, owed),
        ]
    lines += _doubt_lines(session, losses)
    for payment, effect in losses.overtaken:
        was = session.order(payment)
        lines += [f"The key {effect.key} was {was}, and is now {effect.state} by {effect.hash}."]
    if losses.damaged_lines:
        lines += ["This wallet's record of what it paid is damaged, so more may have been lost."]
    if losses.unread_accounts:
        lines += [
            "This list leaves out the accounts that your access token cannot read: "
            f"{', '.join(map(session.name, losses.unread_accounts))}. To check what this home did "
            "for them, run this again with a token that lists them."
        ]
    if losses.predates_journal:
        lines += [
            "This list may be incomplete. The ledger has lost blocks from before this home was "
            "upgraded. If Lull 0.1.0 paid in those, it kept no record, so check your own."
        ]
    return lines + refilled_key_lines(session, [*losses.queued, *losses.may_have_paid])


def undone_signer_lines(session: Session, losses: Losses) -> list[str]:
    """Returns a warning for the changes of signers that a restore has undone, if there are any."""
    if not (changes := [each for each in losses.queued if each.signers]):
        return []
    return [
        "WARNING: the restore has undone these changes of signers. The keys that they replaced can "
        "sign again, even if they have leaked:",
        *(f"  {each.id}  {session.order(each)}" for each in changes),
        "Run `lull-wallet review replay --lost` now. This wallet pays nothing from such an account "
        "until its change is made again, or dropped with `review drop ID`.",
    ]


def _doubt_lines(session: Session, losses: Losses) -> list[str]:
    """Returns the lines on whatever may have been made. They claim no restore without evidence."""
    when = "before the restore" if losses.was_restored else "without this wallet's knowledge"
    payments = [each for each in losses.may_have_paid if each.kind not in ("cancel", "signers")]
    cancels = [each for each in losses.may_have_paid if each.kind == "cancel"]
    changes = [each for each in losses.may_have_paid if each.signers]
    lines = []
    if payments:
        lines += [
            f"{counted(len(payments), 'payment')} may have paid {when}:",
            *_listed(session, payments),
            "This wallet cannot tell. Use `review replay ID` or `review cancel ID`.",
        ]
    if cancels:
        lines += [
            f"{counted(len(cancels), 'cancel')} may have been made {when}:",
            *_listed(session, cancels),
            "This wallet does not pay such a key until you run `review replay ID` or "
            "`review drop ID`.",
        ]
    if changes:
        lines += [
            f"WARNING: these changes of signers may have been made {when}. The ledger lacks them, "
            "so the keys that they would replace can sign, even if those have leaked:",
            *(f"  {each.id}  {session.order(each)}" for each in changes),
            "This wallet pays nothing from such an account until you run `review replay ID` or "
            "`review drop ID`.",
        ]
    return lines


def refilled_key_lines(session: Session, lost: Sequence[ReviewItem]) -> list[str]:
    """Returns a warning for each signing key that has coins again after a lost `send --all`.

    The key may have been emptied because it had leaked.
    """
    lines = []
    for sender, item in {each.sender: each for each in lost if each.is_all}.items():
        with suppress(LullError):
            if balance := session.client.balance(sender):
                name, to = session.name(sender), shlex.quote(session.name(item.to))
                lines.append(
                    f"{name} had been emptied with `send --all`, and holds coins again: "
                    f"{balance:f}. If a replay does not move them all, or the key has leaked, run: "
                    f"lull-wallet send --all --from {shlex.quote(name)} --to {to}"
                )
    return lines


def _listed(session: Session, items: Sequence[ReviewItem]) -> list[str]:
    return [f"  {each.id}  {session.order(each)}  (key {each.key})" for each in items]
