import io
import time

import numpy as np
import pytest
from rich.console import Console

from graphattack_env.core import jit, progress


@pytest.fixture
def terminal(monkeypatch):
    console = Console(file=io.StringIO(), force_terminal=True, width=80)
    monkeypatch.setattr(progress, "console", console)
    return console.file


def test_only_work_that_takes_a_while_shows_a_bar(terminal):
    with progress.working("Quick", patience=60), progress.working("Slow", patience=0):
        for _ in range(100):
            if "Slow" not in terminal.getvalue():
                time.sleep(0.1)
    assert "Slow" in terminal.getvalue()
    assert "Quick" not in terminal.getvalue()


def test_compiling_shows_a_bar_and_loading_does_not(terminal, monkeypatch, tmp_path):
    monkeypatch.setattr("graphattack_env.core.kernel_cache._kernel_folder", lambda: tmp_path)

    def double(values):
        values[0] *= 2

    shown = []
    for _ in range(2):
        start = terminal.tell()
        jit.kernel(double)(np.ones(1))
        shown.append("Compiling" in terminal.getvalue()[start:])
    assert shown == [True, False]
