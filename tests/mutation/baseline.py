"""What each test costs and runs with no mutant, and so which tests a mutant is to meet."""

from collections import defaultdict
from hashlib import sha256
from itertools import chain, zip_longest
from pathlib import Path

import msgspec

from tests.mutation.mutants import Mutant


class Trace(msgspec.Struct, frozen=True):
    """The seconds that a test took, and the lines that it ran in each source file."""

    wall: float
    cpu: float
    lines: dict[str, set[int]]


class Baseline:
    """Keeps a test's trace until its own file changes, or one of the files that are mutated.

    Any other edit may leave a trace out of date. That can hide a catch, but never invent one.
    """

    def __init__(self, path: Path, sources: list[Path]) -> None:
        self.sources = sources
        self._path = path
        self._code = b"".join(bytes(source) + source.read_bytes() for source in sources)
        saved = path.read_bytes() if path.exists() else b"{}"
        self._traces = msgspec.json.decode(saved, type=dict[str, tuple[str, Trace]])

    def trace_of(self, test: str) -> Trace | None:
        version, trace = self._traces.get(test, ("", None))
        return trace if version == self._version_of(test) else None

    def add(self, test: str, trace: Trace) -> None:
        self._traces[test] = self._version_of(test), trace

    def save(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.write_bytes(msgspec.json.encode(self._traces))

    def _version_of(self, test: str) -> str:
        return sha256(self._code + file_of(test).read_bytes()).hexdigest()


def choose_tests(mutant: Mutant, traces: dict[str, Trace], budget: float) -> list[str]:
    """Returns tests that run the mutant's statement, until they have cost `budget` CPU seconds.

    Those in a file that is named for its source come first. The other files then take turns,
    each with its quickest test, since the tests of one file tend to miss the same faults.
    """
    own, by_file = [], defaultdict[Path, list[str]](list)
    for test in sorted(traces, key=lambda test: traces[test].cpu):
        if traces[test].lines.get(str(mutant.path), set()).intersection(mutant.statement):
            is_own = file_of(test).name.startswith(f"test_{mutant.path.stem}")
            (own if is_own else by_file[file_of(test)]).append(test)
    chosen = []
    for test in filter(None, chain(own, *zip_longest(*by_file.values()))):
        if budget <= 0:
            break
        chosen.append(test)
        budget -= traces[test].cpu
    return chosen


def file_of(test: str) -> Path:
    return Path(test.partition("::")[0])
