"""The finality rule."""

ROUNDS_TO_FINALITY = 2


def final_height(tip_height: int) -> int:
    """A block is final when two more rounds are signed on top of it."""
    return max(0, tip_height - ROUNDS_TO_FINALITY)
