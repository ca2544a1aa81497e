"""A trained agent, and its files."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import safetensors.torch
import torch

from graphattack_env.agents.encoder import Encoder
from graphattack_env.agents.states import collate, unpad
from graphattack_env.core.storage import (
    atomic,
    read_versioned,
    refuse_to_replace_newer,
    write_versioned,
)
from graphattack_env.core.traits import Mismatch, Needs, Trait
from graphattack_env.envs.devices import find_device
from graphattack_env.envs.episodes import Observation

FORMAT, VERSION = "graphattack-agent", 1  # the version also fixes what each column means
MANIFEST = "agent.json"


@dataclass(eq=False, repr=False)
class Agent:
    """Scores the picks of a move. It can attack any data with its kind of target and of move."""

    name: str
    ranks_by: str  # "value": scores are logits of Q. "policy": they are logits of a distribution
    network: Encoder
    settings: dict[str, Any]
    trained_on: dict[str, Any]
    training_queries: int = 0
    history: list[dict[str, float]] = field(default_factory=list)  # a row for each validation

    needs: ClassVar[Needs] = {Trait.EDGE_MOVES: "gradient"}

    @property
    def device(self) -> torch.device:
        return self.network.embed.weight.device

    @torch.no_grad()
    def scores(self, observation: Observation, which: np.ndarray) -> torch.Tensor:
        """The score of each slot for some rows of a vector observation."""
        return self.network(collate(unpad(observation, which), self.device))[0].cpu()

    def act(self, observation: Observation) -> Any:
        """The best legal pick for one observation, or for each row of a vector of them."""
        if observation["sizes"].ndim == 1:
            return int(self.act({key: value[None] for key, value in observation.items()})[0])
        return self.scores(observation, np.arange(len(observation["sizes"]))).argmax(1).numpy()

    def require_fit(self, env: str, feedback: str) -> None:
        if self.trained_on["env"] != env:
            raise Mismatch(
                f"this agent was trained on {self.trained_on['env']}, whose targets or moves "
                f"differ from those of {env}"
            )
        if self.trained_on["feedback"] != feedback:
            raise Mismatch(
                f"this agent was trained with feedback={self.trained_on['feedback']!r}, and the "
                f"environment has feedback={feedback!r}"
            )

    def save(self, folder: str | Path) -> None:
        """Write `agent.json` and the weights. An agent that was there stays whole until then."""
        folder = Path(folder)
        refuse_to_replace_newer(folder / MANIFEST, FORMAT, VERSION)
        tensors = {name: value.cpu() for name, value in self.network.state_dict().items()}
        weights = safetensors.torch.save(tensors)
        file = _weights_name(weights)
        with atomic(folder / file) as draft:
            draft.write_bytes(weights)
        content = {name: value for name, value in vars(self).items() if name != "network"}
        write_versioned(
            folder / MANIFEST,
            FORMAT,
            VERSION,
            content | {"shape": self.network.shape, "weights": file},
        )
        for old in folder.glob(f"agent-{'[0-9a-f]' * 16}.safetensors"):
            if old.name != file:
                old.unlink()

    def __repr__(self) -> str:
        return (
            f"<{self.name} agent trained on {self.trained_on['env']}, {self.trained_on['dataset']}>"
        )


def load_agent(folder: str | Path, device: str = "cpu") -> Agent:
    """Read an agent from the folder that `save` or `graphattack train` wrote."""
    manifest = Path(folder) if Path(folder).name == MANIFEST else Path(folder) / MANIFEST
    if not manifest.is_file():
        raise FileNotFoundError(f"there is no saved agent in {folder}: {MANIFEST} is missing")
    content = read_versioned(manifest, FORMAT, VERSION)
    try:
        file = manifest.with_name(content.pop("weights"))
        weights = file.read_bytes()
        if _weights_name(weights) != file.name:
            raise ValueError(f"{file} is damaged: it does not match the checksum in its name")
        with torch.device("meta"):  # no memory and no random numbers for weights to be replaced
            network = Encoder(**content.pop("shape"))
        network.load_state_dict(safetensors.torch.load(weights), assign=True)
        del content["format"], content["format_version"]
        agent = Agent(network=network, **content)
    except (KeyError, TypeError, RuntimeError) as error:
        raise ValueError(f"{manifest} is damaged: {error!r}") from error
    network.to(find_device(device))
    return agent


def _weights_name(weights: bytes) -> str:
    return f"agent-{hashlib.sha256(weights).hexdigest()[:16]}.safetensors"
