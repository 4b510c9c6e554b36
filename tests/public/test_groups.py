"""[groups.NAME]: which columns are in one, and which keys then hold for them."""

import numpy as np
import pandas as pd
import pytest

from securefedyj import Parameters, Recipe, SecureFedYJError, simulate
from securefedyj_core.recipe.request import Request
from securefedyj_core.recipe.wording import what_is_published

pytestmark = pytest.mark.filterwarnings("ignore:.*named like an id")

AS_IT_IS = {"transform": "none", "scale": "none"}


def tables():
    random = np.random.default_rng(0)
    names = ["age", "il_1", "IL_6", "il_8", "il_id", "outcome"]
    return {center: pd.DataFrame(random.lognormal(size=(40, 6)), columns=names) for center in "abc"}


def fit(**recipe):
    return simulate(tables(), recipe={"exact": True, **recipe})


def test_a_columns_own_keys_come_before_its_groups_and_those_before_the_defaults(tmp_path):
    parameters = fit(
        numbers=AS_IT_IS,
        groups={"cytokines": {"match": "il_*", "transform": "log1p"}},
        columns={"il_8": {"transform": "none"}},
    )
    parameters.save(tmp_path / "params.json")
    table = tables()["a"]
    expected = table.assign(il_1=np.log1p(table.il_1), IL_6=np.log1p(table.IL_6))
    pd.testing.assert_frame_equal(Parameters.load(tmp_path / "params.json").transform(table), expected)


def test_a_pattern_passes_over_ids_and_outcomes_and_a_list_takes_them():
    table, keys = tables()["a"], {"transform": "log1p", "scale": "none"}
    features = fit(groups={"all": {"match": "*", "columns": ["OUTCOME"], **keys}}).transform(table)
    np.testing.assert_array_equal(features.il_id, table.il_id)
    np.testing.assert_allclose(features[["age", "OUTCOME"]], np.log1p(table[["age", "outcome"]]))


def test_a_groups_markers_are_missing_in_its_columns_alone():
    table = tables()["a"].assign(age=-9.0, il_1=-9.0)
    features = fit(numbers=AS_IT_IS, groups={"g": {"match": "il_*", "missing": [-9]}}).transform(table)
    assert features.il_1.isna().all() and (features.age == -9).all()


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({"g": {"match": "tnf*"}}, r'\[groups.g\]: "tnf\*" matches no numeric column'),
        ({"g": {"columns": ["il_2"]}}, 'No center has a column "il_2"'),
        ({"g": {"match": "il_*"}, "h": {"match": "*_8"}}, 'column "il_8" is in the groups "g" and "h"'),
        ({"g": {"columns": ["age"]}, "h": {"columns": ["age"]}}, 'column "age" is in the groups "g" and "h"'),
        ({"g": {"scale": "none"}}, "it needs `match`"),
        ({"g": {"match": "*", "scal": "none"}}, r"\[groups.g\]: there is no key `scal`. The nearest is `scale`"),
        ({"g": {"match": "*", "valid": [2, 1]}}, r"\[groups.g\]: `valid` must be"),
    ],
)
def test_a_faulty_group_is_refused_by_name(groups, message):
    with pytest.raises(SecureFedYJError, match=message):
        fit(groups=groups)


def test_the_terms_have_a_line_for_each_group():
    recipe = Recipe.from_dict({"groups": {"genes": {"match": "ENSG*", **AS_IT_IS}}})
    _, group, others = what_is_published(Request(recipe=recipe))
    assert group == 'Of every column of the group "genes" (named like "ENSG*"): nothing.'
    assert others.startswith("Of every other numeric column") and "λ" in others


def test_the_terms_name_a_protected_column_that_has_no_table():
    recipe = Recipe.from_dict({"groups": {"labs": {"match": "lab_*", "harmonize": {"protect": ["age"]}}}})
    _, age, group, _ = what_is_published(Request(recipe=recipe))
    assert age.startswith('Of "age"') and "effects on it of age" in group
