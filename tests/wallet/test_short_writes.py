"""A full disk takes only the start of a write, and the system call reports no error."""

import os

import pytest

from wallet import BadInput


@pytest.mark.parametrize("share", [0, 0.5, 0.999])
def test_an_attempt_whose_record_was_cut_short_is_not_sent(lull, monkeypatch, share):
    lull.alice.send("bob", 1)
    before, write = lull.bob.balance(), os.write
    with monkeypatch.context() as patch, pytest.raises(BadInput) as raised:
        patch.setattr(os, "write", lambda file, data: write(file, data[: int(share * len(data))]))
        lull.alice.send("bob", 5)
    assert raised.value.code == "file_error"
    assert lull.bob.balance() == before
    lull.alice.send("bob", 7)
    assert lull.bob.balance() == before + 7
