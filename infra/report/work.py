"""What a recipe did to each column at this center, as the page shows it."""

import math
from dataclasses import dataclass

from securefedyj.infra.report.counts import CellCounts
from securefedyj_core.levels import spelled
from securefedyj_core.recipe.fitted import FittedRecipe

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
    """Where all columns go through the same steps, only those in which there is something to count."""
    works = []
    for index, (name, column) in enumerate(counts.columns.items()):
        treatment = column.treatment
        usable, rejected = int(counts.usable[index]), int(counts.rejected[index])
        touched = {what: by_column.get(name) for what, by_column in sorted(counts.touched.items())}
        if not column.is_fitted or (fitted.recipe.in_place and usable == counts.rows and not any(touched.values())):
            continue
        work = ColumnWork(
            name=name,
            unit=treatment.unit,
            steps=", ".join(_steps(fitted, name)),
            usable=usable,
            missing=counts.rows - usable - rejected,
            invalid=rejected if treatment.valid else None,
            unlisted=rejected if treatment.has_levels else None,
            touched=touched,
        )
        works.append(work)
    return works


def work_by_level(counts: CellCounts) -> list[LevelWork]:
    works = []
    for name, of_levels in counts.of_levels.items():
        pairs = list(zip(counts.columns[name].treatment.level_names, of_levels.tolist(), strict=True))
        works.append(LevelWork(name, pairs, counts.unlisted_examples.get(name, [])))
    return works


def _steps(fitted: FittedRecipe, name: str) -> list[str]:
    treatment = fitted.columns[name].treatment
    steps = [] if treatment.is_number else [KINDS.get(treatment.kind, treatment.kind)]
    if treatment.missing:
        steps.append(f"{' or '.join(map(spelled, treatment.missing))} is missing")
    if treatment.valid and any(map(math.isfinite, treatment.valid)):
        steps.append(f"valid from {treatment.valid[0]:g} to {treatment.valid[1]:g}")
    return steps + fitted.definition.words(fitted.known, name)
