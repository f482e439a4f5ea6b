"""`python -m tenreg` is the `tenreg` command."""

import sys

from tenreg.cli import main

if __name__ == "__main__":
    sys.exit(main())
