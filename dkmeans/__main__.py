"""`python -m dkmeans`, the same as the `dkmeans` command."""

import sys

from dkmeans.cli import program

if __name__ == "__main__":
    sys.exit(program())
