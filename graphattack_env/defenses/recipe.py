"""Training data and a seed in, a victim out: a model and the defenses around it."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch

from graphattack_env.core.storage import cache_folder
from graphattack_env.core.traits import Mismatch
from graphattack_env.data.dataset import Dataset
from graphattack_env.defenses.compatibility import require_compatible
from graphattack_env.defenses.function import OwnPurifier, OwnTraining
from graphattack_env.defenses.kinds import Defense, Design, Purified, Purifier, Training
from graphattack_env.stages.evasion import Evasion
from graphattack_env.stages.stage import Stage
from graphattack_env.victims.backends.backend import EdgeFilter, Forms, filtered
from graphattack_env.victims.binding import bind, require_no_extras
from graphattack_env.victims.builtin.built_in import BuiltIn
from graphattack_env.victims.builtin.cache import seeded, train_once
from graphattack_env.victims.builtin.classifiers import placed
from graphattack_env.victims.builtin.registry import BUILT_IN
from graphattack_env.victims.discovery import find_model
from graphattack_env.victims.guard import inference
from graphattack_env.victims.model import Model
from graphattack_env.victims.operators import GraphModel
from graphattack_env.victims.own import Own
from graphattack_env.victims.probe import probe
from graphattack_env.victims.traced import Traced
from graphattack_env.victims.tracing.tracer import Tracer, tracer_for
from graphattack_env.victims.training import TrainingSetup, plain_loss
from graphattack_env.victims.victim import Victim

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Recipe:
    victim: Any  # a built-in's name, or the user's callable
    defenses: tuple[Defense, ...]
    device: torch.device
    stage: Stage = field(default_factory=Evasion)
    folder: Path | None = None  # for trained weights, if not the user's cache
    output: str | None = None  # what the user's callable returns, if they have said so
    factory: Callable[[], Any] | None = None  # what made the user's model, if they gave that

    has_stand_in: ClassVar[bool] = True  # whether a GCN can lend gradients to its victim

    def __str__(self) -> str:
        return "+".join(map(str, self.defenses)) or "none"

    @property
    def is_built_in(self) -> bool:
        return isinstance(self.victim, str)

    @property
    def is_trained_here(self) -> bool:
        """From new weights, so that a drawn split holds for it."""
        return self.is_built_in

    def some(self, kind: type[T]) -> list[T]:
        return [defense for defense in self.defenses if isinstance(defense, kind)]

    def plain_gcn(self, defenses: tuple[Defense, ...] = ()) -> "Recipe":
        """A recipe for a stand-in, in the same place."""
        return Recipe("gcn", defenses, self.device, folder=self.folder)

    def prepared(self, dataset: Dataset) -> Dataset:
        """The data with the cases that its victim predicts."""
        return dataset

    def attacked_data(self, dataset: Dataset, victim: Victim) -> Dataset:
        """The data with the graph that is attacked, once the victim is trained."""
        return dataset

    def taken(self, dataset: Dataset) -> Dataset:
        """The data as a built-in victim sees it. The user's model gets it all."""
        return self._built_in(dataset).taken(dataset) if self.is_built_in else dataset

    def check(self, dataset: Dataset) -> None:
        """Raise `Mismatch`, without any training, if the parts do not go together."""
        built_in = self._built_in(dataset) if self.is_built_in else None
        # It is not known yet which values of the arcs the user's model reads.
        dataset = dataset.with_keys([]) if built_in is None else built_in.taken(dataset)
        require_compatible(self.defenses, self.stage, dataset, built_in, self.is_trained_here)

    def fit(self, dataset: Dataset, seed: int) -> Victim:
        self.check(dataset)
        if self.is_built_in:
            return self._built_in_victim(dataset, seed)
        undefended = bind(self.victim, dataset, self.output)
        return self._defended_victim(undefended, seed) if self.defenses else undefended

    def retrain(self, dataset: Dataset, seed: int, *, keep: bool) -> Model:
        """The model alone. With `keep`, its weights may be cached."""
        dataset = self.taken(dataset)
        users = None if self.is_built_in else find_model(self.victim, dataset, self.output)
        return self._best_on_validation(dataset, seed, users, keep)[1]

    # From a trained model to a victim

    def _built_in_victim(self, dataset: Dataset, seed: int) -> Victim:
        built_in = self._built_in(dataset)
        notes, dataset = built_in.notes(dataset), built_in.taken(dataset)
        chosen, model = self._best_on_validation(dataset, seed, None, keep=True)
        module: Any = model.function
        layers = without_purifiers(module)
        forms = chosen._forms(model, dataset, differentiable=module, layers=layers)
        forms = replace(forms, batches=built_in.batches)
        return Victim(built_in.name, dataset, forms, str(chosen), notes, built_in.form(dataset))

    def _defended_victim(self, undefended: Victim, seed: int) -> Victim:
        dataset, layers = undefended.dataset, undefended.forms.layers
        require_compatible(self.defenses, self.stage, dataset, None, is_trained_here=False)
        require_no_extras(undefended.model)
        chosen, model = self._best_on_validation(dataset, seed, undefended.model, keep=True)
        if layers is None or self._trains_the_model:
            forms = chosen._forms(model, dataset, differentiable=None, layers=None)
        else:  # a stock model behind purifiers is still the layers that we know
            purified = Purified(layers, chosen.some(Purifier), factored=False)
            forms = chosen._forms(model, dataset, differentiable=purified, layers=layers)
        forms = replace(forms, batches=undefended.forms.batches)
        return Victim(
            undefended.name, dataset, forms, str(chosen), undefended.notes, undefended.form
        )

    def _forms(
        self,
        model: Model,
        dataset: Dataset,
        differentiable: GraphModel | None,
        layers: GraphModel | None,
    ) -> Forms:
        if self.some(OwnPurifier):
            probe(model, dataset)
        edge_filter, purifiers = self._edge_filter(dataset), self.some(Purifier)
        if not all(purifier.local for purifier in purifiers):
            layers = None
        if any(defense.ignores_edits for defense in self.defenses):
            return Forms(model, None, layers, edge_filter)
        module: Any = model.function
        base, purified = without_purifiers(module), None
        if differentiable is None and purifiers and isinstance(base, Own):
            traced = Traced.of(tracer_for(base.model, dataset))
            purified = traced and Purified(traced, purifiers, factored=False)
        tracer = self._tracer(base, filtered(dataset, edge_filter))
        return Forms(model, differentiable, layers, edge_filter, tracer=tracer, purified=purified)

    def _tracer(self, base: GraphModel, dataset: Dataset) -> Tracer:
        """Of the model with those purifiers that the edge filter does not stand for."""
        if rest := list(itertools.dropwhile(lambda p: p.local, self.some(Purifier))):
            base = Purified(base, rest, factored=False)
        model = base.model if isinstance(base, Own) else Model.of_ours(base, dataset)
        return tracer_for(model, dataset)

    def _edge_filter(self, dataset: Dataset) -> EdgeFilter | None:
        """What the first purifiers stop, as far as that can be said pair by pair."""
        local = itertools.takewhile(lambda purifier: purifier.local, self.some(Purifier))
        filters = [purifier.edge_filter(dataset.x) for purifier in local]
        return _AllOf(filters) if filters else None

    # From the data to a trained model

    def _best_on_validation(
        self, dataset: Dataset, seed: int, users: Model | None, keep: bool
    ) -> tuple["Recipe", Model]:
        """The definite settings that validate best, and the model that they give."""
        dataset = dataset.with_split()
        options = itertools.product(*(defense.candidates(dataset) for defense in self.defenses))
        recipes = [replace(self, defenses=defenses) for defenses in options]
        trained = ((recipe, recipe._model(dataset, seed, users, keep)) for recipe in recipes)
        if len(recipes) == 1:
            return next(trained)
        return max(trained, key=lambda pair: pair[1].accuracy(dataset, dataset.scored("val")))

    def _model(self, dataset: Dataset, seed: int, users: Model | None, keep: bool) -> Model:
        if users is not None and not self._trains_the_model:
            return Model.of_ours(self._with_purifiers(Own(users), dataset), dataset)
        with seeded(seed, self.device):
            base = self._untrained(dataset) if users is None else Own(self._copy_of(users))
            module = self._with_purifiers(base, dataset)
            cacheable = all(defense.cacheable and defense.is_ours for defense in self.defenses)
            if keep and cacheable and self.is_built_in:
                key = self._built_in(dataset).cache_key(str(self), self._hides_test_nodes)
                key = (*key, *self.revisions, dataset.digest, seed, self.device.type)
                key += () if dataset.graph.is_simple else (dataset.graph.arcs_digest,)
                folder = self.folder or cache_folder("victims")
                train_once(base, lambda: self._train(module, dataset), folder, *key)
            else:
                self._train(module, dataset)
        return Model.of_ours(module.eval().requires_grad_(False), dataset)

    def _built_in(self, dataset: Dataset) -> BuiltIn:
        return BUILT_IN[dataset.task.name](self.victim, dataset)

    def _untrained(self, dataset: Dataset) -> GraphModel:
        if designs := self.some(Design):
            return placed(designs[0].build(dataset), dataset, self.device)
        return self._built_in(dataset).build(self.device)

    def _copy_of(self, users: Model) -> Model:
        if not isinstance(self.victim, torch.nn.Module) or not users.dataset.classes:
            raise Mismatch("training a copy of your model needs a torch module, and labels")
        return users.with_function(self.stage.copy_to_train(self.victim, self.factory))

    def _with_purifiers(self, base: GraphModel, dataset: Dataset) -> GraphModel:
        if not (purifiers := self.some(Purifier)):
            return base
        for own in self.some(OwnPurifier):
            own.require_usable_weights(base, dataset)
        # A training method works on a list of edges, and so does a batch of graphs.
        factored = dataset.graph.num_parts == 1 and not self.some(Training)
        return Purified(base, purifiers, factored)

    @property
    def revisions(self) -> list[tuple[str, int]]:
        """For a cache key."""
        return [(one.name, one.revision) for one in self.defenses if one.revision > 1]

    @property
    def _trains_the_model(self) -> bool:
        return bool(self.some(Training) or self.some(OwnTraining))

    @property
    def _hides_test_nodes(self) -> bool:
        adversarial = self._trains_the_model or any(d.adversarial for d in self.some(Design))
        return adversarial and self.stage.hides_test_nodes

    def _train(self, module: GraphModel, dataset: Dataset) -> None:
        base: Any = without_purifiers(module)
        built_in = self._built_in(dataset) if self.is_built_in else None
        if self._hides_test_nodes and dataset.graph.num_parts == 1:  # other graphs are apart anyway
            dataset = dataset.among(np.setdiff1d(np.arange(dataset.graph.num_nodes), dataset.test))
        features = base.feature_form(dataset.x)
        epochs = built_in.epochs if built_in else None
        setup = TrainingSetup(dataset, features.tensor(dataset.x), epochs, plain_loss(dataset.kind))
        if isinstance(module, Purified):
            setup = replace(setup, purify=module.purify)
        for method in self.some(Training):
            setup = replace(setup, loss=method.loss(setup))
        with inference(base.modules()):  # for its switch of graph caches; training sets the mode
            if (functions := self.some(OwnTraining)) and built_in is None:
                functions[0].train_behind(self.some(Purifier), base.model, dataset)
            elif functions:
                functions[0].train(module, dataset, features)
            elif designs := self.some(Design):
                designs[0].train(base, setup)
            elif built_in is None:
                BUILT_IN[dataset.task.name].train_any(base, setup)
            else:
                built_in.train(base, setup, self._edge_filter(dataset))


def without_purifiers(module: GraphModel) -> GraphModel:
    return module.base if isinstance(module, Purified) else module


@dataclass(frozen=True)
class _AllOf:
    filters: list[EdgeFilter]

    def __call__(self, pairs: np.ndarray) -> np.ndarray:
        return np.logical_and.reduce([passes(pairs) for passes in self.filters])
