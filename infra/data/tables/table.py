"""A table whose layout and kinds are settled, and the ways to stream it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, BinaryIO, Literal

import numpy as np
import pyarrow as pa

from securefedyj.infra.data.tables.chunks import Chunk, regroup
from securefedyj.infra.data.tables.header import Header
from securefedyj.infra.data.tables.kinds import NUMERIC, Verdict
from securefedyj.infra.data.tables.layout import Computed, Passed, metadata_for_pandas, output_names, places
from securefedyj.infra.data.tables.notation import Notation
from securefedyj.infra.data.tables.options import ReadOptions
from securefedyj.infra.data.tables.parquet import ParquetFile
from securefedyj.infra.data.tables.parts import ColumnsToRead, Part
from securefedyj.infra.data.tables.typed import is_string, value_type
from securefedyj.infra.data.tables.writers import write_csv, write_parquet
from securefedyj_core.errors import InputError, listed
from securefedyj_core.job.columns import Kind


@dataclass(frozen=True, repr=False)
class Table:
    """Made by `open_table` or `open_frame`. It holds no open file, and can be pickled."""

    verdicts: dict[str, Verdict]
    parts: list[Part]
    notation: Notation
    # The type in which each column passes through to Parquet. It also has pandas' unnamed index, which `kinds` lacks.
    types: dict[str, pa.DataType]
    factors: dict[str, float] = field(default_factory=dict)
    # Whether a column has any value, for those where opening the table showed it.
    is_filled: dict[str, bool] = field(default_factory=dict)
    # What was left out or may be misread, in whole sentences. They quote no value, and give no count of rows.
    warnings: list[str] = field(default_factory=list)
    pandas_metadata: dict[str, Any] = field(default_factory=dict)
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
        units = (header.unit(position) for header, position in self._headers(column))
        return next(filter(None, units), None)

    def value_labels(self, column: str) -> dict[str, str]:
        """The labels that an SPSS or Stata file gives a column's codes, by the text that `chunks` gives for a code."""
        labels: dict[str, str] = {}
        for header, position in self._headers(column):
            labels |= header.value_labels.get(position, {})
        return labels

    def is_float32(self, column: str) -> bool:
        """Whether the column is stored in single precision, where 0.21 is 0.209999993."""
        return bool(value_type(self.types[column]) == pa.float32())

    def markers(self, column: str) -> list[str]:
        """The markers that the read options add for a column. Those that are numbers have a decimal point."""
        return list(dict.fromkeys(map(self.notation.plain_marker, self.notation.markers.of(column))))

    def without_values(self, columns: Sequence[str]) -> list[str]:
        """Those of the columns in which every value is missing. Reads no further than it must."""
        empty = {name for name in columns if not self.is_filled.get(name, False)}
        unknown = [name for name in columns if name not in self.is_filled]
        levels = self.notation.markers.levels
        numeric = [name for name in unknown if self.kinds[name] == "numeric" and name not in levels]
        texts = [name for name in unknown if self.kinds[name] != "numeric" or name in levels]
        for chunk in self._read(ColumnsToRead(numeric, texts, {})) if unknown else ():
            has_number = ~np.isnan(chunk.numbers).all(axis=1)
            empty -= {name for name, found in zip(numeric, has_number, strict=True) if found}
            empty -= {name for name, text in zip(texts, chunk.others, strict=True) if text.null_count < len(text)}
            if empty.isdisjoint(unknown):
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
            is_filled={name: known for name, known in self.is_filled.items() if name not in forced},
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
    ) -> list[str]:
        """Streams the columns of `layout` to `sink`, and returns warnings about the output.

        `function` gets each chunk's `numeric` and `texts` as `chunks` gives them, and returns (outputs, rows) floats.
        """
        unnamed_index = [name for name in self.types if name not in self.verdicts]
        if format == "parquet":
            layout = [*layout, *(Passed(name, name) for name in unnamed_index)]
        names = output_names(layout)
        passed = {output.column: output.name for output in layout if isinstance(output, Passed)}
        # A column with a factor passes through converted, or the centers' outputs would differ in their units.
        converted = [name for name in passed if name in self.factors]
        kept = {name: self._passing_type(name, format) for name in passed if name not in self.factors}
        computed = [output.row for output in layout if isinstance(output, Computed)]

        def mapped(chunk: Chunk) -> Chunk:
            results = function(chunk.numbers[: len(numeric)], chunk.others[: len(texts)])
            numbers = np.asarray(results, np.float64).reshape(-1, chunk.rows)
            if computed != list(range(len(numbers))) or converted:
                numbers = np.concatenate([numbers[computed], chunk.numbers[len(numeric) :]])
            return Chunk(numbers, chunk.others[len(texts) :])

        chunks = map(mapped, self._read(ColumnsToRead([*numeric, *converted], texts, kept)))
        order = places(layout, [*converted, *kept])
        if format == "csv":
            write_csv(chunks, names, order, sink)
            return []
        types = [pa.float64()] * (len(computed) + len(converted)) + list(kept.values())
        fields = [(name, types[place]) for name, place in zip(names, order, strict=True)]
        metadata = metadata_for_pandas(self.pandas_metadata, {name: passed[name] for name in kept}, unnamed_index)
        write_parquet(chunks, pa.schema(fields, metadata), order, sink)
        return []

    def partitions(self) -> list["Table"]:
        """Pieces in row order that can be read apart: the files, and runs of row groups in a large Parquet file."""
        verdicts = {name: Verdict(verdict.kind, verdict.reason) for name, verdict in self.verdicts.items()}
        pieces = [piece for part in self.parts for piece in part.split()]
        return [replace(self, parts=[piece], verdicts=verdicts, is_filled={}, warnings=[]) for piece in pieces]

    def _headers(self, column: str) -> list[tuple[Header, int]]:
        """Each file's header, with the column's position in it."""
        return [(part.file.header, part.positions[column]) for part in self.parts if column in part.positions]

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

    def _passing_type(self, column: str, format: str) -> pa.DataType:
        return self.types.get(column) if format == "parquet" else pa.string()
