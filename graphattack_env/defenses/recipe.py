"""Training data and a seed in, a victim out: a model and the defenses around it."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from graphattack_env.core.dataset import Dataset
from graphattack_env.core.naming import base_name
from graphattack_env.core.references import is_reference, name_of
from graphattack_env.core.storage import cache_folder
from graphattack_env.core.threat import Mismatch
from graphattack_env.defenses.fresh import fresh_copy, trainable_copy
from graphattack_env.defenses.function import OwnPurifier, OwnTraining
from graphattack_env.defenses.kinds import Defense, Design, Purified, Purifier, Training
from graphattack_env.defenses.registry import as_defenses
from graphattack_env.victims.architectures import Architecture
from graphattack_env.victims.binding import bind, import_model, is_factory, require_no_extras
from graphattack_env.victims.builtin import feasible, placed, seeded, train_once
from graphattack_env.victims.discovery import find_model
from graphattack_env.victims.fastgcn import train_by_sampling
from graphattack_env.victims.guard import inference, uncompiled
from graphattack_env.victims.links import GraphModel
from graphattack_env.victims.model import Model
from graphattack_env.victims.network import Network
from graphattack_env.victims.own import Own
from graphattack_env.victims.probe import probe
from graphattack_env.victims.temporal.binding import link_family, link_victim
from graphattack_env.victims.training import Lesson, train
from graphattack_env.victims.victim import Sieve, Victim, sifted

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Recipe:
    victim: Any  # a built-in's name, or the user's callable
    defenses: tuple[Defense, ...]
    device: torch.device
    poisoned: bool = False  # whether it will be trained again on edited graphs
    folder: Path | None = None  # for trained weights, if not the user's cache
    output: str | None = None  # what the user's callable returns, if they have said so
    factory: Callable[[], Any] | None = None  # what made the user's model, if they gave that

    @classmethod
    def of(
        cls, victim: Any, defense: Any, device: torch.device, poisoned: bool, output: str | None
    ) -> "Recipe":
        factory = None
        if is_reference(victim):
            victim, factory = import_model(victim)
        elif callable(victim) and is_factory(victim):
            victim, factory = victim(), victim
        if not (isinstance(victim, str) or callable(victim)):
            raise TypeError(f"victim must be a name or a callable, not {type(victim).__name__}")
        if isinstance(victim, str) and output is not None:
            raise ValueError("output says what your own model returns; a built-in one needs none")
        defenses = as_defenses(defense)
        return cls(uncompiled(victim), defenses, device, poisoned, output=output, factory=factory)

    @property
    def built_in(self) -> bool:
        return isinstance(self.victim, str)

    def some(self, kind: type[T]) -> list[T]:
        return [defense for defense in self.defenses if isinstance(defense, kind)]

    def check(self, dataset: Dataset) -> None:
        """Raise `Mismatch`, without any training, if the parts do not go together."""
        if dataset.graph.task == "link":
            if self.defenses or self.poisoned:
                raise Mismatch("defenses and poisoning serve node and graph labels, not links")
            if self.built_in:
                link_family(self.victim)
            return
        graphs = dataset.graph.task != "node"
        family = feasible(Architecture.parse(self.victim), dataset).name if self.built_in else None
        methods, own, designs = self.some(Training), self.some(OwnTraining), self.some(Design)
        for defense in self.defenses:
            defense.candidates(dataset)
            if defense.needs_nodes and graphs:
                raise Mismatch(f"{defense.name} serves node labels only; use edge-drop or jaccard")
            if defense.needs_built_in and not self.built_in:
                raise Mismatch(f"{defense.name} needs a built-in victim; use edge-drop or jaccard")
            if defense.needs_poisoning and not self.poisoned:
                raise Mismatch(
                    f"{defense.name} ignores a graph that is given after training, so under "
                    "evasion it would look robust. Use wrappers.Poisoned or poisoned=True"
                )
            if family == "fastgcn" and not getattr(defense, "local", False):
                raise Mismatch(f"{defense.name} cannot train by sampling; use jaccard")
        for design in designs:
            if self.victim not in design.replaces:
                raise Mismatch(f"{design.name} is a model of its own; leave victim at gcn")
        if len(designs) > 1 or (own and len([*own, *methods, *designs]) > 1):
            raise Mismatch(f"only one of {self} can decide how the model is built or trained")
        if methods and any(design.needs_poisoning for design in designs):
            raise Mismatch(
                f"{designs[0].name} has its own training; combine it with purifiers only"
            )
        if self.poisoned and graphs:
            raise Mismatch("poisoning needs node labels: training never sees an edited test graph")
        if self.poisoned and not (self.built_in or own or methods):
            raise Mismatch(
                "poisoning trains the victim again. For your own model, say how: pass a function "
                "train(model, data) as the defense"
            )

    def fit(self, dataset: Dataset, seed: int) -> Victim:
        self.check(dataset)
        if dataset.graph.task == "link":
            return link_victim(self.victim, dataset, seed, self.device, self._folder, self.output)
        own = None if self.built_in else bind(self.victim, dataset, self.output)
        if own is not None and not self.defenses:
            return own
        if own is not None:
            require_no_extras(own.model)
        chosen, model = self.model(dataset, seed, None if own is None else own.model)
        module: Any = model.function
        base, purifiers = getattr(module, "base", module), chosen.some(Purifier)
        batches = dataset.graph.task == "graph" and (own is None or own.batches)
        if self.some(OwnPurifier):
            probe(model, dataset)
        smooth = module if own is None and not chosen.needs_poisoning else None
        if own is not None and own.network is not None and base.model is own.model:
            base, smooth = own.network, Purified(own.network, purifiers, factored=False)
        network = base if isinstance(base, Network) and all(p.local for p in purifiers) else None
        name = self._name(dataset)
        victim = Victim(name, dataset, model, batches, smooth, network, chosen._sieve(dataset))
        victim.defense, victim.notes = str(chosen), () if own is None else own.notes
        return victim

    def model(
        self, dataset: Dataset, seed: int, own: Model | None = None, keep: bool = True
    ) -> tuple["Recipe", Model]:
        """The definite settings that validate best, and the model that they give."""
        dataset = dataset.with_split()
        if own is None and not self.built_in:
            own = find_model(self.victim, dataset, self.output)
        options = itertools.product(*(defense.candidates(dataset) for defense in self.defenses))
        recipes = [replace(self, defenses=defenses) for defenses in options]
        models = ((recipe, recipe._model(dataset, seed, own, keep)) for recipe in recipes)
        if len(recipes) == 1:
            return next(models)
        return max(models, key=lambda pair: pair[1].accuracy(dataset, dataset.scored("val")))

    @property
    def needs_poisoning(self) -> bool:
        return any(defense.needs_poisoning for defense in self.defenses)

    def __str__(self) -> str:
        return "+".join(map(str, self.defenses)) or "none"

    @property
    def _folder(self) -> Path:
        return self.folder or cache_folder("victims")

    def _name(self, dataset: Dataset) -> str:
        if not self.built_in:
            return name_of(self.victim)
        family = feasible(Architecture.parse(self.victim), dataset).name
        return family + self.victim[len(base_name(self.victim)) :]

    def _sieve(self, dataset: Dataset) -> Sieve | None:
        """What the first purifiers stop, as far as that can be said pair by pair."""
        local = itertools.takewhile(lambda p: p.local, self.some(Purifier))
        sieves = [purifier.sieve(dataset.x) for purifier in local]
        return _AllOf(sieves) if sieves else None

    def _model(self, dataset: Dataset, seed: int, own: Model | None, keep: bool) -> Model:
        purifiers, methods = self.some(Purifier), self.some(Training)
        trains = self.built_in or bool(methods) or bool(self.some(OwnTraining))
        with seeded(seed, self.device):
            base = self._built(dataset) if own is None else Own(self._twin(own) if trains else own)
            factored = dataset.graph.task == "node" and not methods
            module = Purified(base, purifiers, factored) if purifiers else base
            if keep and self.built_in and all(d.cacheable and d.is_ours for d in self.defenses):
                architecture = feasible(Architecture.parse(self.victim), dataset)
                key = (architecture, str(self), self._hides, dataset.digest, seed, self.device.type)
                train_once(base, lambda: self._train(module, dataset), self._folder, *key)
            elif trains:
                self._train(module, dataset)
        if trains:
            module.eval().requires_grad_(False)
        return Model.of_ours(module, dataset)

    @property
    def _hides(self) -> bool:
        """Adversarial training could memorise the clean test graph, unless that is poisoned."""
        designs = any(design.adversarial for design in self.some(Design))
        trained = any(isinstance(defense, Training | OwnTraining) for defense in self.defenses)
        return not self.poisoned and (designs or trained)

    def _built(self, dataset: Dataset) -> GraphModel:
        for design in self.some(Design):
            return placed(design.build(dataset), dataset, self.device)
        sizes = (dataset.graph.task, dataset.x.shape[1], len(dataset.classes))
        return placed(Architecture.parse(self.victim).network(*sizes), dataset, self.device)

    def _twin(self, own: Model) -> Model:
        """A copy of the user's model to train."""
        if not isinstance(self.victim, torch.nn.Module) or not own.dataset.classes:
            raise Mismatch("training a copy of your model needs a torch module, and labels")
        if self.poisoned:
            return own.with_function(fresh_copy(self.victim, self.factory))
        return own.with_function(trainable_copy(self.victim))

    def _train(self, module: Any, dataset: Dataset) -> None:
        base: Any = module.base if isinstance(module, Purified) else module
        if self._hides and dataset.graph.task == "node":
            dataset = dataset.among(np.setdiff1d(np.arange(dataset.graph.num_nodes), dataset.test))
        features = base.feature_form(dataset.x)
        lesson = Lesson(dataset, features.tensor(dataset.x))
        if module is not base:
            lesson = replace(lesson, purify=module.purify)
        if self.built_in:
            architecture = feasible(Architecture.parse(self.victim), dataset)
            lesson = replace(lesson, epochs=architecture.epochs)
            if architecture.name == "fastgcn":
                thinned = sifted(dataset, self._sieve(dataset))
                return train_by_sampling(base, replace(lesson, dataset=thinned))
        for method in self.some(Training):
            lesson = replace(lesson, loss=method.loss(lesson))
        with inference(base.modules()):  # for its switch of graph caches; training sets the mode
            for own in self.some(OwnTraining):
                trained = module if self.built_in else base.model.function
                return own.train(trained, dataset, features)
            for design in self.some(Design):
                return design.train(base, lesson)
            return train(base, lesson)


@dataclass(frozen=True)
class _AllOf:
    sieves: list[Sieve]

    def __call__(self, pairs: np.ndarray) -> np.ndarray:
        return np.logical_and.reduce([sieve(pairs) for sieve in self.sieves])
