"""Saves a running node's export: the whole chain, in the file that `lull-node verify` reads."""

from contextlib import aclosing
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import cbor2
from msgspec import Struct

from chain.encoding import MAX_DEPTH, NO_TAGS, decode
from chain.genesis import Genesis
from wallet.errors import Unreachable
from wallet.files import write_whole, writing
from wallet.remote.api import AsyncApi

_COPY_BYTES = 2**20


class Export(Struct, frozen=True):
    """An export that was saved whole. `height` is that of its last block. Nothing is verified."""

    chain_id: str
    height: int


async def save_export(api: AsyncApi, path: Path) -> Export:
    """Streams the export to a new file, which appears only once all of it has arrived."""
    offload = api.transport.runtime.offload
    with writing(path), await offload(partial(_spool_for, path)) as spool:
        async with aclosing(api.export()) as pieces:
            async for piece in pieces:
                await offload(partial(spool.write, piece))
        if not (export := await offload(partial(_whole_export, spool))):
            raise Unreachable(
                f"The export from {api.transport.url} was cut short, and not saved. Try again."
            )
        spool.seek(0)
        copied = iter(partial(spool.read, _COPY_BYTES), b"")
        await offload(partial(write_whole, path, copied, private=False))
    return export


def _spool_for(path: Path) -> IO[bytes]:
    """Returns a nameless file on the same disk. Raises before the download if `path` is taken."""
    if path.exists():
        raise FileExistsError
    return TemporaryFile(dir=path.absolute().parent)


def _whole_export(file: IO[bytes]) -> Export | None:
    """Counts the blocks, because a proxy can make a stream that was cut look as if it had ended."""
    file.seek(0)
    decoder = cbor2.CBORDecoder(file, semantic_decoders=NO_TAGS, max_depth=MAX_DEPTH)
    try:
        _label, _version, genesis, height, _openings = decoder.decode()
        for _ in range(height):
            decoder.decode()
        return Export(decode(genesis, Genesis).chain_id.hex(), height)
    except (cbor2.CBORError, ValueError, TypeError):
        return None
