"""Runs the tests, either to trace them or to judge planted mutants, and prints lines of JSON.

`mutmut run` would take any failure for a catch, even one that a busy machine caused, and would
start pytest again for each mutant. Here pytest collects once, and each run is a fork.
"""

import gc
import os
import pickle
import resource
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TextIO

import coverage
import msgspec
import pytest
import trio
from hypothesis import Phase, settings
from mutmut.mutation.trampoline import set_mutant_under_test

from tests.mutation.baseline import Baseline, Trace
from tests.mutation.verdicts import CAUGHT, SURVIVED, TIMED_OUT, UNREACHED

MEMORY_BYTES = 4 << 30
TIMEOUTS = (TimeoutError, subprocess.TimeoutExpired, trio.TooSlowError)
OPTIONS = ["-q", "--tb=line", "--assert=plain", "--timeout=0", "-p", "no:hypothesispytest"]

Send = Callable[[Any], None]


class Runner:
    """A pytest plugin that takes the place of pytest's loop over the tests."""

    def __init__(self) -> None:
        self.pipe: TextIO | None = None
        self._items: dict[str, pytest.Item] = {}
        self._error: BaseException | None = None  # What ended the current test, if anything.

    def pytest_collection(self) -> None:
        # Any failing example will do, so no time goes into finding the smallest.
        phases = Phase.explicit, Phase.generate
        settings.register_profile("mutants", settings(), phases=phases, report_multiple_bugs=False)
        settings.load_profile("mutants")

    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo) -> None:
        if call.excinfo and not self._error:
            self._error = call.excinfo.value

    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        if session.testsfailed or not session.items:
            return None  # pytest's own loop reports what went wrong.
        self._items = {item.nodeid: item for item in session.items}
        gc.freeze()  # A fork would otherwise copy every page that the collector visits.
        self._work()
        return True

    def _work(self) -> None:
        raise NotImplementedError

    def _tell(self, name: str, news: object) -> None:
        print(msgspec.json.encode([name, news]).decode(), file=self.pipe, flush=True)

    def _run(self, test: str, following: str | None, usual: Trace) -> BaseException | None:
        # Either timer kills the process. The tight one counts CPU time, which does not pass while
        # the process is starved. The other is for a mutant that waits for ever.
        signal.setitimer(signal.ITIMER_PROF, 1 + 5 * usual.cpu)
        signal.setitimer(signal.ITIMER_REAL, 60 + 10 * usual.wall)
        item, self._error = self._items[test], None
        item.ihook.pytest_runtest_protocol(item=item, nextitem=self._items.get(following))
        return self._error


class Tracer(Runner):
    """Tells each test's trace, or why it fails. It runs only those that the baseline lacks."""

    def __init__(self, baseline: Baseline) -> None:
        super().__init__()
        self._baseline = baseline

    def _work(self) -> None:
        traces = {test: self._baseline.trace_of(test) for test in self._items}
        if unknown := [test for test, trace in traces.items() if not trace]:
            traces |= _in_fork(partial(self._trace, unknown))[0]
        for test, trace in traces.items():
            self._tell(test, trace)

    def _trace(self, tests: list[str], send: Send) -> None:
        files = {str(path): str(path.resolve()) for path in self._baseline.sources}
        tracer = coverage.Coverage(data_file=None, config_file=False, include=files.values())
        traces, failures = {}, {}
        with tracer.collect():
            for test, following in zip_longest(tests, tests[1:]):
                tracer.switch_context(test)
                wall, cpu = time.monotonic(), _cpu_seconds()
                if error := self._run(test, following, Trace(wall=60, cpu=60, lines={})):
                    failures[test] = f"{error!r:.200}"
                traces[test] = Trace(time.monotonic() - wall, _cpu_seconds() - cpu, {})
        for path, file in files.items():
            for line, contexts in tracer.get_data().contexts_by_lineno(file).items():
                for test in traces.keys() & contexts:
                    traces[test].lines.setdefault(path, set()).add(line)
        send(traces | failures)


class Judge(Runner):
    """Tells each mutant's verdict. `plan` has its name, its selector and the tests to meet."""

    def __init__(self, plan: list[tuple[str, str, list[str]]], traces: dict[str, Trace]) -> None:
        super().__init__()
        self._plan = plan
        self._traces = traces

    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo) -> None:
        super().pytest_runtest_makereport(item, call)
        if self._error:
            item.session.shouldfail = "caught"  # So that pytest tears down every fixture.

    def _work(self) -> None:
        for name, selector, tests in self._plan:
            self._tell(name, self._judge(selector, tests) if tests else UNREACHED)

    def _judge(self, selector: str, tests: list[str]) -> str:
        """A test counts only if it fails, then passes with no mutant, and then fails again."""
        while tests:
            test, verdict = self._attempt(selector, tests)
            if verdict == SURVIVED:
                break
            is_sound = self._attempt("", [test]) == (test, SURVIVED)
            if is_sound and self._attempt(selector, [test]) == (test, verdict):
                return verdict
            tests = tests[tests.index(test) + 1 :]
        return SURVIVED

    def _attempt(self, selector: str, tests: list[str]) -> tuple[str, str]:
        """Runs tests until one fails. Returns the last that it ran, and the verdict."""

        def attempt(send: Send) -> None:
            set_mutant_under_test(selector)
            for test, following in zip_longest(tests, tests[1:]):
                send((test, CAUGHT))  # This stands if the mutant crashes the process.
                if error := self._run(test, following, self._traces[test]):
                    send((test, _verdict_of(error)))
                    return
            send((tests[-1], SURVIVED))

        (test, verdict), killer = _in_fork(attempt)
        return test, TIMED_OUT if killer in (signal.SIGPROF, signal.SIGALRM) else verdict


def _cpu_seconds() -> float:
    """Counts the commands that a test has run, too."""
    spent = os.times()
    return time.process_time() + spent.children_user + spent.children_system


def _verdict_of(error: BaseException) -> str:
    is_timeout = BaseExceptionGroup("", [error]).subgroup(TIMEOUTS)
    return TIMED_OUT if is_timeout else CAUGHT


def _in_fork(work: Callable[[Send], None]) -> tuple[Any, int]:
    """Returns the last thing that `work` sent, and the signal that killed it or 0."""
    with TemporaryFile(buffering=0) as file:
        if not (child := os.fork()):
            try:
                os.setpgid(0, 0)
                resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
                work(partial(_overwrite, file.fileno()))
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
        try:
            _, status = os.waitpid(child, 0)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child, signal.SIGKILL)  # It may have left a node or a database running.
        if not (sent := file.read()):
            raise RuntimeError(f"The tests ended early, with wait status {status}.")
        return pickle.loads(sent), os.WTERMSIG(status)


def _overwrite(descriptor: int, value: Any) -> None:
    os.pwrite(descriptor, pickle.dumps(value), 0)


if __name__ == "__main__":
    runner, tests = pickle.load(sys.stdin.buffer)
    with os.fdopen(os.dup(1), "w") as runner.pipe:
        os.dup2(2, 1)  # pytest's own output goes to the log, and not down the pipe.
        options = [*OPTIONS, f"--basetemp={Path.cwd().with_name('pytest')}", "-m", "not slow"]
        sys.exit(pytest.main([*options, *tests], plugins=[runner]))
