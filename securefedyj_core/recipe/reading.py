"""What one pass collects from each run of rows. It holds no key and no share, so a cluster can run it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from securefedyj_core.arrays import Floats, Ints
from securefedyj_core.recipe.observing import Observer, RawRows
from securefedyj_core.recipe.plan import Plan
from securefedyj_core.recipe.splitting import TEST, Splitter
from securefedyj_core.secure.step import Need, Series, Statistic
from securefedyj_core.steps.split import PlaceTallies


class PlacedRows(NamedTuple):
    values: Floats  # (the plan's columns, rows)
    places: Ints | None  # None without a split

    @property
    def training_rows(self) -> int:
        return int(self.values.shape[1] if self.places is None else np.count_nonzero(self.places != TEST))

    def of(self, series: Sequence[Series]) -> Floats:
        """The values of series that all have the same rows."""
        columns, (_, fold, is_fold_alone) = [each.column for each in series], series[0]
        is_whole = columns == list(range(len(self.values)))
        values = self.values if is_whole else self.values[columns]
        if self.places is None:
            return values
        if is_fold_alone:
            return values.compress(self.places == fold, axis=1)
        return values.compress((self.places != TEST) & (self.places != fold), axis=1)


class Reading:
    is_sequential = False  # if True, a pass cannot be cut into partitions

    def __init__(self, plan: Plan, needs: Sequence[Need], clamps: Mapping[Series, tuple[float, float]]) -> None:
        self._observer = Observer(plan.treatments)
        split, is_private = plan.recipe.split, plan.recipe.privacy is not None
        self._splitter = split and Splitter(split, plan.treatments, is_private)
        self._columns, self._clamps = len(plan.names), clamps
        self.inputs = self._observer.inputs.joined(self._splitter.inputs) if self._splitter else self._observer.inputs

        # Series with the same statistic and the same rows are summarised as one array.
        self._groups: dict[tuple[Statistic, int | None, bool], list[Series]] = defaultdict(list)
        for statistic, series in needs:
            self._groups[statistic, series.fold, series.is_fold_alone].append(series)
        self.needs = [Need(statistic, series) for (statistic, *_), group in self._groups.items() for series in group]

    def place(self, raw: RawRows) -> PlacedRows:
        places = self._splitter.places(raw) if self._splitter else None
        return PlacedRows(self._observer.observe(raw).values, places)

    def summarise(self, rows: PlacedRows) -> list[Any]:
        """One summary for each of `needs`."""
        summaries: list[Any] = []
        for (statistic, *_), group in self._groups.items():
            if isinstance(statistic, PlaceTallies):
                summaries += statistic.summarise(np.array([[] if rows.places is None else rows.places], float))
            else:
                summaries += statistic.summarise(self._clamped(rows.of(group), group))
        return summaries

    def of_no_rows(self) -> list[Any]:
        return self.summarise(PlacedRows(np.empty((self._columns, 0)), None))

    def _clamped(self, values: Floats, group: Sequence[Series]) -> Floats:
        """A fold alone is clamped as in the fit that has all folds."""
        if not self._clamps:
            return values
        owners = [Series(series.column) if series.is_fold_alone else series for series in group]
        lows, highs = np.array([self._clamps.get(owner, (-np.inf, np.inf)) for owner in owners]).T
        return values.clip(lows[:, None], highs[:, None])
