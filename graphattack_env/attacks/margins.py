"""Exact margins, for attacks that see the victim's scores."""

import numpy as np
from scipy.special import softmax

from graphattack_env.threats.oracle import Oracle

SURE_MARGIN = 2.0  # the lead, as a logit, that a case with the typical margin is taken to have


def rival_gaps(oracle: Oracle, target: int, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row of flips: how far behind each winning outcome is, and whether one has won."""
    goal, reference = oracle.goal, oracle.clean_labels[target]
    outputs = oracle.scores(np.full(len(batch), target), batch)
    standings = goal.close_calls(outputs, np.asarray(reference))
    wanted = goal.wanted(np.asarray(reference), np.arange(standings.shape[1]))
    gaps = standings[:, ~wanted].max(axis=1, keepdims=True) - standings[:, wanted]
    return gaps, goal.reached(goal.predict(outputs), reference)


def chances(oracle: Oracle, cases: np.ndarray) -> np.ndarray:
    """How likely each outcome is to be the true one, going by the clean scores alone."""
    standings = oracle.goal.close_calls(oracle.clean_scores()[cases], oracle.clean_labels[cases])
    return softmax(standings * (SURE_MARGIN / oracle.margin_unit), axis=-1)


def harms(oracle: Oracle, target: int, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row of flips, a number to maximise, and whether there is nothing more to win.

    For many cases it is the expected loss of accuracy. To change a prediction that is probably
    wrong gains little, and may even put it right.
    """
    if np.ndim(cases := oracle.task.at_stake(target)) == 0:
        gaps, won = rival_gaps(oracle, target, batch)
        return -gaps.min(axis=1), won
    goal, references = oracle.goal, oracle.clean_labels[cases]
    outputs = oracle.scores(np.full(len(batch), target), batch)
    fallen, likely = goal.reached(goal.predict(outputs), references), chances(oracle, cases)
    outcomes = np.array([goal.close_calls(one, references).argmax(axis=-1) for one in outputs])
    losses = likely.max(axis=1) - likely[np.arange(len(cases)), outcomes]
    return (fallen * losses).mean(axis=1), np.zeros(len(batch), bool)
