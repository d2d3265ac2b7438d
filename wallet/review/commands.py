"""The command with which an account's present signers can make what this home cannot sign."""

import math
import shlex
from typing import assert_never

from chain.address import format_address
from chain.transaction import (
    Acquire,
    Cancel,
    Hold,
    Release,
    Renew,
    Settle,
    Signers,
    Split,
    Transfer,
)
from wallet.send.instruction import Instruction
from wallet.trust.bound_chain import BoundChain


def command_for(chain: BoundChain, instruction: Instruction, signers: Signers) -> str:
    """Returns one line for a shell. It has the effect key, so it cannot pay twice."""

    def coins(units: int) -> str:
        return f"{chain.coins(units):f}"

    body, options = instruction.body, [f"--from={instruction.sender}"]
    to_a_file = ["--out=to-approve.tx"] if signers.need > 1 else []
    if isinstance(body, Transfer | Split | Hold | Cancel):
        options.append(f"--key={body.key}")
    if isinstance(body, Transfer | Split | Hold) and body.memo:
        options.append(f"--memo={body.memo}")
    match body:
        case Transfer():
            verb, to = "sign" if to_a_file else "send", f"--to={format_address(body.to)}"
            words = [verb, coins(body.amount), to, *options, *to_a_file]
        case Split():
            legs = [f"{format_address(leg.to)}={coins(leg.amount)}" for leg in body.legs]
            words = ["split", *legs, *options]
        case Hold():
            terms = [f"--to={format_address(body.to)}", f"--ttl={math.ceil(body.ttl_ms / 1000)}"]
            words = ["hold", "place", coins(body.amount), *terms, *options]
        case Settle():
            payer = f"--payer={format_address(body.payer)}"
            words = ["hold", "settle", payer, *options, "--", body.key, coins(body.amount)]
        case Cancel():
            words = ["review", "cancel", *options, *to_a_file]
        case Signers():
            keys = [*map(format_address, body.keys), f"--need={body.need}"]
            words = ["signers", "set", *keys, *options, "--out=to-approve.tx"]
        case Acquire() | Renew() | Release():
            raise TypeError("A lease operation is never in the review queue.")
        case _:
            assert_never(body)
    return shlex.join(["lull-wallet", *words])
