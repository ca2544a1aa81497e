"""A model bound to its data: fast answers for attackers, plain ones for the judge."""

import copy
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from graphattack_env.core.flips import WIDTH, is_injection, no_flips, stack_flips, unpad
from graphattack_env.core.injections import NO_LABEL, injections
from graphattack_env.core.jit import kernel
from graphattack_env.core.storage import content_hash
from graphattack_env.data.dataset import Dataset
from graphattack_env.goals.goal import Goal
from graphattack_env.victims.backends.backend import Backend, Forms
from graphattack_env.victims.backends.batched import Batched
from graphattack_env.victims.backends.compiled_network import CompiledNetwork
from graphattack_env.victims.backends.receptive_field import ReceptiveField
from graphattack_env.victims.backends.registry import FAST_BACKENDS
from graphattack_env.victims.backends.spliced import Spliced
from graphattack_env.victims.backends.spliced_field import SplicedField
from graphattack_env.victims.backends.whole_model import WholeModel
from graphattack_env.victims.backends.with_copies import WithCopies
from graphattack_env.victims.differentiable import Differentiable, find_differentiable
from graphattack_env.victims.outputs import OutputForm, UnusableModel

TIE = 2e-5  # two top logits this close, relative to their size, are left to the plain model
MOST_ERROR = 1e-3  # of a fast backend, in the same unit
TRIALS = 12

Trial = Callable[[int, np.random.Generator], np.ndarray]
"""Gives some flips on which to try a backend for a target."""


@kernel
def _near_ties(logits: np.ndarray, tolerance: float, unit: float, out: np.ndarray) -> int:
    """Write the rows whose two best logits are close, or hold NaN, and count them."""
    count = 0
    for query in range(len(logits)):
        best, second, largest = -np.inf, -np.inf, 0.0
        for value in logits[query]:
            best, second = max(best, value), max(second, min(best, value))
            if np.isnan(value) or abs(value) > largest:
                largest = abs(value)
        is_clear = best - second > tolerance * (unit + largest)
        if not is_clear:
            out[count] = query
            count += 1
    return count


class Victim:
    """Answers queries by the fastest backend that agrees with the plain model.

    Args:
        defense: With its definite settings.
        notes: What the user should know of how their model is run.
        form: Of the outputs of the user's model, if defenses stand around that.
    """

    def __init__(
        self,
        name: str,
        dataset: Dataset,
        forms: Forms,
        defense: str = "none",
        notes: tuple[str, ...] = (),
        form: OutputForm | None = None,
    ) -> None:
        self.name, self.dataset, self.forms, self.model = name, dataset, forms, forms.model
        self.defense, self.notes, self.form = defense, notes, form or forms.model.form
        self._goal: Goal | None = None
        self._references = np.zeros(0)
        self._whole = WholeModel.of(forms, dataset)
        self._field: ReceptiveField | SplicedField | None = ReceptiveField.of(forms, dataset)
        self._tolerance, self._unit = TIE, 1.0  # the unit is the size of a typical logit
        self.backend = self._fastest_backend()
        started = time.perf_counter()
        self.clean = self._clean_scores()
        # No query takes much longer than this.
        self.pass_seconds = time.perf_counter() - started + self.backend.pass_seconds

    def judged_by(self, goal: Goal) -> "Victim":
        """A twin that leaves the close calls of that goal to the plain model."""
        twin, cases = copy.copy(self), np.arange(len(self.clean))
        twin._goal, twin._references = goal, goal.predict(self.clean)
        nothing = np.empty((len(cases), 0, WIDTH), np.int32)
        if goal.cut is not None:
            twin.clean = twin._settled(self.clean.copy(), cases, nothing)
        return twin

    @property
    def search_limit(self) -> int:
        return self.backend.search_limit

    def queries_a_case(self, flips_features: bool, injects: bool = False) -> int:
        """A flipped feature has its whole row projected again."""
        if injects:
            return self.for_new_nodes.queries_a_case
        if not flips_features:
            return self.backend.queries_a_case
        return min(self._for_features.queries_a_case, 10_000_000 // self.dataset.x.shape[1])

    @cached_property
    def differentiable(self) -> Differentiable | None:
        return find_differentiable(self.forms, self.clean)

    @cached_property
    def digest(self) -> str:
        return content_hash(self.model.digest, self.clean.argmax(axis=1))

    def scores(self, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        """Logits of each target under its row of flips, with the plain model's verdict."""
        if not len(targets):
            return self.clean[:0]
        backend = self.backend
        if not backend.serves(batch):
            backend = self.for_new_nodes if is_injection(batch).any() else self._for_features
        if backend is not self._whole:
            return self._settled(backend.scores(targets, batch), targets, batch)
        queries = zip(targets, batch, strict=True)
        return np.array([self.plain(target, unpad(flips)) for target, flips in queries])

    def plain(self, target: int, flips: np.ndarray) -> np.ndarray:
        """The model's own logits for one case, with no kernel involved."""
        if is_injection(flips).any():
            return self._plain_with_new_nodes(target, flips)
        if self._field is not None:
            logits = self._field.one(target, flips)
            if self._field.is_huge or not self._unsure(logits[None], [target]).size:
                return logits
        return self._whole.one(target, flips)

    def _plain_with_new_nodes(self, target: int, flips: np.ndarray) -> np.ndarray:
        if not (self._is_huge and isinstance(self._field, ReceptiveField)):
            return self._whole.one(target, flips)
        wide, edges = self.dataset.with_new_nodes(flips)
        return self._field.on(wide).one(target, edges)

    def everywhere(self, flips: np.ndarray) -> np.ndarray:
        """The model's own logits for every node of one graph."""
        logits = self.model.edited_pass(self.dataset, np.zeros(1, np.int64), flips)
        return logits[: self.dataset.graph.num_nodes]

    def check_unchanged(self) -> None:
        """Refuse a model that has been trained further, or swapped, since it was bound."""
        task = self.dataset.task
        cases = np.unique(np.linspace(0, task.num_cases - 1, 8).astype(int))
        if self._is_huge:
            now = np.array([self.plain(case, no_flips()) for case in cases])
        else:
            if len(task.passes(cases)) == 1:  # so all cases cost no more than these
                cases = np.arange(task.num_cases)
            now = self.model.clean_answers(self.dataset, cases)
        if self._error(now, self.clean[cases]) > 50 * self._tolerance:
            raise UnusableModel(
                "the model has changed since the environment was made; make it again"
            )

    @property
    def _is_huge(self) -> bool:
        return self._field is not None and self._field.is_huge

    def _unsure(self, logits: np.ndarray, targets: Any) -> np.ndarray:
        if self._goal is not None:
            logits = self._goal.close_calls(logits, self._references[targets])
        queries = np.empty(len(logits), np.int64)
        return queries[: _near_ties(logits, self._tolerance, self._unit, queries)]

    def _settled(self, logits: np.ndarray, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        for query in self._unsure(logits, targets):
            logits[query] = self.plain(targets[query], unpad(batch[query]))
        return logits

    def _clean_scores(self) -> np.ndarray:
        cases = np.arange(self.dataset.task.num_cases)
        nothing = np.empty((len(cases), 0, WIDTH), np.int32)
        if self._is_huge and isinstance(self.backend, Spliced):
            return self._settled(self.backend.clean_scores(), cases, nothing)
        if self._is_huge or self.backend.answers_clean_cases:
            return self.scores(cases, nothing)
        if (batched := Batched.of(self.forms, self.dataset)) is not None:
            return self._settled(batched.scores(cases, nothing), cases, nothing)
        return self.model.clean_answers(self.dataset, cases)

    def _fastest_backend(self) -> Backend:
        """The first that reproduces the plain model on some edited graphs."""
        for kind in FAST_BACKENDS:
            if (backend := kind.of(self.forms, self.dataset)) is None:
                continue
            field = self._field
            if isinstance(backend, Spliced):
                field = SplicedField(self.model, self.dataset, backend)
            if self._agrees(backend, field if field is not None and field.is_huge else self._whole):
                self._field = field
                return backend
            # It is not the function that we took it for.
            self.forms = replace(self.forms, differentiable=None, layers=None, batches=False)
            self._field = None
        return self._whole

    @cached_property
    def _for_features(self) -> Backend:
        """One that serves feature flips, which would change what an edge filter stops."""
        if self.forms.tracer is None or self.forms.edge_filter is not None:
            return self._whole
        forms = Forms(self.model, tracer=self.forms.tracer.for_features)
        reference = self._field if self._field is not None and self._is_huge else self._whole
        for kind in FAST_BACKENDS:
            backend = kind.of(forms, self.dataset)
            if backend is not None and self._agrees(backend, reference):
                return backend
        return self._whole

    @cached_property
    def for_new_nodes(self) -> Backend:
        """One that serves injections."""
        is_local = isinstance(self.backend, CompiledNetwork | Spliced)
        backend = WithCopies.of(self.forms, self.dataset) if is_local else None
        if backend is not None and self._agrees(backend, trial=self._trial_injection):
            return backend
        return self._whole

    def _agrees(
        self, backend: Backend, reference: Backend | None = None, trial: Trial | None = None
    ) -> bool:
        """By default with the plain model. If so, near ties are now those within its error."""
        rng = np.random.default_rng(0)
        targets = rng.integers(self.dataset.task.num_cases, size=TRIALS)
        lists = [(trial or self._trial_flips)(target, rng) for target in targets]
        batch = stack_flips(lists)
        try:
            if reference is None:
                expected = np.array(list(map(self.plain, targets, lists)))
            else:
                expected = reference.scores(targets, batch)
        except Exception:  # the model fails on some edits, which may never come
            return False
        found = backend.scores(targets, batch)
        self._unit = float(np.abs(expected).max(axis=1).mean()) + 1e-30
        error = self._error(found, expected)
        if isinstance(backend, Spliced) and reference is self._whole:  # every node's comes free
            error = max(error, self._error(backend.clean_scores(), self.everywhere(no_flips())))
        if np.isnan(found).all() or not error < MOST_ERROR:
            return False
        self._tolerance = max(self._tolerance, 30 * error)
        return True

    def _trial_flips(self, target: int, rng: np.random.Generator) -> np.ndarray:
        """A removal and an addition, at a centre if the case has one."""
        task, graph = self.dataset.task, self.dataset.graph
        centres, nodes = task.centres(target), task.nodes_of(target)
        u = int(centres[-1] if len(centres) else rng.integers(nodes.start, nodes.stop))
        part = graph.nodes_in(graph.part_of(u))
        partners = {*graph.neighbours(u)[:1], rng.integers(part.start, part.stop)} - {u}
        return graph.flips([(v, u) if graph.directed else (u, v) for v in partners])

    def _trial_injection(self, target: int, rng: np.random.Generator) -> np.ndarray:
        """One or two new nodes at the target, of which the first has another edge too."""
        other, *sources = rng.integers(self.dataset.graph.num_nodes, size=3).tolist()
        edges = {(target, sources[0]), (other, sources[0]), (target, rng.choice(sources))}
        partners, accounts = np.array(sorted(edges)).T
        return injections(partners, accounts, NO_LABEL)

    def _error(self, found: np.ndarray, expected: np.ndarray) -> float:
        scale = self._unit + np.abs(expected).max(axis=1, keepdims=True)
        errors = np.abs(found - expected) / scale
        return float(errors[~np.isnan(found)].max(initial=0))
