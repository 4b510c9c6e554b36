"""What the report needs to know of a center's columns, gathered while the rows stream by."""

import numpy as np

from securefedyj.infra.report.sample import Sample
from securefedyj_core.arrays import Floats

# Skewness and kurtosis of many columns, from chunks that merge in any order.
#
# Moments are kept of each value's *position*: 0 at the column's smallest value and 1 at its largest. Skewness and
# kurtosis are the same for positions as for values, but positions neither cancel (timestamps) nor overflow in a
# fourth power (outputs near 1e150).

BLOCK_CELLS = 2**16  # half a megabyte, so that the passes over a block run in the processor's cache


def position(values: Floats, low: Floats | float, high: Floats | float) -> Floats:
    """Where values lie between low (0) and high (1); 0 when the two are equal."""
    width = high / 2 - low / 2  # halves, because the difference of two finite floats can overflow
    positions = np.multiply(values, 0.5, order="C")
    positions -= low / 2
    positions /= np.where(width > 0, width, 1.0)
    return positions


class Moments:
    """One entry per column. Missing values are ignored, and infinite ones only counted."""

    def __init__(self, columns: int) -> None:
        self.count = np.zeros(columns)
        self.infinite = np.zeros(columns)
        self.low = np.full(columns, np.nan)
        self.high = np.full(columns, np.nan)
        self.mean = np.zeros(columns)  # of the positions
        self.sums = np.zeros((3, columns))  # Σ(position - mean)^k for k = 2, 3, 4

    def add(self, values: Floats) -> None:
        """Take in a chunk of shape (columns, rows), with at least one row."""
        columns, rows = values.shape
        chunk = Moments(columns)
        step = max(1, BLOCK_CELLS // rows)
        for start in range(0, columns, step):
            block = slice(start, start + step)
            chunk._measure(block, np.ascontiguousarray(values[block]))
        self.merge(chunk)

    def merge(self, other: "Moments") -> None:
        low, high = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        parts = [(part.count, *part._rescaled(low, high)) for part in (self, other)]
        count = self.count + other.count
        mean = sum(n * part_mean for n, part_mean, _ in parts) / np.maximum(count, 1)
        sums = np.zeros_like(self.sums)
        for n, part_mean, (s2, s3, s4) in parts:
            # The binomial expansion of Σ(deviation + d)^k, in which Σdeviation is 0.
            d = part_mean - mean
            sums[0] += s2 + d * d * n
            sums[1] += s3 + d * (3 * s2 + d * d * n)
            sums[2] += s4 + d * (4 * s3 + d * (6 * s2 + d * d * n))
        self.count, self.low, self.high, self.mean, self.sums = count, low, high, mean, sums
        self.infinite = self.infinite + other.infinite

    @property
    def variance(self) -> Floats:
        """Of the positions. NaN, like skewness and kurtosis, for a column without two different values."""
        return np.where(self.sums[0] > 0, self.sums[0], np.nan) / self.count

    @property
    def mean_and_std(self) -> tuple[Floats, Floats]:
        """Of the values."""
        with np.errstate(over="ignore", invalid="ignore"):
            width = self.high - self.low
            return self.low + self.mean * width, np.sqrt(self.sums[0] / self.count) * width

    @property
    def skewness(self) -> Floats:
        return np.asarray(self.sums[1] / (self.count * self.variance**1.5))

    @property
    def kurtosis(self) -> Floats:
        """Excess kurtosis: 0 for a normal distribution."""
        return np.asarray(self.sums[2] / (self.count * self.variance**2) - 3)

    def _measure(self, block: slice, values: Floats) -> None:
        infinite = np.isinf(values)
        if infinite.any():
            self.infinite[block] = infinite.sum(axis=1)
            values = np.where(infinite, np.nan, values)
        missing = np.isnan(values)
        count = values.shape[1] - missing.sum(axis=1)
        low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        deviations = position(values, low[:, None], high[:, None])
        deviations[missing] = 0
        mean = deviations.sum(axis=1) / np.maximum(count, 1)
        deviations -= mean[:, None]
        deviations[missing] = 0
        squares = deviations * deviations
        self.count[block], self.low[block], self.high[block], self.mean[block] = count, low, high, mean
        self.sums[0, block] = squares.sum(axis=1)
        self.sums[1, block] = np.einsum("ij,ij->i", squares, deviations)
        self.sums[2, block] = np.einsum("ij,ij->i", squares, squares)

    def _rescaled(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """The mean and the sums for positions in a wider range."""
        start = np.nan_to_num(position(self.low, low, high))
        ratio = np.nan_to_num(position(self.high, low, high)) - start
        square = ratio * ratio
        return start + ratio * self.mean, self.sums * np.array([square, square * ratio, square * square])


class Shapes:
    """Moments of all rows and a sample of them, in memory that does not grow with the rows.

    The sample holds patients' values: this object must not leave the center.
    """

    def __init__(self, columns: int) -> None:
        self.columns = columns
        self.before = Moments(columns)
        self.after = Moments(columns)
        self.sample = Sample(columns, layers=2)

    def add(self, before: Floats, after: Floats) -> None:
        """Take in one chunk and its transform, both of shape (columns, rows). NaN is missing."""
        if before.shape[1] > 0:
            self.before.add(before)
            self.after.add(after)
            self.sample.add(before, after)

    def merge(self, other: "Shapes") -> None:
        """Take in the rows of another partition of the same table."""
        self.before.merge(other.before)
        self.after.merge(other.after)
        self.sample.merge(other.sample)
