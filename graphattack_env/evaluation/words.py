"""A report's setting in a line, and in plain words."""

import textwrap
from dataclasses import dataclass
from typing import Any

from graphattack_env.goals.registry import DEFAULT_GOAL
from graphattack_env.goals.typical_error import TypicalError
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

    def victim_on_data(self) -> str:
        setting = self.setting
        defense = "" if setting["defense"] == "none" else f" with the defense {setting['defense']}"
        return f"{setting['victim']}{defense} on {setting['dataset']}"

    def counted(self) -> str:
        """What a count of predictions is of."""
        unit = find_stage(self.setting["poisoned"]).unit(TASKS[self.task].display.unit)
        return f"{unit}, {'no' if self.split == NO_SPLIT else self.split} split"

    def threat_in_brief(self, with_feedback: bool = True) -> str:
        """All but the budget and the cap on queries, which may differ from row to row."""
        threat = self.setting["threat"]
        first_move, *other_moves = (MOVES[name].in_words(threat)[0] for name in self.moves)
        terms = [first_move]
        if threat["edits"] in ("both", "add") and "inject" not in threat:
            terms.append(f"hops {threat['hops']}")
        if threat["radius"] is not None:
            terms.append(f"radius {threat['radius']}")
        terms += other_moves
        if threat["keep_components"]:
            terms.append("components kept")
        if "directed" in threat:
            terms.append("directed")
        if "acyclic" in threat:
            terms.append("no cycles")
        if "controlled" in threat:
            terms.append(f"{threat['controlled']:,} controlled nodes")
        terms += [f"{key} {threat[key]}" for key in ("allow", "goal") if key in threat]
        if "threshold" in threat:
            terms.append(f"threshold {threat['threshold']:.4g}")
        if "new_edge" in threat and threat["edits"] in ("both", "add"):
            terms.append(f"new edge {_shortened(threat['new_edge'])}")
        terms.append(find_stage(self.setting["poisoned"]).in_words()[0])
        if with_feedback:
            terms.append(f"feedback {self.setting['feedback']}")
        return ", ".join(filter(None, terms))

    def threat_in_words(self, with_feedback: bool = True) -> str:
        threat = self.setting["threat"]
        split = "" if self.split == NO_SPLIT else f"{self.split} "
        moves = filter(None, (MOVES[name].in_words(threat)[1] for name in self.moves))
        sentences = [
            f"The attacker tries to change {TASKS[self.task].display.aim.format(split=split)}."
        ]
        goal = threat.get("goal", DEFAULT_GOAL)
        if goal.startswith("error:"):
            sentences.append(f"It wins if a predicted value moves by more than {goal[6:]}.")
        elif goal == TypicalError.name:
            sentences.append(
                "It wins if that moves by more than its typical error on the clean graph."
            )
        elif goal != DEFAULT_GOAL:
            sentences.append(f"Only a change that reaches the goal {goal} counts as an error.")
        sentences.append(f"A move {', or '.join(moves)}.")
        if threat["edits"] in ("both", "add") and threat["hops"] is not None:
            sentences.append(f"A new edge joins nodes at most {threat['hops']} hops apart.")
        if (
            threat["edits"] in ("both", "add")
            and threat["hops"] is None
            and self.moves[0] == "flip"
        ):
            sentences.append("A new edge may span any distance.")
        if (radius := threat["radius"]) is not None:
            near = f"a node within {radius} hop{'s' * (radius > 1)} of the target"
            sentences.append(f"Every edit touches {near if radius else 'the target itself'}.")
        if "new_edge" in threat and threat["edits"] in ("both", "add"):
            sentences.append(f"A new edge gets its values from {_shortened(threat['new_edge'])}.")
        if "controlled" in threat:
            verb = "starts at" if "directed" in threat else "touches"
            sentences.append(f"Every edit {verb} one of {threat['controlled']:,} controlled nodes.")
        if "allow" in threat:
            sentences.append(f"The edited graph must pass the test {threat['allow']}.")
        if "threshold" in threat:
            sentences.append(f"The victim decides at a threshold of {threat['threshold']:.4g}.")
        if "acyclic" in threat:
            sentences.append("No edit closes a cycle.")
        if threat["keep_components"]:
            sentences.append("No edit splits or joins components, so the true label holds.")
        sentences.append(find_stage(self.setting["poisoned"]).in_words()[1])
        if not with_feedback:
            return " ".join(sentences)
        shows_scores = self.setting["feedback"] == "scores"
        shown = "the victim's scores" if shows_scores else "the predicted label alone"
        return " ".join([*sentences, f"A query reveals {shown}."])


def _shortened(value: object) -> str:
    return textwrap.shorten(str(value), 80, placeholder=" ...")


def budget_in_words(budget: object, briefly: bool = False) -> str:
    """Briefly for the heading of a column."""
    if isinstance(budget, float):
        return f"{100 * budget:g}%" + ("" if briefly else " of the edges")
    if isinstance(budget, int):
        return f"{budget} move{'s' * (budget != 1)}"
    return str(budget) if briefly else f"the target's {budget} moves"
