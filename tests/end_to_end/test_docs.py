"""Runs the manual's `sh` and `python` examples as they stand.

A command's comment is what it must print, after `exit N:` if it is meant to fail. Blocks marked
`shell` install things or need root, and are left to `.ci/run` and the reader.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.commands import SCRIPTS, Ran
from tests.support.vectors import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
LONG_PAGES = ("signers.md",)  # A process for each of their commands would take too long.


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"))


def pages_with(language):
    having = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", having, ids=lambda page: page.name)


@pages_with("sh")
@pytest.mark.slow
def test_the_commands_work_as_written(page, commands, monkeypatch, quick_passwords):
    Path("configs").symlink_to(ROOT / "configs")
    Path("password").write_text("secret")
    monkeypatch.setenv("LULL_PASSWORD_FILE", "password")
    monkeypatch.setenv("HOME", str(Path.cwd()))
    monkeypatch.setenv("PATH", str(SCRIPTS), prepend=os.pathsep)
    for name, content in blocks(page, r"csv (\S+)"):
        Path(name).write_text(content)
    node, last_hash = commands.start("--dev"), ""
    chain_id = commands.wallet("status --json").json["chain_id"]
    for line in "".join(blocks(page, "sh")).splitlines():
        command, code, printed = re.fullmatch(r"(.*?)(?: +# (?:exit (\d): )?(.*))?", line).groups(
            ""
        )
        if command.startswith("lull-node start") and not code:
            node.kill()
            node = commands.start(command.removeprefix("lull-node start"))
            continue
        command = command.replace("HASH", last_hash).replace("CHAIN_ID", chain_id)
        command = command.replace("http://127.0.0.1:7711", node.url)
        is_quick = page.name in LONG_PAGES and command.startswith("lull-wallet ")
        ran = _in_this_process(commands, command) if is_quick else _in_a_shell(command)
        text = ran.text
        assert ran.code == int(code or 0) and printed in text, f"{line}\n{text}"
        if found := re.search(r"(?:hash +|explain )([0-9a-f]{64})", text):
            last_hash = found[1]


def _in_a_shell(command):
    ran = subprocess.run(command, shell=True, input="", capture_output=True, text=True)
    return Ran(ran.returncode, ran.stdout, ran.stderr)


def _in_this_process(commands, command):
    """Runs one `lull-wallet` command, after those that it quotes with `$(...)`."""
    line = re.sub(
        r"\$\((.*?)\)", lambda inner: _in_this_process(commands, inner[1]).out.strip(), command
    )
    return commands.wallet(line.removeprefix("lull-wallet "), code=None)


@pages_with("python")
@pytest.mark.slow
def test_the_python_works_as_written(page, lull, pytester):
    code = "\n".join(blocks(page, "python")).replace("http://127.0.0.1:7711", lull.url)
    if count := len(re.findall(r"(?m)^(?:async )?def test_", code)):
        pytester.makeconftest('pytest_plugins = ["wallet.testing"]')
        pytester.makepyfile(code)
        result = pytester.runpytest_subprocess("-p", "no:schemathesis")
        outcomes = result.parseoutcomes()
        assert result.ret == 0 and outcomes["passed"] >= count and "skipped" not in outcomes
    else:
        assert pytester.runpython(pytester.makepyfile(example=code)).ret == 0


def test_every_link_between_pages_leads_somewhere():
    for page in PAGES:
        links = re.findall(r"(\w*)`?\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
        for last_word, path, anchor in links:
            target = page.parent / (path or page.name)
            assert target.exists(), (page.name, path)
            if re.fullmatch(r"L\d+", anchor):
                line = target.read_text("utf-8").splitlines()[int(anchor[1:]) - 1]
                assert line.startswith(f"def {last_word}("), (page.name, path, anchor)
            elif anchor:
                titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
                assert anchor in [title.lower().replace(" ", "-") for title in titles]
