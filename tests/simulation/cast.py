"""The keys, homes and amounts that all the stories share."""

from tests.support.signing import key_of

VALIDATOR, THIEF, FLOODER = map(key_of, ("validator", "thief", "flooder"))
PAYER, PAYEE, BANK = map(key_of, ("payer", "payee", "bank"))
ANA, BEN, CARA = map(key_of, ("ana", "ben", "cara"))  # They may become the payer's signers.
SENDERS = {each.public: each for each in (PAYER, PAYEE, BANK)}
RECIPIENTS = [key_of(number) for number in range(3)]

HOMES = ("here", "there")
CLERK = "clerk"  # A home that submits other people's files, and has no key of the payer's.
REPLICAS = "replicas"  # It stands for the home of each stateless client, which has none.

PLENTY = 10_000
CALM_TIMEOUT = 60
