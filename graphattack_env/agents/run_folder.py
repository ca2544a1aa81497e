"""The files of a training run: its checkpoint, its logs and its learning curve."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import safetensors.torch
import torch
from filelock import FileLock, Timeout
from safetensors import SafetensorError
from torch import Tensor

from graphattack_env.agents.agent import MANIFEST
from graphattack_env.agents.migration import by_todays_columns, with_todays_columns
from graphattack_env.core.checksums import BLANK, Damaged, read_metadata, verify, with_checksum
from graphattack_env.core.storage import atomic, check_version

FORMAT, VERSION = (
    "graphattack-checkpoint",
    3,
)  # 1 has no checksum, and 1 and 2 have the first columns
# The settings that 1 and 2 lack, as they ran.
SINCE_ADDED = {
    "probes": 0,
    "shortlist": 0,
    "teacher": 0,
    "credit": False,
    "start": None,
    "target_network": True,
}


@dataclass
class Progress:
    """How far a run has come. `history` has one row for each validation."""

    episodes: int = 0
    queries: int = 0
    seconds: float = 0.0
    best: float = -1.0
    history: list[dict[str, float]] = field(default_factory=list)


class Checkpoint(NamedTuple):
    identity: dict[str, Any]  # all that must match for the run to resume
    progress: Progress
    parts: dict[str, dict[str, Tensor]]  # "network", "best", "optimizer" and "imitation"
    is_older: bool  # the run began under a release with other defaults


class RunFolder:
    """Held by one process at a time."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.checkpoint = self.path / "checkpoint.safetensors"
        self._lock = FileLock(self.path / ".lock", timeout=0)
        self._board: Any = None

    def __enter__(self) -> "RunFolder":
        if (self.path / MANIFEST).exists() and not self.checkpoint.exists():
            raise FileExistsError(f"{self.path} holds a saved agent; choose another folder")
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout:
            raise FileExistsError(f"another run is training in {self.path}") from None
        return self

    def __exit__(self, *_: object) -> None:
        if self._board is not None:
            self._board.close()
        self._lock.release()

    def load(self) -> Checkpoint | None:
        if not self.checkpoint.exists():
            return None
        content = self.checkpoint.read_bytes()
        try:
            header = json.loads(read_metadata(content).get("run", "null"))
            check_version(header, self.checkpoint, FORMAT, VERSION)
            verify(content, header["format_version"])
            tensors = safetensors.torch.load(content)
        except (Damaged, SafetensorError, json.JSONDecodeError) as error:
            raise ValueError(
                f"{self.checkpoint} is damaged: {error}. Restore it from a copy, or train again "
                "in another folder"
            ) from error
        parts: dict[str, dict[str, Tensor]] = {"imitation": {}, "optimizer": {}}
        for key, value in tensors.items():
            part, _, name = key.partition("/")
            parts.setdefault(part, {})[name] = value
        progress, is_older = Progress(**header["progress"]), header.get("is_older", True)
        checkpoint = Checkpoint(header["identity"], progress, parts, is_older)
        return checkpoint if header["format_version"] == VERSION else _migrated(checkpoint)

    def require_same_run(self, before: dict[str, Any], now: dict[str, Any]) -> None:
        for key, value in json.loads(json.dumps(now)).items():
            if before.get(key) != value:
                raise FileExistsError(
                    f"{self.path} holds a run with {key} = {before.get(key)}, not {value}. Repeat "
                    "its settings to resume it, or choose another folder"
                )

    def save(self, checkpoint: Checkpoint) -> None:
        header = {"format": FORMAT, "format_version": VERSION, "identity": checkpoint.identity}
        header["is_older"] = checkpoint.is_older
        metadata = {"run": json.dumps(header | {"progress": asdict(checkpoint.progress)})} | BLANK
        tensors = {
            f"{part}/{name}": value.cpu().clone()
            for part, values in checkpoint.parts.items()
            for name, value in values.items()
        }
        content = safetensors.torch.save(tensors, metadata)
        with atomic(self.checkpoint) as draft:
            draft.write_bytes(with_checksum(content))

    def log(self, history: list[dict[str, float]]) -> None:
        """Record the last row. Rows that a killed run wrote after its checkpoint are replaced."""
        from torch.utils.tensorboard import SummaryWriter

        step = int(history[-1]["episodes"])
        self._board = self._board or SummaryWriter(self.path / "tensorboard", purge_step=step)
        for name, value in history[-1].items():
            self._board.add_scalar(name, value, step)
        self._board.flush()
        with atomic(self.path / "progress.csv") as draft:
            pd.DataFrame(history).to_csv(draft, index=False)

    def plot(self, history: list[dict[str, float]], title: str) -> None:
        from matplotlib.figure import Figure
        from matplotlib.ticker import PercentFormatter, StrMethodFormatter

        table = pd.DataFrame(history)
        figure = Figure(figsize=(7, 4), layout="constrained")
        axes = figure.subplots()
        axes.plot(table.episodes, table.val_success, "o-", label="validation cases, best attempt")
        axes.plot(table.episodes, table.train_success, "--", label="training cases, exploring")
        axes.set(xlabel="training episodes", ylabel="predictions changed", ylim=(0, None))
        axes.set_title(title, parse_math=False)
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend()
        axes.grid(alpha=0.3)
        with atomic(self.path / "learning-curve.png") as draft:
            figure.savefig(draft, format="png", dpi=120)


def _migrated(old: Checkpoint) -> Checkpoint:
    env, parts = old.identity["env"], dict(old.parts)
    for part in ("network", "best"):
        parts[part] = with_todays_columns(parts[part], env)
    for key in parts["optimizer"].keys() & {"0.exp_avg", "0.exp_avg_sq"}:  # of the first layer
        parts["optimizer"][key] = by_todays_columns(parts["optimizer"][key], env)
    return Checkpoint(SINCE_ADDED | old.identity, old.progress, parts, is_older=True)


def optimizer_tensors(optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    state = optimizer.state_dict()["state"]
    return {f"{i}.{name}": value for i, values in state.items() for name, value in values.items()}


def restore_optimizer(optimizer: torch.optim.Optimizer, tensors: dict[str, Tensor]) -> None:
    state: dict[int, dict[str, Tensor]] = {}
    for key, value in tensors.items():
        index, name = key.split(".")
        state.setdefault(int(index), {})[name] = value
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
