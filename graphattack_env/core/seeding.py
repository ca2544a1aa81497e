"""Taking turns at the global random generators, from which torch's layers and SB3 draw."""

import os
import threading

_lock = threading.RLock()  # re-entrant, as a poisoned victim trains inside an agent's round


def generator_lock() -> "threading.RLock":
    """Hold it from seeding a global generator until that is put back as it was."""
    return _lock


def _renew_lock() -> None:
    """The thread that held the lock at a fork does not exist in the child."""
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
