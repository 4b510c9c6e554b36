"""From the cells of a table to the values that a fit and its transform both work on."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from securefedyj_core.arrays import Bools, Floats, Ints
from securefedyj_core.errors import listed
from securefedyj_core.levels import canonical, is_numeral, normalised, single_precision_slack, spelled
from securefedyj_core.steps.settings import ColumnSettings

UNLISTED = -1.0


class Inputs(NamedTuple):
    """The columns to read as numbers, and as text, under the federation's names."""

    numbers: tuple[str, ...] = ()
    texts: tuple[str, ...] = ()

    def joined(self, other: "Inputs") -> "Inputs":
        return Inputs(*(tuple(dict.fromkeys(mine + theirs)) for mine, theirs in zip(self, other, strict=True)))


class Labels(NamedTuple):
    """A column as text: its different cells, and for each row the index of its own, or -1 where it is missing."""

    distinct: Sequence[str]
    indices: Ints
    meanings: Mapping[str, str] = {}  # the value labels of an SPSS or Stata file, by cell

    def mapped(self, of_distinct: Sequence[float], of_missing: float) -> Floats:
        return np.array([*of_distinct, of_missing], float)[self.indices]


@dataclass(frozen=True, repr=False)
class RawRows:
    """A run of rows as the reader gives them, with markers already missing. An absent column is all missing."""

    number_names: tuple[str, ...]
    numbers: Floats  # (columns, rows)
    texts: Mapping[str, Labels]
    # The center's own markers that a float32 does not hold exactly, each with the columns that have it.
    inexact_markers: Mapping[float, Sequence[str]] = field(default_factory=dict)

    @property
    def count(self) -> int:
        return int(self.numbers.shape[1])

    def numbers_of(self, names: tuple[str, ...]) -> Floats:
        """May be the array itself, so it must not be changed."""
        if names == self.number_names:
            return self.numbers
        row_of = {name: row for row, name in enumerate(self.number_names)}
        present = [index for index, name in enumerate(names) if name in row_of]
        numbers = np.full((len(names), self.count), np.nan)
        numbers[present] = self.numbers[[row_of[names[index]] for index in present]]
        return numbers

    def labels_of(self, name: str) -> Labels:
        return self.texts.get(name) or Labels([], np.full(self.count, -1))


class Observed(NamedTuple):
    values: Floats  # (columns, rows): a number, or a level's position. NaN where missing, invalid or unlisted
    rejected: Ints  # for each column, how many values lay outside `valid`, or were unlisted and got no level
    unlisted: Mapping[str, Bools] = {}  # the rows with an unlisted value that the recipe has no place for


class Observer:
    def __init__(self, column_settings: Mapping[str, ColumnSettings]) -> None:
        self._settings = column_settings
        numbers = tuple(name for name, settings in column_settings.items() if settings.is_number)
        self.inputs = Inputs(
            numbers, tuple(name for name, settings in column_settings.items() if not settings.is_number)
        )
        self._row_of = {name: row for row, name in enumerate(column_settings)}
        ranges = {self._row_of[name]: column_settings[name] for name in numbers if column_settings[name].valid}
        self._ranged = list(ranges)
        self._ends = np.array([each.valid for each in ranges.values()], float).reshape(-1, 2).T[:, :, None]
        self._limits = np.array([each.tolerated for each in ranges.values()], float).reshape(-1, 2).T[:, :, None]
        # The reader has taken out the markers, but for a widened float32: the hash of a split needs that as it was.
        self._rows_of_marker: dict[float, list[int]] = defaultdict(list)
        for name in numbers:
            for marker in column_settings[name].numeric_markers:
                if single_precision_slack(marker):
                    self._rows_of_marker[marker].append(self._row_of[name])

    def observe(self, raw: RawRows) -> Observed:
        numbers = raw.numbers_of(self.inputs.numbers)
        rejected = np.zeros(len(self._settings), np.int64)
        if not (self.inputs.texts or self._ranged or self._rows_of_marker or raw.inexact_markers):
            return Observed(numbers, rejected)

        values = np.empty((len(self._settings), raw.count))
        values[[self._row_of[name] for name in self.inputs.numbers]] = numbers
        own = [
            (marker, [self._row_of[name] for name in names if name in self._row_of])
            for marker, names in raw.inexact_markers.items()
        ]
        for marker, rows in [*self._rows_of_marker.items(), *own]:
            is_marker = np.abs(values[rows] - marker) <= single_precision_slack(marker)
            values[rows] = np.where(is_marker, np.nan, values[rows])
        ranged = values[self._ranged]
        is_invalid = (ranged < self._limits[0]) | (ranged > self._limits[1]) | np.isinf(ranged)
        values[self._ranged] = np.where(is_invalid, np.nan, ranged.clip(*self._ends))
        rejected[self._ranged] = is_invalid.sum(axis=1)

        unlisted = {}
        for name in self.inputs.texts:
            labels, settings = raw.labels_of(name), self._settings[name]
            positions = labels.mapped(positions_of(labels, settings), np.nan)
            is_unlisted = positions == UNLISTED
            values[self._row_of[name]] = np.where(is_unlisted, np.nan, positions)
            rejected[self._row_of[name]] = is_unlisted.sum()
            if settings.unlisted == "refuse" and is_unlisted.any():
                unlisted[name] = is_unlisted
        return Observed(values, rejected, unlisted)


def positions_of(labels: Labels, settings: ColumnSettings) -> list[float]:
    """For each different cell. A column without levels is only asked whether it has a value."""
    if not settings.has_levels:
        return [0] * len(labels.distinct)
    if settings.finds_levels:
        return [_position_among_found(label, settings) for label in found_labels(labels, settings)]
    markers = {canonical(normalised(marker)) for marker in settings.missing}
    meanings = labels.meanings if goes_by_meaning(settings) else {}

    def position(cell: str) -> float:
        for text in [meanings[cell], cell] if cell in meanings else [cell]:
            found = settings.finder.position_of(text)
            # A flag's own words give way to a marker, but a level that the recipe lists does not.
            is_listed = found is not None and settings.levels and spelled(settings.levels[found]) == text
            if canonical(normalised(text)) in markers and not is_listed:
                return np.nan
            if found is not None:
                return found
        return UNLISTED if settings.other is None else settings.other

    return [position(cell) for cell in labels.distinct]


def found_labels(labels: Labels, settings: ColumnSettings) -> list[str | None]:
    """Where the recipe lists no levels: for each different cell its value label, or itself, or None for a marker."""
    markers = {canonical(normalised(marker)) for marker in settings.missing}
    texts = [labels.meanings.get(cell, cell) for cell in labels.distinct]
    return [None if markers and canonical(normalised(text)) in markers else text for text in texts]


def _position_among_found(label: str | None, settings: ColumnSettings) -> float:
    if label is None:
        return np.nan
    position = settings.finder.position_of(label)
    return position if position is not None else UNLISTED if settings.other is None else settings.other


def goes_by_meaning(settings: ColumnSettings) -> bool:
    """Whether a value label comes before its code. Not where the recipe's levels are codes themselves."""
    levels = [level for position, level in enumerate(settings.levels) if position != settings.other]
    return settings.has_levels and not (levels and all(map(is_numeral, levels)))


def read_by_code(meanings: Mapping[str, str], settings: ColumnSettings) -> dict[str, str]:
    """The value labels whose rows get their features from the code. So centers must agree on those codes."""
    if not goes_by_meaning(settings):
        return dict(meanings) if settings.is_number or settings.has_levels else {}
    # A label that is no level falls back on its code, which must then be one: 0 for "male", in a flag.
    return {
        code: label
        for code, label in meanings.items()
        if settings.finder.position_of(label) is None and settings.finder.position_of(code) is not None
    }


def unlisted_cells(labels: Labels, settings: ColumnSettings) -> list[str]:
    positions = positions_of(labels, settings)
    return [cell for cell, position in zip(labels.distinct, positions, strict=True) if position == UNLISTED]


def merged_codes(cells: Collection[str], settings: ColumnSettings) -> list[str]:
    """Cells of one column that differ only in zeros and would be one level, as 0389 and 389 would for the level 389."""
    codes = defaultdict(set)
    for cell in filter(is_numeral, cells):
        if settings.has_levels and settings.finder.position_of(cell) is not None:
            codes[settings.finder.position_of(cell), canonical(cell)].add(cell.removesuffix(".0"))
    return sorted(cell for alike in codes.values() if len(alike) > 1 for cell in alike)


def unlisted_refusal(name: str, settings: ColumnSettings, cells: Collection[str]) -> tuple[str, str]:
    """The message, which quotes no cell, and the detail, which does."""
    if not settings.levels:
        cause = "does not read as a flag (0/1, true/false, yes/no, Y/N or checked/unchecked)"
    elif any(settings.find(cell) is not None for cell in cells):
        cause = "differs from one of its `levels` only in leading zeros, and so is another code"
    else:
        cause = "is not among its `levels`"
    choices = '"missing" or "other"' if settings.kind == "category" else '"missing"'
    message = (
        f'column "{name}" has a value that {cause}. Correct it or, in the recipe, '
        f"list it under `levels` or `missing`, or set unlisted = {choices}."
    )
    return message, f'column "{name}" has the unlisted {listed("value", sorted(cells), most=5)}'
