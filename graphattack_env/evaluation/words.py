"""A report's setting in a line, and in plain words."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from graphattack_env.evaluation.report import Report

NO_SPLIT = "all"  # in place of a split's name, where the victim's own split is not known


def heading(report: Report) -> list[str]:
    setting, tally = report.setting, report.tally
    defense = "" if setting["defense"] == "none" else f", defense {setting['defense']}"
    unit = f"predictions over {setting['poisoned']} seeds" if setting["poisoned"] else "cases"
    unit = "nodes" if report.nodes and not setting["poisoned"] else unit
    blind = "" if report.mlp_accuracy is None else f"; graph-blind MLP {report.mlp_accuracy:.1%}"
    split = "no split" if report.split == NO_SPLIT else f"{report.split} split"
    cap = "" if report.max_queries is None else f", at most {report.max_queries} queries"
    return [
        f"{setting['env']} on {setting['dataset']}, victim {setting['victim']}{defense}",
        f"Threat: budget {setting['threat']['budget']}, {threat_in_brief(report)}{cap}",
        f"Clean accuracy {report.clean_accuracy:.1%} "
        f"({tally.before}/{tally.total} {unit}, {split}){blind}",
    ]


def threat_in_brief(report: Report) -> str:
    """All but the budget and the cap on queries, which may differ from row to row."""
    setting, threat = report.setting, report.setting["threat"]
    terms = {
        "rewiring" if threat["rewire"] else f"edits {threat['edits']}": True,
        f"hops {threat['hops']}": threat["edits"] in ("both", "add"),
        f"radius {threat['radius']}": threat["radius"] is not None,
        "feature flips": threat["feature_flips"],
        "components kept": threat["keep_components"],
        "poisoning": setting["poisoned"],
        f"feedback {setting['feedback']}": True,
    }
    return ", ".join(filter(terms.get, terms))


def threat_in_words(report: Report) -> str:
    setting, threat = report.setting, report.setting["threat"]
    task = setting["env"].removesuffix("-v0").removesuffix("EdgeFlip").removesuffix("Rewire")
    split = "" if report.split == NO_SPLIT else f"{report.split} "
    aim = {
        "Node": f"the label of one {split}node at a time",
        "Graph": f"the label of one {split}graph at a time",
        "Global": f"as many labels of the {split}nodes as it can, with one set of edits",
        "Link": f"the prediction for one {split}link at a time, by editing the history",
    }[task]
    edges = {"both": "adds or removes an edge", "add": "adds an edge", "remove": "removes an edge"}
    kinds = [edges[threat["edits"]]] if threat["edits"] in edges else []
    kinds = ["shifts one end of an edge to a node two hops away"] if threat["rewire"] else kinds
    kinds += ["flips a binary feature"] * threat["feature_flips"]
    sentences = [f"The attacker tries to change {aim}.", f"A move {', or '.join(kinds)}."]
    if threat["edits"] in ("both", "add") and threat["hops"] is not None:
        sentences.append(f"A new edge joins nodes at most {threat['hops']} hops apart.")
    if (radius := threat["radius"]) is not None:
        near = f"a node within {radius} hop{'s' * (radius > 1)} of the target"
        sentences.append(f"Every edit touches {near if radius else 'the target itself'}.")
    if threat["keep_components"]:
        sentences.append("No edit splits or joins components, so the true label holds.")
    sentences.append(
        f"The victim is trained again on the edited graph, with {setting['poisoned']} fresh seeds."
        if setting["poisoned"]
        else "The victim is trained before the edits are made."
    )
    shown = (
        "the victim's scores" if setting["feedback"] == "scores" else "the predicted label alone"
    )
    return " ".join([*sentences, f"A query reveals {shown}."])


def budget_in_words(budget: object) -> str:
    if isinstance(budget, float):
        return f"{100 * budget:g}% of the edges"
    if isinstance(budget, int):
        return f"{budget} move{'s' * (budget != 1)}"
    return f"the target's {budget} moves"
