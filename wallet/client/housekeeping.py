"""What a client keeps in its home: keys, contacts and the saved node."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from wallet.client.saved import (
    Saved,
    check_chain_id,
    forget_saved,
    keep_certificate,
    read_saved,
    write_saved,
)
from wallet.errors import LullError
from wallet.keys.contacts import Contact

if TYPE_CHECKING:
    from wallet.keys.naming import ContactChanges, Proposed

from wallet.client.binding import Binding


class NewKey(Struct, frozen=True):
    """The phrase is not stored, and is the only way back to a key whose password is lost."""

    name: str
    address: str
    phrase: str

    def __repr__(self) -> str:
        return f"NewKey(name={self.name!r}, address={self.address!r}, phrase=...)"


class Housekeeping(Binding):
    """The part of a client that changes its home."""

    async def create_key(self, name: str, password: str, phrase: str | None = None) -> NewKey:
        """Makes a key in the home, or restores one from its `phrase`. It never overwrites one."""
        from wallet.keys.phrases import key_seed_of, new_phrase  # Slow, and seldom needed.

        words = new_phrase() if phrase is None else phrase
        address = await self.runtime.offload(
            lambda: self.keystore.add(name, key_seed_of(words), password)
        )
        return NewKey(name.lower(), address, words)

    async def change_password(self, name: str, old: str, new: str) -> None:
        """Encrypts a key anew. A copy of its old file still opens with the old password."""
        await self.runtime.offload(lambda: self.keystore.change_password(name, old, new))

    async def check_key_is_unused(self, name: str) -> None:
        """Raises `BadInput`, with the code `key_in_use`, if to remove it could lose funds."""
        from wallet.client.keys_in_use import check_is_unused

        address = self.keystore.address(name)
        await check_is_unused(await self.chain(), name.lower(), address)

    async def remove_key(self, name: str, *, force: bool = False) -> None:
        """Deletes a key's file. Unless forced, only after `check_key_is_unused` has passed."""
        if not force:
            await self.check_key_is_unused(name)
        saved = self.saved
        await self.runtime.offload(lambda: self.keystore.remove(name))
        if saved and saved.sender == name.lower():  # A later key of that name is another account.
            without = structs.replace(saved, sender=None)
            await self.runtime.offload(lambda: write_saved(self.home, without))

    async def contacts(self) -> list[Contact]:
        """This home's contacts, in the order of their names."""
        found = await self.runtime.offload(self.keystore.contacts.by_folded_name)
        return [found[name] for name in sorted(found)]

    async def add_contact(
        self, name: str, address: str, *, replace: bool = False
    ) -> "ContactChanges":
        """Raises `BadInput` if the name means another account. `replace` moves a contact's."""
        from wallet.keys.naming import Proposed

        return await self._add_contacts([Proposed(name, address)], replace)

    async def import_contacts(
        self,
        path: str | Path,
        *,
        replace: bool = False,
        name_column: str | None = None,
        address_column: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
    ) -> "ContactChanges":
        """Adds every row of a table of names and addresses, or raises `BadInput` and adds none."""
        from wallet.keys.contact_tables import read_contacts

        rows, passed_over = await self.runtime.offload(
            lambda: read_contacts(Path(path), name_column, address_column, encoding, sheet)
        )
        return structs.replace(await self._add_contacts(rows, replace), passed_over=passed_over)

    async def remove_contact(self, name: str) -> Contact:
        """Returns what was removed. Raises `BadInput` if there is no such contact."""
        from wallet.keys.naming import remove_contact

        return await self.runtime.offload(lambda: remove_contact(self.keystore, name))

    @property
    def saved(self) -> Saved | None:
        """What `use` has saved in this home."""
        return read_saved(self.home)

    async def use(self, *, chain_id: str | None = None, sender: str | None = None) -> Saved:
        """Checks and pins the node, and saves it with this client's token and certificate.

        `sender` is the key that commands sign with unless told another. For the node that is
        saved already, it stays if none is given. A node whose chain is not `chain_id` raises
        `CheckFailed`, and nothing is pinned or saved.
        """
        chain, before = await self._ask_chain(), self.saved
        if chain_id is not None:
            check_chain_id(self.url, chain_id, chain.id)
        kept = before.sender if before and before.url == self.url else None
        sender = kept if sender is None else chain.names.signer(sender)
        await chain.audit()
        self.known_chain, (_, token, ca_file) = chain, self.transport.identity

        def save() -> Saved:
            ca_name = keep_certificate(self.home, ca_file) if ca_file else None
            name = chain.genesis.name
            saved = Saved(self.url, name, chain.id.hex(), token or None, ca_name, sender)
            write_saved(self.home, saved)
            return saved

        return await self.runtime.offload(save)

    async def forget_saved(self) -> bool:
        """Undoes `use` for later clients, and says whether anything was saved. The pins stay."""
        return await self.runtime.offload(lambda: forget_saved(self.home))

    async def _add_contacts(self, proposed: "list[Proposed]", replace: bool) -> "ContactChanges":
        from wallet.keys.naming import add_contacts, has_dev_name

        is_dev = False
        if has_dev_name(proposed):
            with suppress(LullError):  # Contacts need no node.
                is_dev = bool((await self.chain()).genesis.dev)
        return await self.runtime.offload(
            lambda: add_contacts(self.keystore, proposed, replace, is_dev)
        )
