import csv
import io
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from securefedyj.infra.tables import (
    Computed,
    Passed,
    ReadOptions,
    chunks,
    csv_bytes,
    open_table,
    read_output,
    text,
)
from securefedyj_core.errors import InputError
from tests.infra.tables.reading import Memory, numbers_of, parquet, refusal, rewritten, table_of, texts_of

LABELLED = 'id,x,label,long,dose,"a,b"\n007,1,1,1234567890123456789,1.50,NA\n008,?,?,,2,"say ""no"""\n'


def test_csv_output_keeps_the_text_of_other_columns():
    expected = LABELLED.replace("007,1", "007,0.5").replace("008,?", "008,").replace(",x,", ",X,")
    assert rewritten(table_of(LABELLED), ["x"], rename={"x": "X"}).decode() == expected


def test_parquet_output_has_numbers_where_nothing_is_lost():
    output = pq.read_table(io.BytesIO(rewritten(table_of(LABELLED), ["x"], "parquet")))
    assert list(map(str, output.schema.types)) == ["string", "double", "int64", "int64", "double", "string"]
    assert [list(row.values()) for row in output.to_pylist()] == [
        ["007", 0.5, 1, 1234567890123456789, 1.5, "NA"],
        ["008", None, None, None, 2, 'say "no"'],
    ]


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_output_reads_back_exactly(format):
    frame = read_output(Memory(rewritten(table_of(LABELLED), ["x"], format, lambda x: x / 3)))
    assert (frame["id"].tolist(), frame["x"][0], frame["long"][0]) == (["007", "008"], 1 / 3, 1234567890123456789)


@pytest.mark.parametrize("content", ['x\n1\n""\n2\n', "x,y\n1,\n,\n,2\n"])
def test_a_record_with_every_value_missing_keeps_its_place(content):
    output = rewritten(table_of(content), ["x"], transform=lambda x: x)
    assert output.decode() == content
    assert len(read_output(Memory(output))) == 3


@pytest.mark.parametrize("width", [3, 600])
@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_chunks_are_bounded_and_in_order(monkeypatch, format, width):
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 600)
    monkeypatch.setattr(text, "BLOCK_BYTES", 100 * width)
    values = np.random.default_rng(0).integers(0, 10**6, (width, 700))
    names = [f"g{n}" for n in range(width)]
    lines = "\n".join(",".join(map(str, row)) for row in [names, *values.T.tolist()])
    table = table_of(lines if format == "csv" else parquet(dict(zip(names, values, strict=True))))
    pieces = list(pickle.loads(pickle.dumps(table)).numbers(names[::-1]))
    assert all(piece.flags.c_contiguous and piece.dtype == np.float64 and piece.shape[1] < 300 for piece in pieces)
    np.testing.assert_array_equal(np.hstack(pieces), values[::-1])
    output = read_output(Memory(rewritten(table, names[1:], format)))
    np.testing.assert_array_equal(output.to_numpy().T, np.vstack([values[:1], values[1:] / 2]))


def test_numbers_of_a_mixed_column_are_refused_with_the_cell_in_the_detail_only():
    with pytest.raises(InputError) as caught:
        table_of("x\n1\n2\n< 0.105\n").numbers(["x"])
    assert "0.105" not in str(caught.value)
    assert "row 3" in caught.value.detail


def test_texts_have_plain_numbers_and_null_for_every_marker():
    table = table_of("id;x;word\n007;1.234,50; a \n008;0,0;NA\n009;2;N.D.\n", missing=["0", "n.d."])
    assert texts_of(table, ["id", "x", "word"]) == {
        "id": ["007", "008", "009"],
        "x": ["1234.50", None, "2"],
        "word": ["a", None, None],
    }


def test_a_whole_float_gives_the_text_of_its_integer():
    assert texts_of(table_of(parquet({"id": [123456789012345.0, 0.5]})), ["id"]) == {"id": ["123456789012345", "0.5"]}


def test_added_markers_follow_the_rename_and_tolerate_absent_columns():
    options = ReadOptions(rename={"Chol.": "chol"}, missing=["-9,5"])
    options = options.with_markers({"CHOL ": [0, "n.d."], "absent": [1]})
    table = open_table([Memory(b"Chol.,b\n0,0\nn.d.,1\n5,2\n")], pickle.loads(pickle.dumps(options)))
    assert numbers_of(table) == {"chol": [None, None, 5], "b": [0, 1, 2]}
    assert (table.markers("chol"), table.markers("b")) == (["-9.5", "0", "n.d."], ["-9.5"])


@pytest.mark.parametrize(
    "source",
    [
        b"n,Region,other\n1,NA,NA\n2,-,-\n3,,\n",
        parquet({"n": [1, 2, 3], "Region": ["NA", "-", None], "other": ["NA", "-", None]}),
    ],
)
def test_a_level_is_no_built_in_marker_but_a_declared_marker_wins(source):
    source = Memory(source) if isinstance(source, bytes) else source
    options = ReadOptions(missing=["-"]).with_levels({"region": ["na", "-", ""], "absent": [1]})
    table = open_table([source], options)
    assert texts_of(table, ["Region", "other"]) == {"Region": ["NA", None, None], "other": [None] * 3}
    assert table.without_values(["Region", "other"]) == ["other"]


def test_a_factor_applies_after_the_markers_and_to_a_column_that_passes_through():
    table = table_of("x,chol\n2,5\n4,-1\n", missing=["-1"], factor={"Chol": 2})
    assert numbers_of(table)["chol"] == [10, None]
    assert rewritten(table, ["x"]) == b"x,chol\n1,10\n2,\n"
    assert '"chl"' in str(refusal("chol\n1\n", factor={"chl": 2}))
    assert "holds text" in str(refusal("n,chol\n1,high\n", factor={"chol": 2}))


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_outputs_can_be_added_dropped_and_reordered(format):
    frame = pd.DataFrame({"x": [1.0, 2], "cp": ["a", "NA"], "gone": [0, 0]}, pd.Index([7, 5], name="patient"))
    layout = [Computed("cp_missing", 1), Passed("id", "patient"), Computed("X", 0), Passed("raw", "cp")]
    sink = io.BytesIO()
    table_of(frame.to_parquet()).write(
        sink, format, ["x"], ["cp"], layout, lambda x, texts: np.array([x[0] * 2, texts[0].is_null()])
    )
    output = read_output(Memory(sink.getvalue()))
    output = output.set_index("id") if format == "csv" else output
    assert output.index.tolist() == [7, 5]
    assert output.to_dict("list") == {"cp_missing": [0, 1], "X": [2, 4], "raw": ["a", "NA"]}


@pytest.mark.parametrize("source", [b"x\n1\n2\n", parquet({"x": [1, 2]})])
def test_an_output_needs_no_input(source):
    sink = io.BytesIO()
    table_of(source).write(sink, "csv", [], [], [Computed("one", 0)], lambda x, _: np.ones((1, x.shape[1])))
    assert sink.getvalue() == b"one\n1\n1\n"


def test_csv_holds_no_live_formula_and_reads_back_as_it_was():
    texts = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=cmd|x", "'=kept", "''-x", '=T("a,b")', "'plain", "-", "-1.5", "+2"]
    table = table_of(parquet({"-x": [-2.0] * len(texts), "@note": texts}))
    output = rewritten(table, ["-x"])
    rows = list(csv.reader(io.StringIO(output.decode())))
    assert rows == [["'-x", "'@note"], *(["-1", "'" * (n < 8) + cell] for n, cell in enumerate(texts))]
    assert read_output(Memory(output)).to_dict("list") == {"-x": [-1] * len(texts), "@note": texts}
    assert rewritten(table_of(output), ["-x"], transform=lambda x: x) == output
    assert pq.read_table(io.BytesIO(rewritten(table, ["-x"], "parquet")))["@note"].to_pylist() == texts


def test_a_frame_is_written_without_live_formulas_too():
    frame = pd.DataFrame({"=name": ["=1+1", None], "mean": [-0.1, np.nan]})
    assert csv_bytes(frame) == b"'=name,mean\n'=1+1,-0.1\n,\n"


@pytest.mark.parametrize(
    ("header", "unit"),
    [
        ("id,Weight (lb)\n", "lb"),
        ("id,eGFR [mL/min/1.73m2]\n", "mL/min/1.73m2"),
        ("id,Height in cm\n", "cm"),
        ("id,crp\n,(mg/dL)\n", "mg/dL"),
        ("id,crp\n,10^9/L\n", "10^9/L"),
        ("id,Age (at entry)\n", None),
        ("id,Smoker (y/n)\n", None),
        ("id,g\n", None),
    ],
)
def test_a_stated_unit_is_known_under_the_federations_name(header, unit):
    own_name = header.splitlines()[0].removeprefix("id,")
    assert table_of(header + "P1,1\nP2,2\nP3,4\n", rename={own_name: "x"}).unit("x") == unit


@pytest.mark.parametrize("type", [pa.int64(), pa.uint64()])
def test_long_identifiers_with_gaps_keep_their_digits(type):
    ids = [2**63 - 1 if type == pa.int64() else 2**64 - 1, None]
    table = table_of(parquet({"x": [1, 2], "id": pa.array(ids, type)}))
    assert read_output(Memory(rewritten(table, ["x"], "parquet")))["id"].tolist() == [ids[0], pd.NA]


@pytest.mark.parametrize("as_parquet", [False, True])
def test_a_column_can_be_made_to_read_its_words_as_missing(as_parquet):
    frame = pd.DataFrame({"x": ["1.5", "oops", "<2", "007"], "y": ["a", "b", "c", "4"], "z": ["a", "1", "2", "3"]})
    table = table_of(frame.to_parquet() if as_parquet else frame.to_csv(index=False), censored="half")
    (piece,) = table.with_numbers(["x", "y"]).partitions()
    assert numbers_of(piece) == {"x": [1.5, None, 1, 7], "y": [None, None, None, 4]}
    assert rewritten(piece, ["y"]) == b"x,y,z\n1.5,,a\noops,,1\n<2,,2\n007,2,3\n"
    assert table.with_numbers(["x", "y"]).warnings[0].startswith('columns "x", "y": cells that are not numbers')


def test_dates_are_never_made_numbers():
    table = table_of(parquet({"day": pa.array([1], pa.date32()), "x": [1]})).with_numbers(["day", "x"])
    assert (table.kinds, table.warnings) == ({"day": "text", "x": "numeric"}, [])


@pytest.mark.parametrize(
    "source", [Memory(b"a,b\n"), parquet({"a": pa.array([], "int8"), "b": pa.array([], "string")})]
)
def test_lenient_options_open_a_table_with_no_rows(source):
    table = open_table([source], ReadOptions().lenient())
    assert table.kinds == {"a": "numeric", "b": "numeric"}
    assert rewritten(table, ["a"]) == b"a,b\n"


def test_lenient_options_refuse_no_table_for_one_cell():
    options = ReadOptions(factor={"b": 2}).lenient()
    table = open_table([Memory(b'a,b\n"1,234",oops\n5,3\n')], options).with_numbers(["a", "b"])
    assert numbers_of(table) == {"a": [1234, 5], "b": [None, 6]}
    assert "--decimal" in table.warnings[0]
