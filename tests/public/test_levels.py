"""A value is its level however it was saved. An unlisted one is refused, and is never taken for a missing one."""

import pickle
import unicodedata
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from securefedyj import Parameters, SecureFedYJError, simulate
from securefedyj_core.recipe.observing import merged_codes, read_by_code
from securefedyj_core.steps.settings import ColumnSettings
from tests.command import securefedyj

RELEASED = Path(__file__).parents[1] / "release/d60ed46/levels"
DECOMPOSED = unicodedata.normalize("NFD", "léger")

# Levels, cells, and each cell's position; None where it is unlisted. The exports are held to the same.
SPELLINGS = [
    (None, ["Y", "n", "Checked", "UNCHECKED", "1.0", "01", "False", "maybe", "2"], [1, 0, 1, 0, 1, 1, 0, None, None]),
    ([0, 1], [True, False], [1, 0]),
    ([2, 1, 0], ["true", "False", "yes", "02"], [1, 2, None, 0]),
    ([True, False], ["1", "0", "No"], [0, 1, 1]),
    (["No", "Yes", "Unknown"], ["Y", "N", "true", "1"], [1, 0, 1, None]),
    (["X", "Y"], ["y", "yes", "1"], [1, None, None]),
    (["léger", "Sévère"], [DECOMPOSED, "sévère\r\n", "leger"], [0, 1, None]),
    ([DECOMPOSED, "m²", "m2"], ["léger", "M²", "m2"], [0, 1, 2]),
    (["0389", "4280"], ["0389", "389", "00389", "4280.0", "04280"], [0, None, None, 1, None]),
    (["0389", "389"], ["0389", "389", "389.0"], [0, 1, 1]),
    (["0389", 389], ["0389", "389", "00389"], [0, 1, None]),
    (["250.0", "250.00"], ["250.00", "250.0", "250"], [1, 0, None]),
    ([1, 0.5, -2], ["01", "1.0", "0.50", "-2"], [0, 0, 1, 2]),
]


def fit_of(columns, **cells):
    return simulate([pd.DataFrame(cells)] * 3, recipe={"columns": columns}, exact=True)


def ordinal(levels, **keys):
    kind = {"kind": "category", "levels": levels, "encode": "ordinal"} if levels else {"kind": "flag"}
    return fit_of({"x": kind | keys}, x=[(levels or [1])[0]] * 3)


@pytest.mark.parametrize(("levels", "cells", "positions"), [*SPELLINGS, (["M", 1], ["\uff2d", "\uff11"], [0, 1])])
def test_a_cell_is_its_level_in_every_form_and_is_otherwise_refused(levels, cells, positions):
    parameters = ordinal(levels, impute="most-frequent")
    for cell, position in zip(cells, positions, strict=True):
        if position is None:
            with pytest.raises(SecureFedYJError, match=r'column "x" has a value that .* set unlisted'):
                parameters.transform({"x": cell})
        else:
            assert parameters.transform({"x": cell})["x"].item() == position, cell


def test_a_refusal_names_every_column_and_keeps_the_values_in_its_detail():
    columns = {"sex": {"kind": "flag", "levels": ["F", "M"]}, "icd": {"kind": "category", "levels": ["0389"]}}
    with pytest.raises(SecureFedYJError, match=r'"sex" .* not among its `levels`.*"icd" .* leading zeros') as refusal:
        fit_of(columns, sex=["F", "M"], icd="0389").transform({"sex": "female", "icd": 389})
    assert "female" not in str(refusal.value)
    assert "female" in refusal.value.detail


@pytest.mark.parametrize(
    ("unlisted", "expected"),
    [
        ("missing", {"x_a": [1, 1, 1], "x_b": [0, 0, 0], "x_missing": [0, 1, 1]}),
        ("other", {"x_a": [1, 0, 1], "x_b": [0, 0, 0], "x_other": [0, 1, 0], "x_missing": [0, 0, 1]}),
    ],
)
def test_the_recipe_can_say_what_an_unlisted_value_is(unlisted, expected, tmp_path):
    keys = {"kind": "category", "levels": ["a", "b"], "impute": "a", "indicator": True, "unlisted": unlisted}
    fit_of({"x": keys}, x=["a", "b", "c"]).save(tmp_path / "params.json")
    features = Parameters.load(tmp_path / "params.json").transform(pd.DataFrame({"x": ["a", "z", None]}))
    assert features.to_dict("list") == expected


def test_other_is_counted_like_any_level_and_is_not_added_twice():
    keys = {"kind": "category", "impute": "most-frequent", "unlisted": "other"}
    for levels, names in ((["a"], ["x_a", "x_other"]), (["Other", "a"], ["x_Other", "x_a"])):
        features = fit_of({"x": keys | {"levels": levels}}, x=["a", "b", "c"]).transform({"x": None})
        assert features.to_dict("list") == {name: [name != "x_a"] for name in names}


def test_codes_that_differ_only_in_zeros_are_found_where_one_level_would_take_both():
    assert merged_codes(["0389", "389", "389.0"], ColumnSettings("category", levels=(389,))) == ["0389", "389"]
    assert merged_codes(["389", "389.0", "01"], ColumnSettings("category", levels=(389, 1))) == []
    assert merged_codes(["0389", "389"], ColumnSettings("category", levels=("0389", "389"))) == []


def test_centers_must_agree_on_the_codes_of_labels_that_are_no_levels():
    sexes, answers = {"0": "male", "1": "female"}, {"1": "No", "2": "Yes"}
    assert (
        read_by_code(sexes, ColumnSettings("flag"))
        == read_by_code(sexes, ColumnSettings("flag", levels=(0, 1)))
        == sexes
    )
    assert read_by_code(answers, ColumnSettings("flag")) == {}
    assert read_by_code(sexes, ColumnSettings("flag", levels=("female", "male"))) == {}


@pytest.mark.server
@pytest.mark.parametrize(("write", "suffix"), [(pyreadstat.write_sav, "sav"), (pyreadstat.write_dta, "dta")])
def test_value_labels_are_matched_where_the_levels_are_words(write, suffix, tmp_path):
    columns = {
        "sex": {"kind": "flag", "levels": ["female", "male"], "missing": ["refused"]},
        "smoker": {"kind": "flag"},
        "stage": {"kind": "category", "levels": [1, 2], "encode": "ordinal"},
    }
    fit_of(columns, sex=["male"], smoker=[1], stage=[1]).save(tmp_path / "params.json")
    labels = {"sex": {1: "Male", 2: "Female", 9: "Refused"}, "smoker": {1: "No", 2: "Yes"}, "stage": {1: "2", 2: "1"}}
    coded = pd.DataFrame({"sex": [1, 2, 9], "smoker": [1, 2, 2], "stage": [1, 2, 2]})
    write(coded, str(tmp_path / f"rows.{suffix}"), variable_value_labels=labels)
    securefedyj("apply", "params.json", f"rows.{suffix}", "--out", "out.csv", cwd=tmp_path)
    np.testing.assert_equal(pd.read_csv(tmp_path / "out.csv").values, [[1, 0, 0], [0, 1, 1], [np.nan, 1, 1]])


@pytest.mark.parametrize("widened", [False, True])
def test_a_float32_that_prints_as_an_end_or_a_marker_is_that_value(widened):
    columns = {"x": {"valid": [0.21, 0.8], "indicator": True}, "y": {"missing": [-99.9]}}
    parameters = fit_of(columns, x=[0.21, 0.3, 0.5, 0.8], y=[1.0, 2, 4, 9])
    clean = pd.DataFrame({"x": [0.21, 0.8, 0.2099, 0.5] * 5, "y": [-99.9, 2, 4, 9] * 5})
    single = clean.astype(np.float32).astype(float if widened else np.float32)
    pd.testing.assert_frame_equal(parameters.transform(single), parameters.transform(clean), check_exact=True)
    assert parameters.transform(single)["x_missing"][:4].tolist() == [0, 0, 1, 0]


def test_one_center_s_own_marker_is_matched_as_a_widened_float32():
    table = pd.DataFrame({"x": [1.0, 2, 4, 9]})
    marked = pd.DataFrame({"x": [1.0, 2, 4, 9, float(np.float32(-99.9))]})
    found = simulate({"a": table, "b": marked}, read={"b": {"missing": ["-99.9"]}}, exact=True)
    assert found == simulate([table, table], exact=True)


@pytest.mark.parametrize("keys", [{}, {"winsorize": [0.05, 0.95]}, {"clip": 3}, {"scale": "robust"}])
def test_one_patient_s_invalid_or_absurd_value_gets_a_warning_and_no_real_one_does(keys):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"age": random.normal(60, 10, 200), "crp": random.lognormal(1, 1.5, 200)})
    parameters = fit_of({"age": keys | {"valid": [0, 1000]}, "crp": keys}, **table)
    for patient, message in (
        ({"age": -1, "crp": 3}, '"age": a value lies outside `valid`'),
        ({"age": 610, "crp": 3}, '"age": a value .* far outside'),
        ({"age": 61, "crp": 1e7}, '"crp": a value lies far outside'),
    ):
        with pytest.warns(UserWarning, match=message) as caught:
            parameters.transform(patient)
        assert len(caught) == 1
    with pytest.warns(UserWarning, match='"age": most values lie outside `valid`'):
        parameters.transform(table.assign(age=table["age"] * 365))
    with warnings.catch_warnings(action="error"):
        parameters.transform(pd.DataFrame([table.min(), table.max()]))
        parameters.transform(table.assign(age=table["age"].mask(table.index == 0, -1)))


@pytest.mark.parametrize("name", ["body\nweight", unicodedata.normalize("NFD", "Größe")])
def test_a_name_that_the_reader_tidies_is_found_by_a_recipe_and_by_exclude(name):
    table = pd.DataFrame({name: [50.0, 61, 90], "age": [30.0, 41, 77]})
    features = fit_of({name: {"optional": True, "impute": "median"}}, **table).transform(table)
    assert features[name].nunique() == 3
    assert simulate([table] * 3, exclude=[name], exact=True).feature_names == ["age"]


def test_a_split_is_refused_only_if_a_part_of_it_is_empty_at_all_centers():
    recipe = {"split": {"by": "id", "test": 0.25, "folds": 4}, "numbers": {"transform": "none", "scale": "none"}}
    table = pd.DataFrame({"id": range(12), "x": 1.0})  # placed in -1, 2, 2, -1, 2, 1, 2, -1, 1, -1, 3, 1
    with pytest.raises(SecureFedYJError, match="empty fold"):
        simulate([table[:6], table[6:]], recipe=recipe, exact=True)
    others = pd.DataFrame({"id": range(12, 60), "x": 1.0})
    assert set(simulate([table[:2], table[2:6], others], recipe=recipe, exact=True).split(others)) == {-1, 0, 1, 2, 3}
    with pytest.raises(SecureFedYJError, match="test set"):
        simulate([table, others], recipe=recipe | {"split": {"by": "id", "test": 1e-6}}, exact=True)


@pytest.mark.parametrize("name", ["by_id", "by_values"])
def test_a_split_that_the_last_release_stored_keeps_every_patient_s_place(name):
    """Its rows have the spellings that it could not match, and the float32 values that it misread."""
    texts = dict.fromkeys(["id", "smoker", "icd"], str)
    rows = pd.read_csv(RELEASED / "places.csv", dtype=texts, float_precision="round_trip")
    assert Parameters.load(RELEASED / f"{name}.json").split(rows).tolist() == rows[name].tolist()


@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
def test_a_transformer_that_the_last_release_pickled_gives_the_same_features():
    transformer = pickle.loads((RELEASED / "transformer.pickle").read_bytes())
    row = pd.DataFrame([{"smoker": "yes", "icd": None, "grade": "m²", "FiO2": 0.5, "crp": 3.0}])
    np.testing.assert_allclose(
        transformer.transform(row), [[1, 1, 0, 0, 1, 0, 0.6975870012496285, -0.012930136458971161]]
    )
