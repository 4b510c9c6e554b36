"""Every statistic keeps the contract of `statistic.py`. A new one needs an entry in EXPECTED, or in HELD_ELSEWHERE."""

import importlib
import inspect
import math
import pkgutil
from functools import cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import StandardScaler

from securefedyj_core import statistics
from securefedyj_core.protocol.declaration import Rules
from securefedyj_core.recipe.planner import every_statistic, stages
from securefedyj_core.recipe.stored import decode, encode
from securefedyj_core.statistics.fit import replay
from securefedyj_core.statistics.statistic import Statistic
from tests import cases, reference
from tests.core.federation import Federation, row

RECIPE = {
    "describe": True,
    "columns": {
        "crp": {"winsorize": [0.1, 0.9], "impute": "median", "digits": 2, "most_missing": 0.25},
        "dose": {"transform": "box-cox", "optional": True, "most_missing": 0.1},
        "balance": {"transform": "none", "scale": "robust", "impute": "mean", "optional": True},
        "stage": {"kind": "category", "levels": [1, 2, 3, 4], "impute": "most-frequent"},
        "absent": {},
    },
}
LEAST_TAIL = 2


def patients():
    random = np.random.default_rng(7)
    table = pd.DataFrame(
        {
            "crp": random.lognormal(1, 1, 24).round(2),
            "dose": random.gamma(2, 0.01, 24).round(4),
            "balance": random.gumbel(-20, 80, 24).round(),
            "stage": [2.0, 3.0] * 10 + [1, 1, np.nan, np.nan],  # a tie, a level that is just not rare, and one that is
            "absent": np.nan,
        }
    )
    table.loc[[1, 5, 9, 13, 17, 21], "crp"] = np.nan  # exactly `most_missing`
    return table


def quantiles(values, shares, digits):
    found = np.quantile(values.dropna(), shares, method="inverted_cdf")
    return {share: float(f"{value:.{digits - 1}e}") for share, value in zip(shares, found, strict=True)}


def percent(share):
    return math.floor(100 * share + 0.5)


@cache
def expected_power(name):
    values = patients()[name]
    if name == "balance":
        scaler = StandardScaler().fit(values.to_frame())
        return {"status": "optimum", "lambda": 1, "mean": scaler.mean_[0], "std": scaler.scale_[0]}
    if name == "crp":
        values = values.clip(*quantiles(values, (0.1, 0.9), 2).values())
    return reference.fit(values, "box-cox" if name == "dose" else "yeo-johnson")


def power_agrees(found, name, values, option):
    cases.assert_agrees(row(found), expected_power(name) | {"mean": None, "std": None}, name)
    return True


def standard_agrees(found, name, values, option):
    cases.assert_agrees(row(found), expected_power(name), name)
    return True


def spread_agrees(found, name, values, option):
    if name == "crp":
        values = values.clip(*quantiles(values, (0.1, 0.9), 2).values())
    logarithms = np.log(values) if option == "box-cox" else np.sign(values) * np.log1p(values.abs())
    return 2**found <= logarithms.std(ddof=0) < 2 ** (found + 1)


def quantiles_are_cut(found, name, values, option):
    steps = {
        share: 2.0**spread / 2 ** (int(math.log(values.count(), 4)) + 1) for share, spread in found.spreads_log2.items()
    }
    exact = quantiles(values, option.shares, 17)
    return found == exact | {share: math.trunc(exact[share] / step) * step for share, step in steps.items()}


def level_percents(values):
    counts = [(values == level).sum() for level in (1, 2, 3, 4)]
    return tuple(percent(count / sum(counts)) if count >= LEAST_TAIL else None for count in counts)


# Whether what a step found of a column is what NumPy, scikit-learn or the definition gives on the pooled values.
EXPECTED = {
    "Screen": lambda found, name, values, option: found == (values.count() >= option.least_values),
    "Missingness": lambda found, name, values, option: found == (values.isna().mean() <= option),
    "Place": lambda found, name, values, option: found == 1,
    "Quantiles": lambda found, name, values, option: found == quantiles(values, option.shares, option.grid.digits),
    "Commonest": lambda found, name, values, option: found == values.mode().min() - 1,
    "MissingPercent": lambda found, name, values, option: found == percent(values.isna().mean()),
    "LevelPercents": lambda found, name, values, option: found == level_percents(values),
    "Power": power_agrees,
    "Standard": standard_agrees,
}
# Those that only a rounded fit has. test_rounding.py has the precision of all.
ROUNDED = {
    "CountLog4": lambda found, name, values, option: 4**found <= values.count() < 4 ** (found + 1),
    "SpreadLog2": spread_agrees,
    "RoundedQuantiles": quantiles_are_cut,
}
# Those that need groups, labels, whole centers or more rows. These files replay them, and compare their traffic.
HELD_ELSEWHERE = {
    "test_covariance.py": ["Covariance"],
    "test_effects.py": ["CovariateVariety", "CovariateCovariance", "Regression"],
    "test_labels.py": ["Labels"],
    "test_selection.py": ["Prevalence", "LargestVariances", "LogGeometricMean"],
    "../steps/test_transform.py": ["Knots", "RoundedKnots"],
    "../recipe/test_first_table.py": ["GroupSize", "HidesTheRest"],
}


def all_statistics():
    modules = [
        importlib.import_module(f"{statistics.__name__}.{each.name}")
        for each in pkgutil.iter_modules(statistics.__path__)
    ]
    classes = {each for module in modules for _, each in inspect.getmembers(module, inspect.isclass)}
    names = {each.__name__ for each in classes if issubclass(each, Statistic) and not inspect.isabstract(each)}
    return sorted(names.difference(*HELD_ELSEWHERE.values()))


def tables(split):
    """The same pooled shares, however they are spread. So every step publishes the same."""
    table = patients()
    if split == "pooled":
        return [table, table[:0].drop(columns=["dose", "balance"]), table[:0]]
    if split == "one row and none":
        return [table[:0], table[:1], table[1:]]
    if split == "sorted":
        table = table.sort_values("crp")
    if split == "ten times the rows":
        table = pd.concat([table] * 10)
    return [table[:8], table[8:16], table[16:]]


class Run(NamedTuple):
    fitted: object
    plan: object
    opened: list
    traffic: list


@cache
def run(split, exact=True):
    federation, traffic = Federation(tables(split), recipe=RECIPE, candidates=16, exact=exact), []
    federation.begin(federation.rows, Rules(least_tail=LEAST_TAIL))
    for party in federation.participants:
        party.session.send = partial(noting_lengths, party.session.send, party.name, traffic)
    fitted = federation.finish()
    return Run(fitted, federation.coordinator.plan, federation.coordinator.opened, traffic)


def noting_lengths(send, name, traffic, exchange):
    posted = send(exchange)
    traffic.append((name, posted.name, len(posted.message or b"")))
    return posted


SPLITS = ["pooled", "one row and none", "sorted", "ten times the rows"]


@pytest.mark.parametrize("kind", [kind for kind in all_statistics() if kind != "FilledSplit"])  # it publishes nothing
@pytest.mark.parametrize("split", SPLITS)
def test_a_step_finds_on_shares_what_the_pooled_rows_give(split, kind):
    fitted, plan, *_ = run(split, kind not in ROUNDED)
    findings, checked = fitted.findings(plan), 0
    for step in every_statistic(plan):
        for series, option in step.narrowed(findings).asked.items() if type(step).__name__ == kind else ():
            name = plan.names[series.column]
            values = pd.concat(tables(split))[name]
            assert (EXPECTED | ROUNDED)[kind](findings[series][step.name], name, values, option), (step.name, name)
            checked += 1
    assert checked


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("split", SPLITS)
def test_the_stored_file_loads_and_rebuilds_every_opened_bit(split, exact):
    fitted, plan, opened, _ = run(split, exact)
    loaded = decode(encode(fitted), "params.json")
    assert loaded == fitted
    np.testing.assert_equal(replay(partial(stages, plan), loaded.findings(plan)), opened)


def test_other_findings_would_not_rebuild_the_bits():
    fitted, plan, opened, _ = run("pooled")
    findings = fitted.findings(plan)
    described = next(found for found in findings.values() if found["missing_percent"] is not None)
    described["missing_percent"] += 1
    replayed = replay(partial(stages, plan), findings)
    assert [paths.tolist() for paths in replayed] != [paths.tolist() for paths in opened]


@pytest.mark.parametrize(("split", "exact"), [*product(SPLITS[1:], [True]), *product(SPLITS[1:3], [False])])
def test_the_traffic_is_the_same_for_other_data_with_the_same_findings(split, exact):
    assert run(split, exact).fitted == run("pooled", exact).fitted
    assert run(split, exact).traffic == run("pooled", exact).traffic


def test_every_step_says_what_it_discloses():
    every = [step for exact in (True, False) for step in every_statistic(run("pooled", exact).plan)]
    words = {step.discloses(option).words for step in every for option in step.asked.values()}
    assert len(words) >= len(all_statistics()) - 1
    assert all(words)
