"""One sheet of an Excel workbook, as the cells that a text export would hold."""

import json
import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from securefedyj.infra.storage.folders import Source
from securefedyj.infra.tables import sheets
from securefedyj.infra.tables.chunks import LARGEST_EXACT_INTEGER, Cells
from securefedyj.infra.tables.header import SAMPLE_ROWS, find_header
from securefedyj.infra.tables.infer_types import ambiguous_mark
from securefedyj.infra.tables.notation import Form, forms_of, is_number_like, is_word_like
from securefedyj.infra.tables.options import ReadOptions, unique_names
from securefedyj.infra.tables.table import CellGrid
from securefedyj_core.errors import InputError, listed

MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # A zip archive, and the older container of .xls.


@dataclass(frozen=True)
class Sheet:
    rows: list[list[object]]  # Those that are not blank.
    lines: list[int]  # The number of each, from 1.
    uncomputed: list[int]  # The columns with formulas that have no stored result.


def open_workbook(source: Source, options: ReadOptions) -> CellGrid:
    sheet = _read_sheet(source, options)
    sampled = SAMPLE_ROWS + (options.header if isinstance(options.header, int) else 0)
    sample = [[_text(cell, ".") for cell in row] for row in sheet.rows[:sampled]]
    header = find_header(sample, sheet.lines[:sampled], options)
    # A sheet's cells cannot slip sideways, so whatever stands right of the last name is one more column.
    header = replace(header, names=header.names + [""] * (len(sheet.rows[0]) - len(header.names)))
    rows = sheet.rows[header.data_start :]
    _refuse_uncomputed(header.names, sheet.uncomputed, options)
    decimal = options.declared_decimal or _typed_decimal(header.names, rows, options)
    columns = [pa.array([_text(cell, decimal) for cell in column], pa.string()) for column in zip(*rows, strict=True)]
    return CellGrid(header, Cells.from_columns(columns, len(rows)), point_is_usual=decimal == ".")


def _read_sheet(source: Source, options: ReadOptions) -> Sheet:
    """The sheet that `sheet` names, or else the only visible one that holds numbers."""
    with source.open() as file:
        command = [sys.executable, "-P", sheets.__file__, json.dumps(options.sheet)]
        reader = subprocess.run(command, input=file.read(sheets.MOST_BYTES), capture_output=True, check=False)
    if reader.returncode:
        message = (
            f"The workbook takes more than {sheets.MOST_BYTES >> 30} GB of memory, which is the limit. "
            "Delete any stray cell far from the table (Ctrl+End goes to it), or save the table as CSV or Parquet."
        )
        if reader.returncode == sheets.DAMAGED:
            message = "The workbook is cut off, damaged or locked, or is another kind of archive. Save it again."
        raise InputError(message, reader.stderr.decode(errors="replace").strip())
    workbook = json.loads(reader.stdout)
    fix, detail = options.advice("sheet", "NAME"), f"sheets: {workbook['names']}"
    if options.sheet is not None and not workbook["sheets"]:
        raise InputError(f'The workbook has no sheet "{options.sheet}". {fix}', detail)
    filled = [Sheet(**sheet) for sheet in workbook["sheets"] if sheet["rows"]]
    tables = [sheet for sheet in filled if _holds_numbers(sheet.rows)] or filled
    if len(tables) > 1:
        raise InputError(f"The workbook has several sheets with data. {fix}", detail)
    return tables[0] if tables else Sheet([], [], [])


def _refuse_uncomputed(header: list[str], columns: list[int], options: ReadOptions) -> None:
    kept = options.kept_positions(unique_names(header)) if columns else {}
    if names := [name for name, position in kept.items() if position in columns and not options.accepts(name)]:
        raise InputError(
            f"{listed('column', names)}: formulas that were never computed, so the cells would read as empty or 0. "
            f"Open the workbook in a spreadsheet, and save it. Are they not needed? {options.advice('drop', names)}"
        )


def _text(cell: object, decimal: str) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        is_whole = cell.is_integer() and abs(cell) <= LARGEST_EXACT_INTEGER
        return str(int(cell)) if is_whole else repr(cell).replace(".", decimal)
    return str(cell)


def _typed_decimal(names: list[str], rows: list[list[object]], options: ReadOptions) -> str:
    """The decimal mark of the numbers stored as text. The real numbers have none, and cannot say what 1,234 means."""
    typed = [(column, cell) for row in rows for column, cell in enumerate(row) if isinstance(cell, str) and cell]
    columns = np.array([column for column, _ in typed], np.int64)
    forms = forms_of(pa.array([cell for _, cell in typed], pa.string()))
    forms[np.isin(columns, columns[is_word_like(forms)])] = Form.WORD
    if Form.POINT in forms or Form.COMMA in forms:
        return "." if Form.POINT in forms else ","
    for index in np.flatnonzero(forms == Form.COMMA_OR_GROUP):
        raise ambiguous_mark(names[columns[index]], repr(typed[index][1]), options)
    return "."


def _holds_numbers(rows: list[list[object]]) -> bool:
    """Tells a table from a sheet of notes, which may hold a lone number such as a version."""
    cells = Cells.from_rows([[str(cell) for cell in row] for row in rows[:SAMPLE_ROWS]], len(rows[0]))
    is_number = is_number_like(forms_of(cells.flat)).reshape(cells.width, cells.rows)
    return bool((is_number.sum(axis=1) > 1).any())
