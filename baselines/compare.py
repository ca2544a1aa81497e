"""`graphattack compare`: run attacks on the same cases and print a table."""

import sys

from graphattack_env.cli import main

if __name__ == "__main__":
    main(["compare", *sys.argv[1:]])
