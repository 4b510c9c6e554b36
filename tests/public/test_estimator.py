import pickle
import pickletools
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer
from sklearn.utils import estimator_checks

from securefedyj import ExpYJ, SecureFedYJError, expyj, simulate
from securefedyj.estimator import fitted_estimator
from securefedyj_core.summaries.power.parameters import ColumnParameters, Status
from tests import cases


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"a": rng.lognormal(size=90), "b": rng.normal(size=90), "c": -rng.gamma(2, size=90)})


@pytest.fixture(scope="module")
def parameters(table):
    return simulate([table[:30], table[30:60], table[60:]], exact=True)


def found(estimator, index):
    arrays = estimator.statuses_, estimator.lambdas_, estimator.means_, estimator.stds_
    return dict(zip(["status", "lambda", "mean", "std"], (array[index] for array in arrays), strict=True))


@estimator_checks.parametrize_with_checks([ExpYJ()])
def test_passes_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
    ],
)
def test_passes_the_checks_on_names_and_output(check):
    getattr(estimator_checks, check)("ExpYJ", ExpYJ())


def test_agrees_with_the_hard_cases():
    for name, case in cases.load("hard").items():
        x, estimator = np.array(case["values"], float)[:, None], ExpYJ()
        z = estimator.fit_transform(x)[:, 0]
        cases.assert_agrees(found(estimator, 0), case, name)
        cases.assert_close(z, case["standardized"], name)


def test_agrees_with_the_real_tables():
    for name, columns in cases.load("real").items():
        estimator = ExpYJ().fit(cases.real_table(name)[list(columns)])
        for index, (column, expected) in enumerate(columns.items()):
            cases.assert_agrees(found(estimator, index), expected, f"{name}: {column}")


def test_agrees_with_the_published_values():
    for case in cases.load("published"):
        cases.assert_meets_published(expyj(case["values"]), case)


@pytest.mark.parametrize("standardize", [True, False])
def test_replaces_power_transformer_on_tame_data(table, standardize):
    ours, theirs = (kind("yeo-johnson", standardize=standardize).fit(table) for kind in (ExpYJ, PowerTransformer))
    assert ours.lambdas_ == pytest.approx(theirs.lambdas_, abs=1e-6)
    assert ours.transform(table) == pytest.approx(theirs.transform(table), abs=1e-5)
    assert ours.inverse_transform(ours.transform(table)) == pytest.approx(table.to_numpy(), rel=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"method": "boxcox"}, "method must be"), ({"clip": 0}, "positive"), ({"standardize": "no"}, "True or")],
)
def test_a_wrong_option_is_refused(table, options, message):
    with pytest.raises(ValueError, match=message):
        ExpYJ(**options).fit(table)


@pytest.mark.parametrize("standardize", [True, False])
def test_box_cox_replaces_power_transformer_on_tame_data(table, standardize):
    x = table.abs()
    ours, theirs = (kind("box-cox", standardize=standardize).fit(x) for kind in (ExpYJ, PowerTransformer))
    assert ours.lambdas_ == pytest.approx(theirs.lambdas_, abs=1e-6)
    assert pickle.loads(pickle.dumps(ours)).transform(x) == pytest.approx(theirs.transform(x), abs=1e-5)
    assert ours.inverse_transform(ours.transform(x)) == pytest.approx(x.to_numpy(), rel=1e-12)


def test_box_cox_refuses_by_column_what_it_cannot_take(table):
    with pytest.raises(ValueError, match=r'"b".*strictly positive'):
        ExpYJ("box-cox").fit(table)
    with pytest.raises(ValueError, match=r'"b", "c".*strictly positive'):
        ExpYJ("box-cox").fit(table.abs()).transform(table)
    with pytest.raises(ValueError, match=r'"c".*all nan'):
        ExpYJ("box-cox").fit(table.abs().assign(c=np.nan))


@pytest.mark.parametrize("method", ["yeo-johnson", "box-cox"])
@pytest.mark.parametrize(("is_fitted", "standardize"), [(False, False), (True, False), (True, True)])
def test_lambdas_set_by_hand_work_as_in_power_transformer(table, method, is_fitted, standardize):
    x = table.abs().to_numpy()
    ours, theirs = (kind(method, standardize=standardize) for kind in (ExpYJ, PowerTransformer))
    for estimator in (ours, theirs):
        if is_fitted:
            estimator.fit(x)
        estimator.lambdas_ = [0, 1, -0.5]
    assert ours.transform(x) == pytest.approx(theirs.transform(x), rel=1e-5, abs=1e-5)
    assert ours.inverse_transform(ours.transform(x)) == pytest.approx(x)


@pytest.mark.parametrize(
    ("standardize", "lambdas", "message"),
    [(True, [1, 1], "no mean or std"), (False, [1], "expecting 1 features"), (False, [1, np.nan], "finite")],
)
def test_lambdas_set_by_hand_that_cannot_work_are_refused(standardize, lambdas, message):
    estimator = ExpYJ(standardize=standardize)
    estimator.lambdas_ = lambdas
    with pytest.raises(ValueError, match=message):
        estimator.transform([[1, 2]])


TEMPERATURES = pd.DataFrame({"temperature": [36.5, 36.8, 36.6, 37.0, 36.7, 39.4, 36.9, 38.2, 36.6]})
SATURATIONS = pd.DataFrame({"spo2": [99, 98, 100, 97, 99, 100, 88, 96, 99, 98]}, dtype=np.float32)


@pytest.mark.parametrize("method", ["yeo-johnson", "box-cox"])
def test_an_unscaled_column_that_collapses_is_named_both_ways(method):
    estimator = ExpYJ(method, standardize=False).fit(TEMPERATURES)
    with pytest.warns(UserWarning, match=r'"temperature".*come out equal.*standardize=True'):
        y = estimator.transform(TEMPERATURES)
    with pytest.warns(UserWarning, match=r'"temperature".*inverse to be right.*standardize=True'):
        estimator.inverse_transform(y)


def test_an_unscaled_column_that_overflows_float32_is_named():
    with pytest.warns(UserWarning, match=r'"spo2".*too large for float32.*standardize=True, or pass float64'):
        ExpYJ(standardize=False).fit_transform(SATURATIONS)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("column", [TEMPERATURES, SATURATIONS])
def test_the_advised_fix_keeps_the_values_apart_and_finite(column):
    estimator = ExpYJ().fit(column)
    assert estimator.inverse_transform(estimator.transform(column)) == pytest.approx(column.to_numpy(), rel=1e-5)


def test_a_standardised_value_that_has_rounded_onto_the_asymptote_warns_in_the_inverse():
    estimator = ExpYJ().fit(TEMPERATURES)
    z = estimator.transform(pd.DataFrame({"temperature": [98.6]}))
    with pytest.warns(UserWarning, match=r'"temperature".*inverse'):
        estimator.inverse_transform(z)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.server
def test_every_real_column_comes_back_from_an_unscaled_transform_or_warns(dtype):
    quiet = 0
    for name, columns in cases.load("real").items():
        table = cases.real_table(name)
        for column in list(columns)[:40]:
            x = table[[column]].dropna().to_numpy(dtype)
            estimator = ExpYJ(standardize=False).fit(x)
            with warnings.catch_warnings(record=True, action="always") as caught:
                y = estimator.transform(x)
            if not caught:
                quiet += 1
                assert np.abs(estimator.inverse_transform(y) - x).max() <= 2e-3 * np.ptp(x), (name, column)
    assert quiet > 100


def test_a_refused_fit_leaves_it_unfitted():
    estimator = ExpYJ()
    with pytest.raises(SecureFedYJError, match=r'"x1".*beyond'):
        estimator.fit([[1, 1e61], [2, 3]])
    with pytest.raises(NotFittedError):
        estimator.transform([[1, 2]])


def test_float32_is_computed_in_float64_and_returned_as_float32(table):
    narrow = table.to_numpy(np.float32)
    z = ExpYJ().fit_transform(narrow)
    assert z.dtype == np.float32
    assert np.array_equal(z, ExpYJ().fit_transform(narrow.astype(float)).astype(np.float32))


def test_only_transform_without_copy_writes_to_its_input(table):
    x = table.to_numpy(copy=True)
    expected, estimator = ExpYJ().fit_transform(x), ExpYJ(copy=False).fit(x)
    assert np.array_equal(x, table)
    assert estimator.transform(x) is x
    assert np.array_equal(x, expected)


def test_a_far_value_is_named_and_clipped(table):
    with pytest.warns(UserWarning, match='column "b".*clipped'):
        assert ExpYJ(clip=5).fit(table).transform(table.assign(b=1e9))[:, 1].max() == 5


def test_the_inverse_refuses_another_number_of_columns(table):
    with pytest.raises(ValueError, match="has 2 features"):
        ExpYJ().fit(table).inverse_transform(np.zeros((1, 2)))


def test_a_tall_column_is_fitted_and_transformed_without_a_copy_of_it():
    x = np.random.default_rng(0).normal(size=(5_000_000, 1))
    tracemalloc.start()
    try:
        ExpYJ(copy=False).fit_transform(x)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < x.nbytes / 2
    assert (x.mean(), x.std()) == pytest.approx((0, 1), abs=1e-9)


def test_a_pickle_names_only_the_public_class(table, parameters):
    for estimator in (ExpYJ().fit(table), parameters.to_sklearn()):
        stored = pickle.dumps(estimator)
        assert {text for _, text, _ in pickletools.genops(stored) if "securefedyj" in str(text)} == {"securefedyj"}
        assert np.array_equal(pickle.loads(stored).transform(table), estimator.transform(table))


def test_expyj_takes_one_column_in_any_shape(table):
    assert expyj(table["a"]) == expyj(table[["a"]]) == expyj([*table["a"], np.nan]) == ExpYJ().fit(table).lambdas_[0]
    assert expyj([]) == expyj([4, 4]) == 1
    with pytest.raises(SecureFedYJError, match="one column"):
        expyj(table)


def test_the_federated_transformer_gives_the_federated_features(table, parameters):
    estimator = parameters.to_sklearn().set_output(transform="pandas")
    assert list(estimator.lambdas_) == list(parameters.to_frame()["lambda"])
    pd.testing.assert_frame_equal(estimator.transform(table), parameters.transform(table), check_exact=True)


def test_a_federated_transformer_takes_its_markers_as_missing():
    estimator = fitted_estimator(dict.fromkeys("ab", ColumnParameters(Status.OPTIMUM, 1.0)), {"b": [0.0]})
    raw = pd.DataFrame({"a": [0.0, 5], "b": [0.0, 5]})
    assert np.array_equal(pickle.loads(pickle.dumps(estimator)).transform(raw), [[0, np.nan], [5, 5]], equal_nan=True)
    assert raw.notna().all(axis=None)


def test_no_pipeline_replaces_the_federated_parameters(table, parameters):
    estimator, local = parameters.to_sklearn(), table[:20].assign(site="zurich")
    pipeline = make_pipeline(make_column_transformer((estimator, list(table))), Ridge())
    for fitted in cross_validate(pipeline, local, np.arange(20), cv=2, return_estimator=True)["estimator"]:
        assert list(fitted[0].named_transformers_["expyj"].lambdas_) == list(parameters.to_frame()["lambda"])
    assert np.array_equal(clone(estimator).fit_transform(table[:20]), parameters.transform(table[:20]))
    assert not hasattr(clone(ExpYJ().fit(table)), "lambdas_")


def test_the_federated_transformer_refuses_other_columns_and_other_scaling(table, parameters):
    with pytest.raises(ValueError, match="same order"):
        parameters.to_sklearn().transform(table[["b", "a", "c"]])
    with pytest.raises(ValueError, match="missing:\n- c"):
        parameters.to_sklearn().fit(table[["a", "b"]])
    with pytest.raises(ValueError, match="run the fit again"):
        parameters.to_sklearn().set_params(standardize=False).transform(table)
