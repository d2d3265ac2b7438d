"""The way in: the door, its signature checks, and the mempool."""
