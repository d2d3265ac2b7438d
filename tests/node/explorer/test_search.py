"""What a search for a name or a short address finds."""

import re
from urllib.parse import quote

import pytest

from chain.address import parse_address
from chain.transaction import Transfer
from tests.support.signing import ALICE, address, stranger

NAMES = [
    *("कमल", "कमला देवी", "Ana Silva", "Ana", "Ivan Adams", "María García", "Müller", "O'Brien"),
    *("Ayşe Yılmaz", "山田 太郎", "汪", "Alice Smith", "Shop 12"),  # noqa: RUF001
]
ADDRESS = {name: stranger(number) for number, name in enumerate(NAMES)} | {"alice": address(ALICE)}


@pytest.fixture
async def search(node, tmp_path):
    """Returns the name of the account that a search opens, or a list of those that it offers."""
    path, name_at = tmp_path / "names.csv", {at: name for name, at in ADDRESS.items()}
    path.write_text("name,address\n" + "\n".join(f"{n},{ADDRESS[n]}" for n in NAMES), "utf-8")
    node.parts.names._file = str(path)
    await node.parts.names.reload()

    async def search(text):
        reply = await node.get(f"/search?q={quote(text)}")
        if opened := reply.headers.get("location", "").removeprefix("/account/"):
            return name_at.get(opened, opened)
        return [name_at[each] for each in re.findall(r'"/account/(\w+)"', reply.body.decode())]

    return search


async def test_a_name_opens_an_account_only_if_no_other_matches(search):
    assert await search("कमला") == await search("“कमला”") == "कमला देवी"
    assert await search("कमल") == ["कमल", "कमला देवी"]
    assert await search("Ana") == ["Ana", "Ana Silva"]
    assert await search("alice") == ["alice", "Alice Smith"]


async def test_a_name_that_only_sounds_the_same_is_offered_and_not_opened(search):
    assert await search("王") == ["汪"]
    assert await search("汪") == "汪"


async def test_a_name_is_found_whatever_its_accents_punctuation_and_order(search):
    for text, name in [
        ("Maria Garcia", "María García"),
        ("García, Maria", "María García"),
        ("muller", "Müller"),
        ("O\N{RIGHT SINGLE QUOTATION MARK}Brien", "O'Brien"),
        ("obrien", "O'Brien"),
        ("AYŞE YILMAZ", "Ayşe Yılmaz"),  # noqa: RUF001
        ("山田太郎", "山田 太郎"),
        ("shop 12", "Shop 12"),
    ]:
        assert await search(text) == name, text
    assert await search("Maria Silva") == await search("?!") == []


async def test_a_row_s_short_address_finds_its_account(node, search):
    unnamed, named = stranger(99), ADDRESS["Ana"]
    await node.submit(node.sign(0, Transfer(parse_address(unnamed), 1, "", "", None)))
    assert await search(f"{unnamed[:10]}…{unnamed[-4:]}") == unnamed
    assert await search(f"Ana {named[:10]}...{named[-4:]}") == "Ana"
    assert await search(f"{unnamed[:10]}…{named[-4:]}") == []
