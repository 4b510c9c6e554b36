import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from securefedyj import Parameters, SecureFedYJError, simulate
from tests import cases

RELEASED = Path(__file__).resolve().parents[1] / "release/d60ed46/parameters"
AS_THEY_ARE = {"accept": ["all"]}

# Files like this one are in users' hands: it must load, and mean the same, in every later release.
VERSION_1 = """{
 "format_version": 1,
 "version": "20260101T120000Z-0123456789ab",
 "columns": {
  "root": {"lambda": 0.5, "mean": 3.0, "std": 2.0, "status": "optimum", "pivot": 3.0, "shift": 0.5},
  "bounded": {"lambda": -1.0, "mean": 0.5, "std": 0.25, "status": "limit", "pivot": 1.0, "shift": 0.0},
  "unscaled": {"lambda": 2.0, "mean": null, "std": null, "status": "optimum", "pivot": null, "shift": null},
  "same": {"lambda": 1.0, "mean": 4.0, "std": 0.0, "status": "constant", "pivot": 4.0, "shift": 0.0},
  "none": {"lambda": 1.0, "mean": null, "std": null, "status": "empty", "pivot": null, "shift": null},
  "few": {"lambda": 1.0, "mean": null, "std": null, "status": "withheld", "pivot": null, "shift": null}
 }
}"""


def loaded(directory, text):
    (directory / "params.json").write_text(text)
    return Parameters.load(directory / "params.json")


@pytest.fixture
def parameters(tmp_path):
    return loaded(tmp_path, VERSION_1)


@pytest.fixture
def frame():
    columns = {
        "few": [7, 8, 9],
        "id": ["007", "008", None],
        "root": [15, -3, np.nan],
        "bounded": [0, 1, 3],
        "unscaled": [30, 1 - np.e, 0],
        "same": [4, np.nan, 4],
        "none": np.nan,
    }
    return pd.DataFrame(columns, pd.Index(["b", "a", "a"], name="patient")).rename_axis(columns="measure")


@pytest.fixture(scope="module")
def hard():
    table = pd.DataFrame({name: pd.Series(case["values"], dtype=float) for name, case in cases.load("hard").items()})
    return table, simulate([table[::2], table[1::2]], exact=True, read=AS_THEY_ARE)


def test_a_version_1_file_transforms_by_the_definition_and_keeps_all_else(parameters, frame):
    original = frame.copy()
    expected = frame.assign(
        root=(np.array([(16**0.5 - 1) / 0.5, -(4**1.5 - 1) / 1.5, np.nan]) - 3) / 2,
        bounded=(1 - 1 / (1 + frame["bounded"]) - 0.5) / 0.25,
        unscaled=[(31**2 - 1) / 2, -1, 0],
        same=[0, np.nan, 0],
    )
    pd.testing.assert_frame_equal(parameters.transform(frame), expected, rtol=1e-12)
    pd.testing.assert_frame_equal(frame, original)
    pd.testing.assert_frame_equal(parameters.inverse_transform(expected), frame, check_dtype=False, rtol=1e-12)
    assert parameters.version == json.loads(VERSION_1)["version"]


def test_names_match_whatever_their_case_and_keep_their_spelling(parameters, frame):
    found = parameters.transform(frame.rename(columns=str.upper))
    pd.testing.assert_frame_equal(found, parameters.transform(frame).rename(columns=str.upper))


def test_a_table_with_no_rows_transforms(parameters, frame):
    pd.testing.assert_frame_equal(parameters.transform(frame[:0]), parameters.transform(frame)[:0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.drop(columns="root"), '"root" is missing'),
        (lambda frame: frame.assign(root="high"), '"root" holds text'),
        (lambda frame: frame.assign(root=np.inf), '"root": a value is infinite'),
        (lambda frame: frame.to_numpy(), "Expected a pandas DataFrame"),
    ],
)
def test_a_fitted_column_that_cannot_be_transformed_is_named(parameters, frame, change, message):
    with pytest.raises(SecureFedYJError, match=message):
        parameters.transform(change(frame))


def test_to_frame_has_a_row_per_column(parameters):
    stored = pd.DataFrame(json.loads(VERSION_1)["columns"]).T[["lambda", "mean", "std", "status"]]
    expected = stored.astype({"lambda": float, "mean": float, "std": float, "status": str}).rename_axis("column")
    pd.testing.assert_frame_equal(parameters.to_frame(), expected)


def test_a_saved_file_is_strict_json_and_loses_nothing(hard, tmp_path):
    _, parameters = hard
    parameters.save(tmp_path / "params.json")
    document = json.loads((tmp_path / "params.json").read_text(), parse_constant=pytest.fail)
    for name, case in cases.load("hard").items():
        cases.assert_agrees(document["columns"][name], case, name)
    assert Parameters.load(tmp_path / "params.json") == parameters


@pytest.mark.parametrize("name", ["version_1", "version_2"])
def test_an_older_file_is_an_exact_fit_that_keeps_its_bytes_and_its_features(name, tmp_path):
    released = RELEASED / f"{name}.json"
    parameters = Parameters.load(released)
    found = parameters.transform(pd.read_csv(RELEASED / "rows.csv"))
    pd.testing.assert_frame_equal(found, pd.read_csv(RELEASED / f"{name}.csv"), check_dtype=False, rtol=1e-12)
    pickle.loads(pickle.dumps(parameters)).save(tmp_path / "same.json")
    assert (tmp_path / "same.json").read_bytes() == released.read_bytes()

    parameters.version = "20260101T120000Z-0123456789ab"
    parameters.save(tmp_path / "changed.json")
    document = json.loads((tmp_path / "changed.json").read_text())
    assert (document["format_version"], document["exact"]) == (3, True)
    assert Parameters.load(tmp_path / "changed.json") == parameters


def test_a_new_file_says_that_it_is_rounded_and_to_which_steps(tmp_path):
    simulate([pd.DataFrame({"x": range(start, 90, 3)}) for start in range(3)]).save(tmp_path / "params.json")
    document = json.loads((tmp_path / "params.json").read_text())
    assert (document["format_version"], document["exact"]) == (3, False)
    assert document["columns"]["x"].items() >= {"count_log4": 3, "spread_log2": -1}.items()


def test_a_pickle_names_no_inner_class(parameters):
    stored = pickle.dumps(parameters)
    assert b"securefedyj_core" not in stored and b"infra" not in stored
    assert (pickle.loads(stored), pickle.loads(stored).version) == (parameters, parameters.version)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 4, "more": 0', "Upgrade"),
        ('"std": 2.0', '"std": NaN', "root.std"),
        ('"std": 2.0', '"std": 0', "std must be 0 for a constant"),
        ('"std": 2.0', '"std": null', "must all be given"),
        ('"lambda": 0.5', '"lambda": "0.5"', "root.lambda"),
        ('"limit"', '"withheld"', "lambda must be 1"),
        ('"limit"', '"best"', "bounded.status"),
        ("\n}", "", "Invalid JSON"),
    ],
)
def test_a_faulty_file_is_refused_by_name(tmp_path, old, new, message):
    with pytest.raises(SecureFedYJError, match=f"params.json is not valid: .*{message}"):
        loaded(tmp_path, VERSION_1.replace(old, new))


def test_an_absent_file_is_refused_by_name(tmp_path):
    with pytest.raises(SecureFedYJError, match="nowhere"):
        Parameters.load(tmp_path / "nowhere")


def test_the_inverse_returns_the_hard_cases_as_far_as_float64_allows(hard):
    """Where the transform is flat, many inputs share one z. Any of them will do, and nothing else."""
    table, parameters = hard
    with warnings.catch_warnings(action="error"):
        z = parameters.transform(table)
        with pytest.warns(UserWarning, match='^column "mostly_zero": .*inverse'):
            back = parameters.inverse_transform(z)
        assert parameters.transform(back).to_numpy() == pytest.approx(z.to_numpy(), abs=1e-9, nan_ok=True)
    for name in table:
        steep = (z[name] - z[name].min() > 1e-4) & (z[name].max() - z[name] > 1e-4)
        assert list(back[name][steep]) == pytest.approx(
            list(table[name][steep]), rel=1e-9, abs=1e-13 * table[name].std()
        )


def test_a_value_outside_the_image_is_named_and_becomes_missing(parameters, frame):
    with pytest.warns(UserWarning, match='^column "bounded": .*outside the transform') as caught:
        back = parameters.inverse_transform(frame.assign(bounded=[1, 2.1, np.nan]))
    assert list(back["bounded"]) == pytest.approx([3, np.nan, np.nan], nan_ok=True)
    assert [warning.filename for warning in caught] == [__file__]


def test_a_value_far_outside_the_fitted_data_is_named_and_can_be_clipped():
    ecoli = cases.real_table("uci/ecoli.csv")
    parameters = simulate([ecoli[:100], ecoli[100:]], columns=["mcg", "chg"], exact=True, read=AS_THEY_ARE)
    with warnings.catch_warnings(action="error"):
        parameters.transform(ecoli)
    with pytest.warns(UserWarning, match=r'^column "chg": .*\|z\| > 100.*clip') as caught:
        assert parameters.transform(ecoli.assign(chg=0))["chg"].max() < -1e80
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.warns(UserWarning, match="clipped to ±10"):
        assert set(parameters.transform(ecoli.assign(chg=0), clip=10)["chg"]) == {-10}


def test_clip_bounds_only_what_is_in_units_of_z(parameters, frame):
    expected = parameters.transform(frame)
    expected[["root", "bounded"]] = expected[["root", "bounded"]].clip(-1, 1)
    pd.testing.assert_frame_equal(parameters.transform(frame, clip=1), expected)
    with pytest.raises(SecureFedYJError, match="positive"):
        parameters.transform(frame, clip=-1)


def test_to_sklearn_handles_every_status(tmp_path, frame):
    document = json.loads(VERSION_1)
    del document["columns"]["unscaled"]
    parameters, fitted = loaded(tmp_path, json.dumps(document)), list(document["columns"])
    assert np.array_equal(parameters.to_sklearn().transform(frame[fitted]), parameters.transform(frame)[fitted], True)
