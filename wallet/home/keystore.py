"""Stores named signing keys, each in its own file and encrypted with a password."""

import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Annotated, NoReturn

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id
from msgspec import Meta, Struct

from chain.address import format_address, looks_like_address, parse_address
from chain.keys import PrivateKey
from wallet.errors import BadInput, no_home
from wallet.files import decode_versioned, locked, sync_directory, write_whole
from wallet.home.contacts import Contacts

FORMAT_VERSION = 2  # Version 1 has no `account`, and is still written for a key that needs none.

_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,39}")


class WrongPassword(BadInput):
    """The password does not open the key's file."""

    code = "wrong_password"


class _Argon2id(Struct):
    """The settings that turn a password into a key. The defaults are RFC 9106's second choice."""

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
        if not isinstance(password, str):
            raise BadInput(f"A password is text, and not {type(password).__name__}.")
        typed = unicodedata.normalize("NFKC", password).encode(errors="surrogateescape")
        return ChaCha20Poly1305(kdf.derive(typed))


class _KeyFile(Struct, omit_defaults=True):
    version: int
    address: str  # In the clear, and authenticated with the key.
    argon2id: _Argon2id
    nonce: Annotated[bytes, Meta(min_length=12, max_length=12)]
    chacha20poly1305: bytes
    account: str = ""  # The account that its name stands for, if not its own. Also authenticated.

    def __post_init__(self) -> None:
        parse_address(self.address)
        parse_address(self.account or self.address)


class Keystore:
    """A directory of signing keys. It also holds the contacts, which share the keys' names."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.contacts = Contacts(directory / "contacts")

    def __contains__(self, name: str) -> bool:
        return is_key_name(name) and self.path(name).exists()

    def names(self) -> list[str]:
        return sorted(
            path.stem for path in self._directory.glob("*.json") if is_key_name(path.stem)
        )

    def changed_ns(self) -> int:
        """Returns when a key or a contact was last added or removed, or 0."""
        try:
            return self._directory.stat().st_mtime_ns
        except OSError:
            return 0

    def path(self, name: str) -> Path:
        return self._directory / f"{name.lower()}.json"

    def address(self, name: str) -> str:
        """Returns the address of the account that this name stands for."""
        stored = self._read(name)
        return stored.account or stored.address

    def key_address(self, name: str) -> str:
        """Returns the key itself as an address. After a rotation, that is not its account's."""
        return self._read(name).address

    def replaced_by(self, name: str) -> list[str]:
        """Returns the names of the keys that rotations of this one have replaced."""
        pattern = re.compile(re.escape(_old_prefix(name)) + "[0-9]+")
        found = [each for each in self.names() if pattern.fullmatch(each)]
        return [each for each in found if self.address(each) == self.address(name)]

    def rotate(self, name: str, seed: bytes, password: str) -> str:
        """Gives a name a new key for the same account, and returns the old key's new name.

        The old key is copied first, so a kill at any moment loses neither.
        """
        self._open(name, stored := self._read(name), password)
        _, content = _encrypted(seed, password, self.address(name))
        with self.locked():
            if self._read(name) != stored:
                raise BadInput(f"Another process has just changed the key {name}. Try again.")
            names = (f"{_old_prefix(name)}{number}" for number in count(1))
            old = next(at for at in names if not (at in self or self.contacts.named(at)))
            write_whole(self.path(old), self.path(name).read_bytes())
            write_whole(self.path(name), content, overwrite=True)
        return old

    def check_free(self, name: str) -> None:
        if not is_key_name(name):
            raise BadInput("A key's name is 1 to 40 of a-z, 0-9 and ._- and is not an address.")
        if name in self:
            raise BadInput(f"There is a key named {name}, and it is never overwritten.")

    def check_is_no_contact(self, name: str, address: str | None = None) -> None:
        """Raises `BadInput` if a contact has this name and another address."""
        if (contact := self.contacts.named(name)) and contact.address != address:
            raise BadInput(f"{contact.name} is a contact, at another address. Choose another name.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Locks the keystore, so that a name stays free between its check and its write."""
        with locked(self._directory):
            self.contacts.forget_what_was_read()
            yield

    def add(self, name: str, seed: bytes, password: str, account: str = "") -> str:
        """Stores a signing key for an account, by default its own, and returns that address."""
        self.check_free(name)
        address, content = _encrypted(seed, password, account)
        with self.locked():
            self.check_free(name)
            self.check_is_no_contact(name, address)
            try:
                write_whole(self.path(name), content)
            except FileExistsError:
                raise
            except OSError:  # The file may be in place, and nobody would ever see its phrase.
                self.path(name).unlink(missing_ok=True)
                raise
        return address

    def change_password(self, name: str, old: str, new: str) -> str:
        """Encrypts a key anew, and returns its address. The file is replaced atomically."""
        stored = self._read(name)
        address, content = _encrypted(self._open(name, stored, old), new, stored.account)
        with self.locked():
            if self._read(name) != stored:
                raise BadInput(f"Another process has just changed the key {name}. Try again.")
            write_whole(self.path(name), content, overwrite=True)
        return address

    def remove(self, name: str) -> None:
        """Deletes a key's file, even a damaged one, without checking for funds."""
        self.check_has(name)
        with self.locked():
            self.path(name).unlink(missing_ok=True)
            sync_directory(self._directory)

    def check_has(self, name: str) -> None:
        if name not in self:
            raise BadInput(f"There is no key named {name:.40}. `lull-wallet key list` shows them.")

    def unlock(self, name: str, password: str) -> PrivateKey:
        return PrivateKey(self._open(name, self._read(name), password))

    def _open(self, name: str, stored: _KeyFile, password: str) -> bytes:
        cipher = stored.argon2id.cipher(password)
        try:
            return cipher.decrypt(
                stored.nonce, stored.chacha20poly1305, (stored.address + stored.account).encode()
            )
        except InvalidTag:
            raise WrongPassword(
                f"Wrong password for {name}, or else {self.path(name)} is damaged. "
                "`lull-wallet key import` restores a key from its phrase."
            ) from None

    def _read(self, name: str) -> _KeyFile:
        self.check_has(name)
        path = self.path(name)
        return decode_versioned(path.read_bytes(), _KeyFile, FORMAT_VERSION, path, oldest=1)


class EmptyKeystore(Keystore):
    """The keystore of a stateless client. It has no keys and no contacts, and reads no file."""

    def __init__(self) -> None:
        self.contacts = Contacts(None)

    def __contains__(self, name: str) -> bool:
        return False

    def names(self) -> list[str]:
        return []

    def changed_ns(self) -> int:
        return 0

    def locked(self) -> NoReturn:
        raise no_home()


def _old_prefix(name: str) -> str:
    return f"{name.lower():.32}.old"


def _encrypted(seed: bytes, password: str, account: str = "") -> tuple[str, bytes]:
    """Returns the key's address, and the content of its file."""
    if not password:
        raise BadInput("The password is empty. A key is only stored encrypted.")
    address = format_address(PrivateKey(seed).public)
    account = "" if account == address else account
    kdf, nonce = _Argon2id(salt=os.urandom(16)), os.urandom(12)
    sealed = kdf.cipher(password).encrypt(nonce, seed, (address + account).encode())
    stored = _KeyFile(FORMAT_VERSION if account else 1, address, kdf, nonce, sealed, account)
    content = msgspec.json.encode(stored)
    return account or address, msgspec.json.format(content) + b"\n"


def is_key_name(name: str) -> bool:
    return (
        isinstance(name, str)
        and bool(_NAME.fullmatch(name.lower()))
        and not looks_like_address(name)
    )
