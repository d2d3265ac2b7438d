"""This is where `lull-node` and `python -m node` begin."""

import sys

from node.hangups import defer_hangups


def main() -> None:
    if sys.argv[1:2] == ["start"]:  # Any other command should end when its terminal is closed.
        defer_hangups()
    from node import cli  # Importing takes most of a start, so SIGHUP is deferred before it.

    cli.main()


if __name__ == "__main__":
    main()
