"""Every step keeps the contract of `steps/step.py`. A new step needs one entry in EXAMPLES, and nothing else here."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from securefedyj import Parameters, Recipe, SecureFedYJError, simulate
from securefedyj_core.steps import STEPS
from tests.infra.export.conftest import postgres  # noqa: F401 (fixture)
from tests.infra.export.test_export import exported  # noqa: F401 (fixture)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

NUMBERS = ["a", "b", "c", "d"]
ROWS = 240
CUTS = {"evenly": [0, 80, 160, 240], "sorted and unevenly": [0, 30, 70, 240]}
AS_IT_IS = {"transform": "none", "scale": "none", "digits": 6}


class Example(NamedTuple):
    keys: dict  # of the group of NUMBERS, or of the category "stage"
    expected: Callable  # the features, from the pooled columns
    inverse: str = "exact"  # or "lossy", or "refused"
    is_private: bool = True  # it has a private form
    has_gaps: bool = True
    tolerance: float = 1e-5
    depends_on_centers: bool = False


def quantile(x, share):
    return np.nanquantile(x, share, axis=0, method="inverted_cdf")


def standard(x):
    return (x - x.mean()) / x.std(ddof=0)


def yeo_johnson(x):
    return standard(x.apply(lambda own: stats.yeojohnson(own, stats.yeojohnson_normmax(own.dropna()))))


def box_cox(x):
    return standard(x.apply(lambda own: own ** (lam := stats.boxcox_normmax(own.dropna(), method="mle")) / lam))


def normal_scores(x):
    """Those of the ranks, where they lie between the knots."""
    shares = x.rank() / x.count()
    return pd.DataFrame(stats.norm.ppf(shares), x.index, x.columns).mask((shares - 0.5).abs() > 0.4, np.inf)


def bins(x):
    return sum(x >= quantile(x, share) for share in (0.25, 0.5, 0.75)).where(x.notna())


def indicated(x):
    return pd.concat([part for name in x for part in (x[name], x[name].isna())], axis=1)


def components(x):
    vectors = np.linalg.eigh(x.cov())[1][:, :-3:-1]
    return (x - x.mean()) @ (vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), [0, 1]]))


def regression(x):
    """Only "a" has gaps."""
    slopes = np.linalg.solve(x.cov().iloc[1:, 1:], x.cov().iloc[1:, 0])
    return x.assign(a=x["a"].fillna(x["a"].mean() + (x - x.mean()).iloc[:, 1:] @ slopes))


def median_of_ratios(x):
    log_factors = (np.log(x) - np.log(x).mean()).median(axis=1)
    return x.div(np.exp(log_factors - log_factors.mean()), axis=0)


def shifted(x):
    means = x.groupby(np.digitize(np.arange(ROWS), CUTS["evenly"])).transform("mean")
    return x - means + means.mean()


NOT_PRIVATE = {"is_private": False, "has_gaps": False}
EXAMPLES = {
    "most_missing": Example({"most_missing": 0.01}, lambda x: x.drop(columns="a")),
    "normalize-cpm": Example(
        {"normalize": "cpm"}, lambda x: x.div(x.sum(axis=1), axis=0) * 1e6, "refused", **NOT_PRIVATE
    ),
    "normalize-ratios": Example({"normalize": "median-of-ratios"}, median_of_ratios, "refused", **NOT_PRIVATE),
    "keep": Example({"keep": {"at_least": 10, "share": 0.5}}, lambda x: x.loc[:, x.median() >= 10], **NOT_PRIVATE),
    "winsorize": Example(
        {"winsorize": [0.1, 0.9]}, lambda x: x.clip(quantile(x, 0.1), quantile(x, 0.9), axis=1), "lossy"
    ),
    "transform-yeo-johnson": Example({"transform": "yeo-johnson", "scale": "standard"}, yeo_johnson),
    "transform-box-cox": Example({"transform": "box-cox", "scale": "standard"}, box_cox),
    "transform-log1p": Example({"transform": "log1p"}, np.log1p),
    "transform-quantile": Example({"transform": "quantile"}, normal_scores, is_private=False, tolerance=0.25),
    "harmonize": Example({"harmonize": {"method": "shift"}}, shifted, depends_on_centers=True, **NOT_PRIVATE),
    "top": Example({"top": 2}, lambda x: x.loc[:, x.var().rank() > 2], **NOT_PRIVATE),
    "scale-standard": Example({"scale": "standard"}, standard),
    "scale-robust": Example(
        {"scale": "robust"}, lambda x: (x - quantile(x, 0.5)) / (quantile(x, 0.75) - quantile(x, 0.25))
    ),
    "scale-range": Example({"scale": "range", "valid": [0, 1000]}, lambda x: x / 1000),
    "clip": Example({"clip": 1.5, "scale": "standard"}, lambda x: standard(x).clip(-1.5, 1.5), "lossy"),
    "bins": Example({"bins": 4}, bins, "refused"),
    "impute-median": Example({"impute": "median"}, lambda x: x.fillna(quantile(x, 0.5)[0]), "lossy"),
    "impute-mean": Example({"impute": "mean"}, lambda x: x.fillna(x.mean()), "lossy"),
    "impute-regression": Example({"impute": "regression"}, regression, "lossy", is_private=False, tolerance=0.1),
    "components": Example({"components": 2}, components, "refused", **NOT_PRIVATE),
    "encode-one-hot": Example({"encode": "one-hot"}, lambda x: pd.get_dummies(x["stage"])),
    "encode-ordinal": Example({"encode": "ordinal"}, lambda x: x - 1),
    "indicator": Example({"indicator": True}, indicated),
}
KEYS = [next(iter(step.model_fields)) for step in STEPS]
each_example = pytest.mark.parametrize("name", [name for name in EXAMPLES if name.partition("-")[0] in KEYS])


def patients(name):
    random = np.random.default_rng(5)
    logarithms = random.normal(0, 0.4, (ROWS, 1)) + random.normal([1, 2, 3, 4], 0.3, (ROWS, 4))
    table = pd.DataFrame(np.exp(logarithms).round(3), columns=NUMBERS)
    if "encode" in EXAMPLES[name].keys:
        table = pd.DataFrame({"stage": random.integers(1, 4, ROWS).astype(float)})
    if EXAMPLES[name].has_gaps:
        table.iloc[7::20, 0] = np.nan
    return table


def recipe(keys):
    if "encode" in keys:
        return {"columns": {"stage": {"kind": "category", "levels": [1, 2, 3], **keys}}}
    return {"groups": {"g": {"columns": NUMBERS, **AS_IT_IS, **keys}}}


@cache
def fitted(name, exact=True, split="evenly"):
    table, cuts = patients(name), CUTS[split]
    if split != "evenly":
        table = table.sort_values(table.columns[-1])
    centers = {f"c{number}": table[cuts[number] : cuts[number + 1]] for number in range(3)}
    return simulate(centers, recipe=recipe(EXAMPLES[name].keys), exact=exact, read={"accept": ["all"]})


def at_first_center(name):
    """Its parameters, its rows, and their features."""
    parameters, rows = fitted(name), patients(name)[: CUTS["evenly"][1]]
    parameters = parameters.at("c0") if EXAMPLES[name].depends_on_centers else parameters
    return parameters, rows, parameters.transform(rows)[parameters.feature_names]


@pytest.mark.parametrize("key", KEYS)
def test_every_step_has_an_example(key):
    assert any(name.partition("-")[0] == key and key in example.keys for name, example in EXAMPLES.items())


@each_example
def test_the_features_are_those_of_the_pooled_rows(name):
    example, (_, rows, features) = EXAMPLES[name], at_first_center(name)
    expected = np.array(example.expected(patients(name)), float)[: len(rows)]
    is_known = ~np.isinf(expected)
    assert features.shape == expected.shape and is_known.mean() > 0.5
    np.testing.assert_allclose(features.to_numpy()[is_known], expected[is_known], rtol=1e-6, atol=example.tolerance)


@each_example
def test_what_is_published_is_the_same_however_the_rows_are_split(name):
    one, other = (fitted(name, False, split) for split in CUTS)
    assert one.feature_names == fitted(name).feature_names
    assert (one == other) != EXAMPLES[name].depends_on_centers


@each_example
def test_an_export_gives_the_same_features(name, exported):  # noqa: F811
    parameters, rows, features = at_first_center(name)
    np.testing.assert_allclose(exported(parameters, rows), features, rtol=1e-8, atol=1e-8)


@each_example
def test_the_stored_file_gives_the_same_features(name, tmp_path):
    own, rows, features = at_first_center(name)
    for parameters in (fitted(name, False, "evenly"), own):
        parameters.save(tmp_path / "params.json")
        loaded = Parameters.load(tmp_path / "params.json")
        assert loaded == parameters
    pd.testing.assert_frame_equal(loaded.transform(rows)[own.feature_names], features, check_exact=True)


@each_example
def test_the_inverse_gives_values_with_the_same_features_or_is_refused(name):
    parameters, rows, features = at_first_center(name)
    if EXAMPLES[name].inverse == "refused":
        with pytest.raises(SecureFedYJError, match="cannot be turned back"):
            parameters.inverse_transform(features)
        return
    restored = parameters.inverse_transform(features)
    np.testing.assert_allclose(parameters.transform(restored)[list(features)], features, atol=1e-8)
    if EXAMPLES[name].inverse == "exact":
        np.testing.assert_allclose(restored.astype(float), rows[list(restored)], rtol=1e-8)


@each_example
@pytest.mark.filterwarnings("error::UserWarning")
def test_one_new_patient_gets_the_features_of_that_row_in_a_cohort(name):
    parameters, rows, features = at_first_center(name)
    for row in (0, 7):
        alone = parameters.transform(rows.iloc[row].to_dict())[list(features)]
        np.testing.assert_allclose(alone, features.iloc[[row]], rtol=1e-12, atol=1e-12)


@each_example
def test_with_privacy_a_step_has_a_private_form_or_is_refused_by_name_before_any_job(name):
    example, key = EXAMPLES[name], name.partition("-")[0]
    private = recipe({"scale": "standard"} | example.keys if key != "encode" else example.keys)
    private["privacy"] = {"epsilon": 4.0}
    if not example.is_private:
        with pytest.raises(SecureFedYJError, match=rf"\[privacy\]: `{key}`[^.]* has no private form") as refusal:
            Recipe.from_dict(private)
        assert str(refusal.value).count("no private form") == 1
        return
    table = patients(name)
    parameters = simulate([table[:120], table[120:]], recipe=private)
    assert parameters.privacy and parameters.transform(table)[parameters.feature_names].notna().any().all()
