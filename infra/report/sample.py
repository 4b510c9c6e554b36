"""A uniform sample of a center's rows, of bounded size, and its values in order."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Self

import numpy as np

from securefedyj_core.arrays import Floats, Ints

# Every row draws a random key, and the rows with the smallest keys stay. Two such samples merge by the same rule.

MAX_CELLS = 3_000_000  # 24 MB for each layer: 150 rows of 20,000 columns
MAX_ROWS = 10_000  # more would show neither in a small plot nor in a decile


class Sample:
    """Each layer is one view of the same rows, such as the values before and after a transform."""

    def __init__(self, columns: int, layers: int = 1) -> None:
        self.capacity = min(MAX_ROWS, max(1, MAX_CELLS // max(1, columns)))
        self.rows_seen = 0
        self.keys = np.empty(0)
        self.layers = [np.empty((columns, 0)) for _ in range(layers)]

    def add(self, *layers: Floats) -> None:
        """Take in a chunk, with one array of shape (columns, rows) for each layer."""
        # Seeded by the data, so that a rerun draws the same rows while partitions draw different keys.
        first_row = layers[0][:, :1].tobytes()
        generator = np.random.default_rng([self.rows_seen, zlib.crc32(first_row)])
        rows: int = layers[0].shape[1]
        self._admit(generator.random(rows), layers)
        self.rows_seen += rows

    def merge(self, other: "Sample") -> None:
        self._admit(other.keys, other.layers)
        self.rows_seen += other.rows_seen

    def _admit(self, keys: Floats, layers: Sequence[Floats]) -> None:
        if len(self.keys) + len(keys) <= self.capacity:
            self.keys = np.concatenate([self.keys, keys])
            self.layers = [np.concatenate(pair, axis=1) for pair in zip(self.layers, layers, strict=True)]
            return

        room = self.capacity - len(self.keys)
        if room:
            self._admit(keys[:room], [layer[:, :room] for layer in layers])
        contenders = room + np.flatnonzero(keys[room:] < self.keys.max())
        ranking = np.argpartition(np.concatenate([self.keys, keys[contenders]]), self.capacity - 1)
        winners, losers = ranking[: self.capacity], ranking[self.capacity :]
        entering = contenders[winners[winners >= self.capacity] - self.capacity]
        freed_slots = losers[losers < self.capacity]
        self.keys[freed_slots] = keys[entering]
        for held, layer in zip(self.layers, layers, strict=True):
            held[:, freed_slots] = layer[:, entering]


# The values of many columns in ascending order, so that each question about them is one look-up.

TAIL = 0.05  # spreads are measured between this share of the values and its mirror image
TAILS_APART = 2 * NormalDist().inv_cdf(1 - TAIL)  # in standard deviations of a normal distribution


@dataclass(frozen=True, repr=False)
class Ordered:
    """Column c has the values `values[c, start[c]:stop[c]]`."""

    values: Floats
    start: Ints
    stop: Ints

    @classmethod
    def of(cls, values: Floats) -> Self:
        """From an array of shape (columns, rows). Missing and infinite values are left out."""
        if values.shape[1] == 0:
            values = np.full((len(values), 1), np.nan)
        whole = cls(np.sort(values, axis=1), np.zeros(len(values), np.int64), np.zeros(len(values), np.int64))
        largest = np.full(len(values), np.finfo(float).max)
        return whole.between(-largest, largest)

    @property
    def count(self) -> Ints:
        return np.maximum(self.stop - self.start, 0)

    def between(self, lows: Floats, highs: Floats) -> Self:
        """Both ends are included. Where an end is NaN, nothing is left."""
        start = np.count_nonzero(self.values < lows[:, None], axis=1)
        stop = np.count_nonzero(self.values <= highs[:, None], axis=1)
        return replace(self, start=start, stop=stop)

    def quantile(self, share: float) -> Floats:
        """The nearest value of each column; NaN where it has none."""
        ranks = self.start + np.rint(share * (self.count - 1)).astype(np.int64)
        ranks = ranks.clip(0, self.values.shape[1] - 1)
        return np.where(self.count > 0, self.values[np.arange(len(ranks)), ranks], np.nan)

    def column(self, index: int) -> Floats:
        return self.values[index, self.start[index] : self.stop[index]]

    def distinct(self, index: int) -> int:
        return len(np.unique(self.column(index)))
