"""Advice on what to type after an error. The library's own messages name no option."""

import ipaddress
import shlex
from contextlib import suppress

import click

from chain.outcome import FENCE_FAILURES
from chain.refunds import split_part
from wallet.errors import LullError, NodeChanged, NotKnownYet, NotPaid, OperationFailed
from wallet.remote.urls import DEFAULT_URL, split_url

_TOKEN = (
    "Give the access token with --token-file or LULL_TOKEN. "
    "`lull-wallet use --token-file FILE` saves it for later commands."
)
_ONLY_TRANSFERS = (
    "`lull-wallet sign` does that only for a single transfer. For anything else, use it to top up "
    "an account that has one signer, and work from that account."
)
_NEW_VALIDATOR = (
    "Only if the operator has given you a new id, run "
    "`lull-wallet use --chain-id CHAIN_ID.KEY{node}`."
)
_BY_TITLE = "followed by the column's title or number"
_FOR_AN_AMBIGUOUS_FILE = {
    "unsettled_decimal_mark": "Say which with --decimal-mark point or --decimal-mark comma.",
    "unsettled_recipient_column": f"Name the recipients with --to-column, {_BY_TITLE}.",
    "unsettled_amount_column": f"Name the amounts with --amount-column, {_BY_TITLE}.",
    "split_amount": (
        f"If no cell is split, say so with --amount-column, {_BY_TITLE}. "
        "--decimal-mark point rules out only a decimal comma, as in 12,50."
    ),
    "unsettled_sheet": "Say which with --sheet, followed by the sheet's name or number.",
    "not_text": "Or name its encoding with --encoding, such as cp1251.",
}
_BY_CODE = _FOR_AN_AMBIGUOUS_FILE | {
    "unauthorized": _TOKEN,
    "token_in_address": _TOKEN,
    "untrusted_certificate": "If it is your own certificate, give its file with --ca-file.",
    "damaged_pin": "To trust the node as it is now, run `lull-wallet audit --accept`.",
    "damaged_validator": "Run `lull-wallet use --chain-id CHAIN_ID.KEY` again.",
    "damaged_settings": "Run `lull-wallet use --forget`, and then `lull-wallet use URL` again.",
    "needs_approvals": "Use `lull-wallet sign ... --out FILE`, then `approve FILE`, then `submit`.",
    "need_missing": "Add --need N.",
    "contact_exists": "If the address has really changed, add --replace.",
    "unsettled_name_column": "Say which with --name-column and its title or number.",
    "unsettled_address_column": "Say which with --address-column and its title or number.",
    "key_in_use": "If you have its phrase, or accept losing the funds, add --force.",
    "paid_by_another_run": "If they are meant to be paid a second time, add --again.",
}


def advise(error: LullError, url: str = DEFAULT_URL, node: str = "") -> None:
    """Adds a note on what to type next, if that is known. `node` is the option for `url`."""
    for line in _advice(error, url, node):
        error.add_note(line)


def _advice(error: LullError, url: str, node: str) -> list[str]:
    key = shlex.quote(error.key or "")
    command = context.info_name if (context := click.get_current_context(silent=True)) else None
    if error.code == "other_validator":
        return [] if command in ("use", "verify") else [_NEW_VALIDATOR.format(node=node)]
    if isinstance(error, NodeChanged) or error.code in ("went_back", "forked", "other_chain"):
        accept = f"`lull-wallet audit --accept --node {url}`"
        return [f"If this was a deliberate restore or replacement, accept it with {accept}."]
    if error.code == "needs_approvals" and command in ("cancel", "set", "rotate"):
        return ["Add --out FILE, to save it for the others to approve."]
    if error.code == "needs_approvals" and command not in ("send", "refund"):
        return [] if command in ("settle", "return") else [_ONLY_TRANSFERS]
    if isinstance(error, NotKnownYet) and command in ("set", "rotate"):
        return ["Keep the old keys and the new. `lull-wallet signers show` says which now sign."]
    if error.code == "held":
        return []
    if isinstance(error, NotKnownYet) and command in ("settle", "refund", "return"):
        return ["It is safe to repeat this exact command, which will report how it ended."]
    if isinstance(error, NotKnownYet) and error.key:
        dashes = "-- " if error.key.startswith("-") else ""
        options = f"--from {error.sender}{node}"
        if not error.hash:
            return [f"To cancel it: lull-wallet review cancel --key={key} --from WHO"]
        return [
            f"Find out with: lull-wallet payment {options} {dashes}{key}",
            f"To send it again, add: --key={key}",
        ]
    if isinstance(error, NotKnownYet) and error.hash and error.code != "unknown":
        return [f"Find out with `lull-wallet tx {error.hash} --wait{node}`."]
    if isinstance(error, OperationFailed) and error.receipt:
        return [f"For more: lull-wallet explain {error.hash}"]
    if isinstance(error, NotPaid) and error.code in FENCE_FAILURES:
        return [f"Do not retry. See `lull-wallet explain {error.hash}`."]
    if isinstance(error, NotPaid) and error.code == "insufficient_funds" and command == "send":
        return ["To send the whole balance less the fee, use --all."]
    if error.code == "key_conflict" and command == "refund":
        return [f"Add --part {split_part(error.key or '')[1] + 1} for that."]
    if error.code == "repeated_payment":
        return [f"To finish that payment, add --key={key}. To pay a second time, add --again."]
    if error.code == "unreachable":
        start = "Start one with `lull-node start`, adding --dev for a dev chain"
        first = start if _is_on_this_machine(url) else "Check the URL and the network"
        return [f"{first}, or name another with --node."]
    if error.code in _FOR_AN_AMBIGUOUS_FILE and command == "replay":
        rerun = "Rerun `lull-wallet payout` with that option, and a replay will use it."
        return [_BY_CODE[error.code], rerun]
    return [_BY_CODE[error.code]] if error.code in _BY_CODE else []


def _is_on_this_machine(url: str) -> bool:
    host = split_url(url).host
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
