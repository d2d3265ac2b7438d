"""The node. It admits transactions to the mempool, executes them in blocks, and stores those."""
