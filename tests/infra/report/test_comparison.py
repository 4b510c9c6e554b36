"""A center learns that its data are off, and is left in peace when they are not."""

import pickle
from functools import cache
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer

import securefedyj
from securefedyj.infra.data.in_frames import open_for
from securefedyj.infra.data.writing import WriteOptions, write_features
from securefedyj.parameters import fitted_recipe
from tests.core.privacy.seeding import seed_noise
from tests.shared import shared

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

HOSPITALS = ("cleveland", "budapest", "zurich", "long_beach")
RECIPE = {
    "columns": {
        "chol": {"valid": [50, 700], "winsorize": [0.02, 0.98], "impute": "median"},
        "smoker": {"kind": "flag"},
        "ward": {"kind": "category", "levels": ["icu", "surgery"]},
    }
}


def patients(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "chol": rng.lognormal(np.log(230), 0.2, rows).round(),
            "weight": rng.lognormal(np.log(75), 0.18, rows).round(1),
            "temp": rng.normal(37, 0.5, rows).round(1),
            "smoker": rng.integers(0, 2, rows),
            "ward": rng.choice(["icu", "surgery"], rows),
        }
    )


def accepted(centers, **terms):
    """The parameters, whatever the values are."""
    return securefedyj.simulate(centers, read={"accept": ["all"]}, **terms)


@cache
def sound_fit():
    return securefedyj.simulate([patients(seed=1), patients(seed=2)], recipe=RECIPE)


def causes(parameters, table):
    return parameters.check(table)["cause"].to_dict()


def heart():
    return {name: pd.read_csv(shared(f"data/heart/{name}.csv"), na_values="?") for name in HOSPITALS}


def test_only_the_hospital_with_cholesterol_in_mmol_is_told_the_factor():
    tables = {name: table.assign(chol=table["chol"].replace(0, np.nan)) for name, table in heart().items()}
    tables["cleveland"]["chol"] /= 38.67
    parameters = accepted(tables, columns=["age", "chol", "thalach"])
    factors = {name: parameters.check(table)["factor"].to_dict() for name, table in tables.items()}
    assert factors == {name: {} for name in HOSPITALS} | {"cleveland": {"chol": 38.67}}


@pytest.mark.parametrize("standardize", [True, False])
def test_of_the_heart_hospitals_only_the_undeclared_zeros_raise_an_alarm(standardize):
    parameters = accepted(heart(), exclude=["num"], standardize=standardize, exact=True)
    assert [causes(parameters, table) for table in heart().values()] == [{}, {}, {"chol": "marker"}, {"chol": "marker"}]


@pytest.mark.parametrize(
    "keys",
    [
        {"scale": "robust"},
        {"scale": "range", "winsorize": [0.02, 0.98]},
        {"scale": "none", "impute": "median"},
        {"transform": "log1p"},
        {"transform": "box-cox"},
        {"transform": "none", "clip": 2},
    ],
    ids=str,
)
def test_a_wrong_unit_shows_under_every_scaler(keys):
    centers = [patients(seed=seed)[["chol"]] for seed in range(3)]
    centers[2] = centers[2] / 38.67
    parameters = accepted(centers, recipe={"numbers": keys})
    assert parameters.check(centers[2])["factor"].to_dict() == {"chol": 38.67}
    assert parameters.check(centers[0]).empty


def test_pounds_and_fahrenheit_show_though_they_are_part_of_the_fit():
    centers = [patients(seed=seed)[["weight", "temp"]] for seed in range(4)]
    centers[3] = centers[3] * [2.205, 1.8] + [0, 32]
    parameters = accepted(centers)
    assert causes(parameters, centers[3]) == {"weight": "unit", "temp": "temperature"}
    assert all(parameters.check(table).empty for table in centers[:3])


@pytest.mark.parametrize(
    ("column", "change", "cause"),
    [
        ("chol", lambda cells: cells / 38.67, "invalid unit"),
        ("chol", lambda cells: cells * 0, "invalid marker"),
        ("chol", lambda cells: -cells, "invalid"),
        ("weight", lambda cells: cells * 1000, "unit"),
        ("weight", lambda cells: cells.mask(cells.index < 9, 999), "marker"),
        ("weight", lambda cells: cells.mask(cells.index < 9, -1), "marker"),
        ("weight", lambda cells: cells.mask(cells.index < 40, cells * 1000), "wide"),
        ("weight", lambda cells: 75 + cells / 1000, "narrow"),
        ("temp", lambda cells: cells + 5, "shifted"),
        ("smoker", lambda cells: cells + 1, "flag"),
        ("ward", lambda cells: cells.replace("icu", "intensive"), "unlisted"),
    ],
)
def test_a_new_table_is_told_the_likely_cause(column, change, cause):
    table = patients()
    table[column] = change(table[column])
    assert causes(sound_fit(), table) == {column: cause}


def test_a_column_that_was_constant_in_the_fit_is_named_when_it_varies():
    parameters = securefedyj.simulate([pd.DataFrame({"dose": [5.0] * 30})] * 2, exact=True)
    assert causes(parameters, pd.DataFrame({"dose": np.arange(30.0)})) == {"dose": "constant"}


def test_one_patient_few_patients_and_stray_values_raise_no_alarm():
    table = patients()
    assert sound_fit().check(table.iloc[0].to_dict() | {"chol": 6.0}).empty
    assert sound_fit().check(table[:0]).index.name == "column"
    for seed in range(20):
        assert sound_fit().check(patients(20, seed)).empty
    table.loc[0, ["chol", "weight"]] = [9999, 0]
    assert sound_fit().check(table.assign(temp=np.nan)).empty


@pytest.mark.parametrize("exact", [True, False])
def test_a_flag_that_is_always_0_at_one_center_is_no_marker(exact):
    centers = [pd.DataFrame({"male": np.resize(cells, 60)}) for cells in ([0], [1, 1, 1, 1, 0], [1, 1, 0])]
    assert securefedyj.simulate(centers, exact=exact).feature_names == ["male"]


def test_a_center_where_all_have_a_rare_flag_is_not_stopped():
    centers = [pd.DataFrame({"dialysis": np.arange(rows) < 20}).astype(float) for rows in (20, 900, 900)]
    assert securefedyj.simulate(centers).feature_names == ["dialysis"]


def test_centers_that_are_split_by_tumour_size_raise_no_alarm():
    table = load_breast_cancer(as_frame=True).data.sort_values("mean radius")
    assert len(securefedyj.simulate([table[:313], table[313:484], table[484:]]).feature_names) == 30


def test_partitions_that_are_each_too_small_to_judge_are_judged_together():
    fitted, table = fitted_recipe(sound_fit()), patients(60).assign(weight=0, temp=999)
    parts = [
        write_features(open_for(fitted, table[start : start + 6]), fitted, BytesIO(), WriteOptions("csv"))
        for start in range(0, 60, 6)
    ]
    total, *others = pickle.loads(pickle.dumps(parts))
    for other in others:
        total.merge(other)
    assert parts[0].comparison.mismatches() == []
    assert [each.detail for each in total.mismatches] == sound_fit().check(table)["detail"].tolist()
    assert len(total.mismatches) == 2


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_private_simulation_neither_stops_nor_warns_for_its_rows(monkeypatch):
    seed_noise(monkeypatch)
    centers = [patients(1000, seed)[["chol"]] for seed in range(3)]
    centers[2].loc[:99, "chol"] = 0
    parameters = securefedyj.simulate(centers, recipe={"privacy": {"epsilon": 1.0}})
    assert causes(parameters, centers[2]) == {"chol": "marker"}
