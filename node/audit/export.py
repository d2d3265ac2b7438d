"""This module writes and reads an export, which is a whole chain in one file with no secret in it.

The file is a sequence of CBOR items: a preface, and then one item for each block.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import cbor2

from chain.block import Block, Entry, parse_header, with_entries
from chain.encoding import MAX_DEPTH, NO_TAGS, Bytes32, Record, Uint, conform, decode, encode
from chain.genesis import Genesis
from chain.outcome import Outcome
from chain.tip import BadBlock
from chain.transaction import parse_transaction
from node.audit.replay import Transcript
from node.errors import NodeError

LABEL = "lull export"
FORMAT_VERSION = 1


class _Preface(Record, frozen=True):
    label: str
    version: Uint
    genesis: bytes
    tip_height: Uint  # This reveals a file that was cut short between two blocks.
    openings: list[tuple[Bytes32, Uint]]


class _Item(Record, frozen=True):
    header: bytes
    signature: bytes
    entries: list[tuple[bytes, str]]


def save_export(transcript: Transcript, path: Path) -> None:
    """Writes an export to a new file and syncs it. A failure leaves no file behind."""
    with path.open("xb") as file:
        try:
            write_export(transcript, file)
            file.flush()
            os.fsync(file.fileno())
        except BaseException:
            path.unlink()
            raise


def write_export(transcript: Transcript, file: IO[bytes]) -> None:
    genesis, openings = encode(transcript.genesis), sorted(transcript.openings.items())
    preface = _Preface(LABEL, FORMAT_VERSION, genesis, transcript.tip_height, openings)
    file.write(encode(preface))
    for block in transcript.blocks:
        entries = [(entry.transaction.raw, str(entry.outcome)) for entry in block.entries]
        file.write(encode(_Item(block.raw, block.signature, entries)))


def read_export(file: IO[bytes]) -> Transcript:
    """Returns the chain in an export, not yet verified. Raises `NodeError` if it is no export.

    The blocks are read as they are asked for, so `file` must stay open. A bad one raises
    `BadBlock`.
    """
    decoder = cbor2.CBORDecoder(
        file, semantic_decoders=NO_TAGS, max_depth=MAX_DEPTH, allow_indefinite=False
    )
    try:
        fields = conform(_next_item(decoder, file), list[Any])
        if fields[:1] == [LABEL] and fields[1:2] != [FORMAT_VERSION]:
            raise NodeError("This export has another format version. It needs a newer Lull.")
        preface = conform(fields, _Preface)
        if preface.label != LABEL:
            raise ValueError("it has another label")
        accounts = [public for public, _ in preface.openings]
        if accounts != sorted(set(accounts)):
            fault = "its opening balances are not each there once, in the order of their keys"
            raise ValueError(fault)
        genesis = decode(preface.genesis, Genesis)
    except (cbor2.CBORError, ValueError) as error:
        raise NodeError(f"This is not a file from `lull-node export`: {error}.") from None
    blocks = _blocks(decoder, file, preface.tip_height)
    return Transcript(genesis, dict(preface.openings), preface.tip_height, blocks)


def _blocks(decoder: cbor2.CBORDecoder, file: IO[bytes], tip_height: int) -> Iterator[Block]:
    for height in range(1, tip_height + 1):
        try:
            item = conform(_next_item(decoder, file), _Item)
            entries = [Entry(parse_transaction(raw), Outcome(code)) for raw, code in item.entries]
            yield with_entries(parse_header(item.header, item.signature), entries)
        except (cbor2.CBORError, ValueError) as error:
            raise BadBlock(height, f"the block is cut short or malformed ({error})") from None
    try:
        decoder.read(1)
    except cbor2.CBORDecodeEOF:
        return
    raise BadBlock(tip_height + 1, "the file goes on after the last block that it announces")


def _next_item(decoder: cbor2.CBORDecoder, file: IO[bytes]) -> object:
    start, item = file.tell(), decoder.decode()
    if file.tell() - start != len(cbor2.dumps(item)):
        raise ValueError("its CBOR is not in shortest form")
    return item
