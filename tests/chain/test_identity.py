import pytest

from chain.encoding import Malformed
from chain.identity import Identity, parse_identity

ID, KEY = "ab" * 32, "cd" * 32


def test_both_forms_of_a_chain_id_read_back_as_they_are_written():
    assert parse_identity(ID) == Identity(bytes.fromhex(ID))
    assert parse_identity(f" {ID}.{KEY}\n".upper()) == Identity(*map(bytes.fromhex, (ID, KEY)))
    assert [str(parse_identity(text)) for text in (ID, f"{ID}.{KEY}")] == [ID, f"{ID}.{KEY}"]


@pytest.mark.parametrize(
    "text", ["", ID[1:], f"{ID}.", f"{ID}.{KEY[2:]}", f".{KEY}", ID + KEY, f"{ID}.{KEY}.{KEY}"]
)
def test_a_key_that_was_cut_short_never_passes_for_a_bare_id(text):
    with pytest.raises(Malformed, match="64 hex digits"):
        parse_identity(text)
