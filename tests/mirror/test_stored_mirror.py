"""A mirror that an earlier Lull wrote must serve this one. Its dump is in `tests/samples/3`."""

import shutil
from pathlib import Path

from tests.support.vectors import SAMPLES
from wallet import Client


def test_a_backup_catches_up_from_the_sample_mirror(postgres, commands):
    shutil.copytree(SAMPLES / "3", ".", dirs_exist_ok=True)
    postgres.run(Path("mirror.sql").read_text())
    client = Client(commands.start("--data chain --accept-clock").url)
    assert client.payment("treasury", "only in the mirror", timeout=60).amount == 100
