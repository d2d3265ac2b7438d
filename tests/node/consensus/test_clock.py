import re
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.request import urlopen

import trio

from node import lifecycle
from node.consensus.clock import DAY_MS, Clock
from tests.support.live import live_node
from tests.support.signing import stranger


async def test_a_wall_clock_that_is_set_back_does_not_freeze_time(mock_clock):
    wall = [1000.0]
    clock = Clock(lambda: wall[0])
    clock.restart(0, 0)
    assert clock.now_ms() == 1_000_000
    wall[0] = 5.0
    for _ in range(1000):
        mock_clock.jump(0.0003)
        stamped = clock.now_ms()
    assert stamped == 1_000_300


async def test_time_follows_the_wall_forward_and_never_falls_below_the_last_block(mock_clock):
    wall = [50.0]
    clock = Clock(lambda: wall[0])
    clock.restart(last_block_ms=90_000, offset_ms=0)
    mock_clock.jump(1)
    assert clock.now_ms() == 91_000
    wall[0] = 200.0
    assert clock.now_ms() == 200_000


def real_clock(wall, suspended=(0,), last_block_ms=0):
    clock = Clock(lambda: wall[0], lambda: suspended[0])
    clock.restart(last_block_ms, offset_ms=0, is_real=True)
    return clock


async def test_a_real_chain_keeps_its_own_time_through_a_jump_of_over_a_day(mock_clock, caplog):
    clock = real_clock(wall := [1000])
    wall[0] += 86_000
    assert (clock.now_ms(), clock.lead_ms()) == (87_000_000, 0)
    wall[0] += 3650 * 86_400 + 10
    mock_clock.jump(10)
    assert (clock.now_ms(), clock.lead_ms()) == (87_010_000, -3650 * DAY_MS)
    assert caplog.text.count("jumped 3,650 days ahead") == 1
    wall[0] = 87_011
    assert (clock.now_ms(), clock.lead_ms()) == (87_011_000, 0)


async def test_a_machine_that_slept_for_a_week_has_not_jumped(mock_clock):
    clock = real_clock(wall := [1000], suspended := [0])
    suspended[0] += 7 * 86_400
    wall[0] += 7 * 86_400 + 1
    assert (clock.now_ms(), clock.lead_ms()) == (1000 * wall[0], 0)


async def test_a_chain_that_is_ahead_runs_a_tenth_slower_until_they_meet(mock_clock):
    clock, seen = real_clock(wall := [1000], last_block_ms=1_100_000), []
    for _ in range(3):
        wall[0] += 500
        mock_clock.jump(500)
        seen.append((clock.now_ms(), clock.lead_ms()))
    assert seen == [(1_550_000, 50_000), (2_000_000, 0), (2_500_000, 0)]


def test_a_start_with_the_clock_years_ahead_signs_nothing_until_it_is_accepted(
    commands, monkeypatch
):
    commands.real_ledger()
    before = {path: path.read_bytes() for path in Path("ledger").iterdir()}
    monkeypatch.setattr(lifecycle, "_now_ms", lambda: time.time_ns() // 10**6 + 31 * DAY_MS)
    error = commands.node("start --data ledger --listen 127.0.0.1:0", code=1).err
    assert "31 days after the last block" in error and "--accept-clock" in error
    assert {path: path.read_bytes() for path in Path("ledger").iterdir()} == before


def test_status_metrics_and_statements_say_that_the_chain_is_ahead(commands):
    async def sign_a_heartbeat_in_ten_years():
        async with live_node(Path("ledger"), dev=False, skew_seconds=3650 * 86_400) as node:
            assert await node.reasons() == ["heartbeat"]

    commands.real_ledger()
    trio.run(sign_a_heartbeat_in_ten_years)
    node = commands.start("--data ledger")
    commands.wallet(f"send 1 --from treasury --to {stranger(1)}")
    assert "3,650 days ahead" in commands.wallet("status").out
    assert "3,650 days ahead" in node.log.read_text()
    assert re.search(
        r"(?m)^lull_clock_lead_seconds 3\.15\d*e\+08",
        urlopen(f"{node.url}/metrics").read().decode(),
    )
    today = datetime.now(UTC).date()
    assert "period is affected" in commands.wallet(f"history treasury --csv --until {today}").err
    assert commands.wallet(f"history treasury --csv --until {today - timedelta(days=2)}").err == ""
