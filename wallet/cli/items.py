"""An item of the review queue, in words."""

from wallet.cli.session import Session
from wallet.delivery.review import Item


def describe(session: Session, item: Item) -> str:
    if item.kind == "cancel":
        return f"a cancellation by {session.name(item.sender)}"
    parties = f"from {session.name(item.sender)} to {session.name(item.to)}"
    return f"{session.coins(item.amount)} {parties}"


def describe_offline(item: Item) -> str:
    if item.kind == "cancel":
        return f"a cancellation by {item.sender}"
    return f"{item.amount} base units from {item.sender} to {item.to}"
