"""``python -m pacdiag``."""

import sys

from pacdiag.cli import main

if __name__ == "__main__":
    sys.exit(main())
