"""The secure fit against the arbitrary-precision reference, at the corners of its range."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from securefedyj_core.bounds import MAX_ROWS, Bounds
from securefedyj_core.errors import InputError
from securefedyj_core.statistics.fit import replay
from securefedyj_core.statistics.power import Power, PowerSummariser
from securefedyj_core.statistics.standard import Standard
from securefedyj_core.statistics.statistic import ColumnFold, Terms
from securefedyj_core.summaries.power.parameters import ColumnParameters, Status
from securefedyj_core.summaries.power.pooled import fit_pooled
from securefedyj_core.summaries.power.summary import Summary
from securefedyj_core.summaries.power.transform import Transform
from tests import cases, reference
from tests.core.statistics.running import one_stage, run_steps
from tests.core.summaries.power.columns import BOX_COX_COLUMNS, row

SKEWED = [0.3, 1.1, 1.2, 2.0, 2.9, 4.5, 7.0, 19.0]


def pooled(columns):
    summaries = [Summary.of(np.array(values, float)) for values in columns.values()]
    return dict(zip(columns, fit_pooled(list(columns), summaries), strict=True))


def secure(columns, centers=3, how="sorted", transformation="yeo-johnson", standardize=True, **terms):
    """Also checks that what the fit published gives every bit that it opened."""
    terms = Terms(Bounds(terms.pop("max_abs", 1e18)), **{"candidates": 64, "exact": True, **terms})
    parts = {ColumnFold(index): cases.split(values, centers, how) for index, values in enumerate(columns.values())}
    asked = dict.fromkeys(parts, transformation)
    steps = [Power("power", asked, terms), Standard("standard", asked, terms)][: 1 + standardize]
    stages = one_stage(*([step] for step in steps))
    fit, _ = run_steps(stages, [{series: part[center] for series, part in parts.items()} for center in range(centers)])
    for replayed, opened in zip(replay(stages, fit.findings), fit.opened, strict=True):
        assert np.array_equal(replayed, opened)
    return {name: fit.findings[series][steps[-1].name] for name, series in zip(columns, parts, strict=True)}


BOTH_FITS = pytest.mark.parametrize(
    "fit", [pooled, lambda columns: secure(columns, max_abs=1e60)], ids=["pooled", "secure"]
)


def standardised(column, values):
    return Transform([column]).forward(np.array([values], float))[0]


def assert_meets_reference(fitted, columns, method="yeo-johnson"):
    for name, values in columns.items():
        expected = reference.fit(values, method)
        cases.assert_agrees(row(fitted[name]), expected, name)
        cases.assert_close(standardised(fitted[name], values), expected["standardized"], name)


def test_the_reference_meets_the_hard_cases():
    for name, case in cases.load("hard").items():
        if len(set(case["values"])) <= 12:
            found = reference.fit(case["values"])
            cases.assert_agrees(found, case, name)
            cases.assert_close(found["standardized"], case["standardized"], name)


@st.composite
def column(draw):
    """Skewed, at any scale and offset, on one side of 0 or on both, with ties and gaps."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = rng.lognormal(sigma=draw(st.sampled_from([0.3, 1, 3])), size=draw(st.integers(4, 8)))
    offset = draw(st.sampled_from([0, -1, -3, 5, 1e3]))
    values = draw(st.sampled_from([1, -1])) * 10.0 ** draw(st.integers(-18, 12)) * (shape.clip(max=1e4) + offset)
    return np.repeat([*values, np.nan], rng.integers(1, 4, len(values) + 1))


@st.composite
def symmetric_column(draw):
    """Whole steps to both sides of a middle, down to a spread of 1e-14."""
    steps = np.array(draw(st.lists(st.integers(1, 50), min_size=1, max_size=4)), float)
    middle = draw(st.sampled_from([1, -1])) * draw(st.integers(1, 9)) * 10 ** draw(st.integers(0, 13))
    return (middle + np.append(steps, -steps)) * 2.0 ** draw(st.integers(-40, 10))


def seeded(examples):
    phases = [Phase.generate]  # shrinking would take hundreds of fits
    return settings(max_examples=examples, derandomize=True, database=None, deadline=None, phases=phases)


@seeded(50)
@given(column() | symmetric_column())
def test_the_pooled_fit_meets_the_reference_on_any_column(values):
    assert_meets_reference(pooled({"x": values}), {"x": values})


@pytest.mark.server
@seeded(5)
@given(
    st.lists(column() | symmetric_column(), min_size=8, max_size=8), st.integers(3, 5), st.sampled_from(cases.SPLITS)
)
def test_the_secure_fit_meets_the_reference_on_any_columns_and_split(values, centers, how):
    columns = {f"x{index}": x for index, x in enumerate(values)}
    assert_meets_reference(secure(columns, centers, how), columns)


@BOTH_FITS
def test_values_up_to_the_largest_bound_meet_the_reference(fit):
    columns = {
        "huge": [1e60, 3e59, 2e59, 1e57, 5e58],
        "both signs": [1e60, -1e60, 2e59, 0, 7e58],
        "every scale": [1e-300, 1e-20, 1, 1e20, 1e60],
        "upper limit": [1e60, 1e60, 1e60, 9.9e59],
        "lower limit": [-1e60, -1e60, -1e60, -9.9e59],
        "neighbours": [1e18, 1e18, 1e18, np.nextafter(1e18, 2e18)],
        "denormals among others": [5e-324, -5e-324, -0.0, 1, 5],
        "widest interval": [0, 0, 0, 0, 1e-22],
        "just wide enough": np.array([0, 1, 2, 9]) * 1e-24,
        "narrow, both signs": np.array([-3, 1, 2, 2.5]) * 1e-23,
    }
    assert_meets_reference(fit(columns), columns)


@BOTH_FITS
def test_a_constant_is_found_at_any_size(fit):
    constants = [1e60, -1e60, 1e18, 4.2, 0.1, 1.0, -1.0, 1 - 2.0**-26, np.nextafter(2, 0), 1e-9, -1e-20]
    for (name, column), value in zip(fit({str(x): [x] * 7 for x in constants}).items(), constants, strict=True):
        assert (column.status, column.lambda_, column.std) == (Status.CONSTANT, 1, 0), name
        assert abs(column.mean - value) <= 2.0**-104, name


@BOTH_FITS
def test_a_column_too_narrow_for_the_arithmetic_is_constant(fit):
    columns = {"zeros": [0.0, -0.0, 0.0, -0.0], "denormals": [5e-324, -1e-310, 0], "narrow": [0, 1e-25, 9e-25]}
    for name, column in fit(columns).items():
        assert (column.status, column.lambda_) == (Status.CONSTANT, 1), name
        assert not standardised(column, columns[name]).any(), name


@BOTH_FITS
def test_narrow_symmetric_columns_meet_the_reference(fit):
    """Their likelihood is nearly flat: float64 alone would place λ to 1e-16 over the spread of log(1 + |x|)."""
    columns = {f"offset 1e{power}": 10.0**power + np.arange(-2, 3) for power in (5, 6, 9, 12, 14)}
    columns |= {
        "huge": 2.0**130 + np.arange(6) * 2.0**90,
        "negative pair": np.repeat([-1e12, -1e12 - 1], 3),
        "seconds, in milliseconds": 1.7e12 + 1000 * np.arange(12),
        "tiny": np.arange(1, 8) * 1e-13,
        "tiny, both signs": np.arange(-2, 5) * 1e-10,
    }
    assert_meets_reference(fit(columns), columns)


@BOTH_FITS
def test_a_spread_under_1e_14_costs_digits_of_lambda_and_none_of_the_output(fit):
    columns = {"neighbours": np.array([1, np.nextafter(1, 2)]), "tiny": np.arange(8) * 2.0**-56}
    for (name, found), spread_of_log in zip(fit(columns).items(), (5e-17, 3e-17), strict=True):
        expected = reference.fit(columns[name])
        assert abs(found.lambda_ - expected["lambda"]) <= 1e-38 / spread_of_log**2
        cases.assert_close(standardised(found, columns[name]), expected["standardized"], name)


@pytest.mark.parametrize(
    ("value", "fault"), [(np.inf, "an infinite"), (-np.inf, "an infinite"), (1.7e18, "beyond"), (-1.7e18, "beyond")]
)
def test_a_value_out_of_bounds_is_refused_by_column(value, fault):
    with pytest.raises(InputError, match=f'^column "x" holds.* {fault}') as refusal:
        PowerSummariser().check("x", Summary.of(np.array([1, value])), Bounds())
    assert "1.7" not in str(refusal.value)


@pytest.mark.parametrize("max_abs", [0.1, 1e61, np.inf, np.nan, 500, 1.0001e18])
def test_a_bound_out_of_range_or_fine_enough_to_probe_a_maximum_is_refused(max_abs):
    with pytest.raises(InputError, match="max_abs"):
        Bounds(max_abs)


def test_values_at_the_smallest_bound_meet_the_reference():
    columns = {"both": [-1, -1, 0.5, 1], "limit": [1, 1, 1, 0.999], "negative limit": [-1, -1, -1, -0.999]}
    assert_meets_reference(secure(columns, max_abs=1), columns)


@pytest.mark.server
def test_nothing_wraps_at_the_most_rows_and_the_largest_values(monkeypatch):
    def repeated(group, times):
        powers = group.powers and tuple(total * times for total in group.powers)
        return replace(group, count=group.count * times, weights=group.weights * times, powers=powers)

    def multiplied(summary, times):
        return Summary(*(group and repeated(group, times) for group in (summary.positive, summary.negative)))

    columns = {"both": [1e60, -1e60, 1e60, 1e59], "up": [1e60, 1e60, 1e60, 9e59], "down": [0, 0, 0, 1e-22]}
    summarise, times = PowerSummariser.summarise, MAX_ROWS // 4 * 25  # four centers stand for a hundred
    monkeypatch.setattr(PowerSummariser, "summarise", lambda *given: [multiplied(s, times) for s in summarise(*given)])
    monkeypatch.setattr(cases, "split", lambda values, centers, how: [values] * centers)
    assert_meets_reference(secure(columns, centers=4, max_abs=1e60), columns)
    with pytest.raises(InputError, match='"x" has more than'):
        PowerSummariser().check("x", multiplied(Summary.of(np.ones(1)), MAX_ROWS + 1), Bounds())


@pytest.mark.parametrize("how", ["sorted", pytest.param("random", marks=pytest.mark.server)])
def test_box_cox_meets_the_reference_wherever_its_values_lie(how):
    fitted = secure(BOX_COX_COLUMNS, how=how, transformation="box-cox", max_abs=1e60)
    assert_meets_reference(fitted, BOX_COX_COLUMNS, "box-cox")
    assert fitted["constant"].pivot == BOX_COX_COLUMNS["constant"][0]


@pytest.mark.parametrize(("transformation", "function"), [("none", np.asarray), ("log1p", np.log1p)])
def test_without_a_power_the_mean_and_std_are_those_of_numpy(transformation, function):
    values = np.array([-0.5, *SKEWED])
    fitted = secure({"x": values, "constant": [0.3] * 4}, transformation=transformation)
    expected = {"status": "optimum", "lambda": 1, "mean": function(values).mean(), "std": function(values).std()}
    cases.assert_agrees(row(fitted["x"]), expected)
    cases.assert_agrees(row(fitted["constant"]), {"status": "constant", "lambda": 1, "mean": function(0.3), "std": 0})


def test_log1p_refuses_minus_one_by_column():
    statistic = PowerSummariser.of("log1p")
    fine, refused = statistic.summarise(np.array([[0.0, 2], [-1, 2]]))
    statistic.check("x", fine, Bounds())
    with pytest.raises(InputError, match=r'"x".*-1 or less'):
        statistic.check("x", fine.merge(refused), Bounds())


@BOTH_FITS
def test_a_column_that_is_symmetric_about_zero_gets_exactly_one(fit):
    assert fit({"x": [-7.1, -2.2, -0.3, 0.3, 2.2, 7.1]})["x"].lambda_ == 1


def test_without_standardising_no_mean_or_std_is_opened():
    columns = {"optimum": SKEWED, "limit": [10, 10, 10, 9.9], "constant": [4, 4]}
    assert secure(columns, standardize=False) == {
        name: ColumnParameters(Status(name), column.lambda_) for name, column in pooled(columns).items()
    }


@pytest.mark.server
def test_the_result_does_not_depend_on_the_number_of_candidates():
    columns = {"skewed": SKEWED, "limit": [10, 10, 10, 9.9], "tie": [-2, 0, 2], "constant": [4.2, 4.2]}
    first, *others = (secure(columns, candidates=candidates) for candidates in (1, 13, 600))
    assert others == [first, first]
