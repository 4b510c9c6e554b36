"""How many rows, values and different values a column has at one center, and how many of each level."""

import math
from dataclasses import dataclass

import numpy as np

from securefedyj_core.arrays import Floats, Ints
from securefedyj_core.bounds import Bounds

HEAD_PER_VALUE = 8  # so many rows per value to be listed are looked at first: most columns have too many by then


@dataclass(frozen=True, repr=False)
class Tally:
    """One column. Like the rows it stands for, it never leaves the center."""

    rows: int
    count: int  # of values
    low: float
    high: float
    total: float
    listed: dict[float, int] | None  # each value's count; None once there are more than `most_listed`
    most_listed: int

    def merge(self, other: "Tally") -> "Tally":
        listed = None
        if self.listed is not None and other.listed is not None:
            values = self.listed.keys() | other.listed.keys()
            if len(values) <= self.most_listed:
                listed = {value: self.listed.get(value, 0) + other.listed.get(value, 0) for value in values}
        return Tally(
            self.rows + other.rows,
            self.count + other.count,
            min(self.low, other.low),
            max(self.high, other.high),
            self.total + other.total,
            listed,
            self.most_listed,
        )

    @property
    def distinct(self) -> int:
        """How many different values there are, counted up to `most_listed` + 1."""
        return self.most_listed + 1 if self.listed is None else len(self.listed)

    @property
    def beside_commonest(self) -> int:
        """How many values are not the commonest one. Exact up to `most_listed`, and never too high."""
        if self.listed is None:
            return self.most_listed
        return self.count - max(self.listed.values(), default=0)


@dataclass(frozen=True)
class Tallies:
    most_listed: int

    def summarise(self, values: Floats) -> list[Tally]:
        counts = np.count_nonzero(~np.isnan(values), axis=1).tolist()
        lows = np.fmin.reduce(values, axis=1, initial=math.inf).tolist()
        highs = np.fmax.reduce(values, axis=1, initial=-math.inf).tolist()
        with np.errstate(all="ignore"):
            totals = np.nansum(values, axis=1).tolist()
        head = np.sort(values[:, : HEAD_PER_VALUE * (self.most_listed + 1)], axis=1)
        rises = np.count_nonzero(head[:, 1:] > head[:, :-1], axis=1)
        listed = [
            None if has_too_many else self._listed(column)
            for column, has_too_many in zip(values, rises >= self.most_listed, strict=True)
        ]
        facts = zip(counts, lows, highs, totals, listed, strict=True)
        return [Tally(values.shape[1], *own, self.most_listed) for own in facts]

    def check(self, name: str, summary: Tally, bounds: Bounds) -> None:
        bounds.check(name, max(-summary.low, summary.high), summary.rows)

    def _listed(self, column: Floats) -> dict[float, int] | None:
        distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        if len(distinct) > self.most_listed:
            return None
        return dict(zip(distinct.tolist(), counts.tolist(), strict=True))


@dataclass(frozen=True, repr=False)
class LevelTally:
    counts: Ints  # one per level

    def merge(self, other: "LevelTally") -> "LevelTally":
        return LevelTally(self.counts + other.counts)


@dataclass(frozen=True)
class LevelTallies:
    """Of a flag or a category, whose values are the levels' positions."""

    levels: int

    def summarise(self, values: Floats) -> list[LevelTally]:
        present = (column[~np.isnan(column)].astype(np.int64) for column in values)
        return [LevelTally(np.bincount(positions, minlength=self.levels)) for positions in present]

    def check(self, name: str, summary: LevelTally, bounds: Bounds) -> None:
        """Any levels will do."""
