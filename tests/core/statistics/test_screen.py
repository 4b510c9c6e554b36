"""The guards on shares: exactly when a column is withheld, and that nothing more of it is opened."""

import numpy as np
import pandas as pd
import pytest

import securefedyj
from securefedyj_core.errors import InputError
from securefedyj_core.protocol.declaration import Rules
from securefedyj_core.recipe.planner import why_withheld
from securefedyj_core.statistics.quantiles import least_values
from tests import cases
from tests.core.federation import Federation

MEDIANS = {"numbers": {"transform": "none", "scale": "none", "impute": "median"}}  # screened, and quick


def statuses(tables, recipe=MEDIANS, **rules):
    fitted = Federation(tables, recipe=recipe).fit(**rules)
    return {name: column.status for name, column in fitted.columns.items()}


def beside_commonest(count):
    """So many values, and a commonest one that outnumbers them."""
    return [*range(1, count + 1), *[0] * (count + 2)]


@pytest.mark.parametrize(("centers", "threshold"), [(3, 1), (5, 2)])
def test_any_t_centers_face_least_count_values_beside_each_center_s_commonest(centers, threshold):
    rest = centers - threshold
    counts = {
        "just enough": [200] * threshold + [5 - rest + 1] + [1] * (rest - 1),
        "one short": [200] * threshold + [5 - rest] + [1] * (rest - 1),
        "lopsided": [200] + [0] * (centers - 1),
    }
    tables = [{name: beside_commonest(own[center]) for name, own in counts.items()} for center in range(centers)]
    assert statuses(tables, least_count=5) == {"just enough": "kept", "one short": "withheld", "lopsided": "withheld"}
    assert set(statuses(tables).values()) == {"kept"}


def test_a_withheld_column_opens_one_bit_whichever_rule_it_failed():
    opened = []
    for values in ([], [4.2] * 50, [0] * 45 + [1] * 5, range(12)):
        federation = Federation([{"x": values}] * 3)
        assert federation.fit(least_count=30).columns["x"].status == "withheld"
        opened.append([paths.tolist() for paths in federation.coordinator.opened])
    assert opened == [[[[False]]]] * 4


def test_a_simulation_can_tell_which_rule_withheld_a_column():
    columns = {"fine": range(40), "few": range(5), "no tails": range(12), "empty": []}
    federation = Federation([columns] * 3, recipe={"numbers": {"winsorize": [0.1, 0.9]}})
    federation.begin(federation.rows, Rules(least_count=10, least_tail=5))
    summaries = [center.holding.summaries for center in federation.centers]
    reasons = {name: why_withheld(federation.coordinator.plan, name, summaries) for name in columns}
    assert reasons == {"fine": None, "few": "least_count", "no tails": "least_tail", "empty": "empty"}
    assert [column.is_fitted for column in federation.finish().columns.values()] == [True, False, False, False]


@pytest.mark.parametrize("share", [0.02, 0.1, 0.25, 0.5, 0.75, 0.98])
@pytest.mark.parametrize("tail", [0, 1, 2, 5])
def test_the_least_count_for_a_quantile_is_the_first_with_both_tails(share, tail):
    def has_tails(count):
        values = np.arange(count)
        quantile = np.quantile(values, share, method="inverted_cdf")
        return min((values <= quantile).sum(), (values >= quantile).sum()) >= tail

    least = least_values(share, tail)
    assert all(map(has_tails, range(least, least + 60)))
    assert least == 1 or not has_tails(least - 1)


def test_a_quantile_without_its_tails_withholds_the_column():
    recipe = {"numbers": {"transform": "none", "scale": "none", "winsorize": [0.1, 0.8]}}
    tables = [{"enough": range(39), "one short": range(38)}, *[{"enough": [3], "one short": [3]}] * 2]
    assert statuses(tables, recipe, least_tail=5) == {"enough": "kept", "one short": "withheld"}


def test_a_level_with_fewer_values_than_least_tail_is_described_as_rare():
    recipe = {"describe": True, "columns": {"stage": {"kind": "category", "levels": [1, 2, 3]}}}
    fitted = Federation([{"stage": [1] * 91}, {"stage": [2] * 5}, {"stage": [3] * 4}], recipe=recipe, exact=True).fit(
        least_tail=5
    )
    assert securefedyj.Parameters(fitted).describe()["share"].tolist() == [91, 5, "rare"]


def test_the_guards_see_the_values_that_are_valid_and_clamped():
    columns = {"valid": {"valid": [0, 7]}, "clamped": {"winsorize": [0.49, 0.51]}}
    tables = [dict.fromkeys(["whole", "valid", "clamped"], range(40))] * 3
    found = statuses(tables, {"numbers": {"transform": "none"}, "columns": columns}, least_count=35)
    assert found == {"whole": "kept", "valid": "withheld", "clamped": "withheld"}


def test_each_fold_of_an_exact_fit_must_pass_by_itself_or_no_fit_has_the_column():
    recipe = MEDIANS | {"split": {"by": "id", "folds": 3}}
    tables = [pd.DataFrame({"id": np.arange(60) + 100 * center, "x": np.arange(60.0)}) for center in range(3)]
    federation = Federation(tables, recipe=recipe)
    places = [securefedyj.Parameters(fitted).split(table) for fitted in [federation.fit()] for table in tables]
    tables = [table.assign(thin=table["x"].where(place != 1)) for table, place in zip(tables, places, strict=True)]
    fitted = Federation(tables, recipe=recipe, exact=True).fit(least_count=5)
    for columns in (fitted.columns, *fitted.folds):
        assert {name: column.status for name, column in columns.items()} == {"x": "kept", "thin": "withheld"}


@pytest.mark.server
def test_folds_of_a_rounded_fit_withhold_no_column_that_passes_as_a_whole():
    random = np.random.default_rng(0)
    counts = random.integers(1, 50, (300, 300)) * (random.random((300, 300)) < np.linspace(0.04, 0.12, 300))
    table = pd.DataFrame(counts).add_prefix("gene").assign(id=range(300))
    tables, recipe = [table[center::3] for center in range(3)], {"numbers": {"transform": "none"}}
    recipe["columns"] = {"id": {"kind": "passthrough"}}
    whole = statuses(tables, recipe, least_count=10)
    assert 50 < list(whole.values()).count("withheld") < 250
    assert statuses(tables, recipe | {"split": {"by": "id", "folds": 5}}, least_count=10) == whole


def test_the_hospitals_oldpeak_is_fitted_with_five_folds():
    recipe = {"split": {"folds": 5}}
    fitted = Federation(cases.heart_frames().values(), columns=["oldpeak"], recipe=recipe).fit(least_count=10)
    assert {columns["oldpeak"].status for columns in (fitted.columns, *fitted.folds)} == {"optimum"}


@pytest.mark.parametrize("recipe", [None, MEDIANS], ids=["plain", "quantiles"])
@pytest.mark.parametrize(("value", "fault"), [(np.inf, "an infinite"), (-1.7e18, "beyond")])
def test_a_value_out_of_bounds_is_refused_by_center_and_column(recipe, value, fault):
    with pytest.raises(InputError, match=f'^c1: column "x" holds.* {fault}') as refusal:
        Federation([{"x": [1, 2]}, {"x": [1, value]}], recipe=recipe).fit()
    assert "1.7" not in str(refusal.value)


def test_a_fit_with_nothing_to_search_ends():
    assert statuses([{"x": []}] * 3, None) == {"x": "empty"}
