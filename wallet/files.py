"""Atomic file writes, syncs and locks. A file is whole or absent, even after a power cut."""

import errno
import fcntl
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from wallet.errors import BadInput

T = TypeVar("T")

MAX_SECRET_BYTES = 4096

_FULL_SYNC: int | None = getattr(fcntl, "F_FULLFSYNC", None)
_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)
# A network drive or a shared folder may have no full sync, and no sync of a directory.
_NO_SUCH_SYNC = (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL)
_LOCK_SECONDS = 30


class _Versioned(msgspec.Struct):
    version: int


def write_whole(
    path: Path,
    data: bytes | Iterable[bytes],
    overwrite: bool = False,
    private: bool = True,
    is_synced: bool = True,
) -> None:
    """Writes all of `data`, or else leaves `path` as it was, also where `data` itself raises.

    Without `overwrite`, raises `FileExistsError` even when two processes race. A private file is
    for its owner alone, and its directory is made. Any other gets the user's usual permissions.
    A file that is not synced may be damaged by a power cut, so that is only for a cache.
    """
    pieces = [data] if isinstance(data, bytes) else data
    if os.path.lexists(path):
        if overwrite and path.exists() and not path.is_file():
            with path.open("wb") as device:  # Such as /dev/null, which must not be replaced.
                device.writelines(pieces)
            return
        path = Path(os.path.realpath(path))
    elif private:
        make_directory(path.parent)
    partial = path.with_name(f".{path.name:.40}.{os.urandom(6).hex()}.partial")
    try:
        with open(partial, "xb", opener=_open_private if private else None) as file:
            if overwrite and not private and path.exists():
                partial.chmod(path.stat().st_mode)
            file.writelines(pieces)
            file.flush()
            if is_synced:
                sync(file.fileno())
        (os.replace if overwrite else _rename_exclusively)(partial, path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
    if is_synced:
        sync_directory(path.parent)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a failure to write the file that the user named into `BadInput`."""
    try:
        yield
    except FileExistsError:
        raise BadInput(f"{path} exists, and is never overwritten. Name a new file.") from None
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}.") from None


def _open_private(name: str, flags: int) -> int:
    return os.open(name, flags, 0o600)


def _rename_exclusively(partial: Path, path: Path) -> None:
    """Renames the file. Raises `FileExistsError` if the new name is taken."""
    try:
        os.link(partial, path)
    except OSError as error:
        if error.errno not in _NO_HARD_LINKS:
            raise
        # FAT, as on a memory stick, has no hard links. Claim the name, and then replace the file.
        path.touch(exist_ok=False)
        partial.replace(path)
    else:
        partial.unlink()


def sync(descriptor: int) -> None:
    """Waits until a file is on the disk. On macOS, `fsync` leaves it in the drive's own cache."""
    if _FULL_SYNC:
        try:
            fcntl.fcntl(descriptor, _FULL_SYNC)
            return
        except OSError as error:
            if error.errno not in _NO_SUCH_SYNC:
                raise
    os.fsync(descriptor)


def make_directory(path: Path) -> None:
    if not path.is_dir():
        make_directory(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        sync_directory(path.parent)


def sync_directory(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync(descriptor)
    except OSError as error:
        if error.errno not in _NO_SUCH_SYNC:
            raise
    finally:
        os.close(descriptor)


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Locks a directory against other threads and processes. Raises `BadInput` after 30 s."""
    make_directory(directory)
    descriptor, deadline = os.open(directory, os.O_RDONLY), time.monotonic() + _LOCK_SECONDS
    try:
        while not _try_lock(descriptor):
            if time.monotonic() > deadline:
                raise BadInput(f"Another process is changing {directory}. Let it finish.")
            time.sleep(0.01)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # A child of `fork` may still have it open.
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def decode_versioned(data: bytes, shape: type[T], version: int, path: Path, oldest: int = 0) -> T:
    """Returns a JSON file's content. Raises `BadInput` if it is damaged or too new."""
    try:
        found = msgspec.json.decode(data, type=_Versioned).version
        if (oldest or version) <= found <= version:
            return msgspec.json.decode(data, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadInput(f"{path} is damaged: {error}.", code="damaged_file") from None
    if found < version:
        raise BadInput(f"{path} is damaged: no Lull wrote version {found}.", code="damaged_file")
    raise newer_format(path, found, version)


def newer_format(path: Path, found: int, version: int) -> BadInput:
    return BadInput(
        f"{path} has format version {found}, and this Lull reads version {version}. "
        "Nothing was changed. Open it with a newer Lull. If none wrote it, it is damaged.",
        code="newer_format",
    )


def read_secret(path: Path) -> str:
    """Returns a secret file's text. Errors omit the path, which may be the secret by mistake."""
    what = "password, phrase or token file"
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(MAX_SECRET_BYTES)
    except OSError as error:
        raise BadInput(f"Cannot read the {what}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise BadInput(f"The {what} is not UTF-8. Save it as UTF-8.") from None
