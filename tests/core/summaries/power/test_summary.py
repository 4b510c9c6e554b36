"""A summary stands for its rows: the fit on it is the fit on every distinct value."""

import numpy as np
import pytest
from gmpy2 import mpq

from securefedyj_core.errors import InputError
from securefedyj_core.summaries.power import summary
from securefedyj_core.summaries.power.pooled import fit_pooled
from securefedyj_core.summaries.power.summary import Summary, summarise
from securefedyj_core.summaries.power.transform import Transform
from tests import cases, reference
from tests.core.summaries.power.columns import row

ROWS = 60_000  # even half of them take the path for tall columns
SHAPES = {
    "lognormal": lambda rng: rng.lognormal(0, 2, ROWS),
    "both signs": lambda rng: rng.normal(size=ROWS) ** 3 + 0.1,
    "negative": lambda rng: -rng.gamma(0.5, 1e6, ROWS),
    "timestamps": lambda rng: 1.7e9 + rng.gamma(2, 4e7, ROWS),
    "limit": lambda rng: 2020 - rng.exponential(5, ROWS),
    "tiny": lambda rng: rng.lognormal(size=ROWS) * 1e-16,
    "one outlier": lambda rng: np.append(rng.random(ROWS), 1e18),
    "mostly zero": lambda rng: rng.lognormal(size=ROWS) * (rng.random(ROWS) < 0.05),
}


def fitted(column_summary):
    return fit_pooled(["x"], [column_summary])[0]


def in_chunks(values, count):
    return summarise((chunk[None] for chunk in np.array_split(values, count)), 1)[0]


@pytest.mark.parametrize(
    "shape", [shape if shape == "both signs" else pytest.param(shape, marks=pytest.mark.server) for shape in SHAPES]
)
def test_whole_chunked_and_sorted_summaries_give_the_exact_fit(shape, monkeypatch):
    values = SHAPES[shape](np.random.default_rng(0))
    ordered = np.sort(values)
    summaries = [Summary.of(values), in_chunks(values, 7), in_chunks(ordered, 2000), in_chunks(ordered[::-1], 70)]
    most = summary.MAX_POINTS
    monkeypatch.setattr(summary, "TALL", np.inf)
    monkeypatch.setattr(summary, "MAX_POINTS", np.inf)
    exact = fitted(Summary.of(values))
    for found in summaries:
        assert found.count == len(values)
        assert all(len(group.offsets) <= most for group in (found.positive, found.negative) if group)
        cases.assert_agrees(row(fitted(found)), row(exact))
        cases.assert_close(*(Transform([c]).forward(ordered[None, ::100]) for c in (fitted(found), exact)))


@pytest.mark.parametrize("rows", [2000, ROWS])
@pytest.mark.parametrize(("low", "high"), [(1e-60, 1e60), (0.01, 5e3), (3, 7), (1e9, 1.001e9)])
def test_the_points_give_the_sum_of_every_admissible_power(low, high, rows):
    values = np.exp(np.random.default_rng(0).uniform(np.log(low), np.log(high), rows))
    group = Summary.of(values, "box-cox").positive
    offsets = np.log1p((values - group.low) / group.low)
    assert len(group.offsets) <= summary.MAX_POINTS
    for reach in (-700, -40, -1, 0, 1, 40, 700):
        p, peak = reach / group.span, group.span * (reach > 0)
        expected = np.exp(p * (offsets - peak)).sum()
        assert group.weights @ np.exp(p * (group.offsets - peak)) == pytest.approx(expected, rel=2e-13)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [2000, ROWS])
@pytest.mark.parametrize("method", ["yeo-johnson", "box-cox"])
def test_the_largest_float_among_many_values_is_refused_by_name(method, rows):
    values = np.append(np.geomspace(1e-50, 1, rows), np.finfo(float).max)
    with pytest.raises(InputError, match='column "x"'):
        fitted(summarise([values[None]] * 2, 1, method)[0])


def test_a_tall_column_of_few_values_meets_the_reference():
    values = np.repeat([-40, -3, -0.5, 0, 1, 2.5, 800, np.nan], [9, 30_000, 700, 50_000, 4000, 11, 1, 50])
    cases.assert_agrees(row(fitted(Summary.of(values))), reference.fit(values))


@pytest.mark.parametrize(("start", "step"), [(1.7e15, 1000), (-3e17, 64), (0, 2.0**-50)])
def test_a_tall_narrow_ramp_has_the_lambda_that_its_kurtosis_gives(start, step):
    """Expand -log L in the spread of symmetric data with kurtosis k: the exponent is 1 + 2·(k - 3)/(7·k - 3)."""
    values, k = start + step * np.arange(ROWS), 1.8 - 2.4 / (ROWS**2 - 1)
    expected = 1 + np.copysign(1, start) * 2 * (k - 3) / (7 * k - 3)
    for found in (Summary.of(values), in_chunks(values, 7), in_chunks(values[::-1], 200)):
        assert fitted(found).lambda_ == pytest.approx(expected, abs=2e-9)


def test_a_narrow_column_whose_span_is_that_of_two_outliers_meets_the_reference():
    steps = np.repeat([-100, -2, -1, 0, 1, 2, 100], [1, 40_000, 90_000, 140_000, 90_000, 40_000, 1])
    values = 1e6 * (1 + 2.0**-16 / 100 * steps)
    expected = reference.fit(values)
    for found in (Summary.of(values), in_chunks(values, 7)):
        cases.assert_agrees(row(fitted(found)), expected)


@pytest.mark.parametrize(
    ("low", "high", "tolerance"), [(1e12, 1e12 + 1e6, 0), (0, 1e-6, 2.0**-84), (0, 1e-310, 2.0**-80)]
)
def test_a_narrow_group_keeps_its_power_sums_far_beyond_float64(low, high, tolerance):
    values = np.random.default_rng(0).triangular(0, 1, 1, 20_000) * (high - low) + low
    for found in (Summary.of(values), in_chunks(values, 3)):
        for k, total in enumerate(found.positive.powers, 1):
            assert abs(total / sum(mpq(x) ** k for x in values.tolist()) - 1) <= tolerance


def test_a_tall_constant_stays_constant():
    assert row(fitted(in_chunks(np.full(2 * ROWS, 0.1), 2))) == {
        "status": "constant",
        "lambda": 1,
        "mean": 0.1,
        "std": 0,
    }


def test_an_infinite_value_is_remembered_through_merges():
    assert in_chunks(np.array([1, 2, -np.inf, 3, 4, 5]), 3).infinite


def test_columns_that_are_summarised_together_are_each_fitted_as_if_alone():
    nan, rng = np.nan, np.random.default_rng(0)
    chunk = np.array([[nan] * 5, [3, 1, 3, nan, 9], [-2, -2, -2, -2, -2], [-1, 4, -0.0, 0, -7], rng.gamma(2, size=5)])
    summaries = summarise([np.vstack([chunk, [1, 2, np.inf, 4, 5], chunk])], 11)
    assert [found.infinite for found in summaries] == [False] * 5 + [True] + [False] * 5
    for found, values in zip(summaries[:5] + summaries[6:], [*chunk, *chunk], strict=True):
        cases.assert_agrees(row(fitted(found)), reference.fit(values))
