import json
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "tests" / "samples"


def vectors(name):
    path = ROOT.parent / "shared" / "vectors" / f"{name}.json"
    if not path.exists():
        pytest.skip("the public test vectors are not beside this checkout")
    return json.loads(path.read_text(encoding="utf-8"))
