"""A few of the rounds that `make failover` runs, with a lease of a fifth of its length."""

import pytest

from tests.node.mirror import last_release
from tests.node.mirror.chaos import StaleAnswer, run_rounds
from tests.node.mirror.proxy import HAPROXY
from tests.support.postgres import PGBOUNCER
from wallet import NodeChanged

pytestmark = pytest.mark.skipif(not HAPROXY, reason="HAProxy is not installed")

QUICK = {"seed": 0, "payers": 1, "time_scale": 0.2}
# A node must object in time, which a busy machine cannot promise with a shorter lease.
FULL_LENGTH = {"seed": 0, "payers": 1}
OF_OPERATORS = ["fail_over_in_step", "fail_over_lagging", "older_dump", "copy", "move"]


def test_no_payment_is_lost_or_repeated_and_no_answer_is_stale(tmp_path, postgres):
    faults = ["freeze", "land_late", "kill", "freeze_database", "restart_database"]
    assert run_rounds(tmp_path, postgres, faults, **QUICK)["payments"] > len(faults)


@pytest.mark.slow
@pytest.mark.timeout(400)
@pytest.mark.parametrize(
    "first",
    [
        "cut",
        pytest.param(
            "pgbouncer",
            marks=pytest.mark.skipif(not PGBOUNCER, reason="PgBouncer is not installed"),
        ),
        pytest.param(
            "last_release",
            marks=pytest.mark.skipif(not last_release.is_in_git(), reason=last_release.ABSENT),
        ),
    ],
)
def test_no_step_of_an_operator_forks_the_chain_or_loses_a_payment(tmp_path, postgres, first):
    faults = [first, *OF_OPERATORS]
    assert run_rounds(tmp_path, postgres, faults, **FULL_LENGTH)["payments"] > len(faults)


@pytest.mark.slow
def test_the_rounds_fail_if_a_replaced_node_can_write(tmp_path, postgres):
    with pytest.raises((StaleAnswer, NodeChanged)):
        run_rounds(tmp_path, postgres, ["freeze"] * 30, is_fenced=False, **QUICK)
