"""The `graft` command."""

import os
import signal
import sys

from graft._library import native


def main() -> int:
    # As in any program that is not Python.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return native.run_command([b"graft", *map(os.fsencode, sys.argv[1:])])


if __name__ == "__main__":
    sys.exit(main())
