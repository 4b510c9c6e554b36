"""Seeded recipes that mix the steps, on a table with awkward columns: each is refused, or keeps every contract."""

import pickle

import numpy as np
import pandas as pd
import pytest

from securefedyj import Parameters, Recipe, SecureFedYJError, simulate
from tests.infra.export.test_export import in_duckdb, in_onnxruntime

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

OF_THE_GROUP = {
    "most_missing": [0.5],
    "normalize": ["cpm", "median-of-ratios"],
    "keep": [{"at_least": 1, "share": 0.5}],
    "winsorize": [[0.1, 0.9]],
    "transform": ["log1p", "quantile", "none"],
    "harmonize": [True, {"method": "shift"}, {"protect": ["age", "sex", "ward"]}, {"protect": "age", "by": "scanner"}],
    "top": [3, 5, 50],
    "scale": ["robust", "none"],
    "clip": [2.0],
    "impute": ["median", "mean", "regression"],
    "indicator": [True],
    "components": [2],
}
AT_THE_TOP = {
    "exact": [True],
    "in_place": [True],
    "describe": [True, {"by": "outcome"}, {"by": "ward", "rows": "all"}],
    "split": [{"by": "id", "test": 0.2}, {"by": "id", "folds": 2}, {"folds": "centers"}],
}
AGES = [{}, {"bins": 4}, {"kind": "passthrough"}, {"transform": "box-cox"}]
WARDS = [{}, {"levels": ["a", "b", "c"]}, {"encode": "ordinal", "impute": "most-frequent"}]


def hospital(number, random, rows=90):
    depth = random.lognormal(0.2 * number, 0.3, rows)
    genes = {f"g{gene}": random.poisson(depth * random.gamma(3, 5 * 2**gene, rows)) for gene in range(4)}
    genes["g constant"] = np.full(rows, 7)
    genes["g rare"] = np.arange(rows) < 2
    genes["g empty"] = np.full(rows, np.nan)
    genes["g gaps"] = np.where(random.random(rows) < 0.2, np.nan, random.poisson(30 * depth))
    genes["g at one center"] = random.poisson(20, rows) if number == 0 else np.full(rows, np.nan)
    genes["g narrow"] = 1000 + random.integers(0, 3, rows) ** 2
    others = {
        "id": [f"{number}-{row}" for row in range(rows)],
        "age": random.normal(60, 9, rows).round(),
        "sex": random.choice(["f", "m"], rows),
        "ward": random.choice(["a", "b", "c"], rows),
        "scanner": random.choice(["old", "new"], rows),
        "outcome": random.integers(0, 2, rows),
    }
    return pd.DataFrame(others).join(pd.DataFrame(genes).astype(float))


def study(seed):
    """Draws until the recipe is valid by itself."""
    random = np.random.default_rng(seed)

    def one_of(choices):
        return choices[random.integers(len(choices))]

    def some_of(keys):
        return {key: one_of(choices) for key, choices in keys.items() if random.random() < 0.4}

    while True:
        columns = {"age": one_of(AGES), "sex": {"kind": "flag", "levels": ["f", "m"]}}
        columns["ward"] = {"kind": "category", **one_of(WARDS)}
        recipe = {"groups": {"genes": {"match": "g*", **some_of(OF_THE_GROUP)}}, "columns": columns}
        recipe |= some_of(AT_THE_TOP)
        try:
            Recipe.from_dict(recipe)
        except SecureFedYJError:
            continue
        return recipe, {f"c{number}": hospital(number, random) for number in range(3)}


def keeps_the_contracts(seed, folder):
    """False if the fit was refused."""
    recipe, tables = study(seed)
    try:
        shared = simulate(tables, recipe=recipe, read={"accept": "all"})
    except SecureFedYJError:
        return False
    own, rows = pickle.loads(pickle.dumps(shared)).at("c0"), tables["c0"]
    for parameters in (shared, own):
        parameters.save(folder / "params.json")
        loaded = Parameters.load(folder / "params.json")
        assert loaded == parameters, recipe
        pd.testing.assert_frame_equal(loaded.to_frame(), parameters.to_frame())
    if recipe.get("describe"):
        pd.testing.assert_frame_equal(loaded.describe(), shared.describe())

    has_folds = "folds" in recipe.get("split", {})
    for fitted, stored in [(own, loaded), *([(own.fold(1), loaded.fold(1))] if has_folds else [])]:
        features = fitted.transform(rows)[fitted.feature_names]
        assert not np.isinf(features).any(axis=None), recipe
        assert set(features.columns[features.isna().all()]) <= {"g empty"}, recipe
        pd.testing.assert_frame_equal(stored.transform(rows)[fitted.feature_names], features, check_exact=True)
        np.testing.assert_allclose(stored.transform(rows.iloc[5].to_dict())[list(features)], features[5:6], atol=1e-9)
        for export in (in_onnxruntime, in_duckdb):
            np.testing.assert_allclose(export(stored, rows), features, rtol=1e-6, atol=1e-6, err_msg=str(recipe))
    return True


@pytest.mark.parametrize("seeds", [range(12), pytest.param(range(12, 150), marks=pytest.mark.slow)], ids=str)
def test_a_mix_of_steps_is_stored_served_and_exported_as_it_was_fitted(seeds, tmp_path):
    fitted = [keeps_the_contracts(seed, tmp_path) for seed in seeds]
    assert sum(fitted) > len(fitted) / 2
