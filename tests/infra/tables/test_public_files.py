"""Real exports, against copies that pandas cleans with options chosen for each file."""

import numpy as np
import pandas as pd
import pytest

from securefedyj.infra.tables import local_sources
from tests.infra.tables.reading import numbers_of, refusal, rewritten, table_of
from tests.shared import shared


def csv(path, **arguments):
    return pd.read_csv(path, float_precision="round_trip", **arguments)


def air_quality(path):
    frame = csv(path, sep=";", decimal=",", usecols=range(15)).dropna(how="all").replace(-200, np.nan)
    assert len(frame) == 9357
    return frame.rename(columns=lambda name: name.rstrip(","))


def ovarian(path):
    return pd.read_excel(path, dtype=object, engine="openpyxl").map(lambda cell: float(str(cell).strip() or "nan"))


CLEANED = {
    "messy/air_quality_semicolon.csv": (air_quality, {"missing": ["-200"]}),
    "messy/ovarian_blood_tests.xlsx": (ovarian, {}),
    "messy/kidney_disease.csv": (csv, {}),
    "messy/hcv_lab_values.csv": (csv, {}),
    "messy/kirc_clinical_cbioportal.txt": (lambda path: csv(path, sep="\t", skiprows=4), {}),
    "messy/caliper_latin1.csv": (lambda path: csv(path, encoding="latin-1"), {}),
    "messy/htseq_counts_bom.csv": (lambda path: csv(path, index_col=0).T.filter(regex="^(?!__)"), {"transposed": True}),
    "tcga/kirc_mirna_counts.csv.gz": (csv, {}),
}


@pytest.mark.parametrize("name", CLEANED)
def test_a_messy_file_gives_the_numbers_of_its_cleaned_copy(name):
    path, (clean, options) = shared(f"data/{name}"), CLEANED[name]
    table, expected = table_of(local_sources(path), **options), clean(path).select_dtypes("number")
    numbers = numbers_of(table)
    assert "mixed" not in table.kinds.values()
    assert list(numbers) == [column.strip() for column in expected]
    np.testing.assert_array_equal(np.array(list(numbers.values()), float), expected.to_numpy(float).T)


@pytest.mark.parametrize("site", ["cleveland", "hungarian", "switzerland", "va"])
def test_a_file_with_no_header_keeps_its_first_row(site):
    path = shared(f"data/heart/processed.{site}.data")
    numbers = np.array(list(numbers_of(table_of(local_sources(path))).values()), float)
    np.testing.assert_array_equal(numbers, csv(path, header=None, na_values="?").to_numpy().T)


def test_stacked_tables_are_refused():
    assert "several tables" in str(refusal(local_sources(shared("data/messy/luminex_plate_full.csv"))))


def test_censored_results_are_mixed():
    table = table_of(local_sources(shared("data/messy/luminex_result_block.csv")))
    assert table.kinds["FGF"] == "mixed"
    assert "row 3" in table.fault("FGF")


@pytest.mark.parametrize("name", ["adsl", "dm", "ts"])
def test_the_files_of_a_trial_give_pandas_numbers_and_no_mixed_column(name):
    path = shared(f"data/messy/{name}.xpt")
    table, expected = table_of(local_sources(path)), pd.read_sas(path, encoding="cp1252")
    assert "mixed" not in table.kinds.values()
    numbers = {name: values for name, values in numbers_of(table).items() if expected[name].dtype == float}
    np.testing.assert_allclose(np.array(list(numbers.values()), float), expected[list(numbers)].T, atol=1e-70)
    assert ("Alzheimer\u2019s" in rewritten(table, []).decode()) == (name == "ts")
