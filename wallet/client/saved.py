"""The node that a home uses unless it is told another, with its token and the usual sender."""

import os
import re
import zlib
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec import Struct

from wallet.errors import BadInput
from wallet.files import decode_versioned, read_secret, sync_directory, write_whole
from wallet.remote.runtime import Runtime
from wallet.remote.transport import Transport
from wallet.remote.urls import default_url, split_url

FORMAT_VERSION = 1


class Saved(Struct, frozen=True):
    """What `use` saved. The chain is the one that it found, to which the pins hold the node."""

    url: str
    chain_name: str
    chain_id: str
    token: str | None = None
    ca_name: str | None = None  # The home's own copy of the certificate.
    sender: str | None = None

    def __repr__(self) -> str:
        return f"Saved(url={self.url!r}, chain_id={self.chain_id!r}, sender={self.sender!r}, ...)"


class _SavedFile(Struct):
    version: int
    crc32: int  # A changed digit of the address would send the token to a stranger.
    saved: msgspec.Raw


def transport_for(
    runtime: Runtime,
    home: Path | None,
    url: str | None,
    token: str | None,
    ca_file: str | Path | None,
) -> Transport:
    """What is given wins, and then the variables, which serve only where no address is given.

    A saved token or certificate serves only the very address saved.
    """
    saved = read_saved(home) if home else None
    if not url:
        url = default_url(saved.url) if saved else default_url()
        token = token or read_token(os.environ.get("LULL_TOKEN_FILE"))
        ca_file = ca_file or os.environ.get("LULL_CA_FILE") or None
    if home and saved and split_url(url).url == saved.url:
        token = token or saved.token
        ca_file = ca_file or (home / saved.ca_name if saved.ca_name else None)
    return Transport(runtime, url, token, ca_file)


def read_token(path: str | Path | None) -> str | None:
    """From a file, or else `LULL_TOKEN`. A member's name after it, as the node has, is dropped."""
    text = (read_secret(Path(path)) if path else os.environ.get("LULL_TOKEN", "")).strip()
    if len(text.splitlines()) > 1:
        raise BadInput("An access token is one line of ASCII. Keep only your own in its file.")
    return text.split()[0] if text else None


def parse_chain_id(text: str) -> bytes:
    """Returns the bytes of a chain id in hex. Raises `BadInput`."""
    if not (isinstance(text, str) and re.fullmatch("[0-9a-f]{64}", text.strip().lower())):
        raise BadInput("A chain id is 64 hex digits.")
    return bytes.fromhex(text.strip())


def read_saved(home: Path) -> Saved | None:
    """Raises `BadInput`, with the code `damaged_settings` or `newer_format`."""
    try:
        data = (path := _path(home)).read_bytes()
        stored = decode_versioned(data, _SavedFile, FORMAT_VERSION, path)
        if zlib.crc32(stored.saved) == stored.crc32:
            return msgspec.json.decode(stored.saved, type=Saved)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except BadInput as error:
        if error.code != "damaged_file":
            raise
    raise BadInput(f"{path} is damaged or was edited.", code="damaged_settings")


def write_saved(home: Path, saved: Saved) -> None:
    content = msgspec.json.encode(saved)
    stored = _SavedFile(FORMAT_VERSION, zlib.crc32(content), msgspec.Raw(content))
    write_whole(_path(home), msgspec.json.encode(stored) + b"\n", overwrite=True)


def keep_certificate(home: Path, ca_file: str | Path) -> str:
    """Copies it into the home, under a name that no other certificate gets."""
    content = Path(ca_file).read_bytes()
    name = f"ca-{sha256(content).hexdigest()[:16]}.pem"
    write_whole(home / name, content, overwrite=True)
    return name


def forget_saved(home: Path) -> bool:
    """Whether anything was saved. The pins stay."""
    if not _path(home).exists():
        return False
    for path in (_path(home), *home.glob(f"ca-{'[0-9a-f]' * 16}.pem")):
        path.unlink(missing_ok=True)
    sync_directory(home)
    return True


def _path(home: Path) -> Path:
    return home / "settings.json"
