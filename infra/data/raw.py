"""Reads a table as the runs of rows that a recipe takes."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import Protocol

import numpy as np
import pyarrow as pa

from securefedyj.infra.tables import ReadOptions, Table
from securefedyj_core.arrays import Floats
from securefedyj_core.errors import InputError
from securefedyj_core.levels import Level, as_number, single_precision_slack
from securefedyj_core.protocol.columns import text_fault
from securefedyj_core.recipe.document import RecipeDocument
from securefedyj_core.recipe.observing import Inputs, Labels, RawRows


class HasMarkers(Protocol):
    """A request for a fit, or a fitted recipe."""

    @property
    def recipe(self) -> RecipeDocument | None: ...

    def markers(self, columns: Collection[str]) -> Mapping[str, Sequence[Level]]: ...

    def taken_as_numbers(self, kinds: Mapping[str, str]) -> Sequence[str]: ...


def open_with_markers(
    opener: Callable[[ReadOptions], Table],
    options: ReadOptions,
    recipe: HasMarkers,
    permitted: Callable[[Table], Collection[str]] = lambda table: table.kinds,
) -> Table:
    """A marker decides whether a column is numeric, so the reader must know the recipe's."""
    if document := recipe.recipe:
        options = options.with_levels({name: keys.levels for name, keys in document.columns.items() if keys.levels})
        options = options.lenient() if document.privacy else options
    named = recipe.markers(())
    table = opener(options.with_markers(named))
    every = recipe.markers(permitted(table))  # those of [numbers] go to columns whose names are known only now
    if every != named:
        table = opener(options.with_markers(every))
    with_words = recipe.taken_as_numbers({name: table.kinds[name] for name in permitted(table)})
    return table.with_numbers(with_words) if with_words else table


def why_not_numeric(table: Table, column: str) -> str:
    """It quotes no cell, so it may leave the center. Nothing, for plain text."""
    if not table.fix(column):
        return ""
    reason = table.reason(column)
    return f"{reason[:1].upper()}{reason[1:]}. {table.fix(column)}"


class RawReader:
    def __init__(self, table: Table, inputs: Inputs, own_names: Mapping[str, str]) -> None:
        self._table = table
        self._number_names = tuple(name for name in inputs.numbers if name in own_names)
        self._text_names = [name for name in inputs.texts if name in own_names]
        self.numeric = [own_names[name] for name in self._number_names]
        self.texts = [own_names[name] for name in self._text_names]
        self._meanings = [table.value_labels(own) for own in self.texts]
        self._inexact_markers: dict[float, list[str]] = {}

        @cache  # a wide table has the same markers in most columns
        def inexact(markers: tuple[str, ...]) -> list[float]:
            numbers = (as_number(table.notation.plain_marker(marker)) for marker in markers)
            return [number for number in numbers if number and single_precision_slack(number)]

        has_markers = bool(table.options.missing or table.options.column_missing)
        for name, own in zip(self._number_names, self.numeric, strict=True):
            if has_markers and own not in table.factors:
                for marker in inexact(tuple(table.notation.markers.of(own))):
                    self._inexact_markers.setdefault(marker, []).append(name)
            if table.kinds[own] != "numeric":
                fault = text_fault(name, table.kinds[own], reason=why_not_numeric(table, own))
                raise InputError(f"the fitted {fault}", table.fault(own))

    def __iter__(self) -> Iterator[RawRows]:
        distinct_texts = list(dict.fromkeys(self.texts))
        for chunk in self._table.chunks(self.numeric, dict.fromkeys(distinct_texts, pa.string())):
            by_own_name = dict(zip(distinct_texts, chunk.others, strict=True))
            yield self.convert(chunk.numbers, [by_own_name[own] for own in self.texts])

    def convert(self, numbers: Floats, texts: Sequence[pa.Array]) -> RawRows:
        """From one chunk of `numeric` and `texts`."""
        labels = map(_labels, texts, self._meanings)
        return RawRows(
            self._number_names, numbers, dict(zip(self._text_names, labels, strict=True)), self._inexact_markers
        )


def _labels(cells: pa.Array, meanings: Mapping[str, str]) -> Labels:
    encoded = cells.dictionary_encode()
    indices = encoded.indices.fill_null(-1).to_numpy().astype(np.int64)
    return Labels(encoded.dictionary.to_pylist(), indices, meanings)
