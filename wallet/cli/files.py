"""Reading and writing the files that a user names. Any failure raises `BadInput`."""

from pathlib import Path

from chain.transaction import MAX_APPROVED_BYTES, parse_transaction
from wallet.errors import BadInput, checking
from wallet.files import write_whole, writing


def read_file(path: Path, limit: int) -> bytes:
    """Returns up to `limit` + 1 bytes, so that a parser can see that the file is too long."""
    try:
        with path.open("rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None


def read_transaction(path: Path) -> bytes:
    """Returns the content of a file that holds one signed transaction."""
    with checking(f"{path} is not a file from `lull-wallet sign`, and"):
        return parse_transaction(read_file(path, MAX_APPROVED_BYTES)).raw


def save_file(path: Path, data: bytes) -> None:
    """Writes the file atomically. Raises `BadInput` if it exists with other content."""
    if not (path.is_file() and read_file(path, len(data)) == data):
        with writing(path):
            write_whole(path, data, private=False)
