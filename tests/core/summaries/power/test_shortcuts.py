"""The two shortcuts, floats in place of extended precision and a polynomial in place of the data, hardly move λ."""

import numpy as np
import pytest

from securefedyj_core.arrays import wide
from securefedyj_core.bounds import Bounds
from securefedyj_core.search import Brackets
from securefedyj_core.summaries.power import sums
from securefedyj_core.summaries.power.interpolation import (
    NODES,
    SUM_BITS,
    WEIGHT_BITS,
    WideBrackets,
    nodes_of,
    scales_of,
    weights_at,
)
from securefedyj_core.summaries.power.pooled import fit_pooled
from securefedyj_core.summaries.power.summary import Summary
from securefedyj_core.summaries.power.sums import LocalColumns, Sums, slopes

BOUNDS = Bounds()
STEP = 2.0**-34  # in λ, times max(1, |λ|)
TOLERANCE = 3e-11


def random_columns(count=300):
    """From very wide, where the polynomial is worst, to nearly too narrow for floats. Some have both signs."""
    rng = np.random.default_rng(0)
    middles = rng.uniform(0, 40, (count, 1))
    spreads = middles.clip(min=1) * 10 ** rng.uniform(-2.5, 0, (count, 1))
    skewed = rng.gamma(rng.uniform(2, 50, (count, 1)), size=(count, 12))
    logarithms = middles + spreads * (skewed - skewed.mean(axis=1, keepdims=True)) / skewed.std(axis=1, keepdims=True)
    return np.sign(logarithms) * np.expm1(np.abs(logarithms).clip(max=41.4))


class Split:
    """Columns that have an optimum, dealt in order to three centers."""

    def __init__(self):
        columns = random_columns()
        fitted = fit_pooled(["x"] * len(columns), [Summary.of(values) for values in columns], standardize=False)
        has_optimum = np.array([column.status == "optimum" for column in fitted])
        self.lambdas = np.array([column.lambda_ for column in fitted])[has_optimum]
        parts = np.split(np.sort(columns[has_optimum]), 3, axis=1)
        self.centers = [LocalColumns([Summary.of(values) for values in part]) for part in parts]
        self.box_cox = np.zeros(len(self.lambdas), bool)

        self.brackets = WideBrackets.start(BOUNDS, self.box_cox)
        while len(unfinished := np.flatnonzero(~self.brackets.done)):
            current = self.brackets.take(unfinished)
            narrower = current.after(current.answers_for(self.lambdas[unfinished]))
            self.brackets = self.brackets.updated(unfinished, narrower)

    def slopes(self, lambdas):
        columns, scales = np.arange(len(lambdas)), scales_of(self.brackets, BOUNDS, self.box_cox)
        pooled = Sums(*sum(np.array(center.sums_at(columns, lambdas, scales)) for center in self.centers))
        n, phi = sum(center.counts for center in self.centers), sum(center.phis for center in self.centers)
        return slopes(n, phi, pooled)

    def errors_in_lambda(self, other_slopes):
        """How far another value of D at the optimum moves the root, as a share of max(1, |λ|)."""
        here = self.slopes(self.lambdas)
        further = self.slopes(self.lambdas + STEP * np.abs(self.lambdas).clip(min=1))
        return np.abs((other_slopes - here) / (further - here)).astype(float) * STEP


@pytest.fixture(scope="module")
def split():
    return Split()


def test_floats_give_the_root_that_extended_precision_gives(split, monkeypatch):
    with_floats = split.slopes(split.lambdas)
    monkeypatch.setattr(sums, "floats_will_do", lambda largest_u, variance: np.zeros(len(variance), bool))
    errors = split.errors_in_lambda(with_floats)
    assert np.count_nonzero(errors) > 50
    assert errors.max() < TOLERANCE


def test_the_polynomial_has_the_root_of_the_slope(split):
    at_nodes = np.array([split.slopes(lambdas) for lambdas in nodes_of(split.brackets).T]).T
    weights = wide(weights_at(split.lambdas, split.brackets))
    assert split.errors_in_lambda((weights * at_nodes).sum(axis=1) >> WEIGHT_BITS).max() < TOLERANCE


def test_the_weights_stay_within_the_room_that_the_ring_leaves():
    places = np.linspace(0, 1, 4097)
    brackets = Brackets(np.zeros(len(places)), np.ones(len(places)), np.zeros(len(places), int))
    weights = weights_at(places, brackets)
    assert np.abs(weights).sum(axis=1).max() < 2**SUM_BITS
    assert weights @ NODES**7 / 2**WEIGHT_BITS == pytest.approx(places**7, abs=1e-10)
