"""Recovery phrases: BIP-39 words to a seed, and SLIP-0010 from that to an Ed25519 key."""

import re

from mnemonic import Mnemonic
from slip10 import SLIP10

from wallet.errors import BadInput

ACCOUNTS_PATH = "m/44'/7711'"
DERIVATION_PATH = f"{ACCOUNTS_PATH}/0'"

MAX_WORDS = 24

_WORD_COUNTS = (12, 15, 18, 21, MAX_WORDS)


def new_phrase() -> str:
    return Mnemonic("english").generate(strength=256)


def key_seed_of(phrase: str) -> bytes:
    """Returns the private key that `key new` and `key import` make from a phrase."""
    return derive(checked_seed(phrase), DERIVATION_PATH)


def checked_seed(phrase: str) -> bytes:
    """Returns a phrase's BIP-39 seed. Raises `BadInput`, which never repeats a word of it."""
    if not isinstance(phrase, str):
        raise BadInput(f"A recovery phrase is text, and not {type(phrase).__name__}.")
    english = Mnemonic("english")
    words = words_of(phrase)
    if len(words) not in _WORD_COUNTS:
        raise BadInput(f"A phrase has 12, 15, 18, 21 or 24 words, and this has {len(words)}.")
    for number, word in enumerate(words, 1):
        if word not in english.wordlist:
            raise BadInput(f"Word {number} of the phrase is not a BIP-39 word. Check its spelling.")
    if not english.check(" ".join(words)):
        raise BadInput("The phrase fails its checksum: a word is wrong or out of order.")
    return master_seed(" ".join(words))


def words_of(phrase: str) -> list[str]:
    """Returns a phrase's words in lower case, without any numbers or commas between them."""
    return re.findall(r"[^\W\d_]+", phrase.lower())


def master_seed(phrase: str, passphrase: str = "") -> bytes:
    return Mnemonic.to_seed(phrase, passphrase)


def derive(seed: bytes, path: str) -> bytes:
    return bytes(SLIP10.from_seed(seed, curve_name="ed25519").get_privkey_from_path(path))
