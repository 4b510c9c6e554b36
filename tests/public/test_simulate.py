import subprocess
import sys
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from securefedyj import ExpYJ, SecureFedYJError, simulate
from tests import cases

SAMPLE = 30  # by default, one real column in so many


def reference_columns(sample):
    """Each column's values, and the case that says what to expect."""
    columns = {f"hard {name}": (case["values"], case) for name, case in cases.load("hard").items()}
    columns |= {f"published {case['name']}": (case["values"], case) for case in cases.load("published")}
    real = []
    for name, expected in cases.load("real").items():
        table = cases.real_table(name)
        real += [(f"real {name} {column}", (table[column], case)) for column, case in expected.items()]
    return columns | dict(real[::sample])


def assert_meets_the_cases(columns, centers, how):
    frames = cases.split_frames({name: values for name, (values, _) in columns.items()}, centers, how)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*the fit")  # a center that holds only the extremes does look unlike it
        parameters = simulate(frames, columns=list(columns), exact=True, read={"accept": ["all"]})
    rows = parameters.to_frame()
    features = parameters.transform(pd.DataFrame({name: pd.Series(v, dtype=float) for name, (v, _) in columns.items()}))
    for name, (values, case) in columns.items():
        if "digits" in case:
            cases.assert_meets_published(rows.loc[name, "lambda"], case)
        else:
            cases.assert_agrees(rows.loc[name], case, name)
        if "standardized" in case:
            cases.assert_close(features[name][: len(values)], case["standardized"], name)


@pytest.mark.parametrize(
    ("centers", "how"),
    [
        (2, "lopsided"),
        pytest.param(3, "sorted", marks=pytest.mark.server),
        pytest.param(4, "random", marks=pytest.mark.server),
    ],
)
def test_agrees_with_a_sample_of_the_reference_columns(centers, how):
    assert_meets_the_cases(reference_columns(SAMPLE), centers, how)


@pytest.mark.slow
@pytest.mark.parametrize("how", cases.SPLITS)
@pytest.mark.parametrize("centers", [2, 3, 10])
def test_agrees_with_every_reference_column(centers, how):
    assert_meets_the_cases(reference_columns(1), centers, how)


@pytest.mark.slow
def test_agrees_with_the_hard_cases_over_twenty_centers():
    assert_meets_the_cases({name: (case["values"], case) for name, case in cases.load("hard").items()}, 20, "sorted")


def test_agrees_with_the_reference_on_the_four_hospitals():
    parameters = simulate(cases.heart_frames(), exclude="num", exact=True, read={"accept": ["chol"]})
    rows, expected = parameters.to_frame(), cases.load("real")["heart"]
    assert list(rows.index) == [name for name in expected if name != "num"]
    for name, found in rows.iterrows():
        cases.assert_agrees(found, expected[name], name)


@pytest.fixture
def centers():
    return {
        "bern": pd.DataFrame({"Age": [50, 61, 38], "chol": [200.0, 340.0, 180.0], "ward": list("abc")}),
        "graz": pd.DataFrame({"ward": list("de"), "CHOL ": [None, None], " age": pd.array([77, None], "Int64")}),
        "lyon": pd.DataFrame({"chol": [Decimal("215.5"), None], "age": np.float32([45, 59]), "ward": list("fg")}),
        "oslo": pd.DataFrame(columns=["age", "chol", "ward"]).astype({"ward": str}),
    }


def test_columns_match_by_name_whatever_their_case_spaces_order_or_numeric_type(centers):
    del centers["oslo"]["ward"]
    rows = simulate(centers, exact=True).to_frame()
    pooled = ExpYJ().fit([[50, 200], [61, 340], [38, 180], [77, np.nan], [45, 215.5], [59, np.nan]])
    assert list(rows.index) == ["Age", "chol"]
    assert list(rows["lambda"]) == pytest.approx(pooled.lambdas_, abs=2e-9)


def test_chosen_columns_are_fitted_without_scaling_on_request(centers):
    parameters = simulate(centers, columns=["AGE"], standardize=False, exact=True)
    ((lam, mean, std, _),) = parameters.to_frame().to_numpy()
    assert np.isnan([mean, std]).all()
    expected = centers["bern"].assign(Age=((1 + centers["bern"]["Age"]) ** lam - 1) / lam)
    pd.testing.assert_frame_equal(parameters.transform(centers["bern"]), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.drop(columns="chol"), 'lyon: column "chol" is missing, but is numeric at bern'),
        (lambda frame: frame.assign(chol="4711 mg"), 'lyon: column "chol" holds text, but is numeric at bern'),
        (lambda frame: frame.iloc[[0, 0, 0]].assign(chol=["4711", "3", "x"]), 'lyon: column "chol" holds text among'),
        (lambda frame: frame.assign(chol=4711e18), 'lyon: column "chol" holds a value beyond max_abs'),
        (lambda frame: frame.assign(chol=[4711, np.inf]), 'lyon: column "chol" holds an infinite value'),
        (lambda frame: pd.concat([frame, frame["age"]], axis=1), 'lyon: two columns are named "age"'),
        (lambda frame: frame.to_numpy(), "lyon: Expected a pandas DataFrame"),
    ],
)
def test_a_faulty_column_is_refused_by_center_and_name_with_none_of_its_data(centers, change, message):
    with pytest.raises(SecureFedYJError, match=f"^{message}") as refusal:
        simulate(centers | {"lyon": change(centers["lyon"])}, exclude=["ward"], exact=True)
    assert "471" not in str(refusal.value)


@pytest.mark.parametrize("option", ["columns", "exclude"])
def test_a_misspelt_name_is_refused(centers, option):
    with pytest.raises(SecureFedYJError, match=f'"cohl", which `{option}` names'):
        simulate(centers, **{option: ["cohl"]})


@pytest.mark.parametrize(
    ("arrange", "message"),
    [
        (lambda frame: frame, "list or dict"),
        (lambda frame: [frame], "pooled fit"),
        (lambda frame: [frame] * 101, "at most 100"),
        (lambda frame: {1: frame, "1": frame}, "same name"),
        (lambda frame: {"coordinator": frame, "b": frame}, "cannot be named"),
        (lambda frame: [frame[["ward"]]] * 2, "no numeric column"),
    ],
)
def test_what_is_no_federation_is_refused(centers, arrange, message):
    with pytest.raises(SecureFedYJError, match=message):
        simulate(arrange(centers["bern"]))


def test_the_python_api_does_not_import_prefect():
    code = "import sys, securefedyj as s; s.simulate, s.Parameters, s.ExpYJ; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "securefedyj_core.statistics.fit" in modules
    assert "prefect" not in modules
