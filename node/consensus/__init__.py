"""The loop that makes blocks, what wakes it, and the clock that dates them."""
