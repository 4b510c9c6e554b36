"""How many of a center's values each step of a recipe touched."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from securefedyj_core.arrays import Floats, Ints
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
        self.touched: dict[str, Counter[str]] = defaultdict(Counter)  # by what a step did, and then by column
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
        for index, name in enumerate(self.columns):
            if name in self.of_levels:
                self._add_levels(name, observed.values[index])
                if observed.rejected[index]:
                    self._add_unlisted(name, raw)

    def add_touched(self, what: str, names: Sequence[str], counts: Ints) -> None:
        self.touched[what].update(dict(zip(names, counts.tolist(), strict=True)))

    def merge(self, other: "CellCounts") -> None:
        self.rows += other.rows
        self.usable += other.usable
        self.rejected += other.rejected
        for what, touched in other.touched.items():
            self.touched[what].update(touched)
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
