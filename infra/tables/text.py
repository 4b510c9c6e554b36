"""Delimited text, read in blocks."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from statistics import median_high

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from securefedyj.infra.storage.folders import Source
from securefedyj.infra.tables.chunks import LONGEST_CELL_CHARACTERS, LONGEST_ROW_BYTES, Cells, RaggedRow, is_filled
from securefedyj.infra.tables.dialect import EXCEL_HINT, Dialect, find_dialect, find_preamble, may_align_with_tabs
from securefedyj.infra.tables.header import SAMPLE_ROWS, Header, find_header
from securefedyj.infra.tables.lines import line_blocks
from securefedyj.infra.tables.notation import unescape_formulas
from securefedyj.infra.tables.options import MOST_SKIPPED_ROWS, ReadOptions
from securefedyj_core.errors import InputError

BLOCK_BYTES = 2 << 20
SAMPLE_BYTES = 256 << 10
LEAST_SAMPLE_LINES = 20
# The sample is held as Python strings, which take twenty times the bytes of short cells.
MOST_SAMPLE_BYTES = 16 << 20
FEWEST_SAMPLE_LINES = 3
MOST_PADDED_CELLS = 5_000_000  # Short rows take little room in a file, and a whole row's room in memory.
# pyarrow's reader pays for each column of each block. Beyond this width, splitting whole rows is faster.
WIDE = 500


@dataclass(frozen=True)
class TextFile:
    source: Source
    options: ReadOptions
    dialect: Dialect
    header: Header
    skipped_lines: int
    cells_per_row: int  # More than the header names where the rows end in delimiters.

    @property
    def point_is_usual(self) -> bool:
        return self.dialect.delimiter == ","

    def cells(self, columns: Sequence[int]) -> Iterator[Cells]:
        rows = 0
        try:
            for block in self._row_blocks():
                cells = self._parse_regular(block, columns) or self._parse_any(block, columns, rows)
                rows += cells.rows
                if cells.rows:
                    yield replace(cells, flat=unescape_formulas(cells.flat)) if b"'" in block else cells
        except csv.Error as error:
            raise _unclosed_quote(error, f"below row {rows} of {self.source.name}") from None

    def _row_blocks(self) -> Iterator[bytes]:
        """The lines below the header, in blocks that never end inside a quoted cell."""
        to_skip, rest = self.skipped_lines, b""
        for block in line_blocks(self.source, self.options, BLOCK_BYTES):
            if to_skip:
                lines = block.splitlines(keepends=True)
                block, to_skip = b"".join(lines[to_skip:]), max(0, to_skip - len(lines))
            block = rest + self.dialect.without_strays(block)
            end = self._end_of_rows(block)
            if end:
                yield block[:end]
            rest = block[end:]
            if len(rest) > LONGEST_ROW_BYTES:
                break
        if rest:
            raise csv.Error("the file ends inside a quoted cell")

    def _end_of_rows(self, block: bytes) -> int:
        if b'"' not in block or _has_even_quotes_on_each_line(block):
            return len(block)
        lines = block.splitlines(keepends=True)
        reader, complete = self.dialect.reader(map(bytes.decode, lines), strict=True), 0
        try:
            for _ in reader:
                complete = reader.line_num
        except csv.Error as error:
            may_close_in_next_block = reader.line_num == len(lines) and "field limit" not in str(error)
            if not may_close_in_next_block:
                raise
        return sum(map(len, lines[:complete]))

    def _parse_regular(self, block: bytes, columns: Sequence[int]) -> Cells | None:
        """The fast way, for a block whose rows all have the usual length."""
        if self.dialect.skips_spaces or self.cells_per_row > WIDE:
            return None
        unnamed = range(len(self.header.names), self.cells_per_row)
        wanted = [str(column) for column in (*columns, *unnamed)]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(block),
                pyarrow.csv.ReadOptions(
                    column_names=[str(column) for column in range(self.cells_per_row)],
                    block_size=len(block) + 1,
                    use_threads=False,
                ),
                pyarrow.csv.ParseOptions(delimiter=self.dialect.delimiter, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted, check_utf8=False
                ),
            )
        except pa.ArrowInvalid:
            return None
        arrays = [column.combine_chunks() for column in table.columns]
        if any(is_filled(array).any() for array in arrays[len(columns) : len(wanted)]):
            return None
        return Cells.from_columns(arrays[: len(columns)], table.num_rows)

    def _parse_any(self, block: bytes, columns: Sequence[int], rows_before: int) -> Cells:
        """Drops blank lines and blank cells beyond the last column, and notes any other row of the wrong length."""
        lines = block.splitlines(keepends=True)
        if b'"' in block or self.dialect.skips_spaces:
            rows = pa.array(filter(None, self.dialect.reader(map(bytes.decode, lines))), pa.list_(pa.string()))
        else:
            bare_lines = pa.array([line.rstrip(b"\r\n") for line in lines if not line.isspace()], pa.string())
            rows = pc.split_pattern(bare_lines, self.dialect.delimiter)

        width = len(self.header.names)
        bounds = rows.offsets.to_numpy()
        starts, lengths = bounds[:-1], np.diff(bounds)
        if (lengths == width).all():
            index = np.array(columns, np.int64)[:, None] + starts
            return Cells(rows.values.take(index.ravel()), len(columns), len(starts))

        # A short row may hold nothing at all, and a long row nothing beyond the last column.
        is_short = lengths < width
        filled_before = np.concatenate([[0], np.cumsum(is_filled(rows.values))])
        must_be_blank_from = np.where(is_short, starts, starts + width)
        is_ragged = filled_before[bounds[1:]] > filled_before[must_be_blank_from]
        is_kept = is_ragged | ~is_short
        starts, lengths, is_ragged = starts[is_kept], lengths[is_kept], is_ragged[is_kept]
        ragged = None
        if is_ragged.any():
            first = int(np.argmax(is_ragged))
            ragged = self._ragged_row(rows_before + first, int(lengths[first]))
            if is_ragged.sum() > min(MOST_SKIPPED_ROWS, MOST_PADDED_CELLS // width):
                raise ragged.error
        positions = np.array(columns, np.int64)[:, None]
        index = pa.array((positions + starts).ravel(), mask=(positions >= lengths).ravel())
        return Cells(rows.values.take(index).fill_null(""), len(columns), len(starts), ragged)

    def _ragged_row(self, row: int, length: int) -> RaggedRow:
        width = len(self.header.names)
        if length < width:
            cause = "A row has too few cells: the file is cut off, ends in a note, or is not one table."
            fix = f"Export it again. Is it a closing note? {self.options.advice('skip_last', 'ROWS')}"
        else:
            culprit = "tabs are doubled" if self.dialect.delimiter == "\t" else "a cell holds an unquoted delimiter"
            cause = f"A row has too many cells: {culprit}, or the file is not one table."
            options = "; ".join(map(self.options.spelling, ["delimiter", "header", "skip_last"]))
            fix = f"Export it again, or set one of: {options}."
        where = f"row {row + 1} of {self.source.name} has {length} cells, not {width}"
        return RaggedRow(row, InputError(f"{cause} {fix}", where))


def open_text(source: Source, options: ReadOptions) -> TextFile:
    lines_above, annotations = find_preamble(_lines(source, options))
    if options.header not in (None, lines_above + 1):
        lines_above, annotations = 0, None
    lines = _first_lines(source, options, lines_above)
    is_matrix = lines_above and lines and (annotations is not None or b"ID_REF" in lines[0])
    if is_matrix and not options.transposed and options.header is None:
        cause = "The file is a GCT or GEO matrix, whose samples are its columns."
        raise InputError(f"{cause} {options.advice('transposed', True)}")
    dialect = find_dialect([line.decode() for line in lines], options.delimiter or ("\t" if lines_above else None))
    starts_with_full_row = bool(lines) and b"\t" in lines[0].strip() and b"\t\t" not in lines[0]
    if lines_above and starts_with_full_row:  # It is the header even if the samples' names are numbers.
        options = options.model_copy(update={"header": lines_above + 1})

    text = [dialect.without_strays(line).decode() for line in lines]
    reader = dialect.reader("\n" if EXCEL_HINT.fullmatch(line) else line for line in text)
    rows, first_lines, last_lines = [], [], []
    lines_read = lines_above
    try:
        for row in reader:
            if any(cell.strip() for cell in row):
                rows.append(row)
                first_lines.append(lines_read + 1)
                last_lines.append(lines_above + reader.line_num)
            lines_read = lines_above + reader.line_num
    except csv.Error as error:
        raise _unclosed_quote(error, f"in the first rows of {source.name}") from None

    header = find_header(rows, first_lines, options, may_be_aligned=may_align_with_tabs(text, dialect.delimiter))
    names = unescape_formulas(pa.array(header.names, pa.string())).to_pylist()
    header = replace(header, names=names, annotations=annotations or 0)
    if dialect.joins_tabs:
        header = replace(header, notes=[*header.notes, "Doubled tabs are read as one, since they align the columns."])
    start = header.data_start
    usual_length = median_high([len(row) for row in rows[start:]] or [0])
    skipped_lines = last_lines[start - 1] if start else 0
    return TextFile(source, options, dialect, header, skipped_lines, max(len(header.names), usual_length))


def _lines(source: Source, options: ReadOptions) -> Iterator[bytes]:
    for block in line_blocks(source, options, SAMPLE_BYTES):
        yield from block.splitlines(keepends=True)


def _first_lines(source: Source, options: ReadOptions, start: int) -> list[bytes]:
    """Enough lines from `start` on to judge the dialect and the header."""
    above_data = (options.header - start if isinstance(options.header, int) else 0) + (options.skip_first or 0)
    lines: list[bytes] = []
    size = 0
    for line in islice(_lines(source, options), start, start + above_data + SAMPLE_ROWS):
        lines.append(line)
        size += len(line)
        wanted = FEWEST_SAMPLE_LINES if size > MOST_SAMPLE_BYTES else LEAST_SAMPLE_LINES
        if size > SAMPLE_BYTES and len(lines) > above_data + wanted:
            break
    return lines


def _has_even_quotes_on_each_line(block: bytes) -> bool:
    data = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(data == ord('"'))
    line_ends = np.flatnonzero((data == ord("\n")) | (data == ord("\r")))
    quotes_before_line_end = np.searchsorted(quotes, line_ends)
    return not (quotes_before_line_end % 2).any()


def _unclosed_quote(error: csv.Error, where: str) -> InputError:
    cause = "A quoted cell is never closed, so the file is cut off or damaged."
    if "field limit" in str(error):
        cause = f"A cell is longer than the limit of {LONGEST_CELL_CHARACTERS:,} characters, or its quote is left open."
    return InputError(f"{cause} Export it again.", f"{where}: {error}")
