"""An audit: from what is opened, guess which of two neighbouring tables was fitted. Its errors bound ε from below.

The guesser is as strong as the guarantee allows. It knows all rows, and the noise of t parties.
"""

import math

import numpy as np
from scipy import stats

from securefedyj_core.privacy.fit import PrivateFit
from securefedyj_core.recipe.document import RecipeDocument
from securefedyj_core.recipe.pass_plan import PlacedRows
from securefedyj_core.recipe.plan import Plan
from tests.core.privacy.seeding import seed_noise

EPSILON, DELTA = 1.0, 1e-6
PARTIES, THRESHOLD = 3, 1
TRIALS = 250
CONFIDENCE = 0.99

RECIPE = {
    "columns": {"x": {"valid": [0, 10]}, "flag": {"kind": "flag", "impute": "most-frequent"}},
    "privacy": {"epsilon": EPSILON, "delta": DELTA},
}
PLAN = Plan(RecipeDocument.model_validate(RECIPE), ("x", "flag"))
WITHOUT = np.array([np.linspace(1, 6, 40), np.arange(40) % 2])
WITH = np.column_stack([WITHOUT, [10.0, 1.0]])


def counts_of(fit, values):
    reading = fit.reading()
    return fit.own_counts(reading.by_statistic(reading.summarise(PlacedRows(values, None))))


def evidence(has_the_row):
    """The log-likelihood ratio for the row, but for a constant factor."""
    fit = PrivateFit(PLAN, PARTIES)
    total = 0.0
    while fit.searching:
        without, with_row = counts_of(fit, WITHOUT), counts_of(fit, WITH)
        opened = with_row if has_the_row else without
        for _ in range(PARTIES - THRESHOLD):
            opened = np.array(fit.noise.added_to(opened))
        total += (opened - (without + with_row) / 2) @ (with_row - without)
        fit.hear(opened)
    return total


def least_epsilon():
    """The threshold is chosen on a fifth of the trials, and judged on the rest with Clopper-Pearson's bounds."""
    absent, present = (np.array([evidence(has_the_row) for _ in range(TRIALS)]) for has_the_row in (False, True))
    threshold = np.quantile(absent[: TRIALS // 5], 0.95)
    judged = TRIALS - TRIALS // 5
    false, true = (int((scores[-judged:] > threshold).sum()) for scores in (absent, present))
    most_false = stats.binomtest(false, judged).proportion_ci(CONFIDENCE).high
    least_true = stats.binomtest(true, judged).proportion_ci(CONFIDENCE).low
    return math.log(max(least_true - DELTA, DELTA) / most_false)


def test_the_audit_stays_within_epsilon(monkeypatch):
    seed_noise(monkeypatch)
    assert least_epsilon() <= EPSILON


def test_the_audit_fails_when_the_noise_is_cut_to_a_tenth(monkeypatch):
    seed_noise(monkeypatch, share=0.1)
    assert least_epsilon() > EPSILON
