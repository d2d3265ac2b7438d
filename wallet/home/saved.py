"""The settings that `use` saves: the node's URL, its access token and the default sender."""

import os
import zlib
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec import Struct

from chain.encoding import Malformed
from chain.identity import Identity, parse_identity
from wallet.errors import BadInput
from wallet.files import decode_versioned, read_secret, sync_directory, write_whole
from wallet.remote.runtime import Runtime
from wallet.remote.transport import Transport
from wallet.remote.urls import default_url, split_url

FORMAT_VERSION = 1


class Saved(Struct, frozen=True):
    """The settings that `use` saved, with the name and id of the chain that it found."""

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
    crc32: int  # One changed character of the URL would send the access token to a stranger.
    saved: msgspec.Raw


def transport_for(
    runtime: Runtime,
    home: Path | None,
    url: str | None,
    token: str | None,
    ca_file: str | Path | None,
) -> Transport:
    """Returns a transport from the arguments, or else the environment, or else the settings.

    The environment counts only if no URL is given. A saved access token or certificate is used only
    for the exact URL that it was saved with.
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
    """Returns the access token from a file or `LULL_TOKEN`, without any name that follows it."""
    text = (read_secret(Path(path)) if path else os.environ.get("LULL_TOKEN", "")).strip()
    if len(text.splitlines()) > 1:
        raise BadInput("An access token is one line of ASCII. Keep only your own in its file.")
    return text.split()[0] if text else None


def parse_chain_id(text: str) -> Identity:
    """Returns the identity in `CHAIN_ID` or `CHAIN_ID.KEY`. Raises `BadInput`."""
    try:
        return parse_identity(str(text))
    except Malformed as error:
        raise BadInput(str(error)) from None


def read_saved(home: Path) -> Saved | None:
    """Returns the settings, or None. Raises `BadInput` if they are damaged or too new."""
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
    """Copies a certificate into the home, and returns the copy's name."""
    content = Path(ca_file).read_bytes()
    name = f"ca-{sha256(content).hexdigest()[:16]}.pem"
    write_whole(home / name, content, overwrite=True)
    return name


def forget_saved(home: Path) -> bool:
    """Deletes the settings, and returns whether there were any. The pins stay."""
    if not _path(home).exists():
        return False
    for path in (_path(home), *home.glob(f"ca-{'[0-9a-f]' * 16}.pem")):
        path.unlink(missing_ok=True)
    sync_directory(home)
    return True


def _path(home: Path) -> Path:
    return home / "settings.json"
