"""Shows a phrase as one line of text, with this home's names for the accounts."""

import json
from datetime import UTC, tzinfo
from typing import assert_never

from chain.display import format_time
from chain.phrases import Account, Coins, Link, Marked, Part, Phrase, Time, UserText
from wallet.trust.bound_chain import BoundChain


def as_text(chain: BoundChain, words: Phrase, zone: tzinfo = UTC) -> str:
    def text_of(part: Part) -> str:
        match part:
            case str():
                return part
            case Account(address):
                return chain.names.name(address)
            case Coins(units):
                return f"{chain.coins(units):f}"
            case Time(time_ms):
                return format_time(time_ms, zone)
            case Link(transaction_hash):
                return transaction_hash
            case UserText(text):  # In quotes, so that it cannot pass for the sentence's own words.
                return json.dumps(text, ensure_ascii=False)
            case Marked(inner):
                return as_text(chain, inner, zone)
            case _:
                assert_never(part)

    return "".join(map(text_of, words))
