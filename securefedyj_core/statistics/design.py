"""What harmonising takes from a row beside its values: the covariates to protect, and the batch."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from securefedyj_core.arrays import Floats, Ints
from securefedyj_core.bounds import Bounds
from securefedyj_core.errors import InputError
from securefedyj_core.expressions.columns import Run
from securefedyj_core.expressions.operations import Observed
from securefedyj_core.levels import canonical, normalised
from securefedyj_core.statistics.statistic import ColumnFold, SummariserInContext
from securefedyj_core.summaries.batches import ByBatch, Moments
from securefedyj_core.summaries.counts import Tallies

# A std of five values is off by a third, which ComBat's priors can mend. In a fold, two are the least that have one.
LEAST_BATCH, LEAST_BATCH_IN_A_FOLD = 5, 2
MOST_BATCHES = 1000  # at one center


class Term(NamedTuple):
    """A number, a flag, or whether a category has one of its levels."""

    column: str
    level: int | None = None
    may_lack: bool = False  # a row without it then has no part in the estimates, and is taken as an average one


@dataclass(frozen=True)
class Design:
    observed: Observed
    terms: tuple[Term, ...]
    by: str | None

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(term.column for term in self.terms))

    def named(self, statistic: str) -> str:
        """Those of different designs are different statistics."""
        return statistic + f" of {', '.join(self.columns)}" * bool(self.terms) + f" by {self.by}" * bool(self.by)

    @cached_property
    def first(self) -> int:
        """What is found of the covariates together is kept with the first of them."""
        return self.observed.names.index(self.terms[0].column)

    def values(self, run: Run, rows: int) -> Floats:
        """A row for each term."""
        values = np.empty((len(self.terms), rows))
        for own, (column, level, may_lack) in zip(values, self.terms, strict=True):
            (x,) = run.of(self.observed, (column,))
            if not may_lack and np.isnan(x).any():
                raise InputError(
                    f'column "{column}", which `harmonize` protects, is missing in some row. '
                    "Fill it, or give the column `impute`: such a row is then harmonised as an average one."
                )
            own[:] = x if level is None else np.where(np.isnan(x), np.nan, x == level)
        return values

    def batches(self, run: Run, rows: int) -> dict[str, Ints]:
        """The rows of each, by its label. Those with no label are one batch."""
        if self.by is None or self.by not in run.texts:
            return {"": np.arange(rows)} if rows else {}
        cells, indices, _ = run.texts[self.by]
        present = np.unique(indices)
        spelled = [canonical(normalised(cells[index])) if index >= 0 else "" for index in present.tolist()]
        labels, which = np.unique(np.array(spelled, object), return_inverse=True)
        if len(labels) > MOST_BATCHES:
            raise InputError(f'column "{self.by}" has over {MOST_BATCHES:,} batches. Check `by` of `harmonize`.')
        of_rows = which[np.searchsorted(present, indices)]
        return {label: np.flatnonzero(of_rows == number) for number, label in enumerate(labels)}


@dataclass(frozen=True)
class WithinBatches(SummariserInContext):
    """The `Moments` of the covariates and a column. With `tallies`, also a tally of each term."""

    design: Design
    least_rows: int = LEAST_BATCH
    tallies: Tallies | None = None

    @classmethod
    def of(cls, design: Design, series: ColumnFold, tallies: Tallies | None = None) -> "WithinBatches":
        return cls(design, LEAST_BATCH if series.fold is None else LEAST_BATCH_IN_A_FOLD, tallies)

    def summarise_in(self, run: Run, values: Floats) -> list[ByBatch]:
        x = self.design.values(run, values.shape[1])
        is_complete, counts, parts = ~np.asarray(np.isnan(x).any(axis=0)), {}, {}
        for label, rows in self.design.batches(run, values.shape[1]).items():
            rows = rows[is_complete[rows]]
            tallies = self.tallies.summarise(x[:, rows]) if self.tallies else []
            with np.errstate(all="ignore"):  # only for values that `check` refuses
                parts[label] = [[each, *tallies] for each in Moments.of_each(x[:, rows], values[:, rows])]
            counts[label] = len(rows)
        return [ByBatch(counts, {label: own[row] for label, own in parts.items()}) for row in range(len(values))]

    def check(self, name: str, summary: ByBatch, bounds: Bounds) -> None:
        if small := {label: rows for label, rows in summary.rows.items() if rows < self.least_rows}:
            which = f'a batch of the column "{self.design.by}"' if self.design.by else "the table"
            fix = "Merge it with another batch, or remove its rows." if self.design.by else "Add rows."
            raise InputError(
                f"{which} is too small for `harmonize` to estimate: that takes {LEAST_BATCH} training rows with all "
                f"covariates, and {LEAST_BATCH_IN_A_FOLD} without each fold. {fix}",
                "; ".join(f'"{label}" has {rows}' for label, rows in small.items()) if self.design.by else "",
            )
        for _, *tallies in summary.parts.values() if self.tallies else ():
            for term, tally in zip(self.design.terms, tallies, strict=True):
                bounds.check(term.column, max(-tally.low, tally.high), tally.count)
