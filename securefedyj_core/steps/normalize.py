"""Divides each row of counts by its library size. That size is the patient's own, and stays at the center.

"cpm" discloses nothing. "median-of-ratios" discloses each column's geometric mean, and that of the size factors.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import compress
from typing import Literal

import numpy as np
from pydantic import Field

from securefedyj_core.arrays import Floats
from securefedyj_core.errors import InputError, listed
from securefedyj_core.expressions import formulas
from securefedyj_core.expressions.columns import Columns, Known, Names, Run, Speller, Value, derive
from securefedyj_core.expressions.formulas import MISSING, Alike, Formula, OverRow, where
from securefedyj_core.expressions.operations import Arithmetic, Gaps, Only, cannot_be_undone
from securefedyj_core.statistics.geometric_mean import LogGeometricMean
from securefedyj_core.steps.ask import FEATURE_GUARDS, Ask
from securefedyj_core.steps.step import Off, Step

MILLION = 1e6
SPOILED = 1e250  # what a refused cell adds to its row's total in an export, which is far more than any counts do


class Normalize(Step):
    IS_JOINT = IS_FOR_GROUPS = True

    normalize: Literal["cpm", "median-of-ratios"] | Off = Field(
        default=False, description='"cpm" or "median-of-ratios"'
    )

    def define(self, x: Columns, ask: Ask) -> Columns:
        readings = ask.each(lambda column: (column.missing, column.valid))
        total = Total(x, tuple(ask.columns), next(iter(ask.columns.values())).group or "", ask.gaps, readings)
        if self.normalize == "cpm":
            ask.tell("counts per million")
            return Arithmetic(Arithmetic(x, "*", MILLION), "/", total)

        ask.tell("over the row's size factor, by the median of ratios")
        counts = [] if ask.terms.exact else [ask.count()]
        of_columns = LogGeometricMean("log_geometric_mean", {}, ask.terms, FEATURE_GUARDS)
        checked = Arithmetic(x, "+", Arithmetic(total, "*", 0.0))  # so the first pass refuses what the total does
        log_means = ask.pooled(of_columns, checked, "its counts", builds_on=counts)
        factor = MedianRatio(total, log_means)

        # The factors are scaled to a geometric mean of 1. That is one number, which the first reference column holds.
        first = Value(lambda known: {factor.references(known)[0]: True}, log_means.needs)
        of_factors = LogGeometricMean("log_size_factor", {}, ask.terms, is_of_the_column=False)
        typical = ask.pooled(of_factors, Only(factor, first), "the group's size factors", builds_on=counts)
        for_all = Value(lambda known: dict.fromkeys(total.names, _the_one(known, typical)), typical.needs)
        return Arithmetic(Arithmetic(x, "*", derive(np.exp, for_all)), "/", factor)


def _the_one(known: Known, typical: Value) -> float:
    for found in known.value(typical).values():
        return float(found)
    raise InputError("The parameters lack `log_size_factor`. Fit again, or restore params.json.")


@dataclass(frozen=True, eq=False)
class Total(Columns):
    """The sum of a row's counts, under each of their names. A gap adds nothing."""

    x: Columns
    names: Names
    group: str
    gaps: Gaps
    readings: Value  # columns with the same are read by one formula

    def evaluate(self, run: Run, names: Names) -> Floats:
        return run.of_the_row(self, names, lambda: self._of_rows(run.of(self.x, self.names)))

    def _of_rows(self, counts: Floats) -> Floats:
        if negative := list(compress(self.names, np.asarray((counts < 0).any(axis=1)))):
            raise InputError(
                f"{listed('column', negative)}: a value is negative, and `normalize` takes raw counts. "
                "Give it those, or list the marker under `missing`."
            )
        is_present = ~np.isnan(counts)
        totals: Floats = counts.sum(axis=0, where=is_present)
        if np.any((totals == 0) & is_present.any(axis=0)):
            raise InputError(
                f'a row has a total of 0 in the group "{self.group}", so `normalize` cannot scale it. '
                "Remove the row, or leave those cells empty."
            )
        return np.where(totals == 0, np.nan, totals)

    def formula(self, speller: Speller, name: str) -> Formula:
        def term(column: str) -> Formula:
            count = speller.of(self.x, column)
            return where(speller.of(self.gaps, column) > 0.0, 0.0, where(count > -1e-300, count, SPOILED))

        def spell() -> Formula:
            parts = [Alike(own, term(own[0])) for own in self.alike(speller.known, self.names)]
            total = formulas.named(OverRow("sum", tuple(parts)))
            return formulas.named(where(total < SPOILED, where(total > 0.0, total, MISSING), MISSING))

        return speller.of_the_row(self, spell)

    def alike(self, known: Known, names: Names) -> list[Names]:
        readings, parts = known.value(self.readings), defaultdict(list)
        for name in names:
            parts[readings[name]].append(name)
        return list(map(tuple, parts.values()))

    def invert(self, run: Run, names: Names, values: Floats) -> Floats:
        raise cannot_be_undone(names)

    def remaining(self, known: Known) -> Names:
        return self.names

    def sources(self, known: Known, names: Names) -> set[str]:
        return set(self.names)


@dataclass(frozen=True, eq=False)
class MedianRatio(Columns):
    """The median, over a row's positive counts, of each one's ratio to its column's geometric mean."""

    total: Total  # it refuses what is no row of counts
    log_means: Value

    def references(self, known: Known) -> Names:
        log_means = known.value(self.log_means)
        if names := tuple(name for name in self.total.names if log_means.get(name, 0) > 0):
            return names
        raise InputError(
            f'no column of the group "{self.total.group}" has enough counts above 1 for "median-of-ratios". '
            'Give it raw counts, or use "cpm".'
        )

    def evaluate(self, run: Run, names: Names) -> Floats:
        return run.of_the_row(self, names, lambda: self._of_rows(run))

    def _of_rows(self, run: Run) -> Floats:
        references = self.references(run.known)
        (totals,), counts = run.of(self.total, references[:1]), run.of(self.total.x, references)
        positive = np.count_nonzero(counts > 0, axis=0)
        if np.any((positive == 0) & (totals > 0)):
            raise InputError(
                f'a row has only zeros in the columns of the group "{self.total.group}" that set its size factor. '
                'Remove the row, or use "cpm".'
            )
        ratios = np.log(np.where(counts > 0, counts, np.nan)) - run.of(self.log_means, references)
        ordered = np.sort(np.ascontiguousarray(ratios.T), axis=1)  # the gaps come last
        middles = np.take_along_axis(ordered, np.column_stack([(positive - 1) // 2, positive // 2]), axis=1)
        return np.asarray(np.exp(middles.mean(axis=1)))

    def formula(self, speller: Speller, name: str) -> Formula:
        def part(columns: Names) -> Alike:
            count = speller.of(self.total.x, columns[0])
            logarithm = where(count > 0.0, formulas.apply("ln", count), MISSING)
            return Alike(columns, logarithm, tuple(speller.of(self.log_means, column) for column in columns))

        def spell() -> Formula:
            parts = map(part, self.total.alike(speller.known, self.references(speller.known)))
            factor = formulas.apply("exp", formulas.named(OverRow("median", tuple(parts))))
            return formulas.named(where(speller.of(self.total, name) > 0.0, factor, MISSING))

        return speller.of_the_row(self, spell)

    def invert(self, run: Run, names: Names, values: Floats) -> Floats:
        raise cannot_be_undone(names)

    def remaining(self, known: Known) -> Names:
        return self.total.names

    def sources(self, known: Known, names: Names) -> set[str]:
        return set(self.total.names)
