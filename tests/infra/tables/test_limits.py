"""Input beyond a limit is refused by name, in a process whose memory and CPU time are capped."""

import gzip
import subprocess
import sys
import zipfile

import openpyxl
import pytest

from tests.infra.tables.reading import read, refusal, rewritten, table_of

OPEN_UNDER_CAPS = """
import resource, sys
from pathlib import Path
resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from securefedyj.infra.tables import local_sources, open_table
from securefedyj_core.errors import InputError
for path in sys.argv[1:]:
    try:
        print("opened", *open_table(local_sources(Path(path))).kinds)
    except InputError as error:
        print(error)
"""


def sheet_with(path, stray, **cell):
    book = openpyxl.Workbook()
    for row in [["a", "b"], *([n, 1.5] for n in range(60))]:
        book.active.append(row)
    for name, value in cell.items():
        setattr(book.active[stray], name, value)
    book.save(path)


def sheet_that_repeats_a_long_text(path):
    sheet_with(path.with_suffix(".plain"), "C1")
    cells = b"<row>" + b'<c t="s"><v>0</v></c>' * 100 + b"</row>"
    replaced = {
        "xl/worksheets/sheet1.xml": b"<worksheet><sheetData>" + cells * 100 + b"</sheetData></worksheet>",
        "xl/sharedStrings.xml": b"<sst><si><t>" + b"x" * 1_000_000 + b"</t></si></sst>",
    }
    with zipfile.ZipFile(path.with_suffix(".plain")) as plain, zipfile.ZipFile(path, "w") as archive:
        for name, content in ({name: plain.read(name) for name in plain.namelist()} | replaced).items():
            archive.writestr(name, content)


def open_document_with(path, last_cell, repeated=None):
    number = '<table:table-cell office:value-type="float" office:value="1"/>'
    gap = '<table:table-cell table:number-columns-repeated="89"/>'
    rows = [(3, number * 2), (1_048_570, gap), (1, gap + (number if last_cell else ""))]
    if repeated:
        cell = f'<table:table-cell office:value-type="string"><text:p>{repeated}</text:p></table:table-cell>'
        rows = [(1_000_000, cell * 10)]
    table = "".join(f'<table:table-row table:number-rows-repeated="{n}">{row}</table:table-row>' for n, row in rows)
    sheet = f'<office:spreadsheet><table:table table:name="a">{table}</table:table></office:spreadsheet>'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f"<office:document-content>{sheet}</office:document-content>")


def text(content):
    return lambda path: path.write_bytes(gzip.compress(content(), compresslevel=1))


CASES = {
    "stray cell": (lambda path: sheet_with(path, "CL1048576", value="x"), "more than 1 GB"),
    "stray style": (lambda path: sheet_with(path, "CL1048576", number_format="0.0"), "opened a b"),
    "stray cell in ods": (lambda path: open_document_with(path, last_cell=True), "more than 1 GB"),
    "padding in ods": (lambda path: open_document_with(path, last_cell=False), "opened column_1 column_2"),
    "repeated row in ods": (lambda path: open_document_with(path, False, "x" * 10_000), "more than 1 GB"),
    "blank lines": (text(lambda: b"a,b\n1,2\n" + b"\n" * 100_000_000), "empty or # lines"),
    "late blank lines": (text(lambda: b"a,b\n" + b"1,2\n" * 999 + b" \r\n" * 30_000_000), "empty or # lines"),
    "comment lines": (text(lambda: b"a\n" + b"1\n" * 999 + b"# x\n" * 25_000_000), "empty or # lines"),
    "repeated text": (sheet_that_repeats_a_long_text, "more than 1 GB"),
    "columns": (text(lambda: b"c," * 3_000_000 + b"\n" + b"1," * 3_000_000), "more than 1,000,000 columns"),
    "commas": (text(lambda: b"," * 60_000_000), "more than 1,000,000 columns"),
    "late commas": (text(lambda: b"a,b\n" + b"1,2\n" * 999 + b"," * 60_000_000), "more than 1,000,000 columns"),
    "spaces": (text(lambda: b"ab " * 20_000_000), "more than 1,000,000 columns"),
    "no line end": (text(lambda: b"x" * 80_000_000), "longer than 64 MB"),
    "open quote": (text(lambda: b'a,b\n1,"' + (b"x" * 999 + b"\n") * 40_000), "limit of 16,000,000 characters"),
}


@pytest.mark.server
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
def test_input_beyond_a_limit_is_refused_by_name_under_caps_on_memory_and_time(tmp_path):
    for name, (make, _) in CASES.items():
        make(tmp_path / name)
    command = [sys.executable, "-c", OPEN_UNDER_CAPS, *(str(tmp_path / name) for name in CASES)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    for (name, (_, expected)), line in zip(CASES.items(), lines, strict=True):
        assert expected in line, name


@pytest.mark.parametrize(
    "note", ["word " * 40_000 + ".", '"' + "a line, and more\n" * 12_000 + '"'], ids=["bare", "quoted"]
)
def test_a_long_note_is_a_cell_like_any_other(note):
    content = f"x,note\n2,{note}\n4,short\n"
    assert read(content) == {"x": [2, 4]}
    assert rewritten(table_of(content), ["x"], transform=lambda x: x).decode() == content


def test_many_ragged_rows_are_refused_without_padding_them():
    header = ",".join(f"c{n}" for n in range(600))
    assert "too few" in str(refusal(header + "\n" + ("1," * 599 + "1\n") * 400 + "1\n" * 500_000))
