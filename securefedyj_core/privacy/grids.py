"""What one row adds to a histogram: never more than the histogram's weight in all, whatever its value.

A histogram's last cell counts the rows that lack the column.
"""

import math
from dataclasses import dataclass

import gmpy2
import numpy as np

from securefedyj_core.arrays import Floats, Ints
from securefedyj_core.bounds import Bounds

# The scales along which a histogram's knots are evenly spaced.
#
# Every party signs the same params.json, so public numbers must agree to the last bit on any machine. They come
# from MPFR, which rounds correctly, and from the basic float operations. Only a center's own rows go through NumPy.

_DOUBLE = gmpy2.context(precision=53)


def log(x: float) -> float:
    return float(_DOUBLE.log(x))


def log1p(x: float) -> float:
    return float(_DOUBLE.log1p(x))


def exp(x: float) -> float:
    return float(_DOUBLE.exp(x))


def power(p: float, u: float) -> float:
    """(e^(p·u) - 1)/p, and u at p = 0."""
    return float(_DOUBLE.expm1(p * u)) / p if p else u


@dataclass(frozen=True)
class PowerAxis:
    """sgn(x)·((1 + |x|/unit)^p - 1)/p, with one p >= 0 for each sign. The default is Yeo-Johnson's φ."""

    above: float = 0.0
    below: float = 0.0
    unit: float = 1.0

    def position(self, x: float) -> float:
        p = self.above if x >= 0 else self.below
        return math.copysign(power(p, log1p(abs(x) / self.unit)), x)

    def value(self, position: float) -> float:
        p = self.above if position >= 0 else self.below
        u = log1p(p * abs(position)) / p if p else abs(position)
        return math.copysign(float(_DOUBLE.expm1(u)) * self.unit, position)

    def positions(self, x: Floats) -> Floats:
        u = np.log1p(np.abs(x) / self.unit)
        above = np.expm1(self.above * u) / self.above if self.above else u
        below = np.expm1(self.below * u) / self.below if self.below else u
        return np.where(x >= 0, above, -below)


@dataclass(frozen=True)
class LogAxis:
    """For Box-Cox, whose values are positive."""

    def position(self, x: float) -> float:
        return log(x)

    def value(self, position: float) -> float:
        return exp(position)

    def positions(self, x: Floats) -> Floats:
        return np.log(x)


Axis = PowerAxis | LogAxis


@dataclass(frozen=True)
class Knots:
    """Evenly spaced along an axis. A value is divided between its two neighbours, so that its position is kept."""

    axis: Axis
    start: float
    step: float
    size: int
    largest: float  # in size, of the values that they stand for. Across 0, an axis can leap far in one step

    def value(self, index: float) -> float:
        return min(max(self.axis.value(self.start + index * self.step), -self.largest), self.largest)

    def count(self, values: Floats, weight: int) -> Ints:
        """A value beyond the knots counts at the nearer end."""
        with np.errstate(all="ignore"):
            indices = np.nan_to_num((self.axis.positions(values) - self.start) / self.step).clip(0, self.size - 1)
        lower = np.minimum(indices.astype(np.int64), self.size - 2)
        to_upper = np.rint((indices - lower) * weight).astype(np.int64)
        counts = np.zeros(self.size, np.int64)
        np.add.at(counts, lower, weight - to_upper)
        np.add.at(counts, lower + 1, to_upper)
        return counts


@dataclass(frozen=True)
class LevelCells:
    """One cell for each level. A column that has no levels is only asked whether it has a value: one cell."""

    size: int

    def count(self, positions: Floats, weight: int) -> Ints:
        return np.bincount(positions.astype(np.int64), minlength=self.size) * weight


@dataclass(frozen=True, repr=False)
class OwnCounts:
    cells: Ints

    def merge(self, other: "OwnCounts") -> "OwnCounts":
        return OwnCounts(self.cells + other.cells)


@dataclass(frozen=True)
class Histogram:
    """A `Statistic`."""

    grid: Knots | LevelCells
    weight: int

    @property
    def cells(self) -> int:
        return self.grid.size + 1

    def summarise(self, values: Floats) -> list[OwnCounts]:
        summaries = []
        for column in values:
            is_missing = np.isnan(column)
            counts = self.grid.count(column[~is_missing], self.weight)
            summaries.append(OwnCounts(np.append(counts, np.count_nonzero(is_missing) * self.weight)))
        return summaries

    def check(self, name: str, summary: OwnCounts, bounds: Bounds) -> None:
        """Nothing is refused, since a refusal would show a value."""
