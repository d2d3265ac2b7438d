"""A few of the rounds that `make failover` runs, with a lease of a fifth of its length."""

import pytest

from tests.mirror.chaos import StaleAnswer, run_rounds
from tests.mirror.cluster import NGINX
from wallet import NodeChanged

pytestmark = pytest.mark.skipif(not NGINX, reason="nginx is not installed")

QUICK = {"seed": 0, "payers": 1, "time_scale": 0.2}


def test_no_payment_is_lost_or_repeated_and_no_answer_is_stale(tmp_path, postgres):
    faults = ["freeze", "land_late", "kill", "freeze_database", "restart_database"]
    assert run_rounds(tmp_path, postgres, faults, **QUICK) > len(faults)


@pytest.mark.slow
def test_the_rounds_fail_without_the_epoch_s_check(tmp_path, postgres):
    with pytest.raises((StaleAnswer, NodeChanged)):
        run_rounds(tmp_path, postgres, ["freeze"] * 30, is_fenced=False, **QUICK)
