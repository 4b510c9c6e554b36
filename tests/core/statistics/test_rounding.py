"""By default a fit publishes the pooled values, rounded: near the exact ones, and alike however the rows are split."""

import math
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest

from securefedyj import Parameters
from securefedyj.infra.data import overview
from securefedyj.infra.data.description import description
from securefedyj_core.recipe.planner import stages
from securefedyj_core.recipe.stored import decode, encode
from securefedyj_core.statistics.fit import replay
from securefedyj_core.statistics.quantiles import halvings_for
from securefedyj_core.summaries.power.pooled import fit_pooled
from securefedyj_core.summaries.power.summary import Summary
from securefedyj_core.summaries.power.transform import Transform
from tests import cases
from tests.core.federation import Federation, spread

ROWS = 300
PROMISED = 0.02  # standard deviations, as a root mean square
QUANTILES_ONLY = {"transform": "none", "scale": "robust"}


@cache
def columns(rows=ROWS):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "bell": random.normal(50, 10, rows),
            "centred": random.normal(0, 1, rows),
            "crp": random.lognormal(0.7, 1.7, rows).round(1) + 0.1,
            "heavy tails": 1000 + random.standard_t(2, rows),
            "cauchy": 100 * random.standard_cauchy(rows),
            "timestamp": 1.7e9 + random.integers(0, 86_400, rows),
            "year": random.integers(2016, 2025, rows),
            "score": random.binomial(10, 0.3, rows),
            "sparse": random.poisson(20, rows) * (random.random(rows) < 0.3),
            "negative": -random.gamma(2, 3, rows),
            "tiny": random.gamma(2, 1e-9, rows),
            "outlier": np.append(random.normal(100, 10, rows - 1), -500),
            "ceiling": 100 - random.integers(1, 5, rows) * (random.random(rows) < 0.3),
            "two modes": random.normal(5, 1, rows) + 20 * (random.random(rows) < 0.5),
            "detection limit": np.maximum(random.lognormal(0, 1, rows), 0.7).round(2),
        },
        dtype=float,
    )


def fit(table, how="random", centers=3, **terms):
    """Also checks that params.json gives every bit that the fit opened."""
    federation = Federation(spread(dict(table), centers, how), **terms)
    fitted, plan = decode(encode(federation.fit()), "params.json"), federation.coordinator.plan
    np.testing.assert_equal(replay(partial(stages, plan), fitted.findings(plan)), federation.coordinator.opened)
    return fitted


def pooled(values, method="yeo-johnson"):
    return fit_pooled(["x"], [Summary.of(np.asarray(values, float), method)])[0]


def unrounded_features(values, transform="yeo-johnson", scale="standard", winsorize=None, impute=None):
    quantile = partial(np.nanquantile, values, method="inverted_cdf")
    ends = quantile(winsorize) if winsorize else (-np.inf, np.inf)
    before = np.log1p if transform == "log1p" else np.asarray
    clamped = before(np.clip(values, *ends))
    power = None if transform in ("log1p", "none") else Transform([pooled(clamped, transform)])

    def z(x):
        x = before(np.clip(x, *ends))
        return power.forward(x[None])[0] if power else (x - np.nanmean(clamped)) / np.nanstd(clamped)

    features = z(np.where(np.isnan(values), quantile(0.5), values) if impute else values)
    if scale == "standard":
        return features
    low, origin, high = z(quantile([0.25, 0.5, 0.75]) if scale == "robust" else ends[[0, 0, 1]])
    return (features - origin) / (high - low)


def assert_near_the_unrounded(table, **keys):
    found = Parameters(fit(table, recipe={"numbers": keys})).transform(table)
    for name in table:
        expected = unrounded_features(table[name].to_numpy(), **keys)
        assert np.nanmean((found[name] - expected) ** 2) ** 0.5 <= PROMISED * np.nanstd(expected), name


@pytest.mark.server
@pytest.mark.parametrize(
    ("keys", "least"),
    [
        ({}, -math.inf),
        ({"transform": "box-cox"}, 0),
        ({"transform": "log1p"}, -1),
        ({"transform": "none"}, -math.inf),
        ({"scale": "robust", "impute": "median"}, -math.inf),
        ({"scale": "range", "winsorize": [0.02, 0.98]}, -math.inf),
        ({"winsorize": [0.05, 0.95], "impute": "median"}, -math.inf),
    ],
    ids=str,
)
def test_from_300_rows_on_features_lie_within_a_fiftieth_of_a_std(keys, least):
    table = columns().loc[:, columns().min() > least]
    assert_near_the_unrounded(table.reindex(range(ROWS + 60)), **keys)


@pytest.mark.server
def test_so_do_those_of_the_real_tables():
    for name in cases.load("real"):
        table = cases.real_table(name).select_dtypes("number").astype(float)
        table.columns = [f"x{place}" for place in range(table.shape[1])]  # or an outcome would pass through
        table = table.loc[:, (table.count() >= ROWS) & (table.nunique() > 1)]
        if len(table.columns):
            assert_near_the_unrounded(table.iloc[:, :80])


@pytest.mark.server
def test_the_hard_cases_keep_their_status_and_their_features():
    hard = cases.load("hard")
    repeated = {name: case["values"] * math.ceil(2 * ROWS / len(case["values"])) for name, case in hard.items()}
    parameters = Parameters(fit(repeated))
    found = parameters.transform(
        pd.DataFrame({name: pd.Series(case["values"], dtype=float) for name, case in hard.items()})
    )
    for name, case in hard.items():
        assert parameters.to_frame().loc[name, "status"] == case["status"], name
        expected = np.array(case["standardized"], float)
        assert np.nansum((found[name][: len(expected)] - expected) ** 2) <= len(expected) * PROMISED**2, name


@pytest.mark.parametrize("rows", [20, 300, 5000])
def test_the_steps_are_about_half_a_standard_error(rows):
    table = columns(rows)[["bell", "crp", "score"]]
    for name, column in fit(table).columns.items():
        values, found = table[name].to_numpy(), column.found
        assert found["count_log4"] == math.floor(math.log(rows, 4))
        assert found["spread_log2"] == math.floor(math.log2(np.log1p(values).std()))

        lam, mean, std = column.standard.lambda_, column.standard.mean, column.standard.std
        psi = np.expm1(lam * np.log1p(values)) / lam
        step = 2.0 ** (math.floor(math.log2(std)) - found["count_log4"] - 1)
        assert 1 / 4 <= step / (std / rows**0.5) <= 1
        assert (mean, std) == (round(psi.mean() / step) * step, round(2 * psi.std() / step) * step / 2)

        lambda_step = 2 / lam.as_integer_ratio()[1]
        assert abs(lam - pooled(values).lambda_) <= lambda_step / 2
        assert 1 / 8 <= lambda_step / (0.8 / rows**0.5 / np.log1p(values).std()) <= 1.25


def on_thresholds():
    """Whole numbers whose λ, mean or std lies exactly where a comparison is made."""
    return {
        "mean": [0] * 63 + [1] * 193,
        "mean, halfway": [0, 2] * 126 + [2, 2, 2, 2],
        "std on a power of two": [3, 7] * 128,
        "std, halfway": [0, 2 + 1 / 64] * 128,
        "λ of 0": [2016, 2017] * 128,
        "λ of 1": [-5, -1, 1, 5] * 64,
        "λ of 2": [-3, -8] * 128,
        "spread on a power of two": [0, 2.0**-40] * 128,
    }


@pytest.mark.parametrize("keys", [{}, {"transform": "none"}, {"winsorize": [0.25, 0.75]}], ids=str)
@pytest.mark.server
def test_every_split_gives_the_same_file_also_where_values_tie_with_a_threshold(keys):
    table = on_thresholds() | dict(columns()[["crp", "year", "timestamp"]])
    splits = [("random", 3), ("sorted", 3), ("lopsided", 4), ("random", 2)]
    assert len({encode(fit(table, *split, recipe={"numbers": keys}, candidates=64)) for split in splits}) == 1


@pytest.mark.server
def test_the_result_does_not_depend_on_the_number_of_candidates():
    table, recipe = columns()[["crp", "ceiling", "detection limit"]], {"numbers": {"scale": "robust", "impute": "mean"}}
    assert len({encode(fit(table, recipe=recipe, candidates=candidates)) for candidates in (1, 13, 600)}) == 1


def test_a_constant_keeps_its_value():
    constants = {f"{value}": [value] * 40 for value in (0, 4.2, -1e18, 1e-20)}
    for name, column in fit(constants).columns.items():
        assert (column.status, column.standard.std) == ("constant", 0)
        assert column.standard.pivot == pytest.approx(float(name), rel=1e-9)


def test_a_quantile_s_step_follows_the_spread_around_it():
    table = columns()[["crp", "year", "timestamp", "detection limit", "negative"]]
    found = {name: column.quantiles for name, column in fit(table, recipe={"numbers": QUANTILES_ONLY}).columns.items()}
    exact = {name: np.quantile(table[name], [0.25, 0.5, 0.75], method="inverted_cdf") for name in table}
    assert list(found["year"].values()) == list(exact["year"])
    assert found["detection limit"][0.25] == 0.7
    for name in ("crp", "timestamp", "negative"):
        low, median, high = exact[name]
        step = 2.0 ** (found[name].spreads_log2[0.5] - 5)
        assert found[name][0.5] == math.trunc(median / step) * step
        assert (high - low) / 512 < step < (high - low) / 32


def test_close_neighbours_take_halvings_off_a_quantile_and_the_quartiles_do_not():
    hundredths = tuple(share / 100 for share in range(1, 100))
    halvings = [halvings_for(5, False, 0.5, shares) for shares in ((0.5,), (0.25, 0.5, 0.75), hundredths)]
    assert halvings == [6, 6, 2]


def test_no_lone_value_comes_out_as_a_quantile():
    values = np.random.default_rng(0).lognormal(3, 1, 9)
    found = fit({"x": values}, recipe={"numbers": QUANTILES_ONLY}).columns["x"].quantiles
    assert np.abs(np.array(list(found.values()))[:, None] / values - 1).min() > 1e-4


@pytest.mark.parametrize("shares", [[0.02, 0.98], [0.45, 0.55]], ids=str)
def test_rounding_never_makes_two_quantiles_one(shares):
    middle = np.repeat([0, 1e9 + 0.25, 1e9 + 0.5, 3e9], [1, 149, 149, 1])
    table = dict(columns()[["year", "timestamp", "heavy tails"]]) | {"tight": middle, "few": [5.1] * 3 + [5.1001] * 3}
    recipe = {"numbers": {"winsorize": shares, "transform": "none", "scale": "none"}}
    for name, column in fit(table, recipe=recipe).columns.items():
        low, high = np.quantile(table[name], shares, method="inverted_cdf")
        assert (column.quantiles[shares[0]] < column.quantiles[shares[1]]) == (low < high), name


def test_a_quantile_stays_within_the_valid_range():
    recipe = {"numbers": {"winsorize": [0.1, 0.9], "valid": [0.7, 1.3], "transform": "none"}}
    values = np.append(np.linspace(0.7, 0.7001, 4), np.linspace(1, 1.3, 30))
    assert fit({"x": values}, recipe=recipe).columns["x"].quantiles[0.1] == 0.7


@pytest.mark.parametrize(("rows", "expected"), [(1, [32, 64]), (5, [34, 66]), (20, [33, 67])])
def test_shares_are_coarser_where_the_values_are_few(rows, expected):
    recipe = {"describe": True, "columns": {"stage": {"kind": "category", "levels": [1, 2]}}}
    fitted = fit({"stage": [1, 2, 2] * 5 * rows}, recipe=recipe)
    assert description(fitted)["share"].tolist() == expected


def test_no_more_digits_are_printed_than_are_published():
    fitted = fit(columns()[["bell", "crp", "timestamp"]], recipe={"describe": True})
    printed, table = overview.printed_parameters(fitted), overview.parameter_table(fitted)
    assert printed.loc["bell"].tolist() == ["0.9", "41.2", "8.0", "optimum"]
    assert description(fitted).loc["crp", ["q1", "median", "q3"]].tolist() == [0.8, 2, 5.2]
    assert abs(float(printed.loc["timestamp", "mean"]) - table.loc["timestamp", "mean"]) < table["std"].iloc[2] / 64
