import pytest

from tests.support.sending import payer_on_a_ledger


@pytest.fixture
async def payer(tmp_path):
    async with payer_on_a_ledger(tmp_path) as payer:
        yield payer


@pytest.fixture
async def chain(payer):
    return await payer.client.chain()
