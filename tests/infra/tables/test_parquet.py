import io
import pickle
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from securefedyj.infra.tables import parquet as parquet_module
from securefedyj.infra.tables import read_output
from tests.infra.tables.reading import Memory, numbers_of, parquet, read, refusal, rewritten, table_of


@pytest.mark.parametrize(
    "column",
    [
        *(pa.array([3, None, 7], name) for name in ["int8", "uint64", "float32", "float64"]),
        pa.array(np.array([3, np.nan, 7], np.float16)),
        pa.array([Decimal("3.00"), None, Decimal("7.00")]),
        pa.array([3, None, 7]).dictionary_encode(),
        pa.array(["3", "?", " 7"]),
        pa.array(["3", None, "7"]).dictionary_encode(),
    ],
    ids=lambda column: str(column.type),
)
def test_every_numeric_type_gives_the_same_numbers(column):
    assert read(parquet({"x": column})) == {"x": [3, None, 7]}


def test_decimals_and_long_integers_round_correctly():
    source = parquet({"d": [Decimal("0.30000000000000004441")], "n": [2**62 + 1]})
    assert read(source) == {"d": [0.30000000000000004], "n": [2.0**62]}


def test_markers_match_at_the_stored_precision():
    source = parquet({"a": pa.array([-99.9, 1], "float32"), "b": [-200.0, 2]})
    assert read(source, missing=["-99.9", "-200"]) == {"a": [None, 1], "b": [None, 2]}


def test_other_columns_keep_their_types():
    others = {"flag": [True], "day": [date(2020, 1, 2)], "id": ["007"], "tags": [[1, 2]]}
    table = table_of(parquet({"x": [3], **others}))
    assert [table.kinds[name] for name in others] == ["text"] * 4
    assert pq.read_table(io.BytesIO(rewritten(table, ["x"], "parquet"))).to_pydict() == {"x": [1.5], **others}
    assert rewritten(table, ["x"]) == b'x,flag,day,id,tags\n1.5,true,2020-01-02,007,"[1, 2]"\n'


@pytest.mark.parametrize("index", [pd.Index([9, 4, 5], name="patient"), pd.Index([9, 4, 5]), pd.RangeIndex(5, 8)])
def test_a_pandas_index_is_kept_and_never_fitted(index):
    frame = pd.DataFrame({"x": pd.array([1, 3, 5], "Int64"), "y": pd.array([1, None, 2], "Int8")}, index)
    table = table_of(frame.to_parquet())
    assert list(numbers_of(table)) == ["x", "y"]
    output = read_output(Memory(rewritten(table, ["x"], "parquet")))
    pd.testing.assert_frame_equal(output, frame.assign(x=[0.5, 1.5, 2.5]))


def test_partitions_share_one_schema_and_keep_the_row_order(monkeypatch):
    monkeypatch.setattr(parquet_module, "PARTITION_BYTES", 1)
    table = table_of(
        [
            parquet({"x": [2, 4], "y": pa.array([1, 2], "int8")}, "year=2020/a.parquet", row_group_size=1),
            parquet({"y": [2.5], "x": pa.array([6], "float32")}, "year=2021/a.parquet"),
        ]
    )
    assert table.kinds == {"x": "numeric", "y": "numeric", "year": "text"}
    pieces = pickle.loads(pickle.dumps(table.partitions()))
    outputs = [pq.read_table(io.BytesIO(rewritten(piece, ["x"], "parquet"))) for piece in pieces]
    assert len(outputs) == 3
    assert pa.concat_tables(outputs).to_pydict() == {"x": [1, 2, 3], "y": [1, 2, 2.5], "year": ["2020", "2020", "2021"]}


def test_a_wide_file_gives_the_columns_in_the_order_asked():
    values = np.random.default_rng(0).normal(size=(700, 5))
    table = table_of(parquet({f"g{n}": column for n, column in enumerate(values)}, row_group_size=3))
    np.testing.assert_array_equal(np.hstack(list(table.numbers(list(table.kinds)[::-1]))), values[::-1])


def test_a_transposed_frame_takes_its_names_from_the_index():
    frame = pd.DataFrame({"s1": [1, 2], "s2": [3.5, None]}, ["g1", "g2"])
    assert read(frame.to_parquet(), transposed=True) == {"g1": [1, 3.5], "g2": [2, None]}


def test_broken_datasets_are_refused():
    assert "cut off" in str(refusal(parquet({"x": [1]}).data[:-5]))
    assert "damaged" in str(refusal(parquet({"x": ["é"]}, compression="none").data.replace("é".encode(), b"\xff\xff")))
    assert "no rows" in str(refusal(parquet({"x": pa.array([], "int8")})))
    assert '"y"' in str(refusal([parquet({"x": [1]}), parquet({"x": [1], "y": [2]})]))
    assert "one format" in str(refusal([parquet({"x": [1]}), Memory(b"x\n1\n")]))


def test_a_failing_connection_is_not_reported_as_a_damaged_file():
    class Dropping(io.BytesIO):
        def read(self, size=-1):
            if self.tell():
                raise ConnectionError
            return super().read(size)

    class Remote(Memory):
        def open(self):
            return Dropping(self.data)

    with pytest.raises(ConnectionError):
        read(Remote(parquet({"x": np.arange(50_000)}).data))


def test_a_decimal_comma_for_other_centers_leaves_a_transposed_files_numbers_alone():
    source = parquet({"gene": ["g1.1"], "s1": [1.234], "s2": ["2,5"]})
    assert read(source, transposed=True, decimal=",") == {"g1.1": [1.234, 2.5]}


@pytest.mark.parametrize("type", [pa.string(), pa.dictionary(pa.int32(), pa.string())])
def test_a_note_that_repeats_is_not_unpacked_all_at_once(type):
    notes = pa.DictionaryArray.from_arrays(pa.array([0] * 20_000, pa.int32()), ["x" * 4000])
    table = table_of(parquet({"n": range(20_000), "note": notes}, store_schema=pa.types.is_dictionary(type)))
    assert table.types["note"] == type
    sizes = [chunk.others[0].nbytes for chunk in table.chunks([], {"note": pa.string()})]
    assert sum(sizes) > 80e6 and max(sizes) < 60e6
