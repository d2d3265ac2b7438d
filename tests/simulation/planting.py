"""Plants a fault in the real code for a while, and finds a seed that catches it."""

import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from unittest.mock import patch

from tests.simulation.seeds import simulate

SEEDS = range(300)
_PACKAGES = ("chain", "node", "wallet")


@dataclass(frozen=True)
class Plant:
    """A wrong version of one function. `fault` is called with the real one and its arguments.

    `symptom` is part of the broken promise that must be reported, so that a fault which merely
    crashes does not count as caught. `seed` is the first that caught it, and is tried first.
    """

    target: object
    fault: object
    symptom: str
    seed: int

    @property
    def name(self):
        return self.fault.__name__

    @contextmanager
    def planted(self):
        """Replaces the function under each name that it has. Yields a list of its calls."""
        calls = []

        def wrong(*arguments, **options):
            calls.append(None)
            return self.fault(self.target, *arguments, **options)

        with ExitStack() as stack:
            for owner, name in _names_of(self.target):
                stack.enter_context(patch.object(owner, name, wrong))
            yield calls

    def first_catch(self, seeds):
        """Returns the first of these seeds that shows the symptom, and the error. Else raises."""
        others = set()
        with self.planted() as calls:
            for seed in seeds:
                try:
                    simulate(seed)
                except Exception as error:
                    if calls and self.symptom in str(error):
                        return seed, error
                    others.add(str(error))
        assert calls, f"{self.name} no longer applies: {self.target.__qualname__} is never called"
        raise AssertionError(f"No seed caught {self.name}. Other symptoms: {sorted(others)}")


def _names_of(function):
    """Returns each module and class that holds a function, with the name that it has there."""
    modules = [each for name, each in sys.modules.items() if name.split(".")[0] in _PACKAGES]
    classes = {each for at in modules for each in vars(at).values() if isinstance(each, type)}
    owners = (*modules, *classes)
    return [(at, name) for at in owners for name, each in vars(at).items() if each is function]
