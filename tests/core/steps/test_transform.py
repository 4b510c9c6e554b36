"""The quantile transform."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.preprocessing import QuantileTransformer

from securefedyj import simulate
from securefedyj.parameters import fitted_recipe
from securefedyj_core.recipe.planner import stages
from securefedyj_core.recipe.stored import decode, encode
from securefedyj_core.statistics.fit import replay
from tests.core.federation import Federation
from tests.core.statistics.test_contract import noting_lengths
from tests.infra.export.test_export import in_duckdb, in_onnxruntime

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@cache
def fitted(rows, exact=False, scale="none"):
    random = np.random.default_rng(rows)
    table = pd.DataFrame(
        {
            "skewed": random.lognormal(1, 1, rows),
            "two humps": random.normal(0, 1, rows) + 6 * random.integers(0, 2, rows) - 20,
            "score": random.binomial(8, 0.4, rows),
            "mostly 0": random.gamma(2, 10, rows) * (random.random(rows) < 0.4),
        }
    )
    recipe = {"numbers": {"transform": "quantile", "scale": scale}}
    return simulate([table[start::3] for start in range(3)], recipe=recipe, exact=exact), table


@pytest.mark.parametrize("exact", [False, True])
def test_the_scores_are_near_those_of_scikit_learn(exact):
    parameters, table = fitted(1500, exact)
    expected = QuantileTransformer(output_distribution="normal").fit_transform(table)
    errors = np.where(np.abs(expected) < 2.3, parameters.transform(table) - expected, np.nan)  # between the knots
    assert (np.sqrt(np.nanmean(errors**2, axis=0)) < [0.015, 0.015, 0.015, 0.05]).all()  # 1% lie just above the tie


def test_the_tails_are_normal_too_and_keep_their_order():
    parameters, table = fitted(1500)
    scores = parameters.transform(table.sort_values("skewed"))["skewed"]
    assert (np.diff(scores) > 0).all() and stats.kstest(scores, "norm").statistic < 0.01
    assert 2.5 < -scores.min() < 4.2 and 2.5 < scores.max() < 4.2


def test_tied_values_get_the_score_of_their_middle_rank():
    parameters, table = fitted(1500)
    is_zero = table["mostly 0"] == 0
    (score,) = set(parameters.transform(table)["mostly 0"][is_zero])
    assert score == pytest.approx(stats.norm.ppf(is_zero.mean() / 2), abs=0.03)


@pytest.mark.parametrize(("rows", "knots"), [(60, 3), (100, 11), (300, 47), (1500, 99)])
def test_few_rows_give_few_knots_and_none_is_a_patients_value(rows, knots):
    parameters, table = fitted(rows)
    published = fitted_recipe(parameters).columns["skewed"].found["knots"]
    assert len(published) == knots and not set(published.values()) & set(table["skewed"])


def test_a_scaling_follows_it():
    parameters, table = fitted(300, scale="standard")
    features = parameters.transform(table)
    assert np.abs(features.mean()).max() < 0.05 and np.abs(features.std() - 1).max() < 0.05
    assert parameters.check(table).empty


@pytest.mark.parametrize("exported", [in_onnxruntime, in_duckdb])
def test_far_values_are_bounded_alike_in_the_exports(exported):
    parameters, table = fitted(300)
    far = pd.DataFrame(dict.fromkeys(table, (-1e18, -30.0, 0.0, 3.0, 500.0, 1e18, np.nan)))
    features = parameters.transform(far)
    assert features.iloc[[0, 5]].abs().eq(5.2).all(axis=None)
    np.testing.assert_allclose(exported(parameters, far), features, atol=1e-9)


@pytest.mark.parametrize("exact", [False, True])
def test_the_stored_knots_rebuild_every_opened_bit_and_the_traffic_is_the_same_however_the_rows_are_split(exact):
    table, traffics = fitted(100)[1], []
    for rows in (table, table.sort_values("skewed")):
        recipe = {"numbers": {"transform": "quantile", "scale": "none"}}
        federation = Federation([rows[:10], rows[10:50], rows[50:]], recipe=recipe, exact=exact)
        federation.begin(federation.rows)
        traffics.append([])
        for party in federation.participants:
            party.session.send = partial(noting_lengths, party.session.send, party.name, traffics[-1])
        loaded, plan = decode(encode(federation.finish()), "params.json"), federation.coordinator.plan
        np.testing.assert_equal(replay(partial(stages, plan), loaded.findings(plan)), federation.coordinator.opened)
    assert traffics[0] == traffics[1]
