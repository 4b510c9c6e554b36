"""`components` and impute = "regression", against scikit-learn on the pooled rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression

from securefedyj import Parameters, SecureFedYJError, simulate
from tests.shared import shared

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

GENES = [f"g{number}" for number in (3, 1, 4, 0, 5, 2)]


def patients(rows=300, gaps=0.0, seed=0):
    random = np.random.default_rng(seed)
    mixing = np.random.default_rng(1).normal(size=(2, 6))
    table = pd.DataFrame(np.exp(0.4 * (random.normal(size=(rows, 2)) @ mixing + random.normal(3, 0.5, (rows, 6)))))
    table = table.set_axis(GENES, axis=1).mask(random.random(table.shape) < gaps)
    return table.assign(age=random.normal(60, 10, rows).round(), patient=[f"p{seed}-{row}" for row in range(rows)])


def fit(table, exact=True, recipe=None, **keys):
    recipe = {"groups": {"genes": {"match": "g?", **keys}}, **(recipe or {})}
    return simulate([table[start::3] for start in range(3)], recipe=recipe, exact=exact)


def assert_are_components(parameters, inputs, table, training=slice(None)):
    features = parameters.transform(table).filter(like="genes_pc")
    expected = PCA(features.shape[1], svd_solver="full").fit(inputs[training]).transform(inputs)
    np.testing.assert_allclose(features, expected, atol=1e-5)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"transform": "log1p", "scale": "none"},
        {"transform": "none", "scale": "robust", "clip": 1.5, "impute": "median"},
        {"winsorize": [0.05, 0.95], "impute": 0.5},
        {"impute": "regression", "clip": 2.0},
    ],
)
def test_the_components_are_those_of_the_features_that_go_in(keys):
    table = patients(gaps=0.1 * ("impute" in keys))
    inputs = fit(table, **keys).transform(table)[GENES]
    assert_are_components(fit(table, components=3, **keys), inputs, table)


def test_columns_with_their_own_keys_go_in_and_a_dropped_or_exempt_one_does_not():
    table = patients(gaps=0.05).assign(g3=np.nan, g2=7.0)
    columns = {"g1": {"transform": "log1p", "impute": "mean"}, "g0": {"scale": "none", "optional": True}}
    inputs = fit(table, recipe={"columns": columns}, impute="median").transform(table)[GENES[1:]]
    parameters = fit(table, recipe={"columns": columns}, impute="median", components=2)
    assert parameters.feature_names == ["genes_pc1", "genes_pc2", "age"]
    assert_are_components(parameters, inputs, table)


def test_each_fold_has_its_own_and_a_stored_fit_serves_one_patient(tmp_path):
    table, split = patients(), {"split": {"by": "patient", "folds": 2, "test": 0.2}}
    fit(table, recipe=split, components=2, transform="none", scale="none").save(tmp_path / "params.json")
    parameters = Parameters.load(tmp_path / "params.json")
    places = parameters.split(table)
    assert_are_components(parameters, table[GENES], table, places >= 0)
    assert_are_components(parameters.fold(0), table[GENES], table, places == 1)
    one = parameters.transform(table[7:8][table.columns[::-1]])[parameters.feature_names]
    pd.testing.assert_frame_equal(one, parameters.transform(table)[7:8][parameters.feature_names])


def test_rounded_components_stay_close_to_the_exact_ones():
    table = patients(1000)
    exact, rounded = (fit(table, exact, components=2).transform(table).filter(like="pc") for exact in (True, False))
    assert (((rounded - exact) ** 2).mean() ** 0.5 < 0.03 * exact.std()).all()


@pytest.mark.parametrize(
    ("table", "keys", "words"),
    [
        (patients(), {"components": 7}, "more components than it has columns"),
        (patients().assign(g1=np.nan), {"components": 6}, "more components than it has columns"),
        (patients(), {"components": 3, "top": 2}, "more components than it has columns"),
        (patients(gaps=0.01), {"components": 2}, "takes no gaps"),
        (patients(), {"components": 501}, "from 1 to 500"),
        (patients(), {"match": "g1", "impute": "regression"}, "predicts a column from others"),
        (pd.DataFrame(np.ones((3, 501))).add_prefix("g"), {"match": "g*", "components": 2}, "Set `top`"),
        (pd.DataFrame(np.ones((3, 501))).add_prefix("g"), {"match": "g*", "impute": "regression"}, "Set `top`"),
    ],
)
def test_what_cannot_be_done_is_refused(table, keys, words):
    with pytest.raises(SecureFedYJError, match=words):
        fit(table, **keys)


def test_a_new_patient_with_a_gap_is_refused_by_column_and_no_feature_is_turned_back():
    parameters = fit(patients(), components=2)
    with pytest.raises(SecureFedYJError, match='"g4": a value is missing'):
        parameters.transform(patients(1).assign(g4=np.nan))
    with pytest.raises(SecureFedYJError, match="cannot be turned back"):
        parameters.inverse_transform(parameters.transform(patients(1)))


def test_regression_fitted_on_complete_rows_is_least_squares_for_any_pattern_of_gaps():
    table, new = patients(), patients(40, gaps=0.4, seed=1)
    new.loc[0, GENES] = np.nan
    filled = fit(table, impute="regression", transform="none", scale="none").transform(new)[GENES]
    for (_, row), (_, found) in zip(new[GENES].iterrows(), filled.iterrows(), strict=True):
        seen, expected = list(row.dropna().index), table[GENES].mean()
        if seen:
            expected = LinearRegression().fit(table[seen].to_numpy(), table[GENES]).predict([row.dropna()])[0]
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_filled_value_keeps_to_clip():
    new = patients(200, gaps=0.3, seed=1)
    filled = fit(patients(), impute="regression", clip=0.5).transform(new)[GENES].to_numpy()
    assert np.abs(filled[new[GENES].isna()]).max() == 0.5


def test_regression_halves_the_squared_error_of_the_mean_on_abide_with_a_fifth_hidden():
    truth = pd.concat(map(pd.read_csv, sorted(shared("data/abide").glob("*.csv"))), ignore_index=True)
    truth = truth.filter(regex="^lh_.*thickness")
    is_hidden = np.random.default_rng(0).random(truth.shape) < 0.2
    table = truth.mask(is_hidden)
    filled = fit(table, exact=False, match="lh_*", impute="regression", transform="none", scale="none").transform(table)
    assert np.sqrt(np.mean(((filled - truth) / truth.std()).to_numpy()[is_hidden] ** 2)) < 0.6


def test_the_components_of_tcga_counts_after_selection_are_those_of_scikit_learn():
    table = pd.read_csv(shared("data/tcga/kirc_mirna_counts.csv.gz"))
    counts = table.filter(like="hsa-")
    cpm = 1e6 * counts.div(counts.sum(axis=1), axis=0)
    logarithms = np.log1p(cpm.loc[:, (cpm >= 1).mean() >= 0.5])
    selected = logarithms[logarithms.var().nlargest(60).index]
    keys = {"normalize": "cpm", "keep": {"at_least": 1, "share": 0.5}, "transform": "log1p", "top": 60}
    assert_are_components(fit(table, match="hsa-*", scale="none", components=20, **keys), selected, table)
