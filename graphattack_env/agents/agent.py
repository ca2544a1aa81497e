"""A trained agent, and its files."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import safetensors.torch
import torch

from graphattack_env.agents.encoder import Encoder
from graphattack_env.agents.graph_imitation import GraphImitation
from graphattack_env.agents.migration import with_todays_columns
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
from graphattack_env.envs.game import Game
from graphattack_env.observations.imitation import Imitation, Spread

FORMAT, VERSION = "graphattack-agent", 2  # the version also fixes what each column means
MANIFEST = "agent.json"
WRAPPED = "wrapped_observations"  # a key of `trained_on`, where that is so

AnyImitation = Imitation | GraphImitation  # of a victim of node labels, or of graph labels


@dataclass(eq=False, repr=False)
class Agent:
    """Scores the picks of a move. It can attack any data with its kind of target and of move."""

    name: str
    ranks_by: str  # "value": scores rise with Q. "policy": they are logits of a distribution
    network: Encoder
    settings: dict[str, Any]
    trained_on: dict[str, Any]
    training_queries: int = 0
    history: list[dict[str, float]] = field(default_factory=list)  # a row for each validation
    imitation: AnyImitation | None = None  # of the victim that it trained against

    needs: ClassVar[Needs] = {Trait.PICKED_MOVES: "gradient"}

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

    def require_columns(self, game: Game) -> None:
        """It ignores any columns beyond those that it knows."""
        if self.trained_on.get(WRAPPED) and not game.transforms.of_observations:
            raise Mismatch("this agent trained inside an observation wrapper; put one around env")
        if (known := self.network.shape["columns"]) > game.width:
            raise Mismatch(
                f"this agent reads {known} columns, and the environment has {game.width}. Give "
                "it the extra_columns that the agent trained with"
            )

    def save(self, folder: str | Path) -> None:
        """Write `agent.json` and the weights. An agent that was there stays whole until then."""
        folder = Path(folder)
        refuse_to_replace_newer(folder / MANIFEST, FORMAT, VERSION)
        tensors = {name: value.cpu() for name, value in self.network.state_dict().items()}
        weights = safetensors.torch.save(tensors | imitation_tensors(self.imitation))
        file = _weights_name(weights)
        with atomic(folder / file) as draft:
            draft.write_bytes(weights)
        content = {k: v for k, v in vars(self).items() if k not in ("network", "imitation")}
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
        tensors, shape = safetensors.torch.load(weights), content.pop("shape")
        if content["format_version"] == 1:
            tensors = with_todays_columns(tensors, content["trained_on"]["env"])
            shape["columns"] = tensors["embed.weight"].shape[1]
        imitation = take_imitation(tensors)
        with torch.device("meta"):  # no memory and no random numbers for weights to be replaced
            network = Encoder(**shape)
        network.load_state_dict(tensors, assign=True)
        del content["format"], content["format_version"]
        agent = Agent(network=network, imitation=imitation, **content)
    except (KeyError, TypeError, RuntimeError) as error:
        raise ValueError(f"{manifest} is damaged: {error!r}") from error
    network.to(find_device(device))
    return agent


def imitation_tensors(imitation: AnyImitation | None) -> dict[str, torch.Tensor]:
    if imitation is None:
        return {}
    if isinstance(imitation, GraphImitation):
        return imitation.state_dict(prefix="imitation.")
    weights, spread = np.ascontiguousarray(imitation.weights), imitation.spread
    return {"imitation.weights": torch.tensor(weights), "imitation.spread": torch.tensor(spread)}


def take_imitation(tensors: dict[str, torch.Tensor]) -> AnyImitation | None:
    """Remove it from the tensors, if they have one."""
    names = [name for name in tensors if name.startswith("imitation.")]
    own = {name.removeprefix("imitation."): tensors.pop(name) for name in names}
    if "spread" in own:
        return Imitation(own["weights"].numpy(), Spread(*own["spread"].tolist()))
    return GraphImitation.from_tensors(own) if own else None


def _weights_name(weights: bytes) -> str:
    return f"agent-{hashlib.sha256(weights).hexdigest()[:16]}.safetensors"
