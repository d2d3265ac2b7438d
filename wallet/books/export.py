"""Saves a running node's export: the whole chain, in the file that `lull-node verify` reads."""

from collections.abc import Callable
from contextlib import aclosing
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import cbor2
from msgspec import Struct

from chain.encoding import MAX_DEPTH, NO_TAGS, Bytes32, conform, decode
from chain.genesis import Genesis
from chain.identity import identity_of
from wallet.errors import Unreachable
from wallet.files import write_whole, writing
from wallet.remote.api import AsyncApi
from wallet.trust.validator import Validator

_COPY_BYTES = 2**20


class Export(Struct, frozen=True):
    """An export that was saved whole. `height` is that of its last block. Nothing is verified.

    `chain_id` is the full `CHAIN_ID.KEY` if the validator's key has been replaced.
    """

    chain_id: str
    height: int


async def save_export(
    api: AsyncApi, path: Path, validator_of: Callable[[Genesis], Validator]
) -> Export:
    """Streams the export to a new file, which appears only once all of it has arrived.

    Raises `NodeChanged` if it names another validator's key than the client trusts.
    """
    offload = api.transport.runtime.offload
    with writing(path), await offload(partial(_spool_for, path)) as spool:
        async with aclosing(api.export()) as pieces:
            async for piece in pieces:
                await offload(partial(spool.write, piece))
        if not (whole := await offload(partial(_whole_export, spool))):
            raise Unreachable(
                f"The export from {api.transport.url} was cut short, and not saved. Try again."
            )
        genesis, key, height = whole
        validator_of(genesis).check_claim(key)
        spool.seek(0)
        copied = iter(partial(spool.read, _COPY_BYTES), b"")
        await offload(partial(write_whole, path, copied, private=False))
    return Export(str(identity_of(genesis, key)), height)


def _spool_for(path: Path) -> IO[bytes]:
    """Returns a nameless file on the same disk. Raises before the download if `path` is taken."""
    if path.exists():
        raise FileExistsError
    return TemporaryFile(dir=path.absolute().parent)


def _whole_export(file: IO[bytes]) -> tuple[Genesis, bytes, int] | None:
    """Returns an export's genesis, validator and height, or None if it is not whole.

    It counts the blocks, because a proxy can make a stream that was cut look as if it had ended.
    """
    file.seek(0)
    decoder = cbor2.CBORDecoder(file, semantic_decoders=NO_TAGS, max_depth=MAX_DEPTH)
    try:
        _label, version, raw, height, rest = decoder.decode()
        for _ in range(height):
            decoder.decode()
        genesis = decode(raw, Genesis)
        return genesis, genesis.validator if version == 1 else conform(rest[0], Bytes32), height
    except (cbor2.CBORError, ValueError, TypeError, LookupError):
        return None
