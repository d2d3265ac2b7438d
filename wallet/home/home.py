"""A wallet's home, and what a client does with its signing keys, contacts and saved settings."""

import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs
from msgspec import Struct
from msgspec.structs import replace as with_fields

from chain.genesis import Genesis
from wallet.errors import BadInput, LullError, no_home
from wallet.home import saved
from wallet.home.contacts import Contact
from wallet.home.keystore import EmptyKeystore, Keystore
from wallet.home.names import Names
from wallet.home.saved import Saved
from wallet.remote.runtime import Runtime
from wallet.remote.transport import Transport

# A command that only reads a balance starts sooner without the modules that are imported late.
if TYPE_CHECKING:
    from wallet.home.contact_changes import ContactChanges, Proposed


class NewKey(Struct, frozen=True):
    """A signing key that was just stored. Keep its `phrase`, which is not stored anywhere."""

    name: str
    address: str
    phrase: str

    def __repr__(self) -> str:
        return f"NewKey(name={self.name!r}, address={self.address!r}, phrase=...)"


class Home:
    """The wallet's directory. A stateless client's has no `path`, and refuses to store anything.

    `ask_genesis` asks the node, which is needed only to know whether dev accounts' names are taken.
    """

    def __init__(
        self, path: Path | None, runtime: Runtime, ask_genesis: Callable[[], Awaitable[Genesis]]
    ) -> None:
        self.path = path
        self.keystore = Keystore(path / "keys") if path else EmptyKeystore()
        self._offload = runtime.offload
        self._ask_genesis = ask_genesis

    @property
    def directory(self) -> Path:
        if not self.path:
            raise no_home()
        return self.path

    def address_offline(self, who: str) -> str:
        """Returns a name's address without asking the node whether its chain has dev accounts."""
        return Names(self.keystore, is_dev=lambda: True).address(who)

    # Signing keys

    async def create_key(
        self, name: str, password: str, phrase: str | None, account: str | None
    ) -> NewKey:
        from wallet.home.phrases import key_seed_of, new_phrase

        owner = "" if account is None else self.address_offline(account)
        words = new_phrase() if phrase is None else phrase
        address = await self._offload(
            lambda: self.keystore.add(name, key_seed_of(words), password, owner)
        )
        return NewKey(name.lower(), address, words)

    async def change_password(self, name: str, old: str, new: str) -> None:
        await self._offload(partial(self.keystore.change_password, name, old, new))
        for older in self.keystore.replaced_by(name):  # After a restore, they sign beside it.
            with suppress(BadInput):
                await self._offload(partial(self.keystore.change_password, older, old, new))

    async def remove_key(self, name: str) -> None:
        before = self.saved
        await self._offload(partial(self.keystore.remove, name))
        if before and before.sender == name.lower():  # A later key of that name is another account.
            without = with_fields(before, sender=None)
            await self._offload(partial(saved.write_saved, self.directory, without))

    # Contacts

    async def contacts(self) -> list[Contact]:
        found = await self._offload(self.keystore.contacts.by_folded_name)
        return [found[name] for name in sorted(found)]

    async def add_contact(self, name: str, address: str, replace: bool) -> "ContactChanges":
        from wallet.home.contact_changes import Proposed

        return await self._add_contacts([Proposed(name, address)], replace)

    async def import_contacts(
        self,
        path: Path,
        replace: bool,
        name_column: str | None,
        address_column: str | None,
        encoding: str | None,
        sheet: str | None,
    ) -> "ContactChanges":
        from wallet.home.contact_tables import read_contacts

        read = partial(read_contacts, path, name_column, address_column, encoding, sheet)
        rows, passed_over, guessed = await self._offload(read)
        changes = await self._add_contacts(rows, replace)
        return with_fields(changes, passed_over=passed_over, guessed_encoding=guessed)

    async def remove_contact(self, name: str) -> Contact:
        from wallet.home.contact_changes import remove_contact

        return await self._offload(partial(remove_contact, self.keystore, name))

    async def _add_contacts(self, proposed: "list[Proposed]", replace: bool) -> "ContactChanges":
        from wallet.home.contact_changes import add_contacts, has_dev_name

        is_dev = False
        if has_dev_name(proposed):
            with suppress(LullError):  # Contacts need no node.
                is_dev = bool((await self._ask_genesis()).dev)
        return await self._offload(partial(add_contacts, self.keystore, proposed, replace, is_dev))

    # Saved settings

    @property
    def saved(self) -> Saved | None:
        return saved.read_saved(self.path) if self.path else None

    def sender_saved_for(self, url: str) -> str | None:
        before = self.saved
        return before.sender if before and before.url == url else None

    async def save(self, transport: Transport, genesis: Genesis, sender: str | None) -> Saved:
        """Makes a node the home's default, with its access token and its certificate."""
        _, token, ca_file = transport.identity

        def write() -> Saved:
            ca_name = saved.keep_certificate(self.directory, ca_file) if ca_file else None
            chain_id = genesis.chain_id.hex()
            settings = Saved(transport.url, genesis.name, chain_id, token or None, ca_name, sender)
            saved.write_saved(self.directory, settings)
            return settings

        return await self._offload(write)

    async def forget_saved(self) -> bool:
        return await self._offload(lambda: saved.forget_saved(self.directory))


def home_path(home: str | Path | None) -> Path:
    """Returns the home that is named, or else `LULL_HOME`, or else the user's default one."""
    home = home or os.environ.get("LULL_HOME") or platformdirs.user_data_path("lull") / "wallet"
    return Path(os.path.expanduser(home)).absolute()
