"""Named keys, each in a file of its own, encrypted under a password."""

import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id
from msgspec import Meta, Struct

from chain.address import format_address, looks_like_address, parse_address
from chain.keys import PrivateKey
from wallet.errors import BadInput
from wallet.files import decode_versioned, sync_directory, write_whole

FORMAT_VERSION = 1

_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,39}")


class _Argon2id(Struct):
    """The defaults are the second choice of RFC 9106."""

    salt: Annotated[bytes, Meta(min_length=16)]
    iterations: Annotated[int, Meta(ge=1, le=100)] = 3
    lanes: Annotated[int, Meta(ge=1, le=64)] = 4
    memory_kib: Annotated[int, Meta(ge=1024, le=2**22)] = 65_536

    def cipher(self, password: str) -> ChaCha20Poly1305:
        kdf = Argon2id(
            salt=self.salt,
            length=32,
            iterations=self.iterations,
            lanes=self.lanes,
            memory_cost=self.memory_kib,
        )
        typed = unicodedata.normalize("NFKC", password).encode(errors="surrogateescape")
        return ChaCha20Poly1305(kdf.derive(typed))


class _KeyFile(Struct):
    version: int
    address: str  # In the clear, and authenticated with the key.
    argon2id: _Argon2id
    nonce: Annotated[bytes, Meta(min_length=12, max_length=12)]
    chacha20poly1305: bytes

    def __post_init__(self) -> None:
        parse_address(self.address)


class Keystore:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def __contains__(self, name: str) -> bool:
        return is_key_name(name) and self.path(name).exists()

    def names(self) -> list[str]:
        return sorted(
            path.stem for path in self._directory.glob("*.json") if is_key_name(path.stem)
        )

    def path(self, name: str) -> Path:
        return self._directory / f"{name.lower()}.json"

    def address(self, name: str) -> str:
        return self._read(name).address

    def check_free(self, name: str) -> None:
        if not is_key_name(name):
            raise BadInput("A key's name is 1 to 40 of a-z, 0-9 and ._- and is not an address.")
        if name in self:
            raise BadInput(f"There is a key named {name}, and it is never overwritten.")

    def add(self, name: str, seed: bytes, password: str) -> str:
        """Returns its address."""
        self.check_free(name)
        if not password:
            raise BadInput("The password is empty. A key is only stored encrypted.")
        address = format_address(PrivateKey(seed).public)
        kdf, nonce = _Argon2id(salt=os.urandom(16)), os.urandom(12)
        sealed = kdf.cipher(password).encrypt(nonce, seed, address.encode())
        content = msgspec.json.encode(_KeyFile(FORMAT_VERSION, address, kdf, nonce, sealed))
        try:
            write_whole(self.path(name), msgspec.json.format(content) + b"\n")
        except FileExistsError:
            self.check_free(name)
            raise
        return address

    @contextmanager
    def adding(self, name: str, seed: bytes, password: str) -> Iterator[str]:
        """As `add`, but the key is kept only if the block that shows its phrase ends well."""
        address = self.add(name, seed, password)
        try:
            yield address
        except BaseException:
            self.path(name).unlink()
            sync_directory(self._directory)
            raise

    def unlock(self, name: str, password: str) -> PrivateKey:
        stored = self._read(name)
        cipher = stored.argon2id.cipher(password)
        try:
            seed = cipher.decrypt(stored.nonce, stored.chacha20poly1305, stored.address.encode())
        except InvalidTag:
            raise BadInput(
                f"Wrong password for {name}, or else {self.path(name)} is damaged. "
                "`lull-wallet key import` restores a key from its phrase.",
                code="wrong_password",
            ) from None
        return PrivateKey(seed)

    def _read(self, name: str) -> _KeyFile:
        if name not in self:
            raise BadInput(f"There is no key named {name:.40}. `lull-wallet key list` shows them.")
        path = self.path(name)
        return decode_versioned(path.read_bytes(), _KeyFile, FORMAT_VERSION, path)


def is_key_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name.lower())) and not looks_like_address(name)
