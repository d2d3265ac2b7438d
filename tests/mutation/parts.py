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
            "wallet/send/progress.py",
            "wallet/send/reading.py",
            "wallet/send/ruling_out.py",
            "wallet/send/states.py",
            "wallet/send/verdict.py",
            "wallet/journal/*.py",
            "wallet/trust/pins.py",
            "wallet/trust/proving.py",
        ],
        tests=[
            "tests/end_to_end/test_stored_data.py",
            "tests/wallet/journal/test_upgrade.py",
            # The simulation's other tests check the simulation, and not the wallet.
            "tests/simulation/test_simulation.py::test_a_quick_set_of_seeds",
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
        # Failover rounds depend on timing, so a mutant would not fail them twice alike.
        tests=["tests/mirror", "--ignore=tests/mirror/test_chaos.py"],
        sample=60,
    ),
}
