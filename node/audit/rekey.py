"""Replaces the validator's key, and keeps the chain.

A block's hash does not cover its signature. So the same headers can be signed again, and the chain
id, the block hashes and all that refers to them stay as they are.
"""

import os

from chain.identity import Identity
from chain.keys import PrivateKey
from node.audit.maintenance import check_has_lost_nothing, prepare_store, verify_directory
from node.audit.replay import BrokenRule, Progress
from node.config import read_settings, with_environment
from node.errors import BadInput, NodeError
from node.store.chain_store import Store
from node.store.damage import Damaged
from node.store.directory import DataDirectory


async def rekey(
    directory: DataDirectory, progress: Progress, is_key_lost: bool = False
) -> Identity:
    """Signs every header with a new key, and returns the identity that verifiers need from now on.

    The caller must hold the directory's lock. The blocks are replayed first, so that the new key
    never vouches for a bad one. The swap of the store is the one step that changes the key: until
    then the new key's file is ignored, and from then on the old one's is.
    """
    check_has_lost_nothing(directory)
    with directory.reading(past_checksums=True) as store:
        _check_may_rekey(directory, store, is_key_lost)
        directory.adopt_new_key(store.validator)  # In case the last rekey was killed.
        chain_id = store.genesis.chain_id
    key = PrivateKey(seed := os.urandom(32))
    try:
        await prepare_store(directory, progress, sign_with=key)
    except (Damaged, BrokenRule):
        await verify_directory(directory, progress)  # Only every signature tells which it is.
        raise
    directory.prepare_key(seed)
    directory.replace_store()
    directory.adopt_new_key(key.public)
    return Identity(chain_id, key.public)


def _check_may_rekey(directory: DataDirectory, store: Store, is_key_lost: bool) -> None:
    if store.genesis.dev:
        raise BadInput("Wallets check no signature of a dev chain, so its key is never replaced.")
    if directory.has_had_mirror:
        raise NodeError(
            f"{directory.path} uses a mirror, which may hold newer payments, and whose other nodes "
            "would go on signing with the old key. Stop them all. Start this one once with "
            "--leave-mirror, stop it, remove the mirror's URL, and then run `rekey` again. If that "
            'mirror is gone for good, see "Leaving the mirror" in docs/mirror.md.'
        )
    if with_environment(read_settings(directory.settings_file)).mirror:
        raise NodeError(
            f"A mirror is set for {directory.path}. If the chain still uses it, first start once "
            f"with --leave-mirror. Then remove `mirror` from {directory.settings_file}, unset "
            "LULL_MIRROR, and run `rekey` again."
        )
    try:
        directory.validator_key(store.validator)
    except NodeError as error:
        # The old directory of a node that has moved has no key, and lacks the later payments.
        if not is_key_lost:
            raise NodeError(
                f"{error} If the key is lost, and this is the newest copy of the chain, add "
                "--lost-key."
            ) from None
