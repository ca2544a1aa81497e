"""The keywords of `gym.make`, and what they make of the data and the threat."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from graphattack_env.core.arcs import WEIGHT
from graphattack_env.core.label_kinds import LabelKind
from graphattack_env.core.naming import unknown
from graphattack_env.core.references import is_reference, load_reference, name_of
from graphattack_env.core.settings import Checked, Count, Positive
from graphattack_env.core.traits import Mismatch, Trait
from graphattack_env.data.arrays import as_array
from graphattack_env.data.as_given import simplification_notes
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.new_edges import with_new_edge
from graphattack_env.data.splits import is_mask
from graphattack_env.envs.allowance import Allowance
from graphattack_env.envs.extra_columns import ExtraColumns
from graphattack_env.envs.table import Row
from graphattack_env.goals.registry import DEFAULT_GOAL, kinds_for
from graphattack_env.moves.feature_flip import FeatureFlip
from graphattack_env.moves.inject import Inject
from graphattack_env.moves.new_features import NEW_FEATURES, CopiedFeatures
from graphattack_env.moves.picked_move import PickedMove
from graphattack_env.moves.registry import MOVES
from graphattack_env.stages.stage import Stage
from graphattack_env.tasks.task import Task
from graphattack_env.threats.threat import Threat

DEFAULT = "default"
INJECTION_KEYWORDS = ("inject", "new_features")


@dataclass(frozen=True)
class Keywords(Checked):
    """docs/environments.md describes them."""

    dataset: Any = None
    victim: Any = None
    output: Literal["logits", "probabilities", "labels", "values"] | None = None
    goal: str | None = None
    threshold: float | None = None
    budget: Any = DEFAULT
    edits: str = "both"
    hops: Any = DEFAULT
    radius: Any = DEFAULT
    feature_flips: bool = False
    inject: Positive | None = None
    new_features: Literal["copied", "free"] | None = None
    directed: bool | None = None
    new_edge: Any = None
    controlled: Any = None
    allow: Any = None
    feedback: Literal["label", "scores"] = "label"
    move_rewards: bool = False
    extra_columns: Any = None
    defense: Any = None
    poisoned: bool | Count = False
    victim_seed: Count = 0
    window: Annotated[int, Meta(ge=3, le=32_000)] | None = None
    device: Any = "cpu"

    @classmethod
    def parse(cls, given: dict[str, Any]) -> "Keywords":
        known = [field.name for field in fields(cls)]
        for name in given:
            if name not in known:
                raise TypeError(unknown("keyword", name, [*known, "split", "render_mode"]))
        if hasattr(given.get("threshold"), "item"):  # such as a quantile of a tensor
            given = given | {"threshold": given["threshold"].item()}
        keywords = cls(**given)
        if keywords.threshold is not None and not math.isfinite(keywords.threshold):
            raise ValueError(f"threshold must be a finite number, not {keywords.threshold}")
        if keywords.move_rewards and keywords.feedback != "scores":
            raise ValueError("move_rewards come from the victim's scores: say feedback='scores'")
        return keywords

    def loading_options(self, source: Any) -> dict[str, Any]:
        """What they say of how to read a source, unless it is loaded already."""
        options: dict[str, Any] = {"directed": True} if self.directed else {}
        kinds = (
            [LabelKind.VALUES] if self.output == "values" else kinds_for(self.goal or DEFAULT_GOAL)
        )
        if len(kinds) == 1:
            options["label_kind"] = str(kinds[0])
        return {} if isinstance(source, Dataset) else options

    def settings(self, dataset: Dataset) -> dict[str, Any]:
        """Those that a threat does not know, as plain data. Defaults go without saying."""
        goal = self.goal_for(dataset)
        plain: dict[str, Any] = {} if goal == DEFAULT_GOAL else {"goal": goal}
        if self.threshold is not None:
            plain["threshold"] = float(self.threshold)
        if isinstance(self.new_edge, Mapping):
            row = dataset.graph.new_edge.row
            plain["new_edge"] = {key: row[key].tolist() for key in sorted(self.new_edge)}
        elif self.new_edge is not None:
            plain["new_edge"] = name_of(_loaded(self.new_edge))
        return plain

    def goal_for(self, dataset: Dataset) -> str:
        return dataset.task.default_goal if self.goal is None else self.goal

    def victim_for(self, row: Row, dataset: Dataset) -> Any:
        """To give a new edge a weight is to ask a built-in victim to take weights."""
        victim = dataset.task.default_victim or row.victim if self.victim is None else self.victim
        names_a_weight = isinstance(self.new_edge, Mapping) and WEIGHT in self.new_edge
        is_built_in = isinstance(victim, str) and not is_reference(victim)
        lacks_weights = is_built_in and "weighted" not in victim and dataset.given.series is None
        if names_a_weight and lacks_weights:
            return f"{victim}{',' if ':' in victim else ':'}weighted=true"
        return victim

    def as_attacked(self, dataset: Dataset, is_built_in: bool) -> Dataset:
        """A built-in victim gets no loops or repeats, and directions only if that is asked for."""
        graph, given, directed = dataset.graph, dataset.given, self.directed
        if directed is None:
            directed = graph.directed or (given.is_directed and not is_built_in)
        if directed and given.lost_directions:
            raise ValueError(
                f"{dataset.name} was read as undirected. For its own directions, say directed=True "
                "where you load it; to flip single arcs of that graph, pass ga.to_pyg(dataset)"
            )
        if directed != graph.directed:
            graph = replace(graph, directed=directed)
        if is_built_in and (notes := simplification_notes(graph)):
            stale = tuple(note.split(":")[0].split()[0] for note in notes)
            kept = (note for note in dataset.notes if not note.startswith(stale))
            graph, dataset = graph.simplified(), replace(dataset, notes=(*kept, *notes))
        dataset = dataset.on(graph)
        return dataset if self.new_edge is None else with_new_edge(dataset, _loaded(self.new_edge))

    def columns(self, dataset: Dataset) -> ExtraColumns | None:
        if self.extra_columns is None:
            return None
        return ExtraColumns.of(_loaded(self.extra_columns), dataset)

    def threat(self, row: Row, dataset: Dataset, task: Task, stage: Stage) -> Threat:
        if self.feature_flips and not dataset.binary:
            raise Mismatch(f"feature flips need features of 0 and 1, and {dataset.name} has others")
        allow = _loaded(self.allow)
        if not (allow is None or callable(allow)):
            raise TypeError(f"allow must be a function of the edited graph, not {allow!r}")
        hops = None if dataset.keep_components else row.hops
        radius = row.radius if Trait.CENTRES in task.traits else None
        return Threat(
            task,
            budget=row.budget if self.budget == DEFAULT else self.budget,
            move=self.move(row, dataset, stage),
            edits=self.edits,
            hops=hops if self.hops == DEFAULT else self.hops,
            radius=radius if self.radius == DEFAULT else self.radius,
            keep_components=dataset.keep_components,
            other_moves=(FeatureFlip(dataset.x.shape[1]),) if self.feature_flips else (),
            controlled=None if self.controlled is None else _nodes(self.controlled, task),
            allow=None if allow is None else Allowance(allow, dataset),
            data_traits=dataset.traits & {Trait.CLASSES},
        )

    def move(self, row: Row, dataset: Dataset, stage: Stage) -> PickedMove:
        if row.move != Inject.name:
            if given := [name for name in INJECTION_KEYWORDS if getattr(self, name) is not None]:
                raise Mismatch(f"{given[0]} is for NodeInject-v0 and GlobalInject-v0")
            return MOVES[row.move]()
        if self.hops not in (DEFAULT, None):
            raise ValueError("hops is for edges between old nodes; radius limits a new node's")
        if not isinstance(self.new_edge, Mapping | None):
            raise Mismatch("a new node has no number for the function new_edge; give a dict")
        features = NEW_FEATURES[self.new_features or CopiedFeatures.name](dataset.x)
        return Inject(features, int(self.inject or 1), dataset.classes, stage.needs_training)


def _loaded(given: Any) -> Any:
    return load_reference(given) if is_reference(given) else given


def _nodes(controlled: Any, task: Task) -> np.ndarray:
    """From ids, or from a mask."""
    if isinstance(controlled, str) or not np.iterable(controlled):
        raise TypeError(f"controlled must be a list of node ids, or a mask, not {controlled!r}")
    count = task.graph.num_nodes
    listed = as_array(controlled).tolist() if hasattr(controlled, "shape") else list(controlled)
    are_marks = all(isinstance(item, Real | np.bool_) for item in listed)
    if listed and are_marks and is_mask(np.array(listed), count):
        if len(listed) != count:
            raise ValueError(f"a mask for controlled needs {count:,} entries, not {len(listed):,}")
        nodes = np.flatnonzero(listed)
    else:
        nodes = task.nodes_named(listed)
    if not len(nodes):
        raise ValueError("controlled names no node, so no edit would be legal")
    return nodes
