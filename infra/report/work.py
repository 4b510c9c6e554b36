"""What a recipe did to each column at this center: the counts, and how the page shows them."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from securefedyj_core.arrays import Floats, Ints
from securefedyj_core.levels import spelled
from securefedyj_core.recipe import wording
from securefedyj_core.recipe.fitted import FittedColumn, FittedRecipe, Skip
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
            name: np.zeros(len(column.settings.level_names), np.int64)
            for name, column in columns.items()
            if column.settings.has_levels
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
        self._keep_examples(name, unlisted_cells(raw.labels_of(name), self.columns[name].settings))

    def _keep_examples(self, name: str, labels: list[str]) -> None:
        """The first in alphabetical order, so that the order of the chunks does not matter."""
        self.unlisted_examples[name] = sorted({*self.unlisted_examples.get(name, ()), *labels})[:MOST_EXAMPLES]


KINDS = {"passthrough": "passes through", "drop": "dropped"}


@dataclass(frozen=True)
class ColumnWork:
    """A count is None where the recipe has no such step."""

    name: str
    unit: str | None
    steps: str
    usable: int
    missing: int
    invalid: int | None
    unlisted: int | None
    touched: dict[str, int | None]  # by what a step does to a value, such as "clamped"


@dataclass(frozen=True)
class LevelWork:
    name: str
    counts: list[tuple[str, int]]
    unlisted_examples: list[str]


def work_by_column(counts: CellCounts, fitted: FittedRecipe) -> list[ColumnWork]:
    """Where all columns go through the same steps, only those in which there is something to count.

    A group's columns in which there is nothing to count share one entry.
    """
    works: list[ColumnWork] = []
    uneventful: dict[tuple[str, str], list[ColumnWork]] = defaultdict(list)
    for index, (name, column) in enumerate(counts.columns.items()):
        settings = column.settings
        usable, rejected = int(counts.usable[index]), int(counts.rejected[index])
        touched = {what: by_column.get(name) for what, by_column in sorted(counts.touched.items())}
        is_uneventful = usable == counts.rows and not any(touched.values())
        if not column.is_fitted or (fitted.recipe.in_place and is_uneventful):
            continue
        work = ColumnWork(
            name=name,
            unit=settings.unit,
            steps=", ".join(_steps(fitted, name)),
            usable=usable,
            missing=counts.rows - usable - rejected,
            invalid=rejected if settings.valid else None,
            unlisted=rejected if settings.has_levels else None,
            touched=touched,
        )
        (uneventful[settings.group, work.steps] if settings.group and is_uneventful else works).append(work)
    for (group, _), (first, *others) in uneventful.items():
        works.append(replace(first, name=f"{group}: each of {len(others) + 1:,} columns") if others else first)
    return works


def work_by_level(counts: CellCounts) -> list[LevelWork]:
    works = []
    for name, of_levels in counts.of_levels.items():
        pairs = list(zip(counts.columns[name].settings.level_names, of_levels.tolist(), strict=True))
        works.append(LevelWork(name, pairs, counts.unlisted_examples.get(name, [])))
    return works


def left_out(fitted: FittedRecipe) -> list[str]:
    """Stored parameters do not say what a job skipped, but their recipe says what it leaves out."""
    members = Counter(column.settings.group for column in fitted.columns.values())
    dropped = Counter(column.settings.group for column in fitted.columns.values() if column.status == "dropped")
    sentences = [
        f'group "{group}": the recipe drops {count:,} of its {members[group]:,} columns.'
        for group, count in dropped.items()
        if group and count < members[group]
    ]
    unused = {
        name: Skip(f'the recipe gives it the kind "{keys.kind}"')
        for name, keys in fitted.recipe.columns.items()
        if keys.kind in ("passthrough", "drop")
    }
    skipped = wording.what_was_skipped(replace(fitted, skipped={**unused, **fitted.skipped}))
    return sentences + wording.what_was_left_out(fitted) + skipped


def _steps(fitted: FittedRecipe, name: str) -> list[str]:
    settings = fitted.columns[name].settings
    kind = settings.as_covariate or settings.kind
    steps = [] if kind == "number" else [KINDS.get(kind, kind)]
    if settings.missing:
        steps.append(f"{' or '.join(map(spelled, settings.missing))} is missing")
    if settings.valid and any(map(math.isfinite, settings.valid)):
        steps.append(f"valid from {settings.valid[0]:g} to {settings.valid[1]:g}")
    return steps + fitted.definition.words(fitted.known, name)
