"""The finality rule."""

ROUNDS_TO_FINALITY = 2


def final_height(tip_height: int) -> int:
    """Returns the newest final height. A block is final once two more are signed on top of it."""
    return max(0, tip_height - ROUNDS_TO_FINALITY)
