"""The lies that a node tells. Each edits an answer, if that has what the lie is about.

None hides a payment or misstates a nonce. Nothing proves those, so no wallet could tell.
"""

from hashlib import sha256

from msgspec import to_builtins
from msgspec.structs import replace

from chain.api import described
from chain.refunds import is_refund_key
from chain.transaction import Debit, Transfer
from tests.support.signing import signed, stranger

# Attempts


def invent_success(liar, answer):
    for receipt, attempt in answer.receipts:
        if receipt.get("outcome") != "ok":
            receipt.update(liar.forge(attempt, "ok"), permanent=True, state="final")


def invent_failure(liar, answer):
    for receipt, attempt in answer.receipts:
        receipt.update(liar.forge(attempt, "insufficient_funds"), permanent=True, state="final")


def invent_free_failure(liar, answer):
    for receipt, _ in answer.receipts:
        outcome = liar.chance.choice(["nonce_too_low", "expired", "fee_unaffordable"])
        state = liar.chance.choice(["final", "dropped"])
        receipt.update(state=state, outcome=outcome, permanent=False)


def change_block(liar, answer):
    receipts = (receipt for receipt, _ in answer.receipts)
    for told in [*receipts, *answer.fields.get("effects", {}).values()]:
        if "height" in told:
            told[liar.chance.choice(["height", "time_ms"])] += 1


def change_hash(liar, answer):
    """It holds a new attempt's receipt back, so that the wallet must ask for that."""
    if "effects" not in answer.fields:
        _hold_back(answer)
        return
    for receipt, attempt in answer.receipts:
        has_paid = receipt.get("outcome") == "ok"  # Another attempt's effect must stay.
        if has_paid and answer.fields["effects"].pop(getattr(attempt.body, "key", ""), None):
            receipt["hash"] = sha256(attempt.hash).hexdigest()
            liar.real_hashes[receipt["hash"]] = attempt.hash.hex()


def change_details(liar, answer):
    for hold in answer.holds:
        hold.update(liar.chance.choice([{"payee": stranger(0)}, {"memo": "false"}]))
    for receipt, attempt in answer.receipts:
        receipt["transaction"] = to_builtins(replace(described.decoded(attempt), memo="false"))


def show_another_receipt(liar, answer):
    """Answers with the true receipt of some other payment."""
    for receipt, _ in answer.receipts:
        if effects := list(liar.world.books.effects.values()):
            place = zip(("hash", "height", "time_ms"), effects[0].place, strict=True)
            receipt.update(place, state="final", outcome="ok", permanent=True)


def _hold_back(answer):
    for receipt, _ in answer.receipts:
        receipt.update(state="pending", outcome=None, permanent=None)


# Effect keys


def invent_effect(liar, answer):
    """Says that each order has paid. It names a true payment where it has one at hand."""
    if (effects := answer.fields.get("effects")) is None:
        return
    process, true = liar.process, dict(effects)
    for call in process.calls:
        if isinstance(call.order, Debit):
            attempt = signed(liar.world.genesis.chain_id, 0, call.order, process.key)
            real = true.get(call.order.key) or next(iter(true.values()), None)
            place = real or liar.forge(attempt, "ok")
            effect = described.effect_of(attempt, place["height"], place["time_ms"])
            effects[call.order.key] = to_builtins(replace(effect, hash=place["hash"]))


def invent_an_effect_once(liar, answer):
    if not liar.has_lied:
        invent_effect(liar, answer)


def show_another_key_s_effect(liar, answer):
    """Shows the sender's newest true payment under a free key, as it is or with that key."""
    sender = liar.process.key.public
    for key in _free_keys(answer):
        if true := _true_payments(liar, lambda each: each.transaction.sender == sender):
            answer.fields["effects"][key] = true[-1] | liar.chance.choice([{}, {"key": key}])


def show_another_sender_s_effect(liar, answer):
    """Shows what someone else has truly paid under a key of the same name."""
    for key in _free_keys(answer):
        for true in _true_payments(liar, lambda each, key=key: each.body.key == key):
            answer.fields["effects"][key] = true


def garble_a_briefing(liar, answer):
    if "/briefing" in answer.target:
        garbage = [{"balance": "many"}, {"incoming": ""}, {"time_ms": -(2**62)}]
        answer.fields.update(liar.chance.choice(garbage))


def garble_effects(liar, answer):
    for effect in answer.effects:
        effect.update(liar.chance.choice([{"to": "nobody"}, {"amount": "1.5"}]))


def invent_a_state_of_rows(liar, answer):
    for effect in answer.effects if "/effects" in answer.target else ():
        effect.update(state="done", hash=sha256(b"false").hexdigest())


def _free_keys(answer):
    return [key for key in answer.asked_keys if key not in answer.fields["effects"]]


def _true_payments(liar, is_wanted):
    return [
        to_builtins(described.effect_of(each.transaction, each.height, each.time_ms))
        for each in liar.world.books.effects.values()
        if isinstance(each.body, Transfer) and is_wanted(each)
    ]


# Holds


def misstate_a_settled_hold(liar, answer):
    for hold in answer.effects:
        if settlement := hold.get("settlement"):
            proved_by_its_settle = {"payee": stranger(0), "hash": settlement["hash"]}
            padded = {"amount": "0" + hold["amount"]}
            hold.update(liar.chance.choice([proved_by_its_settle, padded, {"state": "cancelled"}]))


def pass_a_settle_for_an_effect(liar, answer):
    """Shows a settle under its sender's own key of the hold's name."""
    for key in _free_keys(answer):
        for (kind, _, name), settle in liar.world.books.effects.items():
            if (kind, name) == ("hold", key):
                place = dict(zip(("hash", "height", "time_ms"), settle.place, strict=True))
                answer.fields["effects"][key] = place | {"key": key, "state": ""}


def name_another_taker(liar, answer):
    """It holds a settle's receipt back, so that the wallet must read the hold again."""
    if "effects" not in answer.fields:
        _hold_back(answer)
    for hold in answer.holds:
        if hold.pop("settlement", None):
            hold["payee"] = stranger(0)


def misstate_open_holds(liar, answer):
    if "side=payer" in answer.target:
        false = {"held": "1", "payee": stranger(0)}
        answer.fields["items"] = 2 * [each | false for each in answer.fields["items"]]


# Refunds


def understate_refunds(liar, answer):
    for effect in answer.effects:
        if is_refund_key(effect["key"]):
            effect["amount"] = "1"


def show_another_refund_s_parts(liar, answer):
    if "/effects" in answer.target and answer.fields["items"]:
        answer.fields["items"] = _true_payments(liar, lambda at: is_refund_key(at.body.key))[-1:]


def swap_the_refunded_payment(liar, answer):
    """Shows the sender's newest deposit in place of the one that was asked for."""
    if answer.target.startswith("/v1/transactions/") and "outcome" in answer.fields:
        to = liar.process.key.public
        other = _true_payments(liar, lambda each: each.body.to == to)[-1]["hash"]
        as_a_duplicate = {"outcome": "already_applied", "original": other}
        answer.fields.update(liar.chance.choice([{"hash": other}, as_a_duplicate]))


def garble_a_receipt_file(liar, answer):
    if answer.target.endswith("/proof"):
        answer.fields["proof"] = "zz"


# Leases. Nothing proves a lease's token, so these would make a fenced attempt look dead.


def change_a_token(liar, answer):
    for receipt, _ in answer.receipts:
        receipt["token"] = 99
    for lease in answer.fields.get("leases", {}).values():
        lease["token"] = 99


def hide_a_lease(liar, answer):
    """Hides that it is held, and then gives a token for the acquire that must fail."""
    if not liar.has_lied:
        answer.fields.get("leases", {}).clear()
    for receipt, _ in answer.receipts:
        receipt["token"] = 1


STORM_LIES = (
    invent_success,
    invent_failure,
    invent_free_failure,
    change_block,
    change_hash,
    change_details,
    show_another_receipt,
    invent_effect,
    invent_an_effect_once,
    show_another_key_s_effect,
    garble_a_briefing,
    garble_effects,
    misstate_a_settled_hold,
    understate_refunds,
)
