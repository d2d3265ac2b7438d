"""Runs `lull-wallet` and `lull-node`: in this process where that will do, else as real ones."""

import io
import json
import re
import shlex
import subprocess
import sys
import sysconfig
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import node.cli
import wallet.cli
from tests.support.vectors import ROOT

SCRIPTS = Path(sysconfig.get_path("scripts"))


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        return self.out + self.err


@dataclass
class RunningNode:
    process: subprocess.Popen
    url: str
    log: Path

    @property
    def listen(self):
        return self.url.partition("://")[2]

    def kill(self):
        self.process.kill()
        self.process.wait()


class Commands(ExitStack):
    def __init__(self, monkeypatch, capsys):
        super().__init__()
        self._monkeypatch = monkeypatch
        self._capsys = capsys

    def wallet(self, line, *more, code=0, stdin=""):
        return self._run(wallet.cli.main, [*shlex.split(line), *map(str, more)], code, stdin)

    def node(self, line, code=0):
        return self._run(node.cli.main, shlex.split(line), code, "")

    def spawn(self, line, **options):
        """A real process, which is killed at the end of the test if it is still there."""
        name, *arguments = shlex.split(line)
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen([SCRIPTS / name, *arguments], text=True, **(pipes | options))
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def start(self, options="--dev --data chain", listen="127.0.0.1:0", **popen_options):
        log = Path("node.log").absolute()
        with log.open("a") as stderr:
            line = f"lull-node start {options} --listen {listen}"
            process = self.spawn(line, **({"stderr": stderr} | popen_options))
        ready = re.search(r"listening on (\S+)", process.stdout.readline())
        assert ready, log.read_text()
        self._monkeypatch.setenv("LULL_NODE", ready[1])
        return RunningNode(process, ready[1], log)

    def real_ledger(self, data="ledger"):
        """A chain that is not dev, whose coins are with the wallet's key `treasury`."""
        Path("password").write_text("correct horse\n")
        self._monkeypatch.setenv("LULL_PASSWORD_FILE", str(Path("password").absolute()))
        if not self.wallet("key list --json").json:
            self.wallet("key new treasury")
        treasury = self.wallet("key address treasury").out.strip()
        config = shlex.quote(str(ROOT / "configs" / "ledger.toml"))
        self.node(f"init --config {config} --treasury {treasury} --data {data}")

    def _run(self, main, arguments, expected_code, stdin):
        self._capsys.readouterr()
        with self._monkeypatch.context() as patch:
            patch.setattr(sys, "argv", ["lull", *arguments])
            patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
            try:
                main()
            except SystemExit as end:
                ran = Ran(end.code or 0, *self._capsys.readouterr())
        assert expected_code in (None, ran.code), ran
        return ran


def finish(process):
    out, err = process.communicate()
    assert "Traceback" not in (err or "")
    return Ran(process.returncode, out, err)
