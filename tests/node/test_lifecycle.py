"""What a node meets while it starts: signals, a wrong clock and an incomplete install."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from chain.address import format_address
from chain.dev_accounts import ALL_NAMES, dev_key
from node.config import DEV_BALANCE_COINS
from tests.support.commands import finish
from tests.support.vectors import ROOT

START = "lull-node start --dev --data chain --listen 127.0.0.1:0"
ANN, BEN = (f"{name}-0123456789abcdef {name}\n" for name in ("Ann", "Ben"))


def start_after(statements, *options):
    """Runs the command in a process that first runs `statements`."""
    program = f"import atexit, os, sys; {statements}; from node.__main__ import main; main()"
    command = [sys.executable, "-c", program, *START.split()[1:], *options]
    return subprocess.run(command, input="", capture_output=True, text=True)


def test_dev_chain_lists_its_funded_accounts_after_its_url(commands):
    first, *others = start_after("pass", "--stop-with-stdin").stdout.splitlines()
    assert "listening on" in first
    rows = [line.split() for line in others if " lull1" in line]
    assert [row[:2] for row in rows] == [
        [name, format_address(dev_key(name).public)] for name in ALL_NAMES
    ]
    assert rows[0][2] == str(DEV_BALANCE_COINS)


def test_sighup_during_the_imports_does_not_kill_the_node(commands):
    node = commands.spawn(START, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert any("apsw" in line for line in node.stderr)
    node.send_signal(signal.SIGHUP)
    assert any("no tokens to read again" in line for line in node.stderr)
    assert "listening" in node.stdout.readline()


def test_sighup_does_not_kill_a_node_that_is_stopping(commands):
    hang_up_at_exit = f"atexit.register(os.kill, os.getpid(), {signal.SIGHUP:d})"
    assert start_after(hang_up_at_exit, "--stop-with-stdin").returncode == 0


@pytest.fixture
def tokens(commands):
    """A token file that is a pipe, so that the node's start waits for the test."""
    Path("config.toml").write_text('[chain]\nname="t"\ndev=true\n[node]\ntoken_file="tokens"')
    commands.node("init --config config.toml --data chain")
    os.mkfifo("tokens")
    return Path("tokens")


def test_tokens_that_are_edited_during_the_start_are_read_again(commands, tokens):
    node = commands.spawn(START)
    with tokens.open("w") as being_read:
        being_read.write(ANN + BEN)
        tokens.unlink()
        tokens.write_text(ANN)
        node.send_signal(signal.SIGHUP)
    assert "Removed Ben" in node.stderr.readline()


def test_a_node_whose_terminal_is_closed_during_the_start_stops(commands, tokens):
    window, terminal = os.openpty()
    node = commands.spawn(START, stderr=terminal)
    with tokens.open("w") as being_read:
        being_read.write(ANN)
        os.close(terminal)
        os.close(window)
        node.send_signal(signal.SIGHUP)
    assert node.wait() == 0


def test_the_manual_s_unit_waits_for_the_clock_and_restarts_after_an_early_sighup():
    unit = re.search(r"(?s)```ini\n(.*?)```", (ROOT / "docs/operations.md").read_text("utf-8"))[1]
    settings = dict(re.findall(r"(?m)^(\w+)=(.*)", unit))
    assert "time-sync.target" in settings["After"].split()
    assert settings["RestartForceExitStatus"] == "SIGHUP"


@pytest.mark.parametrize(
    "lack",
    [
        "sys.modules['apsw.sqlite_extra'] = None",
        "import apsw.sqlite_extra as extra; extra._exts = ()",
    ],
    ids=["module", "file"],
)
def test_an_apsw_without_its_extras_is_named_with_what_to_install(commands, lack):
    ran = start_after(lack)
    assert ran.returncode == 1 and ran.stderr.count("\n") == 1
    assert "pip install --force-reinstall --only-binary=apsw" in ran.stderr
    assert not Path("chain").exists()


def test_a_node_whose_input_is_closed_from_the_start_stops_cleanly(commands):
    line = "lull-node start --dev --data chain --listen 127.0.0.1:0 --stop-with-stdin"
    assert finish(commands.spawn(line, preexec_fn=lambda: os.close(0))).code == 0
