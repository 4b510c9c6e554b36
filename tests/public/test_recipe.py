"""A recipe through `simulate`, against scikit-learn and NumPy on the pooled rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PowerTransformer, StandardScaler

from securefedyj import Parameters, Recipe, SecureFedYJError, simulate
from tests.command import securefedyj

TRANSFORMS = ["yeo-johnson", "box-cox", "log1p", "none"]
SCALES = ["standard", "robust", "range", "none"]
IMPUTES = ["median", "mean", 7, "none"]
NUMBERS = {
    f"{transform} {scale}": {
        "transform": transform,
        "scale": scale,
        "impute": IMPUTES[(row + column) % 4],
        **({"winsorize": [0.05, 0.9]} if row % 2 else {}),
        **({"clip": 1.5} if row == column else {}),
    }
    for row, transform in enumerate(TRANSFORMS)
    for column, scale in enumerate(SCALES)
}
RECIPE = {
    "describe": True,
    "numbers": {"missing": [-99], "valid": [0.2, 60]},
    "columns": {
        "name": {"kind": "drop"},
        "lab": {"missing": ["n.d."], "optional": True, "indicator": True, "impute": "median", "unit": "mg/L"},
        "smoker": {"kind": "flag", "impute": "most-frequent", "indicator": True},
        "sex": {"kind": "flag", "levels": ["F", "M"]},
        "stage": {"kind": "category", "levels": [3, 1, 2], "missing": [9], "unlisted": "missing"},
        "ward": {"kind": "category", "levels": ["ICU", "General"], "encode": "ordinal", "unlisted": "missing"},
        "rare": {"most_missing": 0.5},
        "outcome": {"kind": "passthrough", "missing": [-1]},
    },
}
FEATURES = ["age", "lab", "lab_missing", "smoker", "smoker_missing", "sex", "stage_3", "stage_1", "stage_2", "ward"]


def skewed(random, rows):
    values = random.lognormal(1.5, 0.9, rows).round(2)
    return np.where(random.random(rows) < 0.15, random.choice([np.nan, -99, 500], rows), values)


def hospital(seed, rows=70):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": np.arange(rows) // 2 + 1000 * seed,
            "name": "someone",
            "age": skewed(random, rows),
            "lab": skewed(random, rows),
            "smoker": random.choice([0, 1, np.nan], rows, p=[0.3, 0.6, 0.1]),
            "sex": random.choice(["F", "M"], rows),
            "stage": random.choice([1, 2, 3, 4, 9], rows),
            "ward": random.choice(["ICU", "General", "Other"], rows),
            "rare": np.where(random.random(rows) < 0.3, random.random(rows) + 1, np.nan),
            "note": "seen",
            "outcome": random.choice([0, 1, -1], rows, p=[0.5, 0.45, 0.05]),
        }
    )


def as_typed_elsewhere(table):
    """The same rows as another hospital exports them."""
    return table.assign(
        lab=table["lab"].astype(object).where(table["lab"].notna(), "n.d."),
        smoker=table["smoker"].map({0: "No", 1: "YES"}),
        sex=" " + table["sex"].str.lower(),
        stage=table["stage"].astype(float).astype(str),
    ).rename(columns={"stage": "Stage "})


def observed(values):
    return values.where(values.between(0.2, 60))


def quantile(values, share):
    return float(f"{np.quantile(values.dropna(), share, method='inverted_cdf'):.2e}")


def by_scikit_learn(raw, keys):
    values = observed(raw)
    ends = [quantile(values, share) for share in keys["winsorize"]] if "winsorize" in keys else [0.2, 60]
    transformer = {"log1p": FunctionTransformer(np.log1p), "none": FunctionTransformer()}.get(keys["transform"])
    transformer = transformer or PowerTransformer(keys["transform"], standardize=False)
    transformer.fit(values.clip(*ends).to_numpy()[:, None])

    def psi(x):
        return transformer.transform(np.clip(np.reshape(x, (-1, 1)), *ends))[:, 0]

    y, (q1, median, q3) = psi(values.to_numpy()), psi([quantile(values, share) for share in (0.25, 0.5, 0.75)])
    scaler, (low, high) = StandardScaler().fit(y[:, None]), psi(ends)
    origin, unit = {
        "standard": (scaler.mean_[0], scaler.scale_[0]),
        "robust": (median, q3 - q1),
        "range": (low, high - low),
        "none": (0, 1),
    }[keys["scale"]]
    fill = {"median": median, "mean": np.nanmean(y), 7: psi([7])[0], "none": np.nan}[keys["impute"]]
    return ((np.where(np.isnan(y), fill, y) - origin) / unit).clip(-keys.get("clip", np.inf), keys.get("clip"))


@pytest.fixture(scope="module")
def clean():
    return [hospital(1), hospital(2), hospital(3).assign(lab=np.nan)]


@pytest.fixture(scope="module")
def exported(clean):
    return [clean[0], as_typed_elsewhere(clean[1]), clean[2].drop(columns="lab")]


@pytest.fixture(scope="module")
def parameters(exported):
    with pytest.warns(UserWarning) as caught:
        fitted = simulate(exported, recipe=RECIPE, exclude=["id"], exact=True)
    assert any('"rare": more rows lack it than `most_missing`' in str(warning.message) for warning in caught)
    return fitted


def test_every_transform_scaler_and_imputation_gives_what_scikit_learn_does():
    random = np.random.default_rng(0)
    pooled = pd.DataFrame({name: skewed(random, 203) for name in NUMBERS})
    recipe = {"numbers": RECIPE["numbers"], "columns": NUMBERS}
    features = simulate([pooled[:1], pooled[1:90], pooled[:0], pooled[90:]], recipe=recipe, exact=True).transform(
        pooled
    )
    for name, keys in NUMBERS.items():
        np.testing.assert_allclose(features[name], by_scikit_learn(pooled[name], keys), atol=2e-6, err_msg=name)


def test_every_center_gets_the_same_columns_and_values_however_it_exports_them(parameters, clean, exported):
    assert parameters.feature_names == FEATURES
    assert list(parameters.left_out) == ["id", "name", "note", "outcome", "rare"]
    for raw, tidy in zip(exported, clean, strict=True):
        features = parameters.transform(raw)
        assert list(features.columns) == ["id", *FEATURES, "note", "outcome"]
        pd.testing.assert_frame_equal(features, parameters.transform(tidy))


def test_flags_and_categories_are_coded_as_scikit_learn_codes_them(parameters, clean):
    pooled = pd.concat(clean, ignore_index=True)
    features = parameters.transform(pooled)
    one_hot = OneHotEncoder(categories=[["3", "1", "2"]], handle_unknown="ignore", sparse_output=False)
    imputer = SimpleImputer(strategy="most_frequent", add_indicator=True)
    np.testing.assert_equal(features.filter(like="stage").values, one_hot.fit_transform(pooled[["stage"]].astype(str)))
    np.testing.assert_equal(features.filter(like="smoker").values, imputer.fit_transform(pooled[["smoker"]]))
    np.testing.assert_equal(features["sex"].values, pooled["sex"] == "M")
    np.testing.assert_equal(features["ward"].values, pooled["ward"].map({"ICU": 0, "General": 1}).values)
    np.testing.assert_equal(features["lab_missing"].values, observed(pooled["lab"]).isna())
    np.testing.assert_equal(features["outcome"].values, pooled["outcome"].where(pooled["outcome"] >= 0).values)


def test_the_description_is_that_of_the_pooled_observed_values(parameters, clean):
    pooled, table = pd.concat(clean), parameters.describe()
    lab = observed(pooled["lab"])
    assert table.loc["lab", ["q1", "median", "q3"]].tolist() == [quantile(lab, share) for share in (0.25, 0.5, 0.75)]
    assert table.loc["lab", ["unit", "missing"]].tolist() == ["mg/L", round(100 * lab.isna().mean())]
    shares = pooled["stage"][pooled["stage"] <= 3].value_counts(normalize=True)
    assert table.loc["stage", "share"].tolist() == [round(100 * shares[level]) for level in (3, 1, 2)]


@pytest.mark.filterwarnings("ignore:.*lies outside `valid`")
def test_a_stored_recipe_serves_one_patient_as_it_trained(parameters, exported, tmp_path):
    parameters.save(tmp_path / "params.json")
    for copy in (Parameters.load(tmp_path / "params.json"), pickle.loads(pickle.dumps(parameters))):
        assert copy == parameters
        for table in exported:
            expected = parameters.transform(table)[FEATURES]
            for position in range(0, len(table), 9):
                patient = table.drop(columns=["id", "name", "rare", "note", "outcome"]).iloc[position].to_dict()
                np.testing.assert_equal(copy.transform(patient).values[0], expected.values[position])
    assert b"securefedyj_core" not in pickle.dumps((parameters, parameters.to_sklearn(), Recipe.from_dict(RECIPE)))


def test_a_patient_who_lacks_a_required_column_is_refused(parameters):
    with pytest.raises(SecureFedYJError, match='"smoker", "sex", "stage", "ward" are missing'):
        parameters.transform({"age": 3})


def test_the_inverse_gives_back_the_observed_values_and_levels(parameters, clean):
    raw = clean[0]
    back = parameters.inverse_transform(parameters.transform(raw))
    assert list(back.columns) == ["id", "age", "lab", "smoker", "sex", "stage", "ward", "note", "outcome"]
    np.testing.assert_allclose(back[["age", "lab"]], raw[["age", "lab"]].apply(observed))
    np.testing.assert_equal(back["smoker"].values, raw["smoker"].values)
    np.testing.assert_equal(back["stage"].values, raw["stage"].where(raw["stage"] <= 3).values)
    assert back["sex"].tolist() == raw["sex"].tolist()


def test_a_pipeline_takes_raw_rows_and_cannot_refit_the_recipe(parameters, clean):
    pipeline = clone(make_pipeline(parameters.to_sklearn(), SimpleImputer(), LogisticRegression()))
    pipeline.fit(clean[0], clean[0]["outcome"] == 1)
    np.testing.assert_equal(pipeline[0].transform(clean[1]), parameters.transform(clean[1])[FEATURES].values)
    assert pipeline[0].get_feature_names_out().tolist() == FEATURES


def test_a_withheld_column_leaves_the_matrix_and_is_named_but_passes_through_without_a_recipe(clean):
    tables = [table[["age", "smoker"]].assign(age=observed(table["age"])) for table in clean]
    for recipe, columns in (({}, ["age"]), (None, ["age", "smoker"])):
        with pytest.warns(UserWarning) as caught:
            fitted = simulate(tables, recipe=recipe, policy={"least_count": 50}, exact=True)
        assert any('"smoker": withheld' in str(warning.message) for warning in caught)
        assert fitted.to_frame()["status"].tolist() == ["optimum", "withheld"]
        assert (fitted.feature_names, list(fitted.transform(tables[0]).columns)) == (["age"], columns)


@pytest.mark.parametrize("by", ["id", pytest.param(None, marks=pytest.mark.server)])
def test_each_fold_s_parameters_are_those_of_a_fit_without_it_and_the_test_rows(clean, by):
    steps = {"numbers": RECIPE["numbers"] | {"impute": "median", "winsorize": [0.1, 0.9]}}
    tables = [table[["id", "age", "lab"]].assign(id=table["id"] if by else table.index) for table in clean]
    fitted = simulate(tables, exclude=["id"], recipe=steps | {"split": {"by": by, "test": 0.2, "folds": 3}}, exact=True)
    places = [fitted.split(table) for table in tables]
    assert set(pd.concat(places)) == {-1, 0, 1, 2}
    for fold, found in ((None, fitted), (1, fitted.fold(1))):
        kept = [table[(place != -1) & (place != fold)] for table, place in zip(tables, places, strict=True)]
        expected = simulate(kept, exclude=["id"], recipe=steps, exact=True)
        pd.testing.assert_frame_equal(found.transform(tables[0]), expected.transform(tables[0]), atol=1e-6)


def test_a_patient_keeps_a_place_in_every_release_however_the_id_is_typed():
    recipe = {"numbers": {"transform": "none", "scale": "none"}, "split": {"by": "id", "test": 0.25, "folds": 4}}
    fitted = simulate([pd.DataFrame({"id": range(60), "x": 1.0})] * 3, recipe=recipe, exact=True)
    ids = pd.Series(range(4000))
    places = fitted.split(pd.DataFrame({"id": ids}))
    assert places[:12].tolist() == [-1, 2, 2, -1, 2, 1, 2, -1, 1, -1, 3, 1]
    assert places.value_counts(normalize=True).sort_index().tolist() == pytest.approx([0.25] + [0.1875] * 4, abs=0.02)
    for typed in (ids.astype(float), ids.map("{:06d}".format), ids.map(" {}.0".format)):
        assert fitted.split(pd.DataFrame({"ID": typed})).equals(places)
    with pytest.raises(SecureFedYJError, match='"id" places the rows, and one has no value'):
        fitted.split(pd.DataFrame({"id": [1, None]}))


def test_markers_that_all_centers_read_are_stored(clean, tmp_path):
    tables = [table[["age", "lab"]] for table in clean]
    read = {"missing": ["-99"], "column_missing": {"age": [500]}, "accept": ["lab"]}
    simulate(tables, read=read, exact=True).save(tmp_path / "marked.json")
    marked, patients = Parameters.load(tmp_path / "marked.json"), pd.DataFrame({"age": [500, 3], "lab": [500, -99]})
    assert marked.transform(patients).isna().values.tolist() == [[True, False], [False, True]]
    np.testing.assert_allclose(marked.to_sklearn().transform(patients), marked.transform(patients))


def test_one_center_can_convert_its_unit_as_it_reads(clean, tmp_path):
    tables = {name: table[["age"]].apply(observed) for name, table in zip("abc", clean, strict=True)}
    expected = simulate(tables, exact=True).to_frame()
    tables["b"] = tables["b"] / 4
    pd.testing.assert_frame_equal(simulate(tables, read={"b": {"factor": {"age": 4}}}, exact=True).to_frame(), expected)
    for name, table in tables.items():
        table.assign(note="seen").to_csv(tmp_path / f"{name}.csv", index=False)
    securefedyj("simulate", "a.csv", "b.csv", "c.csv", "--factor", "b:age=4", "--exact", "--out", "out", cwd=tmp_path)
    pd.testing.assert_frame_equal(Parameters.load(tmp_path / "out/params.json").to_frame(), expected)


def test_a_level_or_a_name_is_never_taken_for_something_else():
    table = pd.DataFrame({"pain": ["None", "mild", "none", None, "NA"], "a b": [True, False, True, True, False]})
    columns = {"pain": {"kind": "category", "levels": ["None", "Mild"]}, "a b": {"kind": "flag"}}
    features = simulate([table] * 3, recipe={"columns": columns}, exact=True).transform(table)
    assert features.to_dict("list") == {
        "pain_None": [1, 0, 1, 0, 0],
        "pain_Mild": [0, 1, 0, 0, 0],
        "a b": [1, 0, 1, 1, 0],
    }
