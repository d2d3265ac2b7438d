import shlex
import stat
from pathlib import Path

import pytest
from msgspec.structs import replace

from node.config import DEV_CONFIG, plan_genesis, read_config
from tests.support.signing import ALICE, address, key_of
from tests.support.vectors import ROOT

OWNER = address(key_of("owner"))
GOOD = f'[chain]\nname = "acme"\nfee_account = "{OWNER}"\n[chain.balances]\n"{OWNER}" = "100"\n'


def genesis_of(path):
    return plan_genesis(read_config(Path(path)).chain, bytes(32), 0)[0]


def test_the_dev_config_is_what_start_dev_makes():
    assert (
        genesis_of(ROOT / "configs" / "dev.toml") == plan_genesis(DEV_CONFIG.chain, bytes(32), 0)[0]
    )


@pytest.mark.parametrize(("decimals", "fee"), [(0, 1), (2, 1), (4, 1), (8, 10_000)])
def test_a_fee_that_is_left_out_is_rounded_up_to_a_unit(decimals, fee):
    chain = replace(DEV_CONFIG.chain, decimals=decimals, fees={"cancel": "0"})
    assert plan_genesis(chain, bytes(32), 0)[0].fees == (fee, 0, fee, fee, fee)


def test_a_config_saved_on_windows_is_the_same_config(tmp_path):
    (tmp_path / "clean.toml").write_text(GOOD)
    (tmp_path / "windows.toml").write_text(GOOD, encoding="utf-8-sig", newline="\r\n")
    assert genesis_of(tmp_path / "windows.toml") == genesis_of(tmp_path / "clean.toml")


@pytest.mark.parametrize(
    ("config", "named"),
    [
        (GOOD + "[node]\nhartbeat_seconds = 5", "hartbeat_seconds"),
        (GOOD + "[node]\nheartbeat_seconds = 0", "heartbeat_seconds"),
        (GOOD + '[node]\nlisten = "7711"', "HOST:PORT"),
        (GOOD + '[node]\ntls_key = "k"', "go together"),
        (GOOD + '[chain.fees]\ntranser = "1"', "chain.fees.transer"),
        (GOOD + "[chain.fees]\ntransfer = 0.1", "in quotes"),
        (GOOD + '[chain.fees]\ntransfer = "0.000000001"', "8 decimal places"),
        (GOOD + f'"{OWNER.upper()}" = "1"', "twice"),
        (GOOD + f'"{address(ALICE)}" = "1"', "dev account alice"),
        (GOOD + f'"{OWNER[:-1]}q" = "1"', "checksum"),
        (GOOD + f'"{address(key_of(1))}" = "92233720368"', "fewer decimals"),
        (GOOD + 'treasury = "1"', "--treasury"),
        (GOOD.replace(f'fee_account = "{OWNER}"', ""), "fee_account"),
        (
            GOOD.replace(f'fee_account = "{OWNER}"', f'fee_account = "{address(ALICE)}"'),
            "dev account",
        ),
        (GOOD.replace('"100"', '"0"'), "must fund"),
        (GOOD.replace('"acme"', '""'), "name"),
        (GOOD.replace('"acme"', "acme"), "line 2"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_a_bad_config_is_refused_by_name_and_nothing_is_made(commands, config, named):
    Path("config.toml").write_text(config)
    assert named in commands.node("init --config config.toml --data chain", code=2).err
    assert [path.name for path in Path().iterdir()] == ["config.toml"]


def test_init_makes_a_private_directory_and_never_overwrites(commands):
    config = shlex.quote(str(ROOT / "configs" / "ledger.toml"))
    commands.node(init := f"init --config {config} --treasury {OWNER} --data chain")
    files = {path: path.read_bytes() for path in Path("chain").iterdir()}
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}
    assert "never overwritten" in commands.node(init, code=2).err
    assert {path: path.read_bytes() for path in files} == files
    assert "in use" in commands.node(init.replace("--data chain", "--data ."), code=2).err


def test_the_word_treasury_stands_for_its_address_in_any_case(commands):
    Path("config.toml").write_text(GOOD.replace(OWNER, "Treasury"))
    assert OWNER in commands.node(f"init --config config.toml --treasury {OWNER} --data chain").out


def test_an_empty_working_directory_is_never_replaced_under_its_shell(commands, monkeypatch):
    init = f"init --name acme --treasury {OWNER} --data"
    commands.node(f"{init} chain")
    (here := Path("empty").absolute()).mkdir()
    monkeypatch.chdir(here)
    for line in (f"{init} .", f"{init} ../empty", "backup . --data ../chain"):
        assert "is the working directory" in commands.node(line, code=2).err
        assert Path.cwd() == here and not any(here.iterdir())
