"""Replaces a stored signing key with a new one, while its account keeps its address.

The new key is stored, and its phrase shown, before anything is signed. So a rotation that is killed
at any moment leaves a home that can still sign, with either the old key or the new.
"""

from collections.abc import Callable, Collection

from chain.address import parse_address
from chain.keys import PrivateKey
from chain.transaction import Signers
from wallet.errors import NeedsApprovals, NotAuthorized
from wallet.home.home import NewKey
from wallet.home.keystore import Keystore
from wallet.home.phrases import key_seed_of, new_phrase
from wallet.remote.deadline import DAY_SECONDS, Deadline
from wallet.send.authority import signers_in
from wallet.signers.approvals import Keys
from wallet.signers.changes import (
    change_of,
    change_signers,
    check_can_change,
    sign_for_approval,
    unlocked,
)
from wallet.trust.bound_chain import BoundChain


async def rotate(
    chain: BoundChain,
    keystore: Keystore,
    name: str,
    keys: Keys,
    *,
    ask_password: Callable[[], str],
    show: Callable[[NewKey], None],
    or_sign: bool,
    deadline: Deadline,
) -> bytes | None:
    """Rotates the stored key `name`. `keys` are the home's others, which may have to approve.

    If some other home must approve too, it raises `NeedsApprovals` before it changes anything, or
    with `or_sign` returns the bytes to approve.
    """
    address = keystore.address(name)
    account = parse_address(address)
    now = await deadline.retry(lambda: chain.briefing(address))
    phrase = new_phrase()
    new = PrivateKey(seed := key_seed_of(phrase))
    ours = {chain.names.key(each) for each in (name, *keystore.replaced_by(name))}
    present = signers_in(now, account)
    if ours.isdisjoint(present.keys):
        raise NotAuthorized(f"The key {name} no longer signs for {address}.")
    change = change_of(chain, account, _with_key_replaced(present, ours, new.public))
    try:
        check_can_change(chain, change, now, {*keys, new.public})
        is_alone = True
    except NeedsApprovals:
        if not or_sign:
            raise
        is_alone = False

    with deadline.paused():
        password = ask_password()
        old = keystore.unlock(name, password)
        keystore.rotate(name, seed, password)
        show(NewKey(name, address, phrase))
    keys = {**keys, **unlocked([new, old])}
    now = await deadline.retry(lambda: chain.briefing(address))  # The person took some time.
    if not is_alone:
        return await sign_for_approval(chain, change, keys, now, DAY_SECONDS)
    await change_signers(chain, change, keys, now, deadline)
    return None


def _with_key_replaced(present: Signers, ours: Collection[bytes], new: bytes) -> Signers:
    keys = sorted({*(key for key in present.keys if key not in ours), new})
    return Signers(min(present.need, len(keys)), tuple(keys))
