"""Writes amounts, accounts, times and phrases as HTML. Whatever a user wrote is escaped."""

from collections.abc import Iterable
from typing import assert_never

from markupsafe import Markup, escape

from chain.address import parse_address
from chain.amounts import format_coins
from chain.api.wire import MIN_PREFIX_DIGITS
from chain.dev_accounts import dev_name
from chain.text.display import LAST_DATE_MS, format_time, printable
from chain.text.key_names import KeyFacts, key_in_words, replaced_signer_warning
from chain.text.phrases import Account, Coins, Key, Link, Marked, Part, Phrase, Time, UserText
from node.explorer.keys import facts_about
from node.http.access import Access
from node.wiring import Parts


class Writer:
    """Writes the values of one chain, with its decimals and its names, for one page.

    It links only to the accounts and blocks that the reader's access token can open.
    """

    def __init__(self, node: Parts, access: Access) -> None:
        self._access = access
        self._decimals = node.ledger.genesis.decimals
        self._is_dev = bool(node.dev)
        self._names = node.names
        self._store = node.ledger.store
        self._facts: dict[Key, KeyFacts] = {}

    def phrase(self, words: Phrase, with_addresses: bool = True) -> Markup:
        """Returns a phrase as HTML.

        `with_addresses` puts short addresses beside published names.
        """

        def html_of(part: Part) -> str:
            match part:
                case str():
                    return escape(part)
                case Account(address):
                    return self.account(address, with_addresses)
                case Key(address):
                    name, short = self._key_name(part), _short_key(address)
                    return (
                        Markup(" ").join([name, short])
                        if name and with_addresses
                        else name or short
                    )
                case Coins(units):
                    return self.coins(units)
                case Time(time_ms):
                    return time(time_ms)
                case Link(transaction_hash):
                    return link(transaction_hash)
                case UserText(value):
                    return Markup('<q class="written">{}</q>').format(text(value))
                case Marked(inner):
                    return Markup("<mark>{}</mark>").format(self.phrase(inner, with_addresses))
                case _:
                    assert_never(part)

        return Markup("".join(map(html_of, words)))

    def coins(self, units: str | int, sign: str = "") -> Markup:
        whole, point, fraction = format_coins(int(units), self._decimals).partition(".")
        return Markup(f'<span class="coins">{sign}{int(whole):,}{point}{fraction}</span>')

    def change(self, units: int) -> Markup:
        """Returns an amount with its sign."""
        return self.coins(abs(units), "+" if units > 0 else "\N{MINUS SIGN}" if units < 0 else "")

    def name(self, address: str) -> str | None:
        """Returns an address's published name, or else its name as a dev account."""
        published = self._names.name_of(address)
        return published or (dev_name(parse_address(address)) if self._is_dev else None)

    def account(self, address: str, with_address: bool = True) -> Markup:
        """Returns a link to an account. A published name has the short address beside it."""
        # The text is joined by hand, since a page has hundreds of these and `Markup` is slow.
        name, address = self.name(address), str(escape(address))
        shown = short = f'<code class="short">{address[:10]}…{address[-4:]}</code>'
        if name:
            shown = f"<bdi>{escape(name)}</bdi>"
            if with_address and self._names.name_of(address):
                shown += f" {short}"
        if not self._access.sees_address(address):
            return Markup(f'<span class="account" title="{address}">{shown}</span>')
        return Markup(f'<a class="account" href="/account/{address}" title="{address}">{shown}</a>')

    def whole_account(self, address: str) -> Markup:
        """Returns a link to an account with its whole address, after its name if it has one."""
        name = Markup("<bdi>{}</bdi> ").format(found) if (found := self.name(address)) else Markup()
        return name + self._whole_address(address)

    def whole_key(self, address: str, account: str) -> Markup:
        """Returns a key of an account with its whole address, after its name if it has one."""
        name = self._key_name(key := Key(address, account))
        if self._facts_about(key).replaced_by:
            name = Markup('<span class="replaced">{}</span>').format(name)
        return Markup(" ").join([name, self._whole_address(address)])

    def block(self, height: int, label: str = "block ") -> Markup:
        """Returns a link to a block, whose text is the label and the height."""
        words = escape(f"{label}{height}")
        return (
            words if self._access.is_limited else Markup(f'<a href="/block/{height}">{words}</a>')
        )

    def signer_warnings(self, keys: Iterable[str], account: str) -> list[Markup]:
        """Returns a warning for each of an account's present signers that is a replaced key."""
        signers = (Key(address, account) for address in keys)
        replaced = (key for key in signers if self._facts_about(key).replaced_by)
        return [self.phrase(replaced_signer_warning((key,), account), False) for key in replaced]

    def _whole_address(self, address: str) -> Markup:
        code = Markup("<code>{}</code>").format(address)
        if not self._access.sees_address(address):
            return code
        return Markup('<a href="/account/{}">{}</a>').format(address, code)

    def _key_name(self, key: Key) -> Markup:
        words = key_in_words(key, self._facts_about(key), lambda each: bool(self.name(each)))
        return self.phrase(words, with_addresses=False)

    def _facts_about(self, key: Key) -> KeyFacts:
        if key not in self._facts:
            self._facts[key] = facts_about(self._store, key)
        return self._facts[key]


def _short_key(address: str) -> Markup:
    pattern = Markup('<code class="short key" title="{}">{}…{}</code>')
    return pattern.format(address, address[:10], address[-4:])


def text(value: str) -> Markup:
    """Returns a user's text, kept from changing the direction of the words around it."""
    return Markup(f'<bdi class="text">{escape(printable(value))}</bdi>')


def link(transaction_hash: str) -> Markup:
    """Returns a link to a transaction, by the start of its hash."""
    digits = str(escape(transaction_hash))
    short = f'<code class="short">{digits[:MIN_PREFIX_DIGITS]}</code>'
    return Markup(f'<a href="/tx/{digits}">{short}</a>')


def time(time_ms: int) -> Markup:
    """Returns a time in UTC, which the page's script then shows in the browser's zone."""
    if time_ms > LAST_DATE_MS:
        return escape(format_time(time_ms))
    shown = format_time(time_ms)
    return Markup(f'<time datetime="{shown[:10]}T{shown[11:19]}Z">{shown}</time>')
