"""Reads the token file. A line has a token, then its accounts or `all`, and then a name."""

import re
from hashlib import sha256
from pathlib import Path

from msgspec import Struct

from chain.address import PREFIX, parse_address
from chain.encoding import Malformed
from node.errors import BadInput
from node.http.access import Access

MIN_TOKEN_CHARACTERS = 16
MAX_FILE_BYTES = 4 * 2**20

_TOKEN = re.compile(f"[!-~]{{{MIN_TOKEN_CHARACTERS},}}")
_RANDOM_WORD = re.compile(r"[A-Za-z0-9+/=_-]{24,}")
# Whatever is meant as an address must be a sound one. Taken for a name, it would limit nothing.
_MEANT_AS_ADDRESS = re.compile(rf"({PREFIX}1[^\s,;]*)[,;]?", re.IGNORECASE)
_LEADING_ADDRESSES = re.compile(rf"^({PREFIX}1\w+[ ,;]*)+", re.IGNORECASE)


class Holder(Struct, frozen=True):
    """What a line says of its token."""

    name: str
    access: Access
    is_explicit: bool  # It lists accounts, or says `all`.


# Each holder, by the hash of its token. Timing a look-up by hash reveals nothing of the token.
Tokens = dict[bytes, Holder]


class TokenFile(Struct, frozen=True):
    """The tokens of a file's sound lines, and a sentence for each fault. None quotes the file."""

    tokens: Tokens
    faults: list[str]


def read_tokens(path: Path) -> Tokens:
    """Returns the file's access tokens. Raises `BadInput`, without quoting it, if it is bad."""
    file = read_token_file(path)
    if file.faults:
        raise BadInput(file.faults[0])
    return file.tokens


def read_token_file(path: Path, must_be_explicit: bool = False) -> TokenFile:
    """Reads every line. With `must_be_explicit`, one with no accounts and no `all` is a fault."""
    try:
        text = _text_of(path)
    except BadInput as error:
        return TokenFile({}, [str(error)])
    tokens: Tokens = {}
    places: dict[bytes, str] = {}
    faults = []
    for number, line in enumerate(text.splitlines(), 1):
        if not (words := line.split()) or words[0].startswith("#"):
            continue
        where, key = f"line {number} of {path}", digest(words[0].encode())
        try:
            _check_token(words[0], where)
            if key in places:
                tokens.pop(key, None)  # Nothing says which of its lines is meant.
                raise BadInput(f"The token on {where} is repeated. Give each member their own.")
            places[key] = where
            tokens[key] = _holder(words[1:], where)
        except BadInput as error:
            faults.append(str(error))
    if not tokens and not faults:
        faults.append(
            f"{path} holds no token. A line that begins with # is a comment. "
            "`openssl rand -hex 32` makes a token."
        )
    if must_be_explicit or any(holder.is_explicit for holder in tokens.values()):
        for key in [key for key, holder in tokens.items() if not holder.is_explicit]:
            del tokens[key]
            faults.append(
                f"The token on {places[key]} does not say what it may see, and others do or did. "
                "After it, write the addresses of its accounts, or `all` for full access."
            )
    return TokenFile(tokens, faults)


def _check_token(token: str, where: str) -> None:
    if _MEANT_AS_ADDRESS.search(token):
        raise BadInput(f"An address is no secret, so {where} must begin with a token.")
    if not _TOKEN.fullmatch(token):
        raise BadInput(
            f"The token on {where} must be at least {MIN_TOKEN_CHARACTERS} ASCII characters, "
            "with no spaces, and stand before its name. `openssl rand -hex 32` makes one."
        )


def _holder(words: list[str], where: str) -> Holder:
    says_all = words[:1] == ["all"]
    text = " ".join(words[1:] if says_all else words)
    try:
        accounts = dict.fromkeys(map(parse_address, _MEANT_AS_ADDRESS.findall(text)))
    except Malformed:
        raise BadInput(f"An address on {where} is mistyped or cut short.") from None
    if says_all and accounts:
        raise BadInput(f"The token on {where} has both `all` and addresses. Give it just one.")
    name = _LEADING_ADDRESSES.sub("", text)
    if _MEANT_AS_ADDRESS.search(name):  # Perhaps in a remark, which must grant nothing.
        raise BadInput(f"The name on {where} holds an address. Write addresses before the name.")
    # If token and name were swapped, the name would grant access and the secret would be logged.
    if any(re.search("[0-9]", word) for word in _RANDOM_WORD.findall(name)):
        raise BadInput(
            f"The name on {where} looks like a token, or a mistyped address. Write the token first."
        )
    return Holder(name, Access(tuple(accounts)), is_explicit=says_all or bool(accounts))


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
