"""Turns a file with one row per variable into a table with one row per sample."""

import re
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from string import digits

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from securefedyj.infra.tables.chunks import (
    MOST_HELD_BYTES,
    Cells,
    as_text,
    cells_before,
    check_width,
    is_filled,
    trim,
)
from securefedyj.infra.tables.frame import TypedFile, is_number
from securefedyj.infra.tables.header import Header, has_digit
from securefedyj.infra.tables.last_rows import LastRows
from securefedyj.infra.tables.notation import Form, forms_of, is_number_like, is_one_of, is_word_like
from securefedyj.infra.tables.options import ReadOptions, unique_names
from securefedyj.infra.tables.parquet import UNNAMED_INDEX, ParquetFile
from securefedyj.infra.tables.table import CellGrid, File
from securefedyj_core.errors import InputError, listed

JUDGED_ROWS = 200
ANNOTATION_NAME = re.compile(
    r"(.*[\W_])?(entrez|gene|probe|transcript|ensembl|hgnc|locus|feature)[\W_]?(gene)?[\W_]?(ids?|length|number)"
    r"|(.*[\W_])?id|entrez|chr|chrom|chromosome|strand|description",
    re.IGNORECASE,
)
# These could also name samples, so they count only beside a chromosome.
POSITION_NAME = re.compile(r"start|end|stop|length|width|pos|position", re.IGNORECASE)
NUMBERED_SHARE_OF_SAMPLES = 0.7


def transpose(file: File, options: ReadOptions) -> CellGrid:
    """The first column becomes the header, and the header becomes a first column of sample names."""
    header = file.header
    order = list(range(len(header.names)))
    if isinstance(file, ParquetFile):
        order.sort(key=lambda position: file.header.names[position] not in file.index)  # pandas stores its index last.
        header = replace(header, names=[UNNAMED_INDEX.sub("", header.names[position]) for position in order])
    blocks = file.cells(order)
    if isinstance(file, TypedFile) and options.declared_decimal == ",":
        blocks = (Cells.from_columns(list(map(_with_comma, arrays)), rows) for arrays, rows in file.batches(order))
    held, notes = _hold(blocks, options)
    labels, *samples = options.model_copy(update={"rename": {}}).kept_positions(unique_names(header.names)).values()
    if (
        held and header.is_present and not is_word_like(forms_of(held[0].column(labels))).any()
    ):  # They may be genes' numbers.
        stems = [header.names[column].rstrip(digits) for column in [labels, *samples]]
        if not is_filled(held[0].column(labels)).any() or (has_digit(header.names[labels]) and stems[0] in stems[1:]):
            raise InputError("The first column of a table to transpose must name the variables. Put the names there.")
    if annotations := _annotations(header, held[0], samples, options) if held else set():
        described = listed("column", [header.names[column] for column in sorted(annotations)])
        notes.append(f"{described}: left out, as a description of the variables and no sample.")
    samples = [column for column in samples if column not in annotations]
    _refuse_odd_samples([header.names[column] for column in samples], options)

    names = []
    pieces = [pa.array([], pa.string())]
    if header.is_present:
        names.append(header.names[labels].strip() or "sample")
        pieces.append(pa.array([header.names[column] for column in samples], pa.string()))
    rows = len(samples) if held else 0
    while held:  # Each block is freed as soon as it is copied.
        block = held.popleft()
        names += block.column(labels).to_pylist()
        row_after_row = np.arange(block.rows)[:, None] + np.array(samples, np.int64) * block.rows
        pieces.append(block.flat.take(row_after_row.ravel()))
    turned = Header(names, has_row_names=header.is_present, left_out=header.names, notes=[*header.notes, *notes])
    return CellGrid(turned, Cells(pa.concat_arrays(pieces), len(names), rows), file.point_is_usual)


def _with_comma(column: pa.Array) -> pa.Array:
    """Numbers as the text that strings beside them would hold."""
    return pc.replace_substring(as_text(column), ".", ",") if is_number(column.type) else column


def _hold(blocks: Iterable[Cells], options: ReadOptions) -> tuple[deque[Cells], list[str]]:
    """All rows but the closing ones, and the notes about those."""
    held = []
    last = LastRows(options)
    size = 0
    for block in blocks:
        held.append(block)
        last.add(block)
        size += block.flat.nbytes
        check_width(last.rows_seen)
        if size > MOST_HELD_BYTES:
            limit = f"A table to transpose may take {MOST_HELD_BYTES >> 30} GB of memory, and this one takes more."
            raise InputError(f"{limit} Export it with one row per sample.")
    stop, notes = last.closing()
    stop, more = last.summaries(stop, "rows", "the file")
    return deque(cells_before(stop, held)), notes + more


def _annotations(header: Header, block: Cells, columns: Sequence[int], options: ReadOptions) -> set[int]:
    """The columns that describe the variables: as the file declares, by their names, or as words beside numbers."""
    found = {column for column in columns if column <= header.annotations}
    names = {column: header.names[column].strip() for column in columns}
    found |= {column for column in columns if ANNOTATION_NAME.fullmatch(names[column])}
    if any(names[column].lower().startswith("chr") for column in found):
        found |= {column for column in columns if POSITION_NAME.fullmatch(names[column])}

    corner = block.select(columns, np.arange(min(block.rows, JUDGED_ROWS)))
    forms = forms_of(corner.flat)
    forms[is_one_of(trim(corner.flat), options.missing)] = Form.MARKER
    forms = forms.reshape(corner.width, corner.rows)
    is_number = is_number_like(forms)
    numeric_rows = 2 * is_number.sum(axis=0) >= max(1, len(columns) - len(found))
    for place in np.flatnonzero(~is_number[:, numeric_rows].any(axis=1)).tolist():
        is_word = forms[place] == Form.WORD
        words = set(corner.column(place).filter(is_word & numeric_rows).to_pylist())
        # A sample that failed repeats one word, such as ND, and is named like the others.
        if len(words) > 1 or (words and not has_digit(names[columns[place]])):
            found.add(columns[place])
    return found


def _refuse_odd_samples(names: Sequence[str], options: ReadOptions) -> None:
    """A sample's name may be a patient's, so it goes in the detail."""
    odd = [name for name in names if not has_digit(name) and not options.accepts(name)]
    if odd and sum(map(has_digit, names)) >= NUMBERED_SHARE_OF_SAMPLES * len(names):
        raise InputError(
            f"A column is not named like the other samples, and may be none. {options.advice('drop', ['NAME'])} "
            f"Is it a sample? {options.advice('accept', ['NAME'])}",
            listed("column", odd),
        )
