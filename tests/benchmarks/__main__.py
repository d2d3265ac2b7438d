import platform
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import psutil

from node.admission.cores import usable_cores
from tests.benchmarks.measures import Measures
from tests.benchmarks.peers import HARNESS, Peers
from tests.benchmarks.quiet import stolen_since
from tests.support.commands import SCRIPTS
from tests.support.vectors import ROOT

NAMES = [name for name in vars(Measures) if not name.startswith("_")]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option(
    "--peers",
    type=click.Path(exists=True, path_type=Path),
    envvar="PEERS",
    help="Where the peers are installed.",
)
@click.option("--repeat", default=5, help="Runs behind each median.")
@click.option("--editable", is_flag=True, help="Time this environment, instead of a fresh install.")
def main(names, peers, repeat, editable):
    """Run the named measures, or all of them."""
    if not (peers and HARNESS.exists()):
        peers = None
        print("The peers are not measured: see docs/performance.md for --peers.")
    print(f"{platform.machine()}, {usable_cores()} cores, Python {platform.python_version()}")
    # Beside the checkout, since the system's temporary directory may be in memory.
    (ROOT / "build").mkdir(exist_ok=True)
    with TemporaryDirectory(dir=ROOT / "build") as directory:
        scratch = Path(directory)
        scripts = SCRIPTS if editable else install(scratch / "venv")
        measures = Measures(scratch, scripts, Peers(peers and peers.resolve()), repeat)
        for name in names or NAMES:
            before = psutil.cpu_times()
            for label, figure in getattr(measures, name)():
                print(f"{label:<52}{figure:>12,.{0 if figure >= 100 else 2}f}", flush=True)
            print(f"  ({name}: the host stole {stolen_since(before):.1%} of its CPU time)")


def install(venv):
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([venv / "bin/pip", "install", "-qq", f"{ROOT}[postgres]"], check=True)
    return venv / "bin"


if __name__ == "__main__":
    main()
