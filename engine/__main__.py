"""`python -m twinshade` is the `twinshade` command."""

import sys

from twinshade.cli import main

if __name__ == "__main__":
    sys.exit(main())
