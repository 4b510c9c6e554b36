"""An opened table, the files that it is made of, and the ways to stream it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import BinaryIO, Literal, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from securefedyj.infra.tables.chunks import Cells, Chunk, cells_before, is_filled, regroup
from securefedyj.infra.tables.frame import Frame, TypedFile, as_cell_text, as_floats, as_type, is_string
from securefedyj.infra.tables.header import Header
from securefedyj.infra.tables.infer_types import NUMERIC, Verdict
from securefedyj.infra.tables.notation import Notation
from securefedyj.infra.tables.options import ReadOptions
from securefedyj.infra.tables.parquet import COLUMNS_AT_ONCE, ParquetFile
from securefedyj.infra.tables.text import TextFile
from securefedyj.infra.tables.writers import Computed, Passed, arrange, write_csv, write_parquet
from securefedyj_core.errors import InputError, listed
from securefedyj_core.protocol.columns import Kind

CELLS_PER_STEP = 1 << 20
FLOAT32 = pa.float32()


@dataclass(frozen=True)
class CellGrid:
    header: Header
    body: Cells
    point_is_usual: bool

    def cells(self, columns: Sequence[int]) -> Iterator[Cells]:
        step = max(1, CELLS_PER_STEP // max(1, len(columns)))
        for start in range(0, self.body.rows, step):
            yield self.body.select(columns, np.arange(start, min(start + step, self.body.rows)))


File = TextFile | CellGrid | TypedFile


@dataclass(frozen=True)
class ColumnsToRead:
    """What to read. A chunk's `others` are the texts, and then the kept columns."""

    numeric: Sequence[str]
    texts: Sequence[str]  # With null for a missing value, and numbers in plain notation.
    kept: Mapping[str, pa.DataType]  # As they are stored, in the given types.

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.numeric, *self.texts, *self.kept]))


@dataclass(frozen=True)
class Part:
    file: File
    name: str
    positions: dict[str, int]
    keys: dict[str, str | None]  # The Hive partition's columns, which are constant and not stored in the file.
    required: str | None = None  # A column that every record fills: a row that leaves it blank is a spacer.
    stop: int | None = None  # The first of the closing rows that are left out, from 0.
    notes: Sequence[str] = ()  # What was left out.

    def cells(self, columns: Sequence[str]) -> Iterator[Cells]:
        return cells_before(self.stop, self.file.cells([self.positions[name] for name in columns]))

    def chunks(self, selection: ColumnsToRead, notation: Notation) -> Iterator[Chunk]:
        stored = ColumnsToRead(
            selection.numeric,
            [name for name in selection.texts if name not in self.keys],
            {name: target for name, target in selection.kept.items() if name not in self.keys},
        )
        is_typed = isinstance(self.file, TypedFile)
        for chunk in self._typed_chunks(stored, notation) if is_typed else self._text_chunks(stored, notation):
            read = iter(chunk.others)
            others = [
                pa.repeat(pa.scalar(self.keys[name], pa.string()), chunk.rows) if name in self.keys else next(read)
                for name in [*selection.texts, *selection.kept]
            ]
            yield Chunk(chunk.numbers, others)

    def split(self) -> list["Part"]:
        if isinstance(self.file, ParquetFile):
            return [replace(self, file=file) for file in self.file.split()]
        return [self]

    def _text_chunks(self, selection: ColumnsToRead, notation: Notation) -> Iterator[Chunk]:
        kept_by_type: dict[pa.DataType, list[str]] = defaultdict(list)
        for name, target in selection.kept.items():
            kept_by_type[target].append(name)
        names = selection.names
        if self.required and self.required not in names:
            names.append(self.required)
        index = {name: position for position, name in enumerate(names)}
        numeric = [index[name] for name in selection.numeric]

        for cells in self.cells(names):
            if self.required:
                records = np.flatnonzero(is_filled(cells.column(index[self.required])))
                cells = cells.select(range(cells.width), records)
            kept: dict[str, pa.Array] = {}
            for target, group in kept_by_type.items():
                flat = _from_text(cells.select([index[name] for name in group]), group, target, notation)
                for column, name in enumerate(group):
                    kept[name] = flat.slice(column * cells.rows, cells.rows)
            texts = [notation.text(cells.column(index[name]), name) for name in selection.texts]
            numbers = notation.floats(cells.select(numeric), selection.numeric)
            yield Chunk(numbers, texts + [kept[name] for name in selection.kept])

    def _typed_chunks(self, selection: ColumnsToRead, notation: Notation) -> Iterator[Chunk]:
        """An Arrow array per column would be most of the cost of a wide pandas frame, so its plain numbers get none."""
        file = cast(TypedFile, self.file)
        plain: dict[bool, list[int]] = defaultdict(list)
        by_type: dict[pa.DataType, list[int]] = defaultdict(list)
        for row, name in enumerate(selection.numeric):
            position = self.positions[name]
            if isinstance(file, Frame) and position not in file.converted:
                plain[file.types[position] is FLOAT32].append(row)
            else:
                by_type[file.types[position]].append(row)
        step = COLUMNS_AT_ONCE  # It keeps the copies small.
        groups = [rows[start : start + step] for rows in by_type.values() for start in range(0, len(rows), step)]
        names = replace(selection, numeric=[selection.numeric[row] for group in groups for row in group]).names

        start = 0
        for columns, rows in file.batches([self.positions[name] for name in names], sum(map(len, plain.values()))):
            arrays = dict(zip(names, columns, strict=True))
            numbers = np.empty((len(selection.numeric), rows))
            for group in groups:
                own = [selection.numeric[row] for row in group]
                numbers[group] = as_floats([arrays[name] for name in own], own, notation)
            for group in plain.values():
                own = [selection.numeric[row] for row in group]
                values = cast(Frame, file).plain_numbers([self.positions[name] for name in own], start, start + rows)
                if values.shape == numbers.shape:
                    numbers = notation.without_markers(values, own).astype(np.float64, copy=False)
                else:
                    numbers[group] = notation.without_markers(values, own)
            start += rows
            texts = [as_cell_text(arrays[name], name, notation) for name in selection.texts]
            yield Chunk(numbers, texts + [as_type(arrays[name], target) for name, target in selection.kept.items()])


def _from_text(cells: Cells, names: Sequence[str], target: pa.DataType, notation: Notation) -> pa.Array:
    if target == pa.int64():
        return notation.integers(cells, names)
    if target == pa.float64():
        return pa.array(notation.floats(cells, names).ravel(), from_pandas=True)
    return pc.if_else(pc.equal(cells.flat, ""), None, cells.flat)


@dataclass(frozen=True, repr=False)
class Table:
    """Made by `open_table` or `open_frame`. It holds no open file, and can be pickled."""

    verdicts: dict[str, Verdict]
    parts: list[Part]
    notation: Notation
    # The type in which each column passes through to Parquet. It also has pandas' unnamed index, which `kinds` lacks.
    types: dict[str, pa.DataType]
    factors: dict[str, float] = field(default_factory=dict)
    # What was left out, in whole sentences. They quote no value, and give no count of rows.
    warnings: list[str] = field(default_factory=list)
    like_dates: list[str] = field(default_factory=list)  # Numeric columns such as visit_date, 44259 or 20240131.

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        return {name: verdict.kind for name, verdict in self.verdicts.items()}

    @property
    def options(self) -> ReadOptions:
        return self.notation.options

    @property
    def positions(self) -> dict[str, int]:
        """Where each column stands in the frame, or in the first file."""
        return self.parts[0].positions

    @property
    def is_parquet(self) -> bool:
        return isinstance(self.parts[0].file, ParquetFile)

    def reason(self, column: str) -> str:
        """Why a column is not numeric, as in "it holds text". It quotes no cell, so it may leave the center."""
        return self.verdicts[column].reason

    def fix(self, column: str) -> str:
        """The sentence that names the read option which would make a column numeric, or "" if none would."""
        return self.verdicts[column].fix

    def fault(self, column: str) -> str:
        """The row and the cell that keep a column from being numeric: for the center's own log only."""
        verdict = self.verdicts.get(column)
        return (verdict.example or verdict.reason) if verdict else ""

    def unit(self, column: str) -> str | None:
        """The unit that the file states: in a row of units, in the column's own name, or in its label."""
        units = (part.file.header.unit(part.positions[column]) for part in self.parts if column in part.positions)
        return next(filter(None, units), None)

    def value_labels(self, column: str) -> dict[str, str]:
        """The labels that an SPSS or Stata file gives a column's codes, by the text that `chunks` gives for a code."""
        labels: dict[str, str] = {}
        for part in self.parts if column in self.positions else []:
            labels |= part.file.header.value_labels.get(part.positions[column], {})
        return labels

    def markers(self, column: str) -> list[str]:
        """The markers that the read options add for a column. Those that are numbers have a decimal point."""
        return list(dict.fromkeys(map(self.notation.plain_marker, self.notation.markers.of(column))))

    def without_values(self, columns: Sequence[str]) -> list[str]:
        """Those of the columns in which every value is missing. Reads no further than it must."""
        empty = set(columns)
        levels = self.notation.markers.levels
        numeric = [name for name in columns if self.kinds[name] == "numeric" and name not in levels]
        texts = [name for name in columns if self.kinds[name] != "numeric" or name in levels]
        selection = ColumnsToRead(numeric, texts, {})
        for chunk in (chunk for part in self.parts if columns for chunk in part.chunks(selection, self.notation)):
            has_number = ~np.isnan(chunk.numbers).all(axis=1)
            empty -= {name for name, found in zip(numeric, has_number, strict=True) if found}
            empty -= {name for name, text in zip(texts, chunk.others, strict=True) if text.null_count < len(text)}
            if not empty:
                break
        return [name for name in columns if name in empty]

    def with_numbers(self, columns: Sequence[str]) -> "Table":
        """The same table, where those of the columns that are stored as text are numeric whatever their cells hold.

        A cell that is no number is then missing. The columns still pass through as they are.
        """
        keys = self.parts[0].keys
        others = [name for name in columns if self.kinds[name] != "numeric"]
        forced = [name for name in others if is_string(self.types[name]) and name not in keys]
        if not forced:
            return self
        fixes = dict.fromkeys(self.fix(name) for name in forced if self.fix(name))
        warning = "cells that are not numbers count as missing, since a private fit is not refused for a value."
        return replace(
            self,
            verdicts=self.verdicts | dict.fromkeys(forced, NUMERIC),
            notation=replace(self.notation, forced=self.notation.forced.union(forced)),
            warnings=[*self.warnings, " ".join([f"{listed('column', forced)}: {warning}", *fixes])],
        )

    def numbers(self, columns: Sequence[str]) -> Iterator[np.ndarray]:
        """C-contiguous float64 chunks of shape (columns, rows), with NaN for a missing value."""
        return (chunk.numbers for chunk in self.chunks(columns, {}))

    def chunks(self, numeric: Sequence[str], others: Mapping[str, pa.DataType]) -> Iterator[Chunk]:
        """The `numeric` columns as floats, and the `others` in the given types. A column may be in both.

        As `pa.string()`, a column gives its cells without padding, with null for a missing value. A number has a
        decimal point and no thousands separator, and keeps its digits: 1.234,50 gives 1234.50, and 007 stays.
        """
        texts = [name for name, target in others.items() if target == pa.string()]
        kept = {name: target for name, target in others.items() if target != pa.string()}
        place = {name: index for index, name in enumerate([*texts, *kept])}
        chunks = self._read(ColumnsToRead(numeric, texts, kept))
        return (Chunk(chunk.numbers, [chunk.others[place[name]] for name in others]) for chunk in chunks)

    def stored_columns(self) -> Iterator[pa.RecordBatch]:
        """Every column as it would pass through to Parquet."""
        chunks = self._read(ColumnsToRead([], [], self.types))
        return (pa.record_batch(chunk.others, list(self.types)) for chunk in chunks)

    def write(
        self,
        sink: BinaryIO,
        format: Literal["csv", "parquet"],
        numeric: Sequence[str],
        texts: Sequence[str],
        layout: Sequence[Computed | Passed],
        function: Callable[[np.ndarray, list[pa.Array]], np.ndarray],
    ) -> None:
        """Streams the columns of `layout` to `sink`.

        `function` gets each chunk's `numeric` and `texts` as `chunks` gives them, and returns (outputs, rows) floats.
        """
        unnamed_index = [name for name in self.types if name not in self.verdicts]
        if format == "parquet":
            layout = [*layout, *(Passed(name, name) for name in unnamed_index)]
        passed = {output.column: output.name for output in layout if isinstance(output, Passed)}
        # A column with a factor passes through converted, or the centers' outputs would differ in their units.
        converted = [name for name in passed if name in self.factors]
        kept = {name: self.types.get(name) for name in passed if name not in self.factors}
        kept = kept if format == "parquet" else dict.fromkeys(kept, pa.string())
        computed = [output.row for output in layout if isinstance(output, Computed)]

        def mapped(chunk: Chunk) -> Chunk:
            results = function(chunk.numbers[: len(numeric)], chunk.others[: len(texts)])
            numbers = np.asarray(results, np.float64).reshape(-1, chunk.rows)
            if computed != list(range(len(numbers))) or converted:
                numbers = np.concatenate([numbers[computed], chunk.numbers[len(numeric) :]])
            return Chunk(numbers, chunk.others[len(texts) :])

        chunks = map(mapped, self._read(ColumnsToRead([*numeric, *converted], texts, kept)))
        names, order = arrange(layout, [*converted, *kept])
        if format == "csv":
            write_csv(chunks, names, order, sink)
            return
        types = [pa.float64()] * (len(computed) + len(converted)) + list(kept.values())
        fields = [(name, types[place]) for name, place in zip(names, order, strict=True)]
        metadata = None
        if isinstance(file := self.parts[0].file, ParquetFile):
            # An entry would make pandas narrow a column that another file widened.
            places = {self.positions[name]: name for name in kept if name in self.positions}
            unchanged = {at: passed[name] for at, name in places.items() if file.types[at] == kept[name]}
            metadata = file.metadata_for_pandas(unchanged)
        write_parquet(chunks, pa.schema(fields, metadata), order, sink)

    def partitions(self) -> list["Table"]:
        """Pieces in row order that can be read apart: the files, and runs of row groups in a large Parquet file."""
        verdicts = {name: Verdict(verdict.kind, verdict.reason) for name, verdict in self.verdicts.items()}
        pieces = [piece for part in self.parts for piece in part.split()]
        return [replace(self, parts=[piece], verdicts=verdicts, warnings=[]) for piece in pieces]

    def _read(self, selection: ColumnsToRead) -> Iterator[Chunk]:
        for name in selection.names:
            if name not in self.types:
                raise InputError(f'The table has no column "{name}". Check the name.')
        for name in selection.numeric:
            if self.kinds[name] != "numeric":
                fix = self.fix(name) or "Correct the cells, or exclude the column."
                raise InputError(f'Column "{name}" is not numeric: {self.reason(name)}. {fix}', self.fault(name))
        chunks = regroup(chunk for part in self.parts for chunk in part.chunks(selection, self.notation))
        return self._with_factors(chunks, selection.numeric) if self.factors else chunks

    def _with_factors(self, chunks: Iterator[Chunk], numeric: Sequence[str]) -> Iterator[Chunk]:
        factors = np.array([self.factors.get(name, 1.0) for name in numeric])
        for chunk in chunks:
            with np.errstate(over="ignore"):  # The fit refuses an infinite value by name.
                numbers = chunk.numbers * factors[:, None]
            yield Chunk(numbers, chunk.others)
