"""What commit d60ed46 made of a made-up study: with a recipe that has all of its steps, and with none."""

import json
import pickle
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from securefedyj import Parameters, Recipe, simulate
from tests.infra.export.test_export import in_duckdb, in_onnxruntime

STUDY = Path(__file__).parent / "d60ed46/study"
FILES = {center: STUDY / f"{center}.csv" for center in "abc"}
TERMS = {"recipe": {"recipe": STUDY / "recipe.toml"}, "plain": {"columns": ["crp", "ldh", "dimer", "bmi", "excess"]}}
ROWS = pd.concat([pd.read_csv(file).head(12) for file in FILES.values()], ignore_index=True)

pytestmark = [
    pytest.mark.filterwarnings("ignore:Trying to unpickle estimator"),
    pytest.mark.filterwarnings('ignore:column "ferritin"'),
]
each_fit = pytest.mark.parametrize("fit", TERMS)
each_source = pytest.mark.parametrize("source", ["file", "pickle", "refit"])


@cache
def parameters_of(fit, source):
    if source == "refit":
        return simulate(FILES, exact=True, **TERMS[fit])
    if source == "pickle":
        return pickle.loads((STUDY / f"{fit}.pickle").read_bytes())[0]
    return Parameters.load(STUDY / f"{fit}.params.json")


def released(name, **options):
    return pd.read_csv(STUDY / name, **options)


def assert_same_table(found, expected):
    found, expected = (table.astype(object).where(table.notna(), np.nan).infer_objects() for table in (found, expected))
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-6, atol=1e-6)


@each_fit
def test_an_exact_fit_finds_every_number_that_the_release_found(fit, tmp_path):
    parameters_of(fit, "refit").save(tmp_path / "params.json")
    now, then = (json.loads(path.read_text()) for path in (tmp_path / "params.json", STUDY / f"{fit}.params.json"))
    pairs = zip([now["columns"], *now.get("folds", [])], [then["columns"], *then.get("folds", [])], strict=True)
    for found, expected in pairs:
        assert list(found) == list(expected)
        for name, entries in expected.items():
            for key, value in entries.items():
                close_to = value if isinstance(value, str | None) else pytest.approx(value, rel=1e-7, abs=1e-8)
                assert found[name][key] == close_to, (name, key)


@each_fit
@pytest.mark.parametrize("source", ["file", "pickle"])
def test_stored_parameters_keep_the_bytes_that_a_certificate_signs(fit, source, tmp_path):
    parameters_of(fit, source).save(tmp_path / "params.json")
    assert (tmp_path / "params.json").read_bytes() == (STUDY / f"{fit}.params.json").read_bytes()


@each_fit
@each_source
def test_rows_transform_and_invert_as_they_did(fit, source):
    parameters = parameters_of(fit, source)
    features = parameters.transform(ROWS)
    assert_same_table(features, released(f"{fit}.features.csv"))
    assert_same_table(parameters.inverse_transform(features), released(f"{fit}.inverse.csv"))


@each_source
def test_the_split_the_folds_and_the_first_table_are_as_they_were(source):
    parameters = parameters_of("recipe", source)
    of_fold = parameters.fold(1).transform(ROWS)[parameters.feature_names]
    assert_same_table(of_fold.assign(split=parameters.split(ROWS)), released("fold_1.csv"))
    assert parameters.describe().to_csv(float_format="%.12g") == (STUDY / "description.csv").read_text()


@each_source
def test_parameters_say_of_themselves_what_they_did(source):
    parameters = parameters_of("recipe", source)
    assert (parameters.version, parameters.reused, parameters.privacy) == (None, False, None)
    assert "ferritin" in parameters.left_out
    assert list(parameters.to_frame().columns) == ["lambda", "mean", "std", "status"]
    rows = pd.read_csv(FILES["a"])
    found = parameters.check(rows.assign(ldh=rows["ldh"] * 1000))
    assert {"cause", "factor", "message", "detail"} <= set(found.columns)
    assert "ldh" in found.index


@each_fit
@pytest.mark.parametrize("exported", [in_onnxruntime, in_duckdb])
def test_stored_parameters_export_to_the_same_features(fit, exported):
    parameters = parameters_of(fit, "file")
    expected = released(f"{fit}.features.csv")[parameters.feature_names]
    np.testing.assert_allclose(exported(parameters, ROWS), expected, rtol=1e-6, atol=1e-6)


def test_an_onnx_model_keeps_its_inputs():
    session = onnxruntime.InferenceSession(parameters_of("recipe", "file").to_onnx().SerializeToString())
    inputs = json.loads((STUDY / "onnx_inputs.json").read_text())
    assert [(each.name, each.type) for each in session.get_inputs()] == list(inputs.items())


@each_fit
@each_source
def test_a_scikit_learn_transformer_keeps_its_class_and_its_features(fit, source):
    parameters = parameters_of(fit, source)
    _, unpickled = pickle.loads((STUDY / f"{fit}.pickle").read_bytes())
    expected = released(f"{fit}.features.csv")[parameters.feature_names]
    for transformer in (unpickled, parameters.to_sklearn()):
        assert type(transformer) is type(unpickled)
        np.testing.assert_allclose(transformer.transform(ROWS[parameters.column_names]), expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("fit", ["private", "withheld", "unscaled"])
def test_a_private_fit_and_one_with_a_withheld_column_give_the_features_that_they_gave(fit):
    parameters, expected = parameters_of(fit, "file"), released(f"{fit}.features.csv")
    assert_same_table(parameters.transform(ROWS)[parameters.feature_names], expected)
    assert parameters.privacy == ({"epsilon": 20, "delta": 1e-6} if fit == "private" else None)
    assert ("ferritin" in parameters.left_out) == (fit != "private")


def test_a_private_fit_keeps_its_first_table():
    described = parameters_of("private", "file").describe()
    assert described.to_csv(float_format="%.12g") == (STUDY / "private.description.csv").read_text()


def test_a_pickled_recipe_and_a_pickled_box_cox_estimator_open():
    stored = pickle.loads((STUDY / "others.pickle").read_bytes())
    assert stored["recipe"] == Recipe.load(STUDY / "recipe.toml")
    np.testing.assert_allclose(stored["box-cox"].transform(ROWS[["ldh", "bmi"]]), stored["features"], atol=1e-9)
