"""A report's setting in a line, and in plain words."""

from dataclasses import dataclass
from typing import Any

from graphattack_env.goals.registry import DEFAULT_GOAL
from graphattack_env.moves.registry import MOVES
from graphattack_env.stages.registry import find_stage
from graphattack_env.tasks.registry import TASKS

NO_SPLIT = "all"  # in place of a split's name, where the victim's own split is not known


@dataclass(frozen=True)
class Wording:
    """From the fields of a report that have these names."""

    task: str
    moves: list[str]
    setting: dict[str, Any]
    split: str

    def subject(self) -> str:
        setting = self.setting
        defense = "" if setting["defense"] == "none" else f", defense {setting['defense']}"
        return f"{setting['env']} on {setting['dataset']}, victim {setting['victim']}{defense}"

    def counted(self) -> str:
        """What a count of predictions is of."""
        unit = find_stage(self.setting["poisoned"]).unit(TASKS[self.task].display.unit)
        return f"{unit}, {'no' if self.split == NO_SPLIT else self.split} split"

    def threat_in_brief(self) -> str:
        """All but the budget and the cap on queries, which may differ from row to row."""
        threat = self.setting["threat"]
        first_move, *other_moves = (MOVES[name].in_words(threat)[0] for name in self.moves)
        terms = [first_move]
        if threat["edits"] in ("both", "add"):
            terms.append(f"hops {threat['hops']}")
        if threat["radius"] is not None:
            terms.append(f"radius {threat['radius']}")
        terms += other_moves
        if threat["keep_components"]:
            terms.append("components kept")
        if "goal" in threat:
            terms.append(f"goal {threat['goal']}")
        terms.append(find_stage(self.setting["poisoned"]).in_words()[0])
        return ", ".join([*filter(None, terms), f"feedback {self.setting['feedback']}"])

    def threat_in_words(self) -> str:
        threat = self.setting["threat"]
        split = "" if self.split == NO_SPLIT else f"{self.split} "
        moves = filter(None, (MOVES[name].in_words(threat)[1] for name in self.moves))
        sentences = [
            f"The attacker tries to change {TASKS[self.task].display.aim.format(split=split)}."
        ]
        if (goal := threat.get("goal", DEFAULT_GOAL)) != DEFAULT_GOAL:
            sentences.append(f"Only a change that reaches the goal {goal} counts as an error.")
        sentences.append(f"A move {', or '.join(moves)}.")
        if threat["edits"] in ("both", "add") and threat["hops"] is not None:
            sentences.append(f"A new edge joins nodes at most {threat['hops']} hops apart.")
        if (radius := threat["radius"]) is not None:
            near = f"a node within {radius} hop{'s' * (radius > 1)} of the target"
            sentences.append(f"Every edit touches {near if radius else 'the target itself'}.")
        if threat["keep_components"]:
            sentences.append("No edit splits or joins components, so the true label holds.")
        sentences.append(find_stage(self.setting["poisoned"]).in_words()[1])
        shows_scores = self.setting["feedback"] == "scores"
        shown = "the victim's scores" if shows_scores else "the predicted label alone"
        return " ".join([*sentences, f"A query reveals {shown}."])


def budget_in_words(budget: object) -> str:
    if isinstance(budget, float):
        return f"{100 * budget:g}% of the edges"
    if isinstance(budget, int):
        return f"{budget} move{'s' * (budget != 1)}"
    return f"the target's {budget} moves"
