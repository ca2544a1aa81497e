"""Which of a model's parameters get the arcs' values, the batch and the pairs to score."""

import inspect
import itertools
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from graphattack_env.core.arcs import WEIGHT

BATCH, PAIRS = "batch", "edge_label_index"
MATRIX_NAME = re.compile(r"adj\w*|a(_hat|_norm)?", re.IGNORECASE)
VALUE_NAME = re.compile(r"(edge|bond|e)_?(attr|feat|type|weight)\w*|weights?|attrs?|w|e|ew|ea")
OTHER_NAME = re.compile(
    r"(num|return)_\w+|\w*(size|mask|index|ptr|batch|pos|label|labels)|y|training"
)
MOST_GUESSES = 4  # parameters, and inputs


@dataclass(frozen=True)
class Signature:
    names: tuple[str, ...]
    required: tuple[str, ...]
    optional: tuple[str, ...]  # those whose default is None
    any_positional: bool  # it has *args, or parameters that cannot be passed by name
    any_keyword: bool  # it has **kwargs

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Signature":
        try:
            parameters = inspect.signature(getattr(function, "forward", function)).parameters
        except ValueError:  # compiled code may have no signature
            return cls((), (), (), any_positional=True, any_keyword=True)
        kinds = {p.kind for p in parameters.values()}
        named = [p for p in parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        nameless = [p for p in named[2:] if p.kind == p.POSITIONAL_ONLY]
        named = [p for p in named if p not in nameless]
        return cls(
            names=tuple(p.name for p in named),
            required=tuple(p.name for p in named if p.default is p.empty),
            optional=tuple(p.name for p in named if p.default is None),
            any_positional=inspect.Parameter.VAR_POSITIONAL in kinds or bool(nameless),
            any_keyword=inspect.Parameter.VAR_KEYWORD in kinds,
        )

    @property
    def takes_data(self) -> bool:
        one_input = len(self.required) == 1 and not self.any_positional
        return one_input and "edge_index" not in self.names

    @property
    def wants_matrix(self) -> bool:
        """Whether its second parameter is named like an adjacency matrix."""
        if len(self.names) < 2 or WEIGHT in self.names:
            return False
        return MATRIX_NAME.fullmatch(self.names[1]) is not None


class Passing(NamedTuple):
    """What follows the features and the graph in a call. Inputs go by PyG's keys."""

    arguments: tuple[str, ...] = ()
    keywords: tuple[tuple[str, str], ...] = ()  # each a parameter and its input

    @property
    def inputs(self) -> list[str]:
        return [*self.arguments, *(key for _, key in self.keywords)]


class Offer(NamedTuple):
    """The inputs that a model could be given."""

    values: list[str]
    weights: Collection[str]  # those of the values that are one real number for each arc
    others: list[str]  # BATCH or PAIRS
    extras: Collection[str]  # which go to parameters of their own names alone


def passings(signature: Signature, offer: Offer) -> Iterator[Passing]:
    """The ways that a signature allows, starting with those that hand over the most values.

    An input always goes to a parameter of its own name. The others are guesses.
    """
    names, offered = signature.names[2:], [*offer.values, *offer.others]
    by_name = tuple((key, key) for key in offered if key in names)
    left = [key for key in offered if key not in names][:MOST_GUESSES]
    free = [name for name in names if name not in (*offered, BATCH, *offer.extras)]
    free = [name for name in free if name in (*signature.required, *signature.optional)]
    needed = {name for name in free if name in signature.required} - {WEIGHT}
    found = []
    for keys in _subsets(left):
        for parameters in itertools.permutations(free[:MOST_GUESSES], len(keys)):
            guesses = tuple(zip(parameters, keys, strict=True))
            if needed <= set(parameters) and all(_fits(*g, signature, offer) for g in guesses):
                found.append(Passing((), by_name + guesses))
        if keys and signature.any_keyword and not needed and BATCH not in keys:
            found.append(Passing((), by_name + tuple((key, key) for key in keys)))
        if keys and signature.any_positional:
            found.append(Passing(keys, by_name))

    def rank(passing: Passing) -> tuple[int, int, bool]:
        handed = sum(key in offer.values for key in passing.inputs)
        likely = sum(VALUE_NAME.fullmatch(name) is not None for name, _ in passing.keywords)
        return -handed, -likely, BATCH in passing.inputs

    return iter(sorted(found, key=rank))


def _subsets(keys: list[str]) -> Iterator[tuple[str, ...]]:
    sizes = range(len(keys) + 1)
    return itertools.chain.from_iterable(itertools.combinations(keys, size) for size in sizes)


def _fits(parameter: str, key: str, signature: Signature, offer: Offer) -> bool:
    is_for_values = VALUE_NAME.fullmatch(parameter) is not None
    if key not in offer.values:
        return not is_for_values or (parameter in signature.required and parameter != WEIGHT)
    if parameter == WEIGHT:
        return key in offer.weights
    return parameter in signature.required or OTHER_NAME.fullmatch(parameter) is None
