"""`graphattack train`: train an agent and compare it with the baselines."""

import sys

from graphattack_env.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
