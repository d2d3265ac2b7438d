"""Changes an account's signers, and makes a change again after a restore has undone it."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from chain import wire
from chain.address import format_address, parse_address
from chain.encoding import Malformed
from chain.keys import PrivateKey
from chain.outcome import Outcome
from chain.transaction import Body, Signers, is_repeat, parse_transaction
from wallet.delivery import recorded
from wallet.delivery.authority import not_a_signer, refusal_of, signers_in, undone_changes
from wallet.delivery.endings import change_line, change_made_lines
from wallet.delivery.loop import perform
from wallet.delivery.payment import Payment, payment_for
from wallet.delivery.verdict import briefing_on
from wallet.errors import (
    BadInput,
    LullError,
    NeedsApprovals,
    NotAuthorized,
    NotKnownYet,
    OperationFailed,
    checking,
)
from wallet.files import write_whole
from wallet.journal.on_disk import using_home
from wallet.journal.records import FAILED
from wallet.keys.signer import Signer
from wallet.orders.approvals import Keys
from wallet.orders.signing import next_nonce, sign_online
from wallet.remote.deadline import DAY_SECONDS, Deadline
from wallet.trust.bound_chain import BoundChain

Who = str | PrivateKey


async def prepare_change(
    chain: BoundChain,
    account: bytes,
    signers: Iterable[Who],
    need: int | None,
    keys: Keys,
    deadline: Deadline,
) -> tuple[Signers, Keys]:
    """Returns the body of a change, and `keys` together with the private keys in `signers`."""
    if isinstance(signers, str) or not isinstance(signers, Iterable):
        raise BadInput("Give the signers as a list of names, addresses or private keys.")
    given = list(signers)
    publics = [chain.names.key(at) if not isinstance(at, PrivateKey) else at.public for at in given]
    if len(set(publics)) < len(publics):
        raise BadInput("The signers name one key twice.")
    if need is None and len(publics) > 1:
        raise BadInput("Say how many of the signers must approve.", code="need_missing")
    with checking("The signers"):
        body = Signers(1 if need is None else need, tuple(sorted(publics)))
    for at in given:
        if isinstance(at, str) and (successor := chain.names.successor(at)):
            now = await deadline.retry(lambda: chain.briefing(format_address(account)))
            if chain.names.key(at) not in signers_in(now, account).keys:
                raise NotAuthorized(
                    f"Nothing was signed. As a signer, {at} means a key that you have replaced, "
                    f"which may have leaked. For its present key, write {successor}."
                )
    return body, {**keys, **unlocked(at for at in given if isinstance(at, PrivateKey))}


def unlocked(keys: Iterable[PrivateKey]) -> Keys:
    """Returns keys that need no password."""
    return {key.public: partial(_as_it_is, key) for key in keys}


def _as_it_is(key: PrivateKey, purpose: str) -> PrivateKey:
    return key


async def change_signers(
    chain: BoundChain, account: bytes, body: Signers, keys: Keys, deadline: Deadline
) -> None:
    """Makes `body` an account's signers. Raises `NeedsApprovals` if `keys` are not enough."""
    now = await deadline.retry(lambda: chain.briefing(format_address(account)))
    check_can_change(chain, account, now, body, keys)
    signer = _signer_of(account, _approvers(signers_in(now, account), body, keys), keys)
    # Recorded first, so that a later restore is noticed even if this process is killed.
    await chain.journal.append_synced([change_line(chain.id, account, body, now.final_time_ms)])
    try:
        await perform(chain, signer, body, deadline)
    except LullError as error:
        if not isinstance(error, NotKnownYet):
            chain.journal.append([change_line(chain.id, account, body, 0, FAILED)])
        raise
    chain.journal.append(change_made_lines(chain.journal, account, body))


def check_can_change(
    chain: BoundChain, account: bytes, now: wire.Briefing, body: Signers, keys: Collection[bytes]
) -> None:
    """Raises unless the account can pay the fee, and `keys` have every approval that it takes."""
    name, signers = chain.names.name(format_address(account)), signers_in(now, account)
    if not _approvers(signers, body, keys):
        raise not_a_signer(chain, account, signers)
    if int(now.balance) < (fee := chain.genesis.fee(body.kind)):
        words = f"The signers were not changed: {name} lacks the fee of {chain.coins(fee):f}."
        raise OperationFailed(words, code=Outcome.FEE_UNAFFORDABLE)
    if refusal_of(chain, account, signers, keys) or not all(key in keys for key in body.keys):
        raise NeedsApprovals(
            f"Nothing was sent. This change needs the approval of {signers.need} of {name}'s "
            "present signers, and of every new one. This wallet does not have all those keys."
        )


async def sign_for_approval(
    chain: BoundChain, payment: Payment, keys: Keys, expires_in: float, deadline: Deadline
) -> bytes:
    """Returns a transaction with the approvals that `keys` can give, and sends nothing."""
    account, body = parse_address(payment.sender), payment.body
    signers = signers_in(await deadline.retry(lambda: chain.briefing(payment.sender)), account)
    if not (approvers := _approvers(signers, body, keys)):
        raise not_a_signer(chain, account, signers)
    signer = _signer_of(account, approvers, keys, "sign for the others to approve")
    return await sign_online(chain, signer, payment, None, expires_in, deadline)


async def redo_change(chain: BoundChain, account: bytes, keys: Keys, deadline: Deadline) -> None:
    """Makes an account's change of signers again, if a restore has undone one.

    If `keys` are not enough, it writes a file for the others, and raises `NeedsApprovals`. If a
    later change was undone too, it then raises `NotAuthorized`, since a person must decide on that.
    """
    address = format_address(account)
    if recorded.lost_changes(chain.journal.head(), address):
        now = await deadline.retry(lambda: chain.briefing(address))
        for change in undone_changes(chain, address, now):
            await _redo(chain, change, keys, deadline)


async def _redo(chain: BoundChain, change: Payment, keys: Keys, deadline: Deadline) -> None:
    if not isinstance(body := change.body, Signers):
        raise TypeError("Only a change of signers is made again here.")
    address, (_, time_ms) = change.sender, change.was_made
    undone = f"A restore has undone a change of {chain.names.name(address)}'s signers"
    if await deadline.retry(lambda: changes_since(chain, address, time_ms)):
        # The other change may be the newer one, and this one could bring a leaked key back.
        raise NotAuthorized(
            f"Nothing was sent. {undone}, and someone has changed them since. Check who they are "
            f"now. Then set them as they should be, or cancel {change.id} in the review queue.",
            code="signers_changed",
        )
    try:
        await change_signers(chain, parse_address(address), body, keys, deadline)
    except NeedsApprovals:
        path = await write_for_approval(chain, change, keys, deadline)
        raise NeedsApprovals(
            f"Nothing was sent. {undone}, and this wallet cannot make it again alone. Have the "
            f"others approve {path}, and then submit it.",
            code="signers_undone",
        ) from None


async def changes_since(chain: BoundChain, address: str, time_ms: int) -> list[wire.Signers | None]:
    """Returns the signers that an account has set after this time."""
    entries = chain.api.signer_changes(address)
    return [each.signers async for each in entries if each.time_ms > time_ms]


async def write_for_approval(
    chain: BoundChain, lost: Payment, keys: Keys, deadline: Deadline
) -> Path:
    """Signs something that a restore undid into a file in the home, and returns its path.

    A file that can still be submitted is kept, since others may have approved it by now.
    """
    path = chain.home / "approvals" / f"{lost.id}.tx"
    payment = payment_for(chain.id, parse_address(lost.sender), lost.body)
    now = await deadline.retry(lambda: briefing_on(chain, payment))
    with suppress(OSError, Malformed):
        kept = parse_transaction(path.read_bytes())
        is_live = kept.nonce == next_nonce(payment, now)[1] and kept.expires_ms > now.time_ms
        if is_live and is_repeat(kept.body, lost.body):
            return path
    signed = await sign_for_approval(chain, payment, keys, DAY_SECONDS, deadline)
    with using_home(chain.home):
        write_whole(path, signed, overwrite=True)
    return path


def _approvers(signers: Signers, body: Body, keys: Iterable[bytes]) -> list[bytes]:
    """Returns the fewest of `keys` that give all the approvals which they can."""
    new = [key for key in keys if isinstance(body, Signers) and key in body.keys]
    present = [key for key in dict.fromkeys([*new, *keys]) if key in signers.keys]
    return [*dict.fromkeys([*present[: signers.need], *new])]


def _signer_of(
    account: bytes, approvers: list[bytes], keys: Keys, purpose: str = "change an account's signers"
) -> Signer:
    return Signer(account, *(keys[key](purpose) for key in approvers))
