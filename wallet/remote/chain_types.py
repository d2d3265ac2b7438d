"""The types of `chain` that the library takes and returns, so that `wallet` can export them."""

from chain.api.wire import Block as Block
from chain.api.wire import Effect as Effect
from chain.api.wire import Entry as Entry
from chain.api.wire import Signers as Signers
from chain.api.wire import Status as Status
from chain.genesis import Genesis as Genesis
from chain.keys import PrivateKey as PrivateKey
from chain.proofs.checkpoint import Checkpoint as Checkpoint
from chain.proofs.receipts import ProvedBalance as ProvedBalance
from chain.transaction import Fence as Fence
