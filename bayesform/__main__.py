"""`python -m bayesform`."""

import sys

from bayesform.cli import program

if __name__ == "__main__":
    sys.exit(program())
