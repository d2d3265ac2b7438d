"""The code that `make mutate` mutates, and the tests that must notice."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Part:
    sources: list[str]  # Glob patterns. One that matches nothing stops the run.
    tests: list[str]  # Arguments for pytest.
    sample: int | None = None  # How many mutants to try. None means all of them.
    budget: float = math.inf  # A mutant that passes this many CPU seconds of tests has survived.


PARTS = {
    "chain": Part(
        sources=[
            "chain/authority.py",
            "chain/proofs/checkpoint.py",
            "chain/execution.py",
            "chain/merkle.py",
            "chain/proofs/notes.py",
            "chain/proofs/receipts.py",
        ],
        tests=["tests/chain"],
    ),
    "wallet": Part(
        sources=[
            "wallet/journal/*.py",
            "wallet/send/endings.py",
            "wallet/send/progress.py",
            "wallet/send/reading.py",
            "wallet/send/recorded.py",
            "wallet/send/ruling_out.py",
            "wallet/send/states.py",
            "wallet/trust/pins.py",
            "wallet/trust/proving.py",
        ],
        tests=[
            "tests/end_to_end/test_stored_data.py",
            "tests/mutation/simulated.py",
            "tests/wallet",
            # These take long to trace, and say little of verdicts.
            "--ignore=tests/wallet/home",
            "--ignore=tests/wallet/payout/reader",
            "--ignore=tests/wallet/tables",
            "--ignore=tests/wallet/testing",
        ],
        sample=240,
        budget=8,
    ),
    "mirror": Part(
        sources=[
            "node/mirror/halts.py",
            "node/mirror/history.py",
            "node/mirror/lease.py",
            "node/mirror/takeover.py",
            "node/mirror/waits.py",
        ],
        # The others run whole failovers, whose timing keeps a mutant from failing them twice alike.
        tests=[
            "tests/node/mirror/test_gaps.py",
            "tests/node/mirror/test_halts.py",
            "tests/node/mirror/test_history.py",
            "tests/node/mirror/test_lease.py",
            "tests/node/mirror/test_lease_terms.py",
            "tests/node/mirror/test_standby.py",
            "tests/node/mirror/test_takeover.py",
            "tests/node/mirror/test_waits.py",
        ],
        sample=60,
        budget=8,
    ),
}
