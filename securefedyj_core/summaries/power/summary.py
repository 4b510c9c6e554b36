"""One pass over a center's rows, reducing each column to a few hundred weighted points.

Every sum that the fit needs is a sum of a smooth function of u = log(addend + |x|), where the addend is 1 for
Yeo-Johnson and 0 for Box-Cox. A column with few distinct values keeps them, and any other is projected
(`projection`). Summaries merge, so chunks and machines add up.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from securefedyj_core.arrays import BLOCK, Bools, Floats, Ints
from securefedyj_core.bounds import LEAST_FOR_BOX_COX, Method, admissible, admissible_for_box_cox
from securefedyj_core.summaries.merging import MergeTree
from securefedyj_core.summaries.power.narrow import NARROW, PowerSums, power_sums, repeated
from securefedyj_core.summaries.power.parameters import ADDENDS
from securefedyj_core.summaries.power.projection import MAX_POINTS, WeightedPoints, project, project_tall

TALL = 1 << 13  # above this many values, the fine bins cost less than sorting does


@dataclass(frozen=True, repr=False)
class Group:
    """The |x| on one side of 0, as weights on offsets = log(addend + |x|) - log(addend + low)."""

    addend: int
    low: float
    high: float
    span: float  # the offset of `high`
    count: int
    offsets: Floats
    weights: Floats
    powers: PowerSums | None = None  # only while the group is narrow

    @classmethod
    def of_tall(cls, magnitudes: Floats, addend: int) -> "Group":
        low, high, count = float(magnitudes.min()), float(magnitudes.max()), len(magnitudes)
        span = float(_offset(high, low, addend))
        if span == 0:
            points = WeightedPoints(np.zeros(1), np.full(1, float(count)))
        else:
            points = project_tall(magnitudes, low, high, addend, span)
        return cls(addend, low, high, span, count, *points, _powers_if_narrow(magnitudes, low, high, span))

    def merge(self, other: "Group") -> "Group":
        low, high = min(self.low, other.low), max(self.high, other.high)
        span = float(_offset(high, low, self.addend))
        moved = [part.offsets + _offset(part.low, low, self.addend) for part in (self, other)]
        offsets, position = np.unique(np.concatenate(moved), return_inverse=True)
        weights = np.bincount(position, np.concatenate([self.weights, other.weights]))
        points = WeightedPoints(offsets, np.asarray(weights, float))
        if len(offsets) > MAX_POINTS:
            points = project(points, span)
        powers = None
        if self.powers and other.powers and span < NARROW:
            powers = tuple(mine + theirs for mine, theirs in zip(self.powers, other.powers, strict=True))
        return Group(self.addend, low, high, span, self.count + other.count, *points, powers)


@dataclass(frozen=True, repr=False)
class Summary:
    """One column at one center. Like the rows it stands for, it never leaves the center."""

    positive: Group | None = None  # with zero
    negative: Group | None = None
    infinite: bool = False
    method: Method = "yeo-johnson"
    not_positive: bool = False  # these two only for Box-Cox, which cannot take such a value
    too_small: bool = False

    @classmethod
    def of(cls, values: Floats, method: Method = "yeo-johnson") -> "Summary":
        """NaN is missing."""
        return summarise_many(values[None], [method])[0]

    def merge(self, other: "Summary") -> "Summary":
        return Summary(
            _merged_groups(self.positive, other.positive),
            _merged_groups(self.negative, other.negative),
            infinite=self.infinite or other.infinite,
            method="box-cox" if "box-cox" in (self.method, other.method) else "yeo-johnson",  # `Summary()` fits both
            not_positive=self.not_positive or other.not_positive,
            too_small=self.too_small or other.too_small,
        )

    @property
    def count(self) -> int:
        return sum(group.count for group in (self.positive, self.negative) if group)

    @property
    def largest(self) -> tuple[float, float]:
        """The largest |x| among the positive and among the negative values; 0 where there is none."""
        return self.positive.high if self.positive else 0.0, self.negative.high if self.negative else 0.0

    @property
    def admissible(self) -> tuple[float, float]:
        """The interval of λ that these values allow."""
        if self.method == "box-cox" and self.positive:
            return admissible_for_box_cox(self.positive.low, self.positive.high)
        return admissible(*self.largest)


def summarise(chunks: Iterable[Floats], columns: int, method: Method = "yeo-johnson") -> list[Summary]:
    """Summaries of a table that arrives in chunks of shape (columns, rows)."""
    tree = MergeTree([Summary(method=method)] * columns)
    for chunk in chunks:
        tree.add(summarise_many(chunk, [method] * columns))
    return tree.total()


def summarise_many(chunk: Floats, methods: Sequence[Method]) -> list[Summary]:
    """A summary of each column of a chunk of shape (columns, rows). NaN is missing."""
    at_once = max(1, 2 * BLOCK // max(1, chunk.shape[1]))
    summaries = []
    for at in range(0, len(chunk), at_once):
        summaries += _summarise_block(np.asarray(chunk[at : at + at_once], float), methods[at : at + at_once])
    return summaries


def _merged_groups(first: Group | None, second: Group | None) -> Group | None:
    return first.merge(second) if first and second else first or second


def _summarise_block(block: Floats, methods: Sequence[Method]) -> list[Summary]:
    least = np.fmin.reduce(block, axis=1, initial=np.inf)
    greatest = np.fmax.reduce(block, axis=1, initial=-np.inf)
    box_cox = np.array([method == "box-cox" for method in methods])
    infinite = (least == -np.inf) | (greatest == np.inf)
    not_positive = box_cox & (least <= 0)
    too_small = box_cox & (least < LEAST_FOR_BOX_COX)
    usable = ~infinite & ~too_small

    addends = np.array([ADDENDS[method] for method in methods])
    groups = _tall_groups if block.shape[1] > TALL else _short_groups
    positives: list[Group | None] = [None] * len(block)
    negatives = positives
    with np.errstate(over="ignore", invalid="ignore"):  # only for values that `check_bounds` then refuses
        if usable.any():
            positives = groups(block, _where_usable(block >= 0, usable), addends)
        if (least[usable] < 0).any():
            negatives = groups(block, _where_usable(block < 0, usable), addends)
    fields = positives, negatives, infinite.tolist(), methods, not_positive.tolist(), too_small.tolist()
    return [Summary(*column) for column in zip(*fields, strict=True)]


def _where_usable(cells: Bools, usable: Bools) -> Bools:
    cells[~usable] = False
    return cells


def _tall_groups(block: Floats, chosen: Bools, addends: Ints) -> list[Group | None]:
    """The group of each column's chosen values, which all have the same sign."""
    groups: list[Group | None] = []
    for column, cells, addend in zip(block, chosen, addends.tolist(), strict=True):
        values = column if cells.all() else column[cells]
        if len(values) <= TALL:
            groups += _short_groups(values[None], np.ones((1, len(values)), bool), np.array([addend]))
        else:
            groups.append(Group.of_tall(-values if values[0] < 0 else values, addend))
    return groups


def _short_groups(block: Floats, chosen: Bools, addends: Ints) -> list[Group | None]:
    """The same from the distinct values, which one sort finds for all columns."""
    magnitudes = np.where(chosen, np.abs(block), np.inf)
    magnitudes.sort(axis=1)
    is_first = np.isfinite(magnitudes)
    is_first[:, 1:] &= magnitudes[:, 1:] != magnitudes[:, :-1]
    counts = chosen.sum(axis=1)

    # The distinct values of all columns, one after another. A value's run ends where the next one's starts.
    columns, run_starts = np.nonzero(is_first)
    distinct = magnitudes[is_first]
    lengths = is_first.sum(axis=1)
    ends = np.cumsum(lengths)
    starts = ends - lengths
    run_ends = np.roll(run_starts, -1)
    run_ends[ends[counts > 0] - 1] = counts[counts > 0]
    weights = (run_ends - run_starts).astype(float)
    offsets = _offset(distinct, distinct[starts[columns]], addends[columns])

    groups: list[Group | None] = [None] * len(block)
    for column in np.flatnonzero(counts).tolist():
        start, end, count = starts.item(column), ends.item(column), counts.item(column)
        low, high, span = distinct.item(start), distinct.item(end - 1), offsets.item(end - 1)
        points = WeightedPoints(offsets[start:end].copy(), weights[start:end].copy())
        if end - start > MAX_POINTS:
            points = project(points, span)
        powers = _powers_if_narrow(magnitudes[column, :count], low, high, span)
        groups[column] = Group(addends.item(column), low, high, span, count, *points, powers)
    return groups


def _powers_if_narrow(magnitudes: Floats, low: float, high: float, span: float) -> PowerSums | None:
    if low == high:
        return repeated(low, len(magnitudes))
    return power_sums(magnitudes, low, high) if span < NARROW else None


def _offset(magnitude: Floats | float, low: Floats | float, addend: Ints | int) -> Floats:
    """log(addend + magnitude) - log(addend + low), exact to rounding however close the two are."""
    return np.asarray(np.log1p((magnitude - low) / (addend + low)))
