"""Turns a file with one row per variable into a table with one row per sample."""

import re
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from securefedyj.infra.data.tables.chunks import (
    MOST_COLUMNS,
    MOST_HELD_BYTES,
    Cells,
    cells_before,
    too_many_columns,
    trim,
)
from securefedyj.infra.data.tables.header import Header
from securefedyj.infra.data.tables.last_rows import LastRows
from securefedyj.infra.data.tables.notation import Form, forms_of, is_number_like, is_one_of
from securefedyj.infra.data.tables.options import NameLookup, ReadOptions
from securefedyj.infra.data.tables.table import CellGrid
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


def transpose(header: Header, blocks: Iterable[Cells], point_is_usual: bool, options: ReadOptions) -> CellGrid:
    """The first column becomes the header, and the header becomes a first column of sample names."""
    held, closing_warnings = _hold(blocks, options)
    dropped = NameLookup(options.drop)
    columns = [column for column, name in enumerate(header.names) if dropped.find(name) is None]
    if not columns:
        raise InputError(f"No column is left. Change {options.spelling('drop')}.")
    labels, samples = columns[0], columns[1:]
    annotations = _annotations(header, held[0], samples, options) if held else set()
    samples = [column for column in samples if column not in annotations]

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

    turned = Header(names, 0, is_present=True, has_row_names=header.is_present)
    warnings = [*header.warnings, *closing_warnings, *_sample_warnings(header, annotations, samples, options)]
    turned = replace(turned, left_out=tuple(header.names)).with_warnings(warnings)
    return CellGrid(turned, Cells(pa.concat_arrays(pieces), len(names), rows), point_is_usual)


def _hold(blocks: Iterable[Cells], options: ReadOptions) -> tuple[deque[Cells], Sequence[str]]:
    """All rows but the closing ones, and the warnings about those."""
    held = []
    last = LastRows(options)
    size = 0
    for block in blocks:
        held.append(block)
        last.add(block)
        size += block.flat.nbytes
        if last.rows_seen > MOST_COLUMNS:
            raise too_many_columns()
        if size > MOST_HELD_BYTES:
            limit = f"A table to transpose may take {MOST_HELD_BYTES >> 30} GB of memory, and this one takes more."
            raise InputError(f"{limit} Export it with one row per sample.")
    closing = last.closing()
    return deque(cells_before(closing.stop, held)), closing.warnings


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
        if len(words) > 1 or (words and not _is_numbered(names[columns[place]])):
            found.add(columns[place])
    return found


def _sample_warnings(header: Header, annotations: set[int], samples: Sequence[int], options: ReadOptions) -> list[str]:
    warnings = []
    if annotations:
        names = [header.names[column] for column in sorted(annotations)]
        warnings.append(f"{listed('column', names)}: left out, as a description of the variables and no sample.")
    odd = [header.names[column] for column in samples if not _is_numbered(header.names[column])]
    if odd and len(samples) - len(odd) >= NUMBERED_SHARE_OF_SAMPLES * len(samples):
        fix = options.advice("drop", odd[:1])
        warnings.append(f"{listed('column', odd)}: read as a sample, but not named like the others. Is it none? {fix}")
    return warnings


def _is_numbered(name: str) -> bool:
    return any(character.isdigit() for character in name)
