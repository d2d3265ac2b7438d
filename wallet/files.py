"""Private files that are whole or absent, even after a kill or a power cut."""

import os
from pathlib import Path
from typing import TypeVar

import msgspec

from wallet.errors import BadInput

T = TypeVar("T")


class _Versioned(msgspec.Struct):
    version: int


def write_whole(path: Path, data: bytes, overwrite: bool = False) -> None:
    """Without `overwrite`, raises `FileExistsError` even when two processes race."""
    make_directory(path.parent)
    partial = path.with_name(f".{path.name}.{os.urandom(6).hex()}.partial")
    try:
        append(partial, data)
        (os.replace if overwrite else os.link)(partial, path)
    finally:
        partial.unlink(missing_ok=True)
    sync_directory(path.parent)


def append(path: Path, data: bytes, sync: bool = True) -> None:
    with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(data)
        file.flush()
        if sync:
            os.fsync(file.fileno())


def make_directory(path: Path) -> None:
    if not path.is_dir():
        make_directory(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        sync_directory(path.parent)


def sync_directory(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def decode_versioned(data: bytes, shape: type[T], version: int, path: Path) -> T:
    try:
        if (found := msgspec.json.decode(data, type=_Versioned).version) == version:
            return msgspec.json.decode(data, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadInput(f"{path} is damaged: {error}.", code="damaged_file") from None
    raise BadInput(
        f"{path} has format version {found}, and this Lull reads version {version}. "
        "Nothing was changed. Open it with a newer Lull.",
        code="newer_format",
    )
