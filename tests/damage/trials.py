"""One seed picks a file, harms it, and judges what comes of that."""

import random
import shutil

from tests.damage import rig
from tests.damage.node_trial import NodeTrial
from tests.damage.wallet_trial import WalletTrial


@rig.without_workers
def try_damage(scene, place, seed):
    """Returns the finished trial and its kind of ending. `place` is made and removed."""
    chance = random.Random(seed)
    trial = (NodeTrial if chance.random() < 0.6 else WalletTrial)(scene, place, chance)
    try:
        return trial, trial.run()
    except Exception as error:
        error.add_note(f"{trial.state}, {trial.file}: {trial.harm}")
        error.add_note(f"Replay it with: make damage ARGS='--seed {seed}'")
        raise
    finally:
        shutil.rmtree(place)
