"""Changes an account's signers, and signs what several keys must approve."""

from collections.abc import Collection, Iterable
from functools import partial

from chain.address import format_address, parse_address
from chain.api import wire
from chain.keys import PrivateKey
from chain.outcome import Outcome
from chain.transaction import Body, Signers
from wallet.errors import BadInput, NeedsApprovals, OperationFailed, checking
from wallet.home.signer import Signer
from wallet.journal.records import ID_DIGITS
from wallet.orders.signing import sign_online
from wallet.remote.deadline import Deadline
from wallet.send.authority import not_a_signer, refusal_of, signers_in
from wallet.send.instruction import Instruction
from wallet.send.sending import perform
from wallet.signers.approvals import Keys
from wallet.signers.new_signers import check_none_is_replaced, gaining_keys
from wallet.trust.bound_chain import BoundChain

Who = str | PrivateKey


async def prepare_change(
    chain: BoundChain,
    account: bytes,
    signers: Iterable[Who],
    need: int | None,
    keys: Keys,
    now: wire.Briefing,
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
    private_keys = unlocked(at for at in given if isinstance(at, PrivateKey))
    gaining = gaining_keys(body, signers_in(now, account))
    if account in private_keys:  # No name is involved, so the caller means its first key back.
        gaining = [key for key in gaining if key != account]
    await check_none_is_replaced(chain, gaining, {*keys, *private_keys}, deadline)
    return body, {**keys, **private_keys}


def change_of(chain: BoundChain, account: bytes, body: Signers) -> Instruction:
    """Returns a change with an id of its own, since an account may get the same signers twice."""
    return Instruction(chain.runtime.unique_name()[-ID_DIGITS:], format_address(account), body)


def unlocked(keys: Iterable[PrivateKey]) -> Keys:
    """Returns keys that need no password."""
    return {key.public: partial(_as_it_is, key) for key in keys}


def _as_it_is(key: PrivateKey, purpose: str) -> PrivateKey:
    return key


async def change_signers(
    chain: BoundChain, change: Instruction, keys: Keys, now: wire.Briefing, deadline: Deadline
) -> None:
    """Makes a change of signers. Raises `NeedsApprovals` if `keys` are not enough."""
    check_can_change(chain, change, now, keys)
    signer = signer_for(chain, change, keys, now, "change an account's signers")
    await perform(chain, signer, change, deadline)


def check_can_change(
    chain: BoundChain, change: Instruction, now: wire.Briefing, keys: Collection[bytes]
) -> None:
    """Raises unless the account can pay the fee, and `keys` have every approval that it takes."""
    account, body = parse_address(change.sender), change.body
    name, signers = chain.names.name(change.sender), signers_in(now, account)
    if not _approvers(signers, body, keys):
        raise not_a_signer(chain, account, signers)
    if int(now.balance) < (fee := chain.genesis.fee(body.kind)):
        words = f"The signers were not changed: {name} lacks the fee of {chain.coins(fee):f}."
        raise OperationFailed(words, code=Outcome.FEE_UNAFFORDABLE)
    has_new_keys = all(key in keys for key in _new_keys(body))
    if refusal_of(chain, account, signers, keys) or not has_new_keys:
        raise NeedsApprovals(
            f"Nothing was sent. This change needs the approval of {signers.need} of {name}'s "
            "present signers, and of every new one. This wallet does not have all those keys."
        )


async def sign_for_approval(
    chain: BoundChain, instruction: Instruction, keys: Keys, now: wire.Briefing, expires_in: float
) -> bytes:
    """Returns a transaction with the approvals that `keys` can give, and sends nothing."""
    signer = signer_for(chain, instruction, keys, now, "sign for the others to approve")
    return await sign_online(chain, signer, instruction, now, expires_in)


def signer_for(
    chain: BoundChain, instruction: Instruction, keys: Keys, now: wire.Briefing, purpose: str
) -> Signer:
    """Unlocks the fewest of `keys` that give all the approvals which they can."""
    account = parse_address(instruction.sender)
    signers = signers_in(now, account)
    if not (approvers := _approvers(signers, instruction.body, keys)):
        raise not_a_signer(chain, account, signers)
    return Signer(account, *(keys[key](purpose) for key in approvers))


def _approvers(signers: Signers, body: Body, keys: Iterable[bytes]) -> list[bytes]:
    new = [key for key in keys if key in _new_keys(body)]
    present = [key for key in dict.fromkeys([*new, *keys]) if key in signers.keys]
    return [*dict.fromkeys([*present[: signers.need], *new])]


def _new_keys(body: Body) -> tuple[bytes, ...]:
    return body.keys if isinstance(body, Signers) else ()
