"""Which defenses go with a victim, a stage, a data set and each other."""

from collections.abc import Sequence

from graphattack_env.core.traits import Mismatch, Trait, require
from graphattack_env.data.dataset import Dataset
from graphattack_env.defenses.function import OwnTraining
from graphattack_env.defenses.kinds import Defense, Design, Purifier, Training
from graphattack_env.stages.stage import Stage
from graphattack_env.victims.builtin.built_in import BuiltIn


def require_compatible(
    defenses: Sequence[Defense],
    stage: Stage,
    dataset: Dataset,
    built_in: BuiltIn | None,
    is_trained_here: bool,
) -> None:
    """`built_in` is None for the user's own model."""
    offered = dataset.task.traits | dataset.traits | stage.traits
    require(stage.name, stage.needs, offered)
    for defense in defenses:
        needs = dict.fromkeys((Trait.ONE_GRAPH_A_CASE, Trait.CLASSES), "no defense")
        require(defense.name, {**needs, **defense.needs, **defense.needs_of_graph}, offered)
        defense.candidates(dataset)
        _require_victim(defense, built_in)

    methods = [defense for defense in defenses if isinstance(defense, Training)]
    functions = [defense for defense in defenses if isinstance(defense, OwnTraining)]
    designs = [defense for defense in defenses if isinstance(defense, Design)]
    if len(designs) > 1 or (functions and len([*functions, *methods, *designs]) > 1):
        names = "+".join(map(str, defenses))
        raise Mismatch(f"only one of {names} can decide how the model is built or trained")
    if methods and any(design.ignores_edits for design in designs):
        raise Mismatch(f"{designs[0].name} has its own training; combine it with purifiers only")
    if stage.needs_training and not (is_trained_here or functions or methods):
        raise Mismatch(
            f"{stage.name} trains the victim again. For your own model, pass its class or a "
            "function build(data) as the victim, or a function train(model, data) as the defense"
        )


def _require_victim(defense: Defense, built_in: BuiltIn | None) -> None:
    if built_in is None:
        if defense.needs_built_in:
            raise Mismatch(f"{defense.name} needs a built-in victim; use edge-drop or jaccard")
        return
    if built_in.samples and not (isinstance(defense, Purifier) and defense.local):
        raise Mismatch(f"{defense.name} cannot train by sampling; use jaccard")
    if isinstance(defense, Design) and built_in.name not in defense.replaces:
        raise Mismatch(f"{defense.name} is a model of its own; leave victim at gcn")
