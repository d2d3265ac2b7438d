"""The harness itself, on a project of a few lines."""

import math
from pathlib import Path

import pytest

from tests.mutation.baseline import Baseline, Trace, choose_tests
from tests.mutation.mutants import mutants_of, sample
from tests.mutation.scratch import in_a_copy_of, try_mutants
from tests.mutation.verdicts import CAUGHT, SURVIVED, TIMED_OUT, UNREACHED, read_harmless, report

SOURCE = """
def checked():
    return True

def unchecked(fully):
    if fully:
        return True
    return False

def spins():
    while False:
        pass

def unlucky():
    return True

def starved():
    return True

def waits():
    return True
"""

TESTS = """
from pathlib import Path
import toy

def runs_of(name):
    with open(name, "a") as file:
        file.write("x")
    return len(Path(name).read_text())

def test_checked():
    assert toy.checked()

def test_unchecked():
    toy.unchecked(False)

def test_spins():
    toy.spins()

def test_that_fails_once_by_chance():
    toy.unlucky()
    assert runs_of("unlucky") != 2

def test_that_fails_once_the_machine_is_busy():
    toy.starved()
    assert runs_of("starved") == 1

def test_that_gives_up_waiting():
    if not toy.waits():
        raise TimeoutError
"""


@pytest.fixture
def project(tmp_path):
    root = tmp_path / "project"
    root.mkdir()
    (root / "toy.py").write_text(SOURCE)
    (root / "test_toy.py").write_text(TESTS)
    (root / "pytest.ini").write_text("[pytest]\naddopts = -p no:schemathesis\n")
    with in_a_copy_of(root):
        yield root


def names_in(source):
    Path("toy.py").write_text(source)
    return [mutant.name for mutant in mutants_of(Path("toy.py"))]


@pytest.mark.slow
def test_only_a_failure_that_the_mutant_causes_is_a_catch_and_the_checkout_is_untouched(project):
    before = {path: path.read_bytes() for path in project.iterdir()}
    baseline = Baseline(Path("baseline.json"), [Path("toy.py")])
    verdicts = try_mutants(mutants_of(Path("toy.py")), ["test_toy.py"], baseline, math.inf)
    assert [(name.split(".")[1], verdict) for name, verdict in verdicts] == [
        ("checked", CAUGHT),
        ("unchecked", UNREACHED),
        ("unchecked", SURVIVED),
        ("spins", TIMED_OUT),
        ("unlucky", SURVIVED),
        ("starved", SURVIVED),
        ("waits", TIMED_OUT),
    ]
    assert {path: path.read_bytes() for path in project.iterdir()} == before


def test_a_mutant_meets_its_own_tests_and_then_each_file_s_quickest_until_the_budget_ends(project):
    mutant = mutants_of(Path("toy.py"))[0]
    seconds = {"a::1": 1, "a::2": 2, "a::3": 4, "b::1": 3, "tests/test_toy.py::own": 5}
    traces = {test: Trace(0, cpu, {"toy.py": {3}}) for test, cpu in seconds.items()}
    traces["c::elsewhere"] = Trace(0, 0, {"toy.py": {6}, "other.py": {3}})
    order = ["tests/test_toy.py::own", "a::1", "b::1", "a::2", "a::3"]
    assert choose_tests(mutant, traces, math.inf) == order
    assert choose_tests(mutant, traces, 9) == order[:3]
    assert choose_tests(mutant, traces, 0.1) == order[:1]


@pytest.mark.parametrize("edited", ["toy.py", "test_toy.py", "pytest.ini"])
def test_a_trace_is_kept_until_its_test_or_the_source_changes(project, edited):
    arguments, trace = (Path("baseline.json"), [Path("toy.py")]), Trace(1, 1, {"toy.py": {3}})
    baseline = Baseline(*arguments)
    baseline.add("test_toy.py::test_checked", trace)
    baseline.save()
    Path(edited).write_text("# Edited.")
    kept = Baseline(*arguments).trace_of("test_toy.py::test_checked")
    assert kept == (trace if edited == "pytest.ini" else None)


def test_a_name_changes_with_its_own_line_and_no_other(project):
    names = names_in(SOURCE)
    assert set(names) < set(names_in(SOURCE.replace("    if fully", "    x = 1\n    if fully")))
    edited = names_in(SOURCE.replace("return False", "return False or fully"))
    assert set(names) - set(edited) == {names[2]}


def test_equal_lines_have_different_names(project):
    assert len(set(names_in("def twice():\n    yield True\n    yield True\n"))) == 2


def test_a_sample_depends_on_its_seed_alone(project):
    mutants = mutants_of(Path("toy.py"))
    assert sample(mutants, 3, 0) == sample(mutants[::-1], 3, 0)[::-1] != sample(mutants, 3, 1)
    assert (len(sample(mutants, 3, 0)), sample(mutants, None, 0)) == (3, mutants)


def test_a_file_keeps_its_sample_when_it_moves(project):
    def lines_drawn(path):
        return [each.statement for each in sample(mutants_of(path), 3, 0)]

    assert lines_drawn(Path("toy.py")) == lines_drawn(Path("toy.py").rename("moved.py"))


@pytest.mark.parametrize(
    ("verdict", "reason", "passes"),
    [
        (CAUGHT, "", True),
        (TIMED_OUT, "", True),
        (SURVIVED, "", False),
        (UNREACHED, "", False),
        (SURVIVED, "Nobody reads it.", True),
        (CAUGHT, "Nobody reads it.", False),
    ],
)
def test_a_survivor_and_nothing_else_must_be_listed_with_a_reason(project, verdict, reason, passes):
    mutants, listed = mutants_of(Path("toy.py")), Path("harmless.toml")
    listed.write_text(f"[[harmless]]\nreason = {reason!r}\nmutants = [{mutants[0].name!r}]\n")
    assert report("toy", mutants, {mutants[0].name: verdict}, read_harmless(listed)) == passes


def test_the_report_shows_a_survivor_as_a_diff_and_counts_no_timeout_as_caught(project, capsys):
    mutants = mutants_of(Path("toy.py"))
    verdicts = zip(mutants, [CAUGHT, CAUGHT, SURVIVED, TIMED_OUT], strict=False)
    report("toy", mutants, {mutant.name: verdict for mutant, verdict in verdicts}, {"toy.gone.0"})
    printed = capsys.readouterr().out
    assert "-    return False\n+    return True\n" in printed
    assert "toy.gone.0 is listed as harmless, but its line has changed" in printed
    assert "tried 4 of 7 mutants. Caught 2 (50.0%), timed out 1, harmless 0, other survivors 1" in (
        printed
    )
