"""The types of `chain` that the library takes and returns, so that `wallet` can export them."""

from chain.checkpoint import Checkpoint as Checkpoint
from chain.genesis import Genesis as Genesis
from chain.keys import PrivateKey as PrivateKey
from chain.proofs import ProvedBalance as ProvedBalance
from chain.transaction import Fence as Fence
from chain.wire import Block as Block
from chain.wire import Effect as Effect
from chain.wire import Entry as Entry
from chain.wire import Signers as Signers
from chain.wire import Status as Status
