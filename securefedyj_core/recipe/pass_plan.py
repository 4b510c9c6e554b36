"""What one pass collects from each run of rows. It holds no key and no share, so a cluster can run it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from securefedyj_core.arrays import Floats, Ints
from securefedyj_core.expressions.columns import Columns, Known, Run, positions
from securefedyj_core.recipe.observing import Labels, Observer, RawRows
from securefedyj_core.recipe.plan import Plan
from securefedyj_core.recipe.splitting import TEST, Splitter
from securefedyj_core.statistics.counts import PlaceTallies
from securefedyj_core.statistics.statistic import AnySummariser, ColumnFold, Need, SummariserInContext

Needs = Mapping[str, Sequence[tuple[Columns, Need]]]  # by statistic: each summary, and the values that it is of


class PlacedRows(NamedTuple):
    values: Floats  # (the plan's columns, rows)
    places: Ints | None  # None without a split
    batches: Mapping[str, Labels] = {}  # the columns that name them

    @property
    def training_rows(self) -> int:
        return int(self.values.shape[1] if self.places is None else np.count_nonzero(self.places != TEST))

    def of(self, fold: int | None, is_fold_alone: bool) -> "PlacedRows":
        """The rows of one fit, or of one fold."""
        if self.places is None:
            return self
        is_used = self.places == fold if is_fold_alone else (self.places != TEST) & (self.places != fold)
        batches = {name: labels._replace(indices=labels.indices[is_used]) for name, labels in self.batches.items()}
        return PlacedRows(self.values.compress(is_used, axis=1), None, batches)


class PassPlan:
    is_sequential = False  # if True, a pass cannot be cut into partitions

    def __init__(
        self, plan: Plan, needs: Needs, known: Mapping[int | None, Known] | None = None, center: str | None = None
    ) -> None:
        """Under folds by center, the rows of no `center` are in every fit."""
        self._observer = Observer(plan.column_settings)
        split, is_private = plan.recipe.split, plan.recipe.privacy is not None
        self._splitter = split and Splitter(split, plan.column_settings, is_private, center)
        self._batch_columns = [name for name, settings in plan.column_settings.items() if settings.is_batch]
        self._names, self._observed = plan.names, plan.definition.observed
        self._known = known or {fold: Known({}) for fold in plan.folds}
        self.inputs = self._observer.inputs.joined(self._splitter.inputs) if self._splitter else self._observer.inputs

        # Series with the same rows, the same expression and the same kind of summary are summarised as one array.
        self._groups: dict[tuple[int | None, bool], dict[tuple[Columns, AnySummariser], dict[ColumnFold, None]]] = {}
        for of, (summariser, series) in (need for own in needs.values() for need in own):
            same_rows = self._groups.setdefault((series.fold, series.is_fold_alone), defaultdict(dict))
            same_rows[of, summariser][series] = None
        self._needs = needs
        self._collected = [
            (of, Need(summariser, each))
            for groups in self._groups.values()
            for (of, summariser), series in groups.items()
            for each in series
        ]
        self.collected = [need for _, need in self._collected]  # what `summarise` gives, in that order

    def place(self, raw: RawRows) -> PlacedRows:
        places = self._splitter.places(raw) if self._splitter else None
        batches = {name: raw.labels_of(name) for name in self._batch_columns}
        return PlacedRows(self._observer.observe(raw).values, places, batches)

    def summarise(self, rows: PlacedRows) -> list[Any]:
        """Summaries that merge with those of other rows. `by_statistic` sorts them out."""
        summaries: list[Any] = []
        for (fold, is_fold_alone), groups in self._groups.items():
            used = rows.of(fold, is_fold_alone)
            run = Run(self._known[None if is_fold_alone else fold], texts=used.batches)  # as the whole fit sees it
            run.keep(self._observed, self._names, used.values)
            for (of, summariser), series in groups.items():
                if isinstance(summariser, PlaceTallies):
                    summaries += summariser.summarise(np.array([[] if rows.places is None else rows.places], float))
                    continue
                values = self._values(run, of, [each.column for each in series])
                if isinstance(summariser, SummariserInContext):
                    summaries += summariser.summarise_in(run, values)
                else:
                    summaries += summariser.summarise(values)
        return summaries

    def of_no_rows(self) -> list[Any]:
        return self.summarise(PlacedRows(np.empty((len(self._names), 0)), None))

    def by_statistic(self, summaries: Sequence[Any]) -> dict[str, dict[Need, Any]]:
        summary_of = dict(zip(self._collected, summaries, strict=True))
        return {name: {need: summary_of[of, need] for of, need in own} for name, own in self._needs.items()}

    def _values(self, run: Run, of: Columns, columns: Sequence[int]) -> Floats:
        """A guard looks at all folds. In one where a column has dropped out, it gets the observed values."""
        names = tuple(self._names[column] for column in columns)
        left = tuple(filter(set(run.known.names(of)).__contains__, names))
        if left == names:
            return run.of(of, names)
        values = run.of(self._observed, names).copy()
        if left:
            values[positions(left, names)] = run.of(of, left)
        return values
