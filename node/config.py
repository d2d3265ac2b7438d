"""This module reads the config that a chain is created from, and the settings of a node.

A config has two tables. `[chain]` is fixed at genesis. `[node]` is copied to `node.toml` in the
data directory, where the operator may edit it.
"""

import os
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import asdict, fields, replace

from chain import dev_accounts
from chain.address import parse_address
from chain.amounts import MAX_DECIMALS, parse_coins
from chain.api.wire import DEFAULT_ADDRESS
from chain.encoding import MAX_UINT, Malformed
from chain.genesis import KINDS_WITH_FEES, MAX_CHAIN_NAME_BYTES, Genesis, create_genesis
from chain.keys import is_weak_point
from node.errors import BadInput

DEV_BALANCE_COINS = 1_000_000
FAUCET_RESERVE_COINS = 1_000_000_000
DEFAULT_DECIMALS = 8
DEFAULT_FEES_PER_COIN = 10_000
TREASURY = "treasury"
DEFAULT_SUPPLY_COINS = 10_000_000_000

_PATH_SETTINGS = ("token_file", "tls_certificate", "tls_key", "names_file")
_VARIABLES = {"token_file": "LULL_NODE_TOKEN_FILE"}  # LULL_TOKEN_FILE belongs to the wallet.
_SETTINGS_PREAMBLE = b"# This node's settings. Edit them, then restart the node.\n"
_PLAINER_WORDS = {"`$.": "`", "Object missing": "it lacks the", "Object contains": "it has the"}

T = TypeVar("T")


def parse_listen(address: str) -> tuple[str, int]:
    """Returns the host and port of `HOST:PORT`. Raises `Malformed`."""
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and len(port) <= 5 and int(port) <= 65_535):
        raise Malformed(f"listen is HOST:PORT, such as {DEFAULT_ADDRESS}, and not {address!r}")
    return host.strip("[]"), int(port)


class Settings(Struct, forbid_unknown_fields=True, frozen=True):
    """This is the `[node]` table, which may change between starts. An empty path means no file."""

    listen: str = DEFAULT_ADDRESS
    heartbeat_seconds: Annotated[float, Meta(ge=0.01, le=366 * 86_400)] = 600
    allowed_hosts: tuple[str, ...] = ()
    token_file: str = ""
    tls_certificate: str = ""
    tls_key: str = ""
    names_file: str = ""
    mirror: str = ""  # A PostgreSQL URL. It may hold a password, so it is never shown.

    def __post_init__(self) -> None:
        parse_listen(self.listen)
        if bool(self.tls_certificate) != bool(self.tls_key):
            raise Malformed("tls_certificate and tls_key go together")

    def relative_to(self, directory: Path) -> "Settings":
        """Returns the same settings, with each path made absolute from `directory`."""
        paths = {name: getattr(self, name) for name in _PATH_SETTINGS}
        found = {name: directory / os.path.expanduser(path) for name, path in paths.items() if path}
        return replace(self, **{name: str(path.absolute()) for name, path in found.items()})

    def as_file(self) -> bytes:
        return _SETTINGS_PREAMBLE + msgspec.toml.encode(_SettingsFile(self))


class ChainConfig(Struct, forbid_unknown_fields=True, frozen=True):
    """This is the `[chain]` table as the operator wrote it. `plan_genesis` checks its values."""

    name: str
    dev: bool = False
    decimals: Annotated[int, Meta(ge=0, le=MAX_DECIMALS)] = DEFAULT_DECIMALS
    fee_account: str | None = None
    fees: dict[str, Any] = field(default_factory=dict)
    balances: dict[str, Any] = field(default_factory=dict)


class Config(Struct, forbid_unknown_fields=True, frozen=True):
    chain: ChainConfig
    node: Settings = Settings()


class _SettingsFile(Struct, forbid_unknown_fields=True):
    node: Settings = Settings()


DEV_CONFIG = Config(ChainConfig(name="lull-dev", dev=True))


def usual_config(
    name: str, treasury: str, fee: str | None, decimals: int | None, supply: str | None = None
) -> Config:
    """Returns the config that `init` uses when it is given options in place of a file.

    The treasury gets the whole supply, and receives the fees. Raises `BadInput`.
    """
    decimals = DEFAULT_DECIMALS if decimals is None else decimals
    if supply is None:
        # A supply must stay below 2^63 base units, so many decimals leave room for fewer coins.
        supply = str(min(DEFAULT_SUPPLY_COINS, 10 ** (MAX_DECIMALS - decimals)))
    with _blaming("--supply"):
        if not (units := _units(supply, decimals)):
            raise Malformed("it must be more than 0, since no coin can be created later")
    fees = {} if fee is None else dict.fromkeys(KINDS_WITH_FEES, fee)
    chain = ChainConfig(
        name, decimals=decimals, fee_account=TREASURY, fees=fees, balances={TREASURY: supply}
    )
    with _blaming("--fee"):
        if fee is not None and _units(fee, decimals) >= units:
            raise Malformed(f"it must be less than the whole supply, which is {supply}")
    with _blaming("--treasury"):
        _account(TREASURY, chain, treasury)
    if not (name.strip() and name.isprintable() and len(name.encode()) <= MAX_CHAIN_NAME_BYTES):
        raise BadInput(f"--name is one line of 1 to {MAX_CHAIN_NAME_BYTES} bytes.")
    return Config(chain)


def read_config(path: Path) -> Config:
    """Reads the file that `init` is given. Raises `BadInput`."""
    config = _read(path, Config)
    return replace(config, node=config.node.relative_to(path.parent))


def read_settings(path: Path) -> Settings:
    """Reads a data directory's `node.toml`. Raises `BadInput`."""
    return _read(path, _SettingsFile).node.relative_to(path.parent)


def with_environment(settings: Settings) -> Settings:
    """Returns the settings with each one replaced by its `LULL_` variable, if that is set.

    An empty variable counts as not set. A list is separated by commas, and a path is relative to
    the working directory. Raises `BadInput`, naming the variable.
    """
    values, variables = asdict(settings), []
    for setting in fields(Settings):
        variable = _VARIABLES.get(setting.name, f"LULL_{setting.name.upper()}")
        if not (text := os.environ.get(variable, "").strip()):
            continue
        variables.append(variable)
        is_list = isinstance(setting.default, tuple)
        value = text.replace(",", " ").split() if is_list else text
        try:
            values[setting.name] = msgspec.convert(value, setting.type, strict=False)
        except msgspec.ValidationError as error:
            fault = str(error).replace("`float`", "a number").replace("`str`", "text").lower()
            raise BadInput(f"{variable} cannot be used: {fault}.") from None
    try:
        return Settings(**values).relative_to(Path())
    except Malformed as error:
        raise BadInput(f"The settings from {', '.join(variables)} are wrong: {error}.") from None


def plan_genesis(
    chain: ChainConfig, validator: bytes, time_ms: int, treasury: str | None = None
) -> tuple[Genesis, dict[bytes, int]]:
    """Returns the genesis header and the opening balances. Raises `BadInput` at a bad setting."""
    named = {who.lower() for who in (chain.fee_account or "", *chain.balances)}
    if treasury and TREASURY not in named:
        raise BadInput(f"--treasury was given, but the config has no account named {TREASURY}.")
    balances: dict[bytes, int] = {}
    for who, coins in chain.balances.items():
        with _blaming(f"The config's `chain.balances.{who}`"):
            if (public := _account(who, chain, treasury)) in balances:
                raise Malformed("this account is listed twice")
            balances[public] = _units(coins, chain.decimals)
    with _blaming("The config's `chain.fee_account`"):
        fee_account = _account(chain.fee_account, chain, treasury) if chain.fee_account else None
    if chain.dev:
        balances = _with_dev_accounts(balances, chain.decimals)
        fee_account = fee_account or dev_accounts.dev_key(dev_accounts.FAUCET).public
    with _blaming("The config's `chain`"):
        if not any(balances.values()):
            raise Malformed("supply is fixed at genesis, so chain.balances must fund an account")
        genesis = create_genesis(
            name=chain.name,
            validator=validator,
            dev=chain.dev,
            decimals=chain.decimals,
            fees=_fees(chain),
            fee_account=fee_account,
            time_ms=time_ms,
            balances=balances,
        )
    return genesis, balances


def _fees(chain: ChainConfig) -> list[int]:
    rounded_up = -(-(10**chain.decimals) // DEFAULT_FEES_PER_COIN)
    fees = dict.fromkeys(KINDS_WITH_FEES, rounded_up)
    for kind, coins in chain.fees.items():
        with _blaming(f"The config's `chain.fees.{kind}`"):
            if kind not in fees:
                kinds = ", ".join(KINDS_WITH_FEES)
                raise Malformed(f"the kinds are {kinds}; all others cost what a transfer does")
            fees[kind] = _units(coins, chain.decimals)
    return list(fees.values())


def _with_dev_accounts(balances: Mapping[bytes, int], decimals: int) -> dict[bytes, int]:
    coin = 10**decimals
    keys = [dev_accounts.dev_key(name).public for name in dev_accounts.NAMES]
    funded = {**dict.fromkeys(keys, DEV_BALANCE_COINS * coin), **balances}
    room = max(0, MAX_UINT - sum(funded.values()))
    faucet = dev_accounts.dev_key(dev_accounts.FAUCET).public
    return {faucet: min(FAUCET_RESERVE_COINS * coin, room), **funded}


def _account(who: str, chain: ChainConfig, treasury: str | None) -> bytes:
    if who.lower() == TREASURY:
        if not treasury:
            raise Malformed(
                "say whose it is with --treasury ADDRESS. "
                "`lull-wallet key new treasury` makes a key and prints its address"
            )
        who = treasury
    public = parse_address(who.strip())
    if not chain.dev and (name := dev_accounts.dev_name(public)):
        raise Malformed(f"this is the dev account {name}, whose key is public; use your own key")
    if is_weak_point(public):
        raise Malformed("no key can sign for this address")
    return public


def _units(coins: object, decimals: int) -> int:
    if type(coins) not in (str, int):
        raise Malformed('write the amount in quotes, such as "0.5", so that it stays exact')
    return parse_coins(str(coins).strip(), decimals)


def _read(path: Path, shape: type[T]) -> T:
    try:
        return msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), shape)
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8, as TOML must be. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        fault = str(error)
        for jargon, plain in _PLAINER_WORDS.items():
            fault = fault.replace(jargon, plain)
        raise BadInput(f"{path} is not a valid config: {fault}.") from None
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None


@contextmanager
def _blaming(culprit: str) -> Iterator[None]:
    """Turns `Malformed` into a `BadInput` that names the setting or option at fault."""
    try:
        yield
    except Malformed as error:
        raise BadInput(f"{culprit} cannot be used: {error}.") from None
