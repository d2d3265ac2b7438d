"""Editors and `help` show a true signature and a docstring for every public name."""

import inspect
import pydoc
from collections.abc import Iterator
from typing import get_type_hints

import jedi
import pytest

import wallet
from tests import stubs
from tests.support.vectors import ROOT
from wallet.blocking.client import Api, DevControls
from wallet.testing.fixtures import Lull

PUBLIC = [getattr(wallet, name) for name in wallet.__all__ if name != "Coins"]
CLASSES = [*filter(inspect.isclass, PUBLIC), Api, DevControls, Lull]


def methods_of(kind):
    members = inspect.getmembers(
        kind, lambda at: inspect.isfunction(at) or isinstance(at, property)
    )
    return {name: getattr(each, "fget", each) for name, each in members if name[0] != "_"}


@pytest.mark.parametrize("module", stubs.MODULES)
def test_the_stubs_are_up_to_date(module):
    assert stubs.path_of(module).read_text() == stubs.stub_of(module), "Run `make stubs`."


def test_every_public_name_has_a_docstring_and_hints_that_resolve():
    named = {each.__name__: each for each in PUBLIC}
    for kind in CLASSES:
        named |= {f"{kind.__name__}.{name}": each for name, each in methods_of(kind).items()}
    assert [name for name, each in named.items() if not inspect.getdoc(each)] == []
    assert get_type_hints(named["Client.payment"])["return"] is wallet.Receipt
    assert get_type_hints(named["Client.holds"])["return"] == Iterator[wallet.Holding]
    assert all(isinstance(get_type_hints(each), dict) for each in named.values())


@pytest.mark.parametrize("kind", [wallet.Client, wallet.Wallet, Api])
def test_help_shows_nothing_async_of_a_blocking_class(kind):
    assert "AsyncGenerator" not in (text := pydoc.render_doc(kind)) and "async " not in text


def test_an_editor_knows_the_blocking_methods():
    def script(line):
        code = f"from wallet import Client, Wallet\n{line}"
        return jedi.Script(code, project=jedi.Project(ROOT))

    (send,) = script("Wallet.open(Client(), 'alice').send(").get_signatures()
    assert [each.name for each in send.params][:3] == ["to", "amount", "memo"]
    assert send.to_string().endswith("-> Receipt") and "idempotency key" in send.docstring()
    assert [each.name for each in script("next(Client().history('a')).curs").complete()] == [
        "cursor"
    ]
