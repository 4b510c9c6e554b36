"""From an opened histogram to a distribution, with as little of the noise in it as can be."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, Self

from securefedyj_core.privacy.grids import Knots, log

STANDS_OUT = 1.0  # deviations above the largest count that noise alone is expected to give
# Beside a peak of so many deviations, a stray cell that is believed does more harm than a true one that is lost.
CLEAR_PEAK, STANDS_OUT_BESIDE_A_PEAK = 20, 2.0
RUN_WIDTHS = (1, 2, 4)  # of the runs of cells that may stand out together
# What the other cells hold counts once it passes both so many of its own deviations, and this share of what stood out.
UNSEEN_DEVIATIONS, UNSEEN_SHARE = 1.5, 0.3
TRAILS = 1.0  # deviations that a knot needs to be kept beside those that stand out
SMEAR = 1 / 6  # the variance, in steps², that dividing a value between two knots adds: Sheppard's correction
LEAST_SPREAD = 1 / 8  # in steps, so that no column comes out as a constant
LEAST_SHRINK = 0.5  # a distribution narrower than a step is not resolved, and the correction fails there


class NoisyCounts(NamedTuple):
    """An opened histogram, in rows."""

    counts: Sequence[float]
    missing: float
    deviation: float  # of the noise in each

    @classmethod
    def total(cls, parts: Sequence["NoisyCounts"]) -> "NoisyCounts":
        counts = [math.fsum(cell) for cell in zip(*(part.counts for part in parts), strict=True)]
        variance = math.fsum(part.deviation * part.deviation for part in parts)
        return cls(counts, math.fsum(part.missing for part in parts), math.sqrt(variance))

    def outstanding(self) -> range:
        """From the first to the last cell that noise alone would hardly give. Empty if there is none.

        Values that are spread thinly can stand out in a run of cells where they do not in any one.
        """
        is_clear = max(self.counts) > CLEAR_PEAK * self.deviation
        deviations = math.sqrt(2 * log(len(self.counts))) + (STANDS_OUT_BESIDE_A_PEAK if is_clear else STANDS_OUT)
        found = range(0)
        for width in RUN_WIDTHS:
            least = deviations * self.deviation * math.sqrt(width)
            runs = (range(start, start + width) for start in range(len(self.counts) - width + 1))
            apart = [run for run in runs if run.stop <= found.start or run.start >= found.stop]
            if hull := [run for run in apart if self.within(run) > least] + [found] * bool(found):
                found = range(min(run.start for run in hull), max(run.stop for run in hull))
        return found

    def within(self, cells: range) -> float:
        return math.fsum(self.counts[cells.start : cells.stop])

    def has_more_than(self, cells: range) -> bool:
        """Whether the other cells hold a good part of the rows, though too thinly to show where."""
        found = self.within(cells)
        noise = self.deviation * math.sqrt(len(self.counts) - len(cells))
        return math.fsum(self.counts) - found > max(UNSEEN_DEVIATIONS * noise, UNSEEN_SHARE * found)

    def with_tails(self) -> range:
        """The outstanding cells, and the tails that trail off from them."""
        cells = self.outstanding()
        if not cells:
            return cells
        start, stop = cells.start, cells.stop
        while start > 0 and self.counts[start - 1] > TRAILS * self.deviation:
            start -= 1
        while stop < len(self.counts) and self.counts[stop] > TRAILS * self.deviation:
            stop += 1
        return range(start, stop)


class Lump(NamedTuple):
    """A share of the values, spread evenly from `middle` - `radius` to `middle` + `radius` along the knots."""

    middle: float
    radius: float
    share: float


@dataclass(frozen=True)
class Distribution:
    knots: Knots
    lumps: Sequence[Lump]  # in order

    @classmethod
    def of(cls, knots: Knots, noisy: NoisyCounts) -> Self:
        """Where nothing stands out, every knot gets a deviation more, so that the result is bland and not wild."""
        cells = noisy.with_tails()
        if cells and noisy.has_more_than(cells):
            cells = range(knots.size)
        if cells:
            counts = _without_negatives([noisy.counts[cell] for cell in cells])
        else:
            cells = range(knots.size)
            counts = [max(count, 0) + noisy.deviation for count in noisy.counts]
        return cls(knots, _lumps(knots, cells, counts))

    @cached_property
    def points(self) -> list[tuple[float, float]]:
        """Values and their shares."""
        return [(self.knots.value(lump.middle), lump.share) for lump in self.lumps]

    def quantile(self, share: float) -> float:
        below = 0.0
        for lump in self.lumps:
            if below + lump.share >= share:
                break
            below += lump.share
        within = min((share - below) / lump.share, 1.0)
        index = lump.middle + lump.radius * (2 * within - 1)
        return self.knots.value(min(max(index, self.lumps[0].middle), self.lumps[-1].middle))


def _without_negatives(counts: Sequence[float]) -> list[float]:
    """Isotonic regression on the running sum, by pooling adjacent violators. The total stays."""
    *running, total = accumulate(counts)
    total = max(total, max(counts))
    pools: list[tuple[float, int]] = []  # the mean and the number of neighbouring sums
    for mean in running:
        size = 1
        while pools and pools[-1][0] > mean:
            earlier_mean, earlier_size = pools.pop()
            mean = (mean * size + earlier_mean * earlier_size) / (size + earlier_size)
            size += earlier_size
        pools.append((mean, size))
    rising = [min(max(mean, 0.0), total) for mean, size in pools for _ in range(size)]
    return [upper - lower for lower, upper in zip([0.0, *rising], [*rising, total], strict=True)]


def _lumps(knots: Knots, cells: range, counts: list[float]) -> list[Lump]:
    """What an end has more than its neighbour lies on the knot itself, as zeros do, or values at a ceiling."""
    if len(cells) == 1:
        return _around(cells[0])
    total = math.fsum(counts)
    shares = [count / total for count in counts]
    at_start, at_end = max(shares[0] - shares[1], 0.0), max(shares[-1] - shares[-2], 0.0)
    shares[0] -= at_start
    shares[-1] -= at_end
    smooth = [(cell, share) for cell, share in zip(cells, shares, strict=True) if share > 0]
    lumps = [Lump(cells[0], 0.0, at_start), *_unsmeared(knots, smooth), Lump(cells[-1], 0.0, at_end)]
    lumps = [lump for lump in lumps if lump.share > 0]
    return lumps if len(lumps) > 1 else _around(lumps[0].middle)


def _around(index: float) -> list[Lump]:
    return [Lump(index - LEAST_SPREAD, 0.0, 0.5), Lump(index + LEAST_SPREAD, 0.0, 0.5)]


def _unsmeared(knots: Knots, shares: Sequence[tuple[int, float]]) -> list[Lump]:
    """Drawn toward their mean. A knot on 0 stays, since the likelihood would take all its values for one sign."""
    if not shares:
        return []
    total = math.fsum(share for _, share in shares)
    mean = math.fsum(cell * share for cell, share in shares) / total
    variance = math.fsum((cell - mean) * (cell - mean) * share for cell, share in shares) / total
    shrink = max(math.sqrt(1 - SMEAR / max(variance, SMEAR)), LEAST_SHRINK)
    indices = [cell if knots.value(cell) == 0 else mean + shrink * (cell - mean) for cell, _ in shares]
    return sorted(Lump(index, shrink / 2, share) for index, (_, share) in zip(indices, shares, strict=True))
