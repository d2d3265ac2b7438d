"""Numbered signing keys from one recovery phrase, such as one for each customer of a service."""

from slip10 import HARDENED_INDEX, SLIP10

from chain.address import format_address
from chain.keys import PrivateKey
from wallet.errors import BadInput
from wallet.home.phrases import ACCOUNTS_PATH, checked_seed


class Keychain:
    """The signing keys that follow from a recovery phrase. It reads and writes no file.

    `keychain[n]` is the key at `m/44'/7711'/n'`, for any n below 2^31. `keychain[0]` is the one
    that `lull-wallet key import` makes from the same phrase.
    """

    __iter__ = None  # Python would otherwise loop over all 2^31 keys.

    def __init__(self, phrase: str) -> None:
        root = SLIP10.from_seed(checked_seed(phrase), curve_name="ed25519")
        chain_code, secret = root.get_extended_privkey_from_path(ACCOUNTS_PATH)
        self._accounts = SLIP10(chain_code, secret, curve_name="ed25519")

    def __getitem__(self, number: int) -> PrivateKey:
        # The message leaves the value out, since a mistaken one could be a secret.
        if type(number) is not int or not 0 <= number < HARDENED_INDEX:
            raise BadInput("A keychain's keys are numbered with an int from 0 to 2^31 - 1.")
        return PrivateKey(self._accounts.get_privkey_from_path([HARDENED_INDEX + number]))

    def __repr__(self) -> str:
        return "Keychain(...)"

    def address(self, number: int) -> str:
        """Returns the address of the key with this number."""
        return format_address(self[number].public)
