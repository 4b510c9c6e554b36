"""Categories that list no levels."""

from functools import cache, partial
from itertools import count

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import OneHotEncoder

from securefedyj import Parameters, Recipe, SecureFedYJError, simulate
from securefedyj.parameters import fitted_recipe
from securefedyj_core.protocol.declaration import Rules
from securefedyj_core.recipe.course import Course
from securefedyj_core.recipe.request import Request
from securefedyj_core.recipe.stored import decode, encode
from securefedyj_core.recipe.wording import what_is_published
from securefedyj_core.statistics.fit import replay
from securefedyj_core.statistics.labels import HASH_BITS, WIDTHS, leaf_of
from tests.core.federation import Federation
from tests.core.statistics.test_contract import noting_lengths
from tests.infra.export.test_export import in_duckdb, in_onnxruntime

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CATEGORY = {"columns": {"dx": {"kind": "category"}}}
COMMON = {"common": 30}


def tables(*centers):
    """From each center's counts by label."""
    return [pd.DataFrame({"dx": [label for label, rows in own.items() for _ in range(rows)]}) for own in centers]


def levels(parameters):
    return [name.removeprefix("dx_") for name in parameters.feature_names if name.startswith("dx_")]


def watched(centers):
    federation, traffic = Federation(centers, recipe=CATEGORY), []
    federation.begin(federation.rows, Rules(least_count=10))
    plan = federation.coordinator.plan
    for party in federation.participants:
        party.session.send = partial(noting_lengths, party.session.send, party.name, traffic)
    return federation.finish(), plan, [paths.tolist() for paths in federation.coordinator.opened], traffic


def test_a_label_takes_least_count_patients_at_one_center_or_twice_as_many_in_all():
    first = COMMON | {"own": 10, "too few": 9, "spread": 7, "nine and one": 9, "thin": 7}
    second, third = COMMON | {"spread": 7, "nine and one": 1, "thin": 6}, COMMON | {"spread": 6, "thin": 6}
    centers = tables(first, second, third)
    parameters = simulate(centers, recipe=CATEGORY)
    assert levels(parameters) == ["common", "own", "spread", "other"]
    assert parameters.transform(centers[0]).sum().tolist() == [30, 10, 7, 25]
    assert parameters.transform({"dx": "never seen"}).iloc[0].tolist() == [0, 0, 0, 1]


def test_with_no_rule_they_are_the_categories_of_one_hot_encoder():
    table = pd.DataFrame({"dx": np.random.default_rng(0).zipf(1.5, 300).astype(str)}).map("I{}".format)
    parameters, encoder = simulate([table[:100], table[100:]], recipe=CATEGORY, exact=True), OneHotEncoder()
    expected = encoder.fit_transform(table).toarray()
    assert levels(parameters) == [*encoder.categories_[0], "other"]
    np.testing.assert_array_equal(parameters.transform(table).iloc[:, :-1], expected)


def test_rare_labels_change_no_opened_bit_and_no_length_of_a_message():
    one = watched(tables(COMMON | {"Fabry": 9}, COMMON | {"Fabry": 9}, COMMON))
    other = watched(tables({"common": 500}, COMMON | {"a far longer rare label": 2, "x": 1}, {"common": 11}))
    assert one[2:] == other[2:] and b"Fabry" not in encode(one[0])


def test_a_center_that_has_a_label_itself_does_not_learn_whether_a_few_others_do():
    own = COMMON | {"FABRY": 5, "FABRy": 5, "Gaucher": 9}
    alone = watched(tables(own, COMMON, COMMON))
    assert alone[2:] == watched(tables(own, COMMON | {"fabry": 9, "gaucher": 9}, COMMON))[2:]


def test_the_stored_file_rebuilds_every_opened_bit_with_dead_ends_and_garbled_spellings():
    def first_node(label):
        return leaf_of(label) >> HASH_BITS - WIDTHS[0]

    twin = next(label for label in map("rare {}".format, count()) if first_node(label) == first_node("rare"))
    first = COMMON | {"rare": 5, twin: 5, "Straße": 10, "long " * 30 + "x": 10}
    fitted, plan, opened, _ = watched(tables(first, COMMON | {"STRASSE": 10}, COMMON))
    loaded, course = decode(encode(fitted), "params.json"), Course(plan)
    found = loaded.labels["dx"]
    assert loaded == fitted and found.labels == ("common", "long " * 30 + "x", "strasse")
    assert found.dead_ends == (first_node("rare"),) and list(found.garbled) == ["strasse"]
    assert [paths.tolist() for paths in replay(course.stages, course.findings(loaded))] == opened


@cache
def with_many_spellings():
    first = {"Zürich": 20, "0389": 12, "10": 6, "2": 12, "Straße": 12, "it's": 10, "007": 2, "n.d.": 15, None: 3}
    second = {"ZU\u0308RICH ": 8, "389": 12, "10.0": 10, "7": 10, "Other": 12, "n.d.": 15}
    centers = tables(first, second)
    return simulate(centers, recipe={"columns": {"dx": {"kind": "category", "missing": ["n.d."]}}}), centers


def test_spellings_match_as_those_of_listed_levels_do():
    parameters, centers = with_many_spellings()
    assert levels(parameters) == ["2", "7", "10", "0389", "389", "Straße", "Zürich", "it's", "other"]
    assert parameters.transform(pd.concat(centers)).sum().tolist() == [12, 10, 16, 12, 12, 12, 28, 10, 14]


@pytest.mark.parametrize("exported", [in_onnxruntime, in_duckdb])
def test_the_exports_give_the_same_features(exported):
    parameters, centers = with_many_spellings()
    table = pd.concat(centers, ignore_index=True)
    np.testing.assert_array_equal(exported(parameters, table), parameters.transform(table))


def test_one_patients_many_visits_do_not_publish_a_label():
    centers = tables(COMMON | {"Fabry": 25}, COMMON)
    for table in centers:
        table["patient_id"] = np.minimum(table.index, 30)
    assert levels(simulate(centers, recipe=CATEGORY)) == ["common", "other"]


def test_test_rows_give_no_label_and_every_fold_has_the_same_features():
    centers = [pd.DataFrame({"id": range(start, start + 150), "dx": ["a", "b", "b"] * 50}) for start in (0, 200)]
    recipe = {"columns": {"dx": {"kind": "category", "impute": "most-frequent"}}}
    recipe["split"] = {"by": "id", "test": 0.3, "folds": 3}
    is_test = simulate(centers, recipe=recipe).split(centers[0]) == -1
    centers[0].loc[is_test, "dx"] = "held out"
    parameters = simulate(centers, recipe=recipe)
    assert is_test.sum() > 20 and levels(parameters) == levels(parameters.fold(2)) == ["a", "b", "other"]
    assert parameters.fold(2).transform({"dx": None}).iloc[0].tolist() == [0, 1, 0]


def test_a_split_by_the_rows_own_values_is_the_same_before_and_after_the_labels_are_found():
    centers = tables(*[{f"code {number}": 10 for number in range(12)}] * 2)
    parameters = simulate(centers, recipe=CATEGORY | {"split": {"test": 0.3}})
    training = centers[0]["dx"][parameters.split(centers[0]) >= 0]
    assert levels(parameters) == [*sorted(set(training)), "other"] and len(training) < 120


def test_rare_labels_can_be_missing_instead():
    recipe = {"columns": {"dx": {"kind": "category", "unlisted": "missing", "encode": "ordinal"}}}
    parameters = simulate(tables(COMMON | {"b": 10, "rare": 1}, COMMON), recipe=recipe)
    np.testing.assert_array_equal(
        parameters.transform(tables({"b": 1, "common": 1, "rare": 1})[0])["dx"], [0, 1, np.nan]
    )


def test_a_column_of_only_rare_labels_is_all_other():
    centers = tables(*[{str(number): 1 for number in range(start, start + 40)} for start in (0, 40)])
    with pytest.warns(UserWarning, match="no label has `least_count` patients"):
        parameters = simulate(centers, recipe=CATEGORY)
    assert parameters.transform(centers[0]).to_dict("list") == {"dx_other": [1] * 40}


def test_words_for_yes_and_no_are_one_pair_of_levels():
    centers = tables({"yes": 15, "no": 12}, {"1": 11, "0": 10})
    features = simulate(centers, recipe=CATEGORY).transform(pd.concat(centers))
    assert features.sum().to_dict() == {"dx_0": 22, "dx_1": 26, "dx_other": 0}


def test_the_labels_of_several_columns_stay_apart_from_the_numbers():
    random = np.random.default_rng(1)
    table = pd.DataFrame({"x": random.normal(size=200), "dx": random.choice(["a", "b"], 200), "ward": [3, 10] * 100})
    recipe = {"columns": {"dx": {"kind": "category"}, "ward": {"kind": "category", "optional": True}}}
    parameters = simulate([table[:70], table[70:140], table[140:].drop(columns="ward")], recipe=recipe)
    assert parameters.feature_names == ["x", "dx_a", "dx_b", "dx_other", "ward_3", "ward_10", "ward_other"]
    restored = parameters.inverse_transform(parameters.transform(table))
    assert list(restored["dx"]) == list(table["dx"]) and list(restored["ward"]) == list(table["ward"])
    others = table[:4].assign(ward=[3, 10, 4, np.nan])
    for exported in (in_onnxruntime, in_duckdb):
        np.testing.assert_allclose(exported(parameters, others), parameters.transform(others), atol=1e-9)
    assert parameters.transform({"x": 0, "dx": "a", "ward": "03"})["ward_other"].item() == 1


def test_harmonising_can_protect_a_category_whose_labels_are_found():
    random = np.random.default_rng(2)
    table = pd.DataFrame({"x": random.normal(size=150), "dx": random.choice(["a", "b"], 150)})
    centers, numbers = [table[:50], table[50:]], {"harmonize": {"method": "shift", "protect": "dx"}}
    listed = {"kind": "category", "levels": ["a", "b"], "unlisted": "other"}
    found, expected = (
        simulate(centers, recipe={"numbers": numbers, "columns": {"dx": keys}}).adapt(table).transform(table)
        for keys in ({"kind": "category"}, listed)
    )
    pd.testing.assert_frame_equal(found, expected)


def test_a_column_of_ids_is_refused():
    with pytest.raises(SecureFedYJError, match='"dx" has too many different labels'):
        simulate(tables({f"p{number}": 1 for number in range(4000)}, COMMON), recipe=CATEGORY, exact=True)


def test_a_label_whose_feature_has_another_columns_name_is_refused():
    centers = [table.assign(dx_common=range(30, 0, -1)) for table in tables(COMMON, COMMON)]
    with pytest.raises(SecureFedYJError, match='two columns named "dx_common"'):
        simulate(centers, recipe=CATEGORY)


def test_a_file_without_its_labels_is_refused(tmp_path):
    stored = encode(fitted_recipe(with_many_spellings()[0]))
    (tmp_path / "params.json").write_bytes(stored.replace(b'"labels": {\n  "dx"', b'"labels": {\n  "x"'))
    with pytest.raises(SecureFedYJError, match="lacks the `labels`"):
        Parameters.load(tmp_path / "params.json")


def test_with_privacy_the_levels_must_be_listed():
    with pytest.raises(SecureFedYJError, match="without `levels` has no private form"):
        Recipe.from_dict(CATEGORY | {"privacy": {"epsilon": 1.0}})


def test_an_approver_is_told():
    assert 'Beside that, of the column "dx": each label that' in "\n".join(what_is_published(Request(recipe=CATEGORY)))
