"""The pure rules alone, with their state in memory."""

from chain.execution import execute
from chain.genesis import create_genesis, opening_accounts
from chain.state import Changes
from tests.support.signing import ALICE, key_of, signed

FEES = (10, 20, 30, 40, 50)
FEE_KEY = key_of("fees")


class NoState:
    def account(self, public):
        return None

    def lease(self, sender, resource):
        return None

    def hold(self, name):
        return None

    def signers(self, account):
        return None

    def effect(self, sender, key):
        return None

    def key_nonce(self, name):
        return 0


class MemoryChain:
    def __init__(self, balances, fees=FEES, fee_key=FEE_KEY):
        balances = {key.public: units for key, units in balances.items()}
        self.genesis = create_genesis(
            name="test",
            validator=key_of("validator").public,
            dev=False,
            decimals=0,
            fees=fees,
            fee_account=fee_key.public,
            time_ms=0,
            balances=balances,
        )
        self.state = Changes(NoState(), len(balances))
        self.state.accounts = {each.public: each for each in opening_accounts(balances)}
        self.time_ms = 1000

    def run(self, body, sender=ALICE, nonce=None, **options):
        nonce = self.nonce(sender) if nonce is None else nonce
        self.last = signed(self.genesis.chain_id, nonce, body, sender, **options)
        return execute(self.last, self.state, self.genesis, self.time_ms)

    def outcome(self, body, **options):
        return self.run(body, **options).outcome

    def balance(self, key):
        account = self.state.account(key.public)
        return account.balance if account else 0

    def nonce(self, key):
        account = self.state.account(key.public)
        return account.nonce if account else 0
