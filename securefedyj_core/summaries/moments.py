"""The count, mean and scatter of a column at one center."""

from dataclasses import dataclass

import numpy as np

from securefedyj_core.arrays import Floats
from securefedyj_core.bounds import Bounds


@dataclass(frozen=True, repr=False, slots=True)
class Moments:
    count: int
    mean: float
    scatter: float  # the sum of squares about the mean
    largest: float  # |x|

    def merge(self, other: "Moments") -> "Moments":
        count, gap = self.count + other.count, other.mean - self.mean
        share = other.count / (count or 1)
        scatter = self.scatter + other.scatter + gap * gap * self.count * share
        return Moments(count, self.mean + gap * share, scatter, max(self.largest, other.largest))

    def within(self, bound: float) -> "Moments":
        """Values beyond the bound, as a large λ gives them, count as the widest that it holds."""
        return self if self.largest <= bound else Moments(self.count, 0.0, self.count * bound * bound, bound)


@dataclass(frozen=True)
class MomentsOf:
    logarithms: bool = False  # then a 0 counts as 1

    def summarise(self, values: Floats) -> list[Moments]:
        if self.logarithms:
            values = np.log(np.where(values == 0, 1.0, values))
        is_present = ~np.isnan(values)
        counts = np.count_nonzero(is_present, axis=1)
        with np.errstate(all="ignore"):  # `within` mends what overflows
            means = values.sum(axis=1, where=is_present) / np.maximum(counts, 1)
            scatters = np.square(values - means[:, None]).sum(axis=1, where=is_present)
        largest = np.fmax.reduce(np.abs(values), axis=1, initial=0.0)
        return list(map(Moments, counts.tolist(), means.tolist(), scatters.tolist(), largest.tolist()))

    def check(self, name: str, summary: Moments, bounds: Bounds) -> None:
        """The guards have bounded the raw values. What a step makes of them may be of any size."""
