"""The signing keys that act for one account."""

from chain.keys import PrivateKey
from chain.transaction import Body, Transaction, approved_by, sign_transaction


class Signer:
    """An account, and the keys that sign for it. Only a change of signers takes more than one."""

    def __init__(self, account: bytes, key: PrivateKey, *others: PrivateKey) -> None:
        self.account = account
        self.publics = frozenset(each.public for each in (key, *others))
        self.is_own_key = self.publics == {account}
        self._key, self._others = key, others

    def sign(
        self, chain_id: bytes, nonce: int, expires_ms: int, body: Body, version: int
    ) -> Transaction:
        """Returns a transaction of the account, approved by each key. Raises `Malformed`."""
        signed = sign_transaction(
            self._key, chain_id, nonce, expires_ms, body, version, self.account
        )
        return approved_by(self._others, signed) if self._others else signed
