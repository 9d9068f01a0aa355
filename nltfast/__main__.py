"""``python -m nltfast``."""

import sys

from nltfast._cli import main

if __name__ == "__main__":
    sys.exit(main())
