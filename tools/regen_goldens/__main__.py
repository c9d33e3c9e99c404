"""Starts regen_goldens in an environment that makes PyTorch repeat itself."""

import sys

from tools.regen_goldens import environment

if __name__ == "__main__":
    environment.pin()

    from tools.regen_goldens.command import main

    sys.exit(main())
