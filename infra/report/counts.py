"""How many of a center's values each step of a recipe touched."""

from collections.abc import Mapping

import numpy as np

from securefedyj_core.arrays import Floats
from securefedyj_core.recipe.fitted import FittedColumn
from securefedyj_core.recipe.observing import Observed, RawRows, unlisted_cells

MOST_EXAMPLES = 5


class CellCounts:
    """Exact, with one entry for each of the columns. The examples are cells, so this must not leave the center."""

    def __init__(self, columns: Mapping[str, FittedColumn]) -> None:
        self.columns = columns
        self.rows = 0
        self.usable = np.zeros(len(columns), np.int64)
        self.rejected = np.zeros(len(columns), np.int64)  # outside `valid`, or not among the levels
        self.clamped = np.zeros(len(columns), np.int64)
        self.clipped = np.zeros(len(columns), np.int64)
        self.of_levels = {
            name: np.zeros(len(column.treatment.level_names), np.int64)
            for name, column in columns.items()
            if column.treatment.has_levels
        }
        self.unlisted_examples: dict[str, list[str]] = {}

    def add(self, raw: RawRows, observed: Observed) -> None:
        self.rows += raw.count
        self.usable += raw.count - np.count_nonzero(np.isnan(observed.values), axis=1)
        self.rejected += observed.rejected
        for index, (name, column) in enumerate(self.columns.items()):
            if column.treatment.winsorize and column.found.quantiles:
                low, high = (column.found.quantiles[share] for share in column.treatment.winsorize)
                values = observed.values[index]
                self.clamped[index] += np.count_nonzero((values < low) | (values > high))
            elif name in self.of_levels:
                self._add_levels(name, observed.values[index])
                if observed.rejected[index]:
                    self._add_unlisted(name, raw)

    def add_clipped(self, scaled: Floats, own_clip: float | None) -> None:
        """`scaled` has a row for each number. A value that was clipped equals the recipe's bound or the center's."""
        numbers = [(index, each) for index, each in enumerate(self.columns.values()) if each.treatment.is_number]
        for (index, column), values in zip(numbers, scaled, strict=True):
            for bound in {column.treatment.clip, None if column.treatment.scale == "none" else own_clip}:
                if bound is not None:
                    self.clipped[index] += np.count_nonzero(np.abs(values) == bound)

    def merge(self, other: "CellCounts") -> None:
        self.rows += other.rows
        self.usable += other.usable
        self.rejected += other.rejected
        self.clamped += other.clamped
        self.clipped += other.clipped
        for name, counts in other.of_levels.items():
            self.of_levels[name] += counts
        for name, labels in other.unlisted_examples.items():
            self._keep_examples(name, labels)

    def _add_levels(self, name: str, positions: Floats) -> None:
        counts = self.of_levels[name]
        counts += np.bincount(positions[~np.isnan(positions)].astype(np.int64), minlength=len(counts))

    def _add_unlisted(self, name: str, raw: RawRows) -> None:
        self._keep_examples(name, unlisted_cells(raw.labels_of(name), self.columns[name].treatment))

    def _keep_examples(self, name: str, labels: list[str]) -> None:
        """The first in alphabetical order, so that the order of the chunks does not matter."""
        self.unlisted_examples[name] = sorted({*self.unlisted_examples.get(name, ()), *labels})[:MOST_EXAMPLES]
