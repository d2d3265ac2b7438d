"""This module writes and reads an export, which is a whole chain in one file with no secret in it.

The file is a sequence of CBOR items: a preface, and then one item for each block.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import cbor2

from chain.block import Block, Entry, SignedHeader, parse_header, with_entries
from chain.encoding import MAX_DEPTH, NO_TAGS, Bytes32, Record, Uint, conform, decode, encode
from chain.genesis import Genesis
from chain.outcome import Outcome
from chain.tip import BadBlock
from chain.transaction import parse_transaction
from node.audit.replay import Transcript
from node.errors import NodeError
from node.store.chain_store import Store

LABEL = "lull export"
FORMAT_VERSION = 1
REKEYED_VERSION = 2  # Of a chain whose validator's key has been replaced.
PIECE_BYTES = 65_536


class _Preface(Record, frozen=True):
    label: str
    version: Uint
    genesis: bytes
    tip_height: Uint  # This reveals a file that was cut short between two blocks.
    openings: list[tuple[Bytes32, Uint]]


class _RekeyedPreface(Record, frozen=True):
    """It has five fields too, or a wallet of Lull 0.3.0 would call its download cut short."""

    label: str
    version: Uint
    genesis: bytes
    tip_height: Uint
    validator_and_openings: tuple[Bytes32, list[tuple[Bytes32, Uint]]]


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
    file.write(
        _encode_preface(
            transcript.genesis, transcript.validator, transcript.openings, transcript.tip_height
        )
    )
    for block in transcript.blocks:
        file.write(encode_block(block))


def export_pieces(store: Store, tip_height: int) -> Iterator[bytes]:
    """Yields the export of a store's blocks up to `tip_height`, in pieces of `PIECE_BYTES`."""
    unsent = bytearray(
        _encode_preface(store.genesis, store.validator, store.openings(), tip_height)
    )
    heights = iter(range(1, tip_height + 1))
    while True:
        while len(unsent) < PIECE_BYTES and (height := next(heights, 0)):
            unsent += encode_stored_block(store, height)
        if not unsent:
            return
        yield bytes(unsent[:PIECE_BYTES])
        del unsent[:PIECE_BYTES]


def encode_block(block: Block) -> bytes:
    """Returns a block as one item of an export."""
    entries = [(entry.transaction.raw, str(entry.outcome)) for entry in block.entries]
    return _encode_item(block, entries)


def encode_stored_block(store: Store, height: int) -> bytes:
    """Returns what `encode_block` would for a stored block, without parsing its transactions."""
    return _encode_item(store.header(height), store.raw_entries(height))


def decode_blocks(items: Iterable[bytes], first_height: int) -> Iterator[Block]:
    """Yields the block in each item, not yet verified. Raises `BadBlock` at a malformed one."""
    for height, item in enumerate(items, first_height):
        try:
            yield _block_of(decode(item, _Item))
        except ValueError as error:
            raise BadBlock(height, f"the block is malformed ({error})") from None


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
        if fields[:1] == [LABEL] and fields[1:2] not in ([FORMAT_VERSION], [REKEYED_VERSION]):
            raise NodeError("This export has another format version. It needs a newer Lull.")
        validator = None
        if fields[1:2] == [REKEYED_VERSION]:
            validator, _ = conform(fields, _RekeyedPreface).validator_and_openings
            fields[4] = fields[4][1]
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
    validator = validator or genesis.validator
    return Transcript(genesis, validator, dict(preface.openings), preface.tip_height, blocks)


def _blocks(decoder: cbor2.CBORDecoder, file: IO[bytes], tip_height: int) -> Iterator[Block]:
    for height in range(1, tip_height + 1):
        try:
            yield _block_of(conform(_next_item(decoder, file), _Item))
        except (cbor2.CBORError, ValueError) as error:
            raise BadBlock(height, f"the block is cut short or malformed ({error})") from None
    try:
        decoder.read(1)
    except cbor2.CBORDecodeEOF:
        return
    raise BadBlock(tip_height + 1, "the file goes on after the last block that it announces")


def _encode_preface(
    genesis: Genesis, validator: bytes, openings: Mapping[bytes, int], tip_height: int
) -> bytes:
    raw, in_order = encode(genesis), sorted(openings.items())
    if validator == genesis.validator:
        return encode(_Preface(LABEL, FORMAT_VERSION, raw, tip_height, in_order))
    return encode(_RekeyedPreface(LABEL, REKEYED_VERSION, raw, tip_height, (validator, in_order)))


def _encode_item(signed: SignedHeader, entries: list[tuple[bytes, str]]) -> bytes:
    return encode(_Item(signed.raw, signed.signature, entries))


def _block_of(item: _Item) -> Block:
    entries = [Entry(parse_transaction(raw), Outcome(code)) for raw, code in item.entries]
    return with_entries(parse_header(item.header, item.signature), entries)


def _next_item(decoder: cbor2.CBORDecoder, file: IO[bytes]) -> object:
    start, item = file.tell(), decoder.decode()
    if file.tell() - start != len(cbor2.dumps(item)):
        raise ValueError("its CBOR is not in shortest form")
    return item
