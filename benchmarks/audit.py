"""The gap between the two bounds on Cora, and the time that an audit takes.

`audit.py default` audits a hand-written GCN with no options. `audit.py VICTIM THREAT BUDGET...`
audits a built-in victim.
"""

import sys
import time

from zoo import trained

import graphattack_env as ga


def main(victim: str, *rest: str) -> None:
    if victim == "default":
        data = ga.to_pyg(ga.load_dataset("cora"))
        arguments, options = (data, trained("GCNConv", data)), {}
    else:
        threat, *budgets = rest
        arguments, options = ("cora", victim), {"threats": [threat], "budgets": map(int, budgets)}
    started = time.perf_counter()
    print(ga.audit(*arguments, **options))
    print(f"{time.perf_counter() - started:.0f} seconds in all")


if __name__ == "__main__":
    main(*sys.argv[1:])
