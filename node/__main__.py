"""The entry point of `lull-node`."""

import sys

from node.hangups import defer_hangups


def main() -> None:
    if sys.argv[1:2] == ["start"]:  # Any other command should end when its terminal is closed.
        defer_hangups()
    from node import cli  # Only now, since the imports are most of a usual start.

    cli.main()


if __name__ == "__main__":
    main()
