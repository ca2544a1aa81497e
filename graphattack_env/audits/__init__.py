"""Both bounds on a victim's robustness, for several threats and budgets in one run."""
