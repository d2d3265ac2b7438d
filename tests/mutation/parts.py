"""The code that `make mutate` mutates, and the tests that must notice."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Part:
    sources: list[str]  # Glob patterns. One that matches nothing stops the run.
    tests: list[str]  # Arguments for pytest.
    sample: int | None = None  # How many mutants to try. None means all of them.


PARTS = {
    "chain": Part(
        sources=[
            "chain/authority.py",
            "chain/checkpoint.py",
            "chain/execution.py",
            "chain/merkle.py",
            "chain/notes.py",
            "chain/proofs.py",
        ],
        tests=["tests/chain"],
    ),
    "wallet": Part(
        sources=[
            "wallet/delivery/verdict.py",
            "wallet/journal/*.py",
            "wallet/trust/pins.py",
            "wallet/trust/proving.py",
        ],
        tests=[
            "tests/end_to_end/test_stored_data.py",
            "tests/end_to_end/test_upgraded_home.py",
            "tests/simulation",
            "tests/wallet",
        ],
        sample=240,
    ),
    "mirror": Part(
        sources=[
            "node/mirror/history.py",
            "node/mirror/lease.py",
            "node/mirror/standby.py",
            "node/mirror/takeover.py",
        ],
        tests=["tests/mirror", "--ignore=tests/mirror/test_chaos.py"],
        sample=60,
    ),
}
