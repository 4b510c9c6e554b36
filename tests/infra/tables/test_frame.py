from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from securefedyj.infra.tables import ReadOptions, chunks, open_frame
from securefedyj_core.errors import InputError
from tests.infra.tables.reading import numbers_of, table_of, texts_of

COLUMNS = {
    "n": [1, 2, 3],
    "x": [1.5, None, -200.0],
    "typed": ["4", "?", "5.5"],
    "stray": ["4", "oops", "5"],
    "code": ["007", "008", None],
    "word": ["a", "b", "c"],
    "flag": [True, False, None],
    "day": [date(2020, 1, 2), None, None],
    "empty": [None, None, None],
}


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_gives_the_kinds_and_numbers_of_its_file(make):
    file = table_of(pd.DataFrame(COLUMNS).to_csv(index=False), missing=["-200"])
    frame = open_frame(make(COLUMNS), ReadOptions(missing=["-200"]))
    assert frame.kinds == file.kinds
    assert numbers_of(frame) == numbers_of(file)
    assert texts_of(frame, ["n", "x", "typed", "code", "day"]) == texts_of(file, ["n", "x", "typed", "code", "day"])
    assert frame.without_values(list(COLUMNS)) == file.without_values(list(COLUMNS)) == ["empty"]


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([3, None, "7"], dtype=object),
        pd.Series([3, pd.NA, 7.0], dtype=object),
        pd.Series([Decimal(3), np.nan, Decimal("7.0")]),
        pd.Series([3, None, 7], dtype="UInt8"),
        pd.Series([3, None, 7], dtype="float16"),
        pd.Series([3, None, 7], dtype="float32"),
        pd.Series([3, None, 7], dtype="double[pyarrow]"),
        pd.Series([3, np.nan, 7], dtype="Sparse[float]"),
    ],
)
def test_numbers_are_read_however_pandas_holds_them(column):
    assert numbers_of(open_frame(pd.DataFrame({"x": column, 2: 1}))) == {"x": [3, None, 7], "2": [1, 1, 1]}


def test_categories_are_text_and_give_their_labels():
    frames = [
        pd.DataFrame({"c": pd.Categorical([1, None, 2])}),
        pl.DataFrame({"c": ["1", None, "2"]}).cast(pl.Categorical),
    ]
    for table in map(open_frame, frames):
        assert table.kinds == {"c": "text"}
        assert texts_of(table, ["c"]) == {"c": ["1", None, "2"]}


def test_a_frame_is_read_in_chunks_and_never_changed(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 600)
    frame = pd.DataFrame(np.arange(2000.0).reshape(1000, 2), columns=["a", "b"])
    pieces = list(open_frame(frame, ReadOptions(missing=["0"])).numbers(["a", "b"]))
    assert len(pieces) > 1
    np.testing.assert_array_equal(np.hstack(pieces), frame.replace(0, np.nan).to_numpy().T)
    assert frame.loc[0, "a"] == 0


def test_a_frame_may_have_no_rows():
    table = open_frame(pd.DataFrame(columns=["a", "b"]).astype({"b": str}))
    assert table.kinds == {"a": "numeric", "b": "numeric"}
    assert list(table.numbers(["a", "b"])) == []


def test_an_ambiguous_column_of_a_frame_is_refused_only_when_it_is_read():
    table = open_frame(pd.DataFrame({"x": [1.0], "cost": ["1,234"]}))
    assert numbers_of(table) == {"x": [1]}
    with pytest.raises(InputError, match=r'read={"decimal": "\."}'):
        table.numbers(["cost"])


@pytest.mark.parametrize("other", [np.ones((2, 2)), pd.Series([1]), pl.Series([1]), {"a": [1]}])
def test_what_is_no_frame_is_refused(other):
    with pytest.raises(InputError, match="Expected a pandas DataFrame"):
        open_frame(other)


def test_numbers_among_strings_keep_their_value_under_a_decimal_comma():
    frame = pd.DataFrame({"x": [1.234, "2,5", 3.0, -1e-7], "huge": [10**400, 1, 2, 3]}, dtype=object)
    table = open_frame(frame, ReadOptions(decimal=","))
    assert numbers_of(table) == {"x": [1.234, 2.5, 3, -1e-7]}
    assert texts_of(table, ["x"])["x"][2] == "3"
