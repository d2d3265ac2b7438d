import errno
import json
import os
import stat
from pathlib import Path

import pytest
from mnemonic import Mnemonic

from chain.address import format_address
from chain.keys import PrivateKey
from tests.support.commands import finish
from tests.support.vectors import vectors
from wallet import BadInput
from wallet.files import write_whole
from wallet.home.keystore import Keystore
from wallet.home.phrases import derive, key_seed_of, master_seed

PHRASE = "abandon " * 11 + "about"
# Its first twelve words are a valid phrase too, of another key.
LONG_PHRASE = Mnemonic("english").to_mnemonic(bytes(16) + b"\x30" + bytes(15))


@pytest.fixture
def wallet(commands, monkeypatch):
    Path("password").write_text("correct horse\r\n", encoding="utf-8-sig")
    monkeypatch.setenv("LULL_PASSWORD_FILE", "password")
    return commands.wallet


def test_seeds_match_bip_39():
    for _, phrase, seed, _ in vectors("bip39_english")["english"]:
        assert master_seed(phrase, "TREZOR").hex() == seed
        assert len(key_seed_of(phrase)) == 32


def test_keys_match_slip_10():
    for case in vectors("slip10_ed25519"):
        for step in case["chains"]:
            private = derive(bytes.fromhex(case["seed"]), step["path"])
            assert (private.hex(), "00" + PrivateKey(private).public.hex()) == (
                step["private"],
                step["public"],
            )


def test_a_new_key_is_private_encrypted_and_restored_by_its_phrase(wallet):
    made = wallet("key new Mine --json")
    assert "cannot be recovered" in made.err
    (path,) = Path("home/keys").iterdir()
    assert (path.name, stat.S_IMODE(path.stat().st_mode)) == ("mine.json", 0o600)
    assert json.loads(path.read_text())["argon2id"]["memory_kib"] == 65_536
    assert (
        Keystore(path.parent).unlock("mine", "correct horse").public
        == PrivateKey(key_seed_of(made.json["phrase"])).public
    )
    as_typed = "\n".join(
        f"{at}. {word.upper()}" for at, word in enumerate(made.json["phrase"].split(), 1)
    )
    assert wallet("key import again --json", stdin=as_typed).json["address"] == made.json["address"]
    assert [each["name"] for each in wallet("key list --json").json] == ["again", "mine"]


@pytest.mark.parametrize(
    ("phrase", "words_a_line", "line_end", "last"),
    [
        (LONG_PHRASE, 24, "\n", "\n"),
        (LONG_PHRASE, 12, "\n", "\n"),
        (LONG_PHRASE, 12, "\r\n", "\r\n"),
        (LONG_PHRASE, 8, "\n  ", "\n\nWrite the phrase down now\n"),
        (PHRASE, 12, "\n", "\n\n"),
        (PHRASE, 4, "\n\n", "\n\n"),
    ],
    ids=range(6),
)
def test_a_phrase_pasted_on_several_lines_gives_its_own_key_unseen(
    wallet, commands, phrase, words_a_line, line_end, last
):
    assert LONG_PHRASE.startswith(PHRASE)
    words = phrase.split()
    lines = [" ".join(words[at : at + words_a_line]) for at in range(0, len(words), words_a_line)]
    keyboard, terminal = os.openpty()
    with os.fdopen(keyboard, "r+b", buffering=0) as screen, os.fdopen(terminal, "wb", 0) as shell:
        process = commands.spawn("lull-wallet key import mine --json", stdin=shell)
        assert process.stderr.read(len("Recovery phrase")) == "Recovery phrase"
        screen.write((line_end.join(lines) + last).encode())
        restored = finish(process).json["address"]
        shell.write(b"$")
        assert screen.read(100) == b"$"
    assert restored == format_address(PrivateKey(key_seed_of(phrase)).public)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("option", ["", "--json"])
def test_no_key_is_kept_whose_phrase_could_not_be_shown(wallet, commands, option):
    with Path("/dev/full").open("w") as full:
        ran = finish(commands.spawn(f"lull-wallet key new mine {option}", stdout=full))
    assert (ran.code, "no key was kept" in ran.err) == (1, True)
    assert wallet("key list --json").json == []


@pytest.mark.parametrize("content", ["", "\nsecret\n"])
def test_an_empty_password_file_is_named(wallet, content):
    Path("blank").write_text(content)
    assert "file blank is empty" in wallet("key new mine --password-file blank", code=2).err


def test_a_key_is_never_overwritten(wallet):
    wallet("key import mine", stdin=PHRASE)
    before = (path := Path("home/keys/mine.json")).read_bytes()
    assert "never overwritten" in wallet("key new MINE", code=2).err
    with pytest.raises(FileExistsError):
        write_whole(path, b"a racing process")
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("phrase", "named"),
    [
        (PHRASE + " zoo", "has 13"),
        (PHRASE.replace("about", "abuot"), "Word 12"),
        ("abandon " * 12, "checksum"),
    ],
)
def test_a_bad_phrase_is_named_and_not_repeated(wallet, phrase, named):
    error = wallet("key import mine", stdin=phrase, code=2).err
    assert named in error and "abandon" not in error and "abuot" not in error


def test_a_phrase_typed_as_arguments_is_not_repeated(wallet):
    for line in (f"key import mine {PHRASE}", f"key import '{PHRASE}'", f"balance '{PHRASE}'"):
        assert "abandon" not in wallet(line, code=2).text


@pytest.mark.parametrize("name", ["../up", "lull1abc", "", "a b", "x" * 41])
def test_a_bad_name_is_refused(wallet, name):
    wallet("key new", name, code=2)


def test_a_wrong_password_an_empty_one_and_an_edited_address_are_refused(tmp_path):
    keystore = Keystore(tmp_path)
    with pytest.raises(BadInput, match="empty"):
        keystore.add("mine", bytes(32), "")
    address = keystore.add("mine", bytes(32), "caf\u00e9")
    assert keystore.unlock("mine", "cafe\u0301").public == PrivateKey(bytes(32)).public
    with pytest.raises(BadInput, match="Wrong password"):
        keystore.unlock("mine", "cafe")
    keystore.path("mine").write_text(
        keystore.path("mine").read_text().replace(address, address[::-1])
    )
    with pytest.raises(BadInput):
        keystore.unlock("mine", "caf\u00e9")


def test_a_key_is_made_in_a_folder_that_cannot_be_synced(commands, monkeypatch, quick_passwords):
    def no_directories(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))

    monkeypatch.setattr(os, "fsync", no_directories)
    Path("password").write_text("secret")
    made = commands.wallet("key new shop --password-file password --json").json
    assert commands.wallet("key address shop").out.strip() == made["address"]


def test_no_key_is_kept_if_its_folder_fails_to_sync(commands, monkeypatch, quick_passwords):
    def broken_directories(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EIO, os.strerror(errno.EIO))

    Path("password").write_text("secret")
    commands.wallet("key new first --password-file password")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", broken_directories)
        commands.wallet("key new shop --password-file password", code=1)
    assert [each["name"] for each in commands.wallet("key list --json").json] == ["first"]
