"""Reads the token file: one access token to a line, each with an optional name after it."""

import re
from hashlib import sha256
from pathlib import Path

from node.errors import BadInput

MIN_TOKEN_CHARACTERS = 16
MAX_FILE_BYTES = 4 * 2**20

# The name of each access token, by its hash. Timing a look-up by hash reveals nothing of the token.
Tokens = dict[bytes, str]

_TOKEN = re.compile(f"[!-~]{{{MIN_TOKEN_CHARACTERS},}}")
_RANDOM_WORD = re.compile(r"[A-Za-z0-9+/=_-]{24,}")


def read_tokens(path: Path) -> Tokens:
    """Returns the file's access tokens. Raises `BadInput`, without quoting it, if it is bad."""
    tokens: Tokens = {}
    for number, line in enumerate(_text_of(path).splitlines(), 1):
        if not (words := line.split()) or words[0].startswith("#"):
            continue
        token, name, where = words[0], " ".join(words[1:]), f"line {number} of {path}"
        if not _TOKEN.fullmatch(token):
            raise BadInput(
                f"The token on {where} must be at least {MIN_TOKEN_CHARACTERS} ASCII characters, "
                "with no spaces, and stand before its name. `openssl rand -hex 32` makes one."
            )
        # If token and name were swapped, the name would grant access and the secret would be
        # logged.
        if any(re.search("[0-9]", word) for word in _RANDOM_WORD.findall(name)):
            raise BadInput(f"The name on {where} looks like a token. Write the token first.")
        if digest(token.encode()) in tokens:
            raise BadInput(f"The token on {where} is repeated. Give each member their own.")
        tokens[digest(token.encode())] = name
    if not tokens:
        raise BadInput(
            f"{path} holds no token. A line that begins with # is a comment. "
            "`openssl rand -hex 32` makes a token."
        )
    return tokens


def digest(token: bytes) -> bytes:
    return sha256(token).digest()


def _text_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise BadInput(f"Cannot read {path}, which `token_file` names: {error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise BadInput(f"{path} has over {MAX_FILE_BYTES // 2**20} MB, so it is no token file.")
    if b"\0" in data:
        raise BadInput(f"{path} is not UTF-8. Save it as UTF-8 text.")
    return data.decode("utf-8-sig", errors="replace")
