"""On a shared host, other guests slow a measure down far more than a change of code does."""

import psutil

QUIET_SHARE = 0.02
TRIES_PER_ROUND = 4


def stolen_since(before):
    """The share of the CPU time asked for since `psutil.cpu_times()` that the host withheld."""
    now = psutil.cpu_times()
    stolen = getattr(now, "steal", 0) - getattr(before, "steal", 0)
    return stolen / (stolen + now.user + now.nice + now.system - sum(before[:3]))


def quiet_rounds(count, run_round):
    """Each figure's values in the rounds that lost least to the host, whatever they measured.

    A round gives its figures by name, the peer's too, so both sides are kept or dropped together.
    """
    rounds = []
    for _ in range(TRIES_PER_ROUND * count):
        before, figures = psutil.cpu_times(), run_round()
        rounds.append((stolen_since(before), figures))
        if sum(stolen <= QUIET_SHARE for stolen, _ in rounds) == count:
            break
    kept = sorted(rounds, key=lambda each: each[0])[:count]
    print(f"  (kept {count} of {len(rounds)} rounds, which lost {kept[-1][0]:.1%} at most)")
    return {name: [value for _, each in kept for value in each[name]] for name in figures}
