import pytest

from chain.proofs.receipts import BadProof


def refusal(check, *arguments):
    """Returns the message with which a check refuses a proof."""
    with pytest.raises(BadProof) as raised:
        check(*arguments)
    return str(raised.value)
