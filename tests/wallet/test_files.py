"""What the wallet writes is whole or absent."""

import errno
import fcntl
import os
import re
import stat
from pathlib import Path

import pytest

from wallet.errors import Unreachable
from wallet.files import sync, write_whole
from wallet.remote.api import AsyncApi


def failing(code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    return fail


def test_a_statement_that_breaks_off_leaves_no_file_in_the_way_of_the_retry(cli, monkeypatch):
    async def break_off(*arguments, **options):
        yield await anext(whole(*arguments, **options))
        raise Unreachable("A proxy answered 502.")

    for _ in range(2):
        cli("send 1 --from alice --to bob")
    whole = AsyncApi.history
    Path("out").mkdir()
    with monkeypatch.context() as patch:
        patch.setattr(AsyncApi, "history", break_off)
        cli("history alice --out out/statement.csv", code=4)
    assert list(Path("out").iterdir()) == []
    cli("history alice --out out/statement.csv")
    assert Path("out/statement.csv").read_text("utf-8-sig").count(",transfer,") == 2


@pytest.mark.parametrize(
    "line", ["sign 1 --from alice --to bob", "receipt {hash}", "history alice"]
)
def test_a_full_disk_leaves_no_file_and_is_named(cli, monkeypatch, line):
    line = line.format(**cli("send 1 --from alice --to bob --json").json)
    Path("out").mkdir()
    monkeypatch.setattr(os, "fsync", failing(errno.ENOSPC))
    assert re.search(
        "(Cannot write .*out/file|cannot use its home, .*home): No space",
        cli(f"{line} --out out/file", code=2).err,
    )
    assert list(Path("out").iterdir()) == []


def test_earlier_results_outlive_a_failure_to_write_new_ones(cli, monkeypatch):
    line = "payout rows.csv --from alice --run r --dry-run --results results.csv"
    Path("rows.csv").write_text("to,amount\nbob,1\n")
    cli(line)
    before = Path("results.csv").read_bytes()
    Path("rows.csv").write_text("to,amount\nbob,2\n")
    monkeypatch.setattr(os, "fsync", failing(errno.ENOSPC))
    assert "Cannot write results.csv" in cli(line, code=2).err
    assert Path("results.csv").read_bytes() == before


def test_a_disk_with_no_hard_links_is_written_and_never_overwritten(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "link", failing(errno.EPERM))
    write_whole(path := tmp_path / "pay.tx", b"first", private=False)
    with pytest.raises(FileExistsError):
        write_whole(path, b"second", private=False)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"first"]


def test_overwriting_keeps_a_link_and_the_permissions(tmp_path):
    (real := tmp_path / "real").touch(0o640)
    (link := tmp_path / "link").symlink_to(real)
    mode = real.stat().st_mode
    write_whole(link, b"new", overwrite=True, private=False)
    assert (link.is_symlink(), real.read_bytes(), real.stat().st_mode) == (True, b"new", mode)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_whole(pipe, b"rows", overwrite=True, private=False)
        assert (reader.read(), stat.S_ISFIFO(pipe.stat().st_mode)) == (b"rows", True)


@pytest.mark.parametrize(
    ("answer", "calls"), [(None, ["full"]), (errno.ENOTSUP, ["full", "fsync"])]
)
def test_on_macos_a_sync_reaches_the_disk_and_not_only_its_cache(monkeypatch, answer, calls):
    def full_sync(descriptor, command):
        seen.append("full" if command == 51 else command)
        if answer:
            raise OSError(answer, os.strerror(answer))

    seen = []
    monkeypatch.setattr("wallet.files._FULL_SYNC", 51)
    monkeypatch.setattr(fcntl, "fcntl", full_sync)
    monkeypatch.setattr(os, "fsync", lambda descriptor: seen.append("fsync"))
    sync(0)
    assert seen == calls


@pytest.mark.parametrize(("option", "code"), [("--yes", 0), ("--dry-run", 2)])
def test_results_onto_a_mounted_file_say_what_would_work(cli, monkeypatch, option, code):
    def replace(source, target):
        return (failing(errno.EBUSY) if target.name == "results.csv" else real)(source, target)

    real = os.replace
    monkeypatch.setattr(os, "replace", replace)
    Path("rows.csv").write_text("to,amount\nbob,1\n")
    line = f"payout rows.csv --from alice --run r --results results.csv {option}"
    assert "Mount its directory instead" in cli(line, code=code).err
