"""What an audit did, as a paragraph for a paper's method section."""

from collections import Counter

from graphattack_env.audits.bounds import Reports, budget_text, by_threat
from graphattack_env.evaluation.report import Report

SOURCES = {
    "exhaustive": "exhaustive search",
    "bounds": "branch and bound on interval bounds that allow for float32 rounding",
    "gradient": "a greedy gradient attack",
    "beam": "beam search on exact margins",
    "genetic": "a genetic black-box search",
    "adaptive": "a greedy attack on a stand-in for the defense",
    "one-by-one": "direct attacks on one node after another",
    "inject-gradient": "gradient ascent on the new nodes' features and edges",
    "mislabel": "new nodes that join one class under the label of another",
    "pgd": "projected gradient ascent",
    "prbcd": "projected randomised block coordinate ascent",
    "metattack": "Metattack",
    "nettack": "Nettack",
}


def method_paragraph(reports: Reports) -> str:
    first = next(iter(reports.values()))
    words, versions = first.wording, first.versions
    sentences = [
        f"We audited {words.victim_on_data()} with graphattack-env {versions['graphattack-env']} "
        f"(ensemble auto, version {versions['auto']}, seed {first.seed}).",
        f"{first.heading()[2].partition(';')[0]}.",
    ]
    for threat, budgets in by_threat(reports).items():
        threat_words = next(iter(budgets.values())).wording.threat_in_words(with_feedback=False)
        results = "; ".join(_result(budget, report) for budget, report in budgets.items())
        sentences += [
            f"Under the threat “{threat}”, t{threat_words[1:]}",
            f"The worst-case {measure_of(first)} is {results}.",
        ]
    cases = [case for report in reports.values() for case in report.cases]
    sentences.append("The attacker knows the model, but no label of a judged case.")
    if attacks := _listed(Counter(case.found_by for case in cases if case.fooled)):
        sentences.append(
            f"Upper bounds come from {attacks}, and each success was checked on the model itself."
        )
    if proofs := _listed(Counter(case.found_by for case in cases if case.certified)):
        sentences.append(f"Lower bounds count only the cases that were proven safe, by {proofs}.")
    if any(note.startswith("time ran out") for one in reports.values() for note in one.notes):
        sentences.append("A time limit ended the search early.")
    return " ".join(sentences)


def measure_of(report: Report) -> str:
    return "share of unmoved values" if report.accuracy_name == "unmoved" else "accuracy"


def _result(budget: int | float, report: Report) -> str:
    low, high = report.certified_accuracy, report.attacked_accuracy
    if report.exact:
        bounds = f"exactly {high:.1%}"
    else:
        bounds = f"between {low:.1%} and {high:.1%}" if low else f"at most {high:.1%}"
    unit = " of the edges" if budget < 1 else " move" + "s" * (budget > 1)
    return f"{bounds} for {budget_text(budget)}{unit}"


def _listed(sources: Counter[str]) -> str:
    names = [SOURCES.get(name, name) for name, _ in sources.most_common()]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
