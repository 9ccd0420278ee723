"""The `gribzarr` command."""

import _signal  # type: ignore[import-not-found]  # `signal` imports `enum`, a third of our start-up
import sys

from gribzarr import _core


def main() -> None:
    """Run the command with this process's arguments, and exit with its status."""
    # Python's handler would wait until Rust returned.
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    sys.exit(_core.main(["gribzarr", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
