"""The covariance keeps a statistic's contract, rounds, and opens nothing of a pair that few rows have."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from securefedyj_core.errors import InputError
from securefedyj_core.protocol.declaration import Rules
from securefedyj_core.recipe.planner import stages
from securefedyj_core.recipe.request import Request
from securefedyj_core.recipe.stored import decode, encode
from securefedyj_core.recipe.wording import what_is_published
from securefedyj_core.statistics.fit import replay
from tests.core.federation import Federation
from tests.core.statistics.test_contract import noting_lengths

GROUP = {"match": "*", "transform": "none", "impute": "regression", "components": 2}


def patients(rows=240, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        random.normal(size=(rows, 4)) @ random.normal(size=(4, 4)) + [0, 5, 2020, -9], columns=[*"dbca"]
    )
    return table.mask(random.random(table.shape) < 0.1)


def fit(tables, exact=False, least_count=0, group=GROUP, **recipe):
    federation, traffic = Federation(tables, recipe={"groups": {"g": group}, **recipe}, exact=exact), []
    federation.begin(federation.rows, Rules(least_count=least_count))
    for party in federation.participants:
        party.session.send = partial(noting_lengths, party.session.send, party.name, traffic)
    return federation.finish(), federation.coordinator, traffic


def thirds(table):
    return [table[start::3] for start in range(3)]


def pairs_of(columns):
    names = sorted(columns)
    rows = {name: columns[name].found["pairwise_covariance"].mean_products for name in names}
    return {earlier + name: product for name in names for earlier, product in zip(names, rows[name], strict=False)}


@pytest.mark.parametrize("exact", [True, False])
def test_each_mean_product_is_the_pooled_one_on_its_grid(exact):
    table = patients()
    fitted, *_ = fit(thirds(table), exact)
    scalings = {name: column.standard for name, column in fitted.columns.items()}
    z = {name: (table[name] - scaling.mean) / scaling.std for name, scaling in scalings.items()}
    step = 2.0**-30 if exact else 2.0**-4  # 64 to 255 values
    for (one, other), product in pairs_of(fitted.columns).items():
        assert product % step == 0
        assert abs(product - (z[one] * z[other]).mean()) <= step / 2 + 1e-12


@pytest.mark.parametrize("exact", [True, False])
def test_the_stored_file_rebuilds_every_opened_bit(exact):
    table = patients()
    table.loc[:119, "a"] = table.loc[120:, "b"] = np.nan
    fitted, coordinator, _ = fit(thirds(table), exact, least_count=5, split={"folds": 2})
    loaded, plan = decode(encode(fitted), "params.json"), coordinator.plan
    assert loaded == fitted and pairs_of(loaded.columns)["ab"] is None
    np.testing.assert_equal(replay(partial(stages, plan), loaded.findings(plan)), coordinator.opened)


def test_the_result_and_the_traffic_do_not_depend_on_how_the_rows_are_split():
    table = patients().sort_values("a")
    even, uneven = fit(thirds(table)), fit([table[:0], table[:1], table[1:]])
    assert even[0].columns == uneven[0].columns and even[2] == uneven[2]


@pytest.mark.parametrize(("complete", "is_open"), [((30, 9, 0), False), ((30, 5, 5), True), ((60, 0, 0), False)])
def test_a_pair_opens_only_if_any_one_center_lacks_least_count_of_its_complete_rows(complete, is_open):
    tables = [patients(80, seed).fillna(1.0) for seed in range(3)]
    for table, count in zip(tables, complete, strict=True):
        table.loc[count::2, "a"] = table.loc[count + 1 :: 2, "b"] = np.nan
    pairs = pairs_of(fit(tables, least_count=10)[0].columns)
    assert (pairs.pop("ab") is not None) == is_open and None not in pairs.values()


def test_a_pair_with_a_small_part_of_the_rows_stays_closed_because_the_step_would_not_hide_them():
    table = patients(2400).fillna(1.0)
    table.loc[90::2, "a"] = table.loc[91::2, "b"] = np.nan
    assert pairs_of(fit(thirds(table), least_count=10)[0].columns)["ab"] is None


def test_in_exact_folds_a_pair_that_one_fold_has_few_of_stays_closed_in_every_fit():
    table = patients(300).fillna(1.0)
    table.loc[45::2, "a"] = table.loc[46::2, "b"] = np.nan
    assert pairs_of(fit(thirds(table), True, 10)[0].columns)["ab"] is not None
    fitted, *_ = fit(thirds(table), True, 10, split={"folds": 3})
    for columns in (fitted.columns, *fitted.folds):
        assert [pair for pair, product in pairs_of(columns).items() if product is None] == ["ab"]


def test_a_far_value_in_the_gaps_coarsens_the_steps_and_an_absurd_one_is_refused():
    fitted, *_ = fit(thirds(patients()), group=GROUP | {"impute": -999})
    row = fitted.columns["d"].found["covariance"]
    assert row.mean_square > 1000 and row.mean % 2 == 0 and not any(np.array(row.mean_products) % 64)
    with pytest.raises(InputError, match="millions of standard deviations"):
        fit(thirds(patients()), group=GROUP | {"impute": 1e12})


def test_the_terms_name_both_covariances():
    words = " ".join(what_is_published(Request.parse({"recipe": {"groups": {"g": GROUP}}}, "The job")))
    assert "its covariance with each other column that is imputed" in words and "goes into the components" in words
