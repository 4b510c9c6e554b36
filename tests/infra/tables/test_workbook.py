import io
import re
import zipfile
from datetime import date

import openpyxl
import pytest

from tests.infra.tables.reading import read, refusal, rewritten, table_of


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    sink = io.BytesIO()
    book.save(sink)
    return sink.getvalue()


def test_a_sheet_reads_like_its_text_export():
    rows = [["Ward 7"], [], ["id", "x", "n", "day"], ["007", 1.234, 3, date(2020, 1, 2)], [], ["008", "2.5\t", 4]]
    table = table_of(workbook(data=rows, notes=[["Exported by hand"], ["version", 2]]))
    assert rewritten(table, ["x"]) == b"id,x,n,day\n007,0.617,3,2020-01-02\n008,1.25,4,\n"


def test_two_sheets_of_data_need_the_option():
    book = workbook(one=[["x"], [1], [2]], two=[["x"], [3], [4]])
    assert "--sheet" in str(refusal(book))
    assert "--sheet" in str(refusal(book, sheet="three"))
    assert read(book, sheet="two") == {"x": [3, 4]}


def test_typed_decimal_commas_leave_real_numbers_alone():
    assert read(workbook(data=[["a", "b"], [1.234, "2,5"]])) == {"a": [1.234], "b": [2.5]}
    doubtful = workbook(data=[["a", "b"], [1.5, "2,500"]])
    assert "--decimal" in str(refusal(doubtful))
    assert read(doubtful, decimal=",") == {"a": [1.5], "b": [2.5]}


def test_a_broken_or_empty_workbook_is_refused():
    assert "cut off" in str(refusal(workbook(data=[["x"], [1]])[:-200]))
    assert "empty" in str(refusal(workbook()))
    assert "no rows" in str(refusal(workbook(data=[["x", "y"]])))


def test_formulas_that_were_never_computed_are_refused_unless_dropped():
    book = workbook(data=[[None, "x", "twice"], [None, 1, "=B2*2"], [None, 2, "=B3*2"]])
    assert str(refusal(book)).startswith('column "twice": formulas that were never computed')
    assert read(book, drop=["twice"]) == {"x": [1, 2]}


def test_the_headers_line_is_the_sheets_own_row_number():
    book = workbook(data=[[], [], [None, None, 2020, 2021], [None, None, 5, 7]])
    assert read(book, header=3) == {"2020": [5], "2021": [7]}


@pytest.mark.parametrize(("stored", "is_named"), [(b"<v>0</v>", True), (b"<v>2</v>", False)])
def test_a_stored_result_counts_unless_it_is_a_librarys_zero(stored, is_named):
    plain = zipfile.ZipFile(io.BytesIO(workbook(data=[["x", "twice"], [1, "=A2*2"]])))
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w") as archive:
        for name in plain.namelist():
            archive.writestr(name, re.sub(rb"<v ?/>|<v></v>", stored, plain.read(name)))
    if is_named:
        assert "never computed" in str(refusal(sink.getvalue()))
    else:
        assert read(sink.getvalue()) == {"x": [1], "twice": [2]}


def test_units_totals_and_notes_are_found_in_a_sheet_too():
    rows = [["id", "x"], [None, "mg/L"], ["P1", 1.5], ["P2", 2], [], ["Total", 3.5], ["* not fasting"]]
    assert "totals" in str(refusal(workbook(data=rows)))
    assert read(workbook(data=rows), skip_last="summaries") == {"x": [1.5, 2]}
