"""An instruction, which is what a caller has ordered. It never changes."""

from msgspec import Struct

from chain.address import format_address
from chain.api import wire
from chain.api.described import body_of, format_place
from chain.encoding import Malformed
from chain.state import HoldName
from chain.transaction import Body, Cancel, Debit, Fence, Settle, Signers, Transaction, is_repeat
from wallet.errors import CheckFailed
from wallet.journal.records import ID_DIGITS, Origin, Record, id_of


class Instruction(Struct, frozen=True, eq=False):
    """A payment, a cancel, a change of signers or a lease operation, before it is signed.

    A settle has no effect key of its own. The hold that it names serves as one, since a hold can be
    settled only once.
    """

    id: str  # Its id in the journal. A lease operation has none, and is not recorded.
    sender: str
    body: Body
    origin: Origin | None = None  # The file and line, if it is a payout's row.
    is_all: bool = False  # It is meant to empty the account.
    is_key_new: bool = False  # Its key is known to be free, so the first read need not ask.

    @property
    def key(self) -> str:
        return key_of(self.body)

    @property
    def fence(self) -> Fence | None:
        return fence_of(self.body)

    @property
    def hold_name(self) -> str | None:
        """The hold that a settle names. It is None for any other kind."""
        body = self.body
        return format_place(HoldName(body.payer, body.key)) if isinstance(body, Settle) else None

    @property
    def payer(self) -> str:
        return format_address(self.body.payer) if isinstance(self.body, Settle) else self.sender

    @property
    def moves_coins(self) -> bool:
        """Whether it is a payment, and not a cancel, a change of signers or a lease operation."""
        return isinstance(self.body, Debit | Settle)

    def effect_in(self, briefing: wire.Briefing) -> wire.Effect | None:
        """Returns what the ledger holds under its effect key, or None if the key is free."""
        if name := self.hold_name:
            hold = briefing.holds.get(name)
            return hold if hold and hold.settlement else None
        return briefing.effects.get(self.key)

    def nonce_in(self, briefing: wire.Briefing) -> int:
        """Returns its effect key's next nonce, which a new attempt must use."""
        return briefing.key_nonces.get(self.hold_name or self.key, 0)


def instruction_for(
    chain_id: bytes, sender: bytes, body: Body, is_key_new: bool = False
) -> Instruction:
    identity = id_of(chain_id, sender, body)
    return Instruction(identity, format_address(sender), body, is_key_new=is_key_new)


def instruction_in(signed: Transaction) -> Instruction:
    """Returns what signed bytes order. A change of signers has no key, so its hash is its id."""
    if isinstance(signed.body, Signers):
        identity = signed.hash.hex()[:ID_DIGITS]
        return Instruction(identity, format_address(signed.sender), signed.body)
    return instruction_for(signed.chain_id, signed.sender, signed.body)


def instruction_of(identity: str, record: Record) -> Instruction:
    return Instruction(identity, record.sender, record.body, record.origin, record.is_all)


def key_of(body: Body) -> str:
    return getattr(body, "key", "")


def fence_of(body: Body) -> Fence | None:
    return body.fence if isinstance(body, Debit) else None


def is_safeguard(body: Body) -> bool:
    """Returns whether it is a cancel or a change of signers, which keep coins from being paid."""
    return isinstance(body, Cancel | Signers)


def is_effect_of(body: Body, effect: wire.Effect) -> bool:
    """Returns whether the ledger's effect is this order, and not another with the same key."""
    if isinstance(body, Settle):
        return effect.amount == str(body.amount)
    try:
        return is_repeat(body, body_of(effect))
    except Malformed as error:
        raise CheckFailed(f"What the node says of a key is malformed: {error}.") from None
