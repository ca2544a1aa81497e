"""The recipe for a user's model that is built anew for each training, as a built-in one is."""

import functools
import inspect
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from graphattack_env.core.naming import base_name
from graphattack_env.core.references import code_hash, imported, is_reference
from graphattack_env.core.traits import Mismatch
from graphattack_env.data.dataset import Dataset
from graphattack_env.defenses.compatibility import require_compatible
from graphattack_env.defenses.for_series import Frozen, Learning
from graphattack_env.defenses.function import OwnTraining
from graphattack_env.defenses.kinds import Purifier, Training
from graphattack_env.defenses.recipe import Recipe, without_purifiers
from graphattack_env.defenses.registry import as_defenses
from graphattack_env.stages.evasion import Evasion
from graphattack_env.stages.stage import Stage
from graphattack_env.victims.binding import bind_untrained, is_factory, require_no_extras
from graphattack_env.victims.builders import Builder, as_builder
from graphattack_env.victims.builtin.cache import seeded, train_once
from graphattack_env.victims.guard import uncompiled
from graphattack_env.victims.model import Model
from graphattack_env.victims.operators import GraphModel
from graphattack_env.victims.own import Own
from graphattack_env.victims.series.registry import LEARNERS
from graphattack_env.victims.victim import Victim


def recipe_for(
    victim: Any,
    defense: Any,
    dataset: Dataset,
    device: torch.device,
    stage: Stage,
    output: str | None,
) -> Recipe:
    """From a name, a model, what returns or builds one, or any of those as `file.py:name`."""
    if is_reference(victim):
        with imported(victim) as found:
            recipe = recipe_for(found, defense, dataset, device, stage, output)
        return replace(recipe, code=code_hash(victim)) if isinstance(recipe, Building) else recipe
    is_series = dataset.given.series is not None
    if is_series and isinstance(victim, type):
        raise Mismatch("a victim for a series is trained already; pass a model, and not its class")
    if not is_series and isinstance(victim, str) and base_name(victim) in LEARNERS:
        raise Mismatch(f"{victim} learns its graph from a series; use SeriesEdgeFlip-v0")
    if not is_series and (builder := as_builder(victim, dataset)) is not None:
        return Building(builder, as_defenses(defense), device, stage, output=output)
    factory = None
    if callable(victim) and is_factory(victim):
        victim, factory = victim(), victim
        if not (isinstance(victim, str) or callable(victim)):
            raise TypeError(
                f"a victim that takes no arguments must return a model, not {type(victim).__name__}"
            )
    if not (isinstance(victim, str) or callable(victim)):
        raise TypeError(f"victim must be a name or a callable, not {type(victim).__name__}")
    if isinstance(victim, str) and output is not None:
        raise ValueError("output says what your own model returns; a built-in one needs none")
    defenses = as_defenses(defense)
    kind: type[Recipe] = Recipe
    if is_series:
        kind = Learning if isinstance(victim, str) else Frozen
    return kind(uncompiled(victim), defenses, device, stage, output=output, factory=factory)


@dataclass(frozen=True, eq=False)
class Building(Recipe):
    """The model is trained by a defense, by its own method `fit(data)`, or else by our loop."""

    victim: Builder
    code: str | None = field(default=None, kw_only=True)  # a hash of it, if it was named by file

    @property
    def is_trained_here(self) -> bool:
        return True

    def check(self, dataset: Dataset) -> None:
        bare = dataset.with_keys([])
        require_compatible(self.defenses, self.stage, bare, built_in=None, is_trained_here=True)

    def fit(self, dataset: Dataset, seed: int) -> Victim:
        """Once trained, it is like any model of the user's, behind the same purifiers."""
        self.check(dataset)
        chosen, model = self._best_on_validation(dataset, seed, None, keep=True)
        own: Any = without_purifiers(model.function)  # type: ignore[arg-type]
        purifiers = tuple(chosen.some(Purifier))
        trained = Recipe(own.model.function, purifiers, self.device, Evasion(), output=self.output)
        victim = trained.fit(dataset, seed)
        victim.name, victim.defense = self.victim.name, str(chosen)
        return victim

    def retrain(self, dataset: Dataset, seed: int, *, keep: bool) -> Model:
        return self._best_on_validation(dataset, seed, None, keep)[1]

    def _model(self, dataset: Dataset, seed: int, users: Model | None, keep: bool) -> Model:
        with seeded(seed, self.device):
            built = bind_untrained(self.victim(dataset).to(self.device), dataset, self.output)
            base, dataset = Own(built), built.dataset
            module = self._with_purifiers(base, dataset)
            train = functools.partial(self._train_new, module, built, dataset)
            is_known = self.code and all(one.cacheable and one.is_ours for one in self.defenses)
            if keep and is_known and self.folder is not None:  # a study's cells share the weights
                key = (self.code, self.victim.name, str(self), self._hides_test_nodes, seed)
                data = (dataset.digest, dataset.graph.arcs_digest, self.device.type)
                train_once(base, train, self.folder, *key, *self.revisions, *data)
            else:
                train()
        return Model.of_ours(module.eval().requires_grad_(False), dataset)

    def _train_new(self, module: GraphModel, built: Model, dataset: Dataset) -> None:
        own_loop = _own_loop(built.function)
        if own_loop is None or self.some(OwnTraining):
            if not self.some(OwnTraining):
                require_no_extras(built)
            return self._train(module, dataset)
        if methods := self.some(Training):
            raise Mismatch(
                f"{methods[0].name} changes our training loop, and {self.victim.name} has its own "
                "fit(data). Give it a model without that method"
            )
        own_loop.train_behind(self.some(Purifier), built, dataset)


def _own_loop(model: Any) -> OwnTraining | None:
    """Its method `fit(data)`, if it has one."""
    fit = getattr(model, "fit", None)
    if not inspect.ismethod(fit):
        return None
    try:
        inspect.signature(fit).bind("data")
    except TypeError:
        return None
    return OwnTraining(f"{type(model).__name__}.fit", lambda model, data: model.fit(data))
