"""Gives coins back: a refund of what an account received, or a payer's own expired holds.

A refund may come in parts. Part N is signed only once the ledger holds the keys of all earlier
parts, and so their amounts are fixed. Two machines therefore cannot refund too much between them.
"""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

from msgspec.structs import replace

from chain.address import format_address, parse_address
from chain.api import wire
from chain.moves import Move, owner_of, payments_of
from chain.outcome import Outcome
from chain.refunds import MAX_PARTS, is_refund_key, part_key, refund_key, split_part
from chain.transaction import Hold, Settle, Transaction, is_repeat
from wallet.coins import Coins
from wallet.errors import BadInput, CheckFailed, LullError, NotKnownYet
from wallet.home.signer import Signer
from wallet.remote.deadline import Deadline
from wallet.remote.waiting import full_hash, settled_receipt
from wallet.send.instruction import Instruction, instruction_for, key_of
from wallet.send.policy import Guard
from wallet.send.preparing import Order, prepare_transfer
from wallet.send.sending import deliver_all, delivery_of
from wallet.send.verdict import Made
from wallet.trust.bound_chain import BoundChain
from wallet.trust.proving import claims_of, prove, proved_receipt_file
from wallet.trust.receipts import Holding


async def prepare_refund(
    chain: BoundChain,
    sender: bytes,
    text: str,
    amount: Coins | None,
    part: int,
    memo: str | None,
    deadline: Deadline,
) -> tuple[Instruction, Guard]:
    """Returns the refund of the payment whose hash begins with `text`, after proving that payment.

    `text` may also be the hash of a duplicate of the payment. The guard repeats the checks before
    each attempt, since a restore may come while the call is retrying.
    """
    if type(part) is not int or not 1 <= part <= MAX_PARTS:
        raise BadInput(f"A refund's part is a whole number from 1 to {MAX_PARTS:,}.")
    original = await _proved_payment(chain, text, deadline)
    paid, paid_hash = _received(chain, original, sender), original.hash.hex()
    payer = owner_of(paid.source)
    first = refund_key(payer, key_of(original.body), original.hash)
    parts = await deadline.retry(lambda: _parts_of(chain, format_address(sender), first))
    rest = paid.amount - sum(units for number, units in parts.items() if number < part)
    units = rest if amount is None else chain.units(amount)
    # A part that the ledger holds is a repeat, which pays nothing and gets that part's verdict.
    is_made = part in parts and 0 < units <= paid.amount
    if not is_made and (fault := _fault_of(chain, part, units, paid.amount, parts)):
        raise fault
    memo = f"refund of {paid_hash[:12]}" if memo is None else memo
    order = Order(format_address(payer), chain.coins(units), memo, part_key(first, part))
    other_keys = [part_key(first, number) for number in parts]

    def check_again(now: wire.Briefing) -> None:
        if not (receipt := now.receipts.get(paid_hash)) or receipt.outcome != Outcome.OK:
            raise BadInput("The ledger no longer holds the payment that this refunds.")
        others = _amounts_of(now.effects[key] for key in other_keys if key in now.effects)
        if fault := _fault_of(chain, part, units, paid.amount, others):
            raise fault

    return prepare_transfer(chain, sender, order), Guard(check_again, other_keys, [paid_hash])


async def refunds_not_due(
    chain: BoundChain, payments: Sequence[Instruction]
) -> dict[Instruction, str]:
    """Returns those of one sender's payments that are refunds and must wait, each with why."""
    refunds = [each for each in payments if is_refund_key(each.key)]
    if not refunds:
        return {}
    address, received = refunds[0].sender, {split_part(each.key)[0]: 0 for each in refunds}
    async for entry in chain.api.history(address):
        if entry.outcome == Outcome.OK and entry.to == address:
            origin = parse_address(entry.sender), entry.key or "", bytes.fromhex(entry.hash)
            if (key := refund_key(*origin)) in received:
                received[key] = int(entry.amount or 0)
    waiting, seen = {}, set[str]()
    for refund in refunds:
        (first, part), units = split_part(refund.key), getattr(refund.body, "amount", 0)
        if not units:
            continue  # It is a cancel.
        if not received[first]:
            waiting[refund] = "The payment that it refunds has not been made again."
        elif first in seen:
            waiting[refund] = "Another part of this refund must be made first."
        else:
            parts = await _parts_of(chain, address, first)
            if part not in parts and (
                fault := _fault_of(chain, part, units, received[first], parts)
            ):
                waiting[refund] = str(fault)
        seen.add(first)
    return waiting


async def return_holds(
    chain: BoundChain, signer: Signer, holds: Sequence[Holding], deadline: Deadline
) -> list[Holding]:
    """Settles each hold for 0, and returns those whose coins are back with their payer."""
    payer, returned = signer.account, []
    settles = [instruction_for(chain.id, payer, Settle(payer, hold.key, 0)) for hold in holds]
    results = await deliver_all(delivery_of(chain, settles), signer, deadline)
    for hold, result in zip(holds, results, strict=True):
        if isinstance(result, Made):
            if at := result.effect or result.hold:  # Unlike the list of holds, this is proved.
                what = at.hash, at.key, hold.payer, at.payee or "", chain.coins(at.held or 0)
                hold = Holding(*what, at.memo or "", "settled", at.end_ms, at.height, at.time_ms)
            returned.append(replace(hold, state="settled", taken=Decimal(0)))
        # Its payee may have settled it just in time.
        elif isinstance(result, LullError) and result.code != Outcome.HOLD_SETTLED:
            raise result
    return returned


async def _parts_of(chain: BoundChain, sender: str, first: str) -> dict[int, int]:
    """Returns the units that each part in the ledger has paid, by its number. A cancel paid 0.

    Each is proved, since too small an amount would let the next part refund too much.
    """
    parts: dict[int, int] = {}
    after: str | None = ""
    while after is not None:
        page = await chain.api.effects_page(sender, first, after)
        if not all(each.key.startswith(first) for each in page.items):
            raise CheckFailed("The node shows a part of another refund.")
        await prove(chain, [at for each in page.items for at in claims_of(chain, sender, each)])
        parts |= _amounts_of(page.items)
        after = page.next
    return parts


def _amounts_of(effects: Iterable[wire.Effect]) -> dict[int, int]:
    parts = (effect for effect in effects if is_refund_key(effect.key))
    return {split_part(effect.key)[1]: int(effect.amount or 0) for effect in parts}


def _fault_of(
    chain: BoundChain, part: int, units: int, received: int, others: Mapping[int, int]
) -> BadInput | None:
    """Returns why a part that is not in the ledger must not be signed, if there is a reason."""
    refunded = sum(others.values())
    if not 0 < units <= received - refunded:
        words = f"That payment brought this account only {chain.coins(received):f}"
        words += f", and {chain.coins(refunded):f} of it is refunded." if refunded else "."
        return BadInput(words, code="over_refund")
    if missing := next((each for each in range(1, part) if each not in others), None):
        words = f"Part {missing} of this refund has not been made, so part {part} must wait for it."
        return BadInput(words, code="refund_part_missing")
    return None


async def _proved_payment(
    chain: BoundChain, text: str, deadline: Deadline, is_original: bool = False
) -> Transaction:
    """Returns the transaction with this hash, or the one that it duplicates, if that succeeded."""
    try:
        receipt = await settled_receipt(
            chain.api, await full_hash(chain.api, text, deadline), deadline
        )
    except NotKnownYet as doubt:
        raise BadInput(f"Nothing was refunded. {doubt}", code=doubt.code) from None
    if receipt.outcome not in (Outcome.OK, Outcome.ALREADY_APPLIED):
        why = receipt.outcome or receipt.reason
        raise BadInput(f"That transaction failed ({why}), so it paid nothing.")
    named = (await deadline.retry(lambda: proved_receipt_file(chain, receipt)))[1].transaction
    if receipt.outcome == Outcome.OK:
        return named
    if receipt.original and not is_original:
        original = await _proved_payment(chain, receipt.original, deadline, is_original=True)
        is_same_payer = original.sender == named.sender or isinstance(named.body, Settle)
        is_same_key = key_of(original.body) == key_of(named.body)
        if is_same_payer and is_same_key and is_repeat(original.body, named.body):
            return original
    raise CheckFailed("The node does not show the payment that this transaction duplicates.")


def _received(chain: BoundChain, original: Transaction, public: bytes) -> Move:
    for paid in payments_of(original):
        if paid.target == public != paid.source:
            return paid
    is_hold = isinstance(original.body, Hold)
    hint = " To refund what was taken from a hold, name its settle." if is_hold else ""
    name = chain.names.name(format_address(public))
    raise BadInput(f"That transaction is no payment from someone else to {name}.{hint}")
