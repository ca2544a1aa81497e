"""Measure how robust a graph neural network is.

Importing the package registers the `GraphAttack/...` environments. The names below, and torch with
them, load on first use.
"""

import importlib
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from graphattack_env.envs.table import register

if TYPE_CHECKING:
    from graphattack_env import wrappers
    from graphattack_env.agents.agent import Agent, load_agent
    from graphattack_env.agents.sb3 import GraphPolicy, SB3VecEnv
    from graphattack_env.agents.training import train
    from graphattack_env.audits.audit import load_audit
    from graphattack_env.audits.running import audit
    from graphattack_env.data.export import to_pyg
    from graphattack_env.data.history import load_history
    from graphattack_env.data.links import load_links
    from graphattack_env.data.load import load_dataset
    from graphattack_env.data.series.load import load_series
    from graphattack_env.envs.learned_graph import learned_graph, plot_learned_graph
    from graphattack_env.evaluation.comparison import compare
    from graphattack_env.evaluation.judge import evaluate, replay
    from graphattack_env.evaluation.player import as_agent
    from graphattack_env.evaluation.report import Report
    from graphattack_env.evaluation.stored import load_report
    from graphattack_env.studies.folder import load_study
    from graphattack_env.studies.running import run_study

__version__ = version("graphattack-env")
__all__ = [
    "Agent",
    "GraphPolicy",
    "Report",
    "SB3VecEnv",
    "as_agent",
    "audit",
    "compare",
    "evaluate",
    "learned_graph",
    "load_agent",
    "load_audit",
    "load_dataset",
    "load_history",
    "load_links",
    "load_report",
    "load_series",
    "load_study",
    "plot_learned_graph",
    "replay",
    "run_study",
    "to_pyg",
    "train",
    "wrappers",
]

_HOMES = {
    "Agent": "agents.agent",
    "GraphPolicy": "agents.sb3",
    "SB3VecEnv": "agents.sb3",
    "Report": "evaluation.report",
    "as_agent": "evaluation.player",
    "audit": "audits.running",
    "load_audit": "audits.audit",
    "compare": "evaluation.comparison",
    "evaluate": "evaluation.judge",
    "load_agent": "agents.agent",
    "load_dataset": "data.load",
    "load_history": "data.history",
    "load_links": "data.links",
    "load_report": "evaluation.stored",
    "learned_graph": "envs.learned_graph",
    "plot_learned_graph": "envs.learned_graph",
    "load_series": "data.series.load",
    "load_study": "studies.folder",
    "replay": "evaluation.judge",
    "run_study": "studies.running",
    "to_pyg": "data.export",
    "train": "agents.training",
}


def __getattr__(name: str) -> Any:
    if name == "wrappers":
        return importlib.import_module(f"{__name__}.wrappers")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


register()
