"""A home that a released Lull left with payments in doubt.

In `tests/samples/N-in-doubt`, the treasury sent these to `friend` and heard no answer: 100 under
the key `landed` and 200 under no key, which both paid, and 400 under `never-arrived`. It also
signed 300 into a file, under `in-a-file`, with the same nonce as the 400.
"""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.vectors import SAMPLES
from wallet import Client
from wallet.journal.on_disk import FileJournal
from wallet.journal.records import SIGNED
from wallet.remote.blocking import BLOCKING

SEND = "send --from treasury --to friend --password-file password"


@pytest.fixture(params=["1", "2"])
def journal(request, commands):
    shutil.copytree(
        SAMPLES / f"{request.param}-in-doubt", ".", copy_function=shutil.copy, dirs_exist_ok=True
    )
    return lambda: FileJournal(Path("home"), bytes.fromhex(Path("chain-id").read_text()), BLOCKING)


@pytest.fixture
def received(commands, journal):
    """How much the friend has received since the upgrade."""
    client = Client(commands.start("--data chain --promote --accept-clock").url, home="other")
    friend = commands.wallet("key address friend").out.strip()
    before = client.balance(friend)
    return lambda: client.balance(friend) - before


def test_what_had_paid_is_found_and_is_not_paid_again(commands, received):
    assert commands.wallet(f"{SEND} 100 --key landed --json").json["already_paid"]
    assert received() == 0


def test_what_never_arrived_is_known_to_be_dead_once_its_nonce_is_used(commands, received):
    commands.wallet("submit signed.tx")
    assert commands.wallet("payment never-arrived --from treasury --json", code=1).json
    commands.wallet(f"{SEND} 400 --key never-arrived")
    assert received() == 700


@pytest.mark.parametrize("journal", ["2"], indirect=True)
def test_a_signed_file_keeps_its_key_from_being_called_unpaid(commands, received):
    commands.wallet(f"{SEND} 90000000000 --key in-a-file", code=3)
    commands.wallet(f"{SEND} 300 --key in-a-file")
    commands.wallet("submit signed.tx", code=1)
    assert received() == 300


@pytest.mark.parametrize("journal", ["2"], indirect=True)
def test_a_command_that_ended_in_doubt_is_still_not_repeated(commands, received):
    assert "left in doubt" in commands.wallet(f"{SEND} 200", code=2).err
    assert received() == 0


def test_a_node_that_is_down_denies_no_payment(commands, journal):
    node = commands.start("--data chain --promote --accept-clock")
    node.kill()
    commands.wallet(f"{SEND} 100 --key landed --timeout 0", code=3)


def test_processes_that_begin_at_once_import_it_once(journal):
    with ThreadPoolExecutor(8) as pool:
        seen = list(pool.map(lambda _: [line.raw for line in journal().scan(SIGNED)], range(8)))
    assert len(set(seen[0])) == len(seen[0]) >= 3
    assert seen == [seen[0]] * 8
