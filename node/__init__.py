"""The node. A transaction goes from the door to the mempool, a block, the store and its waiters."""
