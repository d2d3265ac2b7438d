import shutil

import pytest

from tests.support.vectors import SAMPLES


@pytest.fixture
def start_restored(commands, monkeypatch):
    """Starts the node of a restored sample, and returns the wallet's command."""

    def start(sample):
        shutil.copytree(SAMPLES / sample, ".", copy_function=shutil.copy, dirs_exist_ok=True)
        monkeypatch.setenv("LULL_PASSWORD_FILE", "password")
        commands.start("--data chain --promote --accept-clock")
        return commands.wallet

    return start
