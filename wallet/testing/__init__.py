"""The pytest plugin. Opt in with `pytest_plugins = ["wallet.testing"]` in conftest.py."""

# pytest finds fixtures and hooks by looking through this module.
from wallet.testing.fixtures import (
    Lull,
    LullFactory,
    _lull_node,
    lull,
    lull_factory,
    lull_options,
    pytest_runtest_makereport,
)

__all__ = [
    "Lull",
    "LullFactory",
    "_lull_node",
    "lull",
    "lull_factory",
    "lull_options",
    "pytest_runtest_makereport",
]
