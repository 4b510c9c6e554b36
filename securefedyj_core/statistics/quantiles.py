"""Pooled quantiles: NumPy's `inverted_cdf`. Neither n nor a count is opened.

An exact fit rounds them to a few significant digits. A rounded fit bisects the floats, and stops at a step that
follows the spread around each quantile:

1. Find its sign and binade.
2. Halve its cell while that and the two beside it are crowded. The width that is left is the spread, and is published.
3. With n about 4^k, halve it k + 1 times more, or fewer among close quantiles. The result is the cell's end
   toward 0, so whole numbers stay whole.

A value that is a crowd by itself never leaves the second part, and comes out as it is.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field, TypeAdapter

from securefedyj_core.arrays import Bools, Floats, Ints
from securefedyj_core.exchange import Rounds
from securefedyj_core.mpc.holder import BitShare, ShareHolder
from securefedyj_core.statistics.counting import Condition, Counting, all_hold, as_fraction
from securefedyj_core.statistics.searches import Bisections, Guesses, Searches, Tree, levels_for
from securefedyj_core.statistics.statistic import (
    COUNT_LOG4,
    ColumnFold,
    Disclosure,
    Findings,
    Need,
    Question,
    Searching,
    Statistic,
    Summaries,
)
from securefedyj_core.summaries.ranks import (
    MANTISSA_BITS,
    DecimalGrid,
    Ranks,
    RoundedRanks,
    ValueRanks,
    keys_of,
    values_of,
)

LEAST_CROWD = 3  # values, however few there are in all: one patient's value never comes out as it is
CROWD_UNIT = 1024  # a crowd's share of all values is a multiple of one over this
MOST_HALVINGS = 7  # below the spread. More would need more cells than a center keeps
LIKELY_SIZES = (2.0**-10, 2.0**20)  # thirty binades: five questions
QUESTIONS_PER_CANDIDATE = 8
NOT_KNOWN = -1

_QUANTILES = TypeAdapter(dict[float, Annotated[float, Field(strict=True, allow_inf_nan=False)]])
_SPREADS = TypeAdapter(dict[float, Annotated[int, Field(ge=-1000, le=1000)]])


class Wanted(NamedTuple):
    shares: tuple[float, ...]
    grid: DecimalGrid
    low: float  # no value lies outside these
    high: float
    sets_the_scale: bool = False  # then its rounding moves every feature, and not just a tail: one more halving


def least_values(share: float, least_tail: int) -> int:
    """The least n for which so many of n values lie at or beyond the quantile on each side, even with no ties.

    The quantile is the value of rank ⌈q·n⌉.
    """
    q, beyond = as_fraction(share), max(0, least_tail - 1)
    return max(math.floor(beyond / q) + 1, math.ceil(beyond / (1 - q)))


class FoundQuantiles(dict[float, float]):
    """By share, with the power of two of the spread around each. A value that came out as it is has none."""

    def __init__(self, values: Mapping[float, float], spreads_log2: Mapping[float, int]) -> None:
        super().__init__(values)
        self.spreads_log2 = dict(spreads_log2)


@dataclass(frozen=True)
class Quantiles(Counting[Wanted, dict[float, float]]):
    def needs_of(self, series: ColumnFold, option: Wanted) -> Sequence[Need]:
        return [Need(RoundedRanks(option.grid), series)]

    def ranges(self, option: Wanted) -> Sequence[range]:
        cells = range(option.grid.cell(option.low), option.grid.cell(option.high) + 1)
        return [cells] * len(option.shares)

    def conditions(self, option: Wanted, summaries: Sequence[Ranks], wanted: int, probes: Ints) -> list[Condition]:
        """The quantile lies in the probe's cell or above if fewer than q·n values lie below."""
        (ranks,) = summaries
        q = as_fraction(option.shares[wanted])
        return [Condition(q.numerator * ranks.count - q.denominator * ranks.below(probes), 1)]

    def published(self, option: Wanted, integers: Sequence[int]) -> dict[float, float]:
        return {share: option.grid.value(cell) for share, cell in zip(option.shares, integers, strict=True)}

    def integers(self, option: Wanted, published: dict[float, float]) -> Sequence[int]:
        return [option.grid.cell(published[share]) for share in option.shares]

    def loaded(self, option: Wanted, entries: dict[str, Any]) -> dict[float, float]:
        return _loaded(option, entries.pop(self.name))

    def discloses(self, option: Wanted) -> Disclosure:
        digits = option.grid.digits
        return Disclosure(f"the quantiles at {_listed(option.shares)}, each some patient's value to {digits} digits")


@dataclass(frozen=True)
class Cells(Searches):
    """The three parts of the search. A cell is the `keys_of` values in [low, high)."""

    low: Ints
    high: Ints
    halvings: Ints  # below the spread
    spread: Ints  # the width at which the cell was no longer crowded, or NOT_KNOWN
    asks_for_crowd: Bools  # else, whether the quantile is at least the probe

    @property
    def done(self) -> Bools:
        width = self.high - self.low
        is_zero = (self.low == 0) & (width == 1 << MANTISSA_BITS)
        return is_zero | (width == 1) | (width <= self.spread >> self.halvings)

    @property
    def probe(self) -> Ints:
        """The sign comes first, then the likely binades, and below those 0."""
        least, largest = keys_of(np.array(LIKELY_SIZES)) >> MANTISSA_BITS
        low, high = self.low >> MANTISSA_BITS, self.high >> MANTISSA_BITS
        guessed = Guesses(low, high, np.where(low < 0, -largest, least), np.where(low < 0, -least, largest)).probe
        binades = np.select([(low < 0) & (high > 0), (low == 0) & (high <= least)], [0, 1], guessed)
        is_wide = self.high - self.low > 1 << MANTISSA_BITS
        return np.where(is_wide, binades << MANTISSA_BITS, (self.low + self.high) // 2)

    def after(self, above: Bools) -> Self:
        probe, moves = self.probe, ~self.asks_for_crowd
        low, high = np.where(moves & above, probe, self.low), np.where(moves & ~above, probe, self.high)
        spread = np.where(self.asks_for_crowd & ~above, high - low, self.spread)
        asks_for_crowd = moves & (spread == NOT_KNOWN) & (high - low <= 1 << MANTISSA_BITS)
        return replace(self, low=low, high=high, spread=spread, asks_for_crowd=asks_for_crowd)

    @property
    def result(self) -> Floats:
        return values_of(np.where(self.low < 0, self.high - 1, self.low))


class _Targets(NamedTuple):
    """One entry for each quantile of each series."""

    needs: list[Need]
    places: list[tuple[int, float]]  # the series' index, and the share
    crowds: list[int]  # in CROWD_UNIT
    least_crowd: int


@dataclass(frozen=True)
class RoundedQuantiles(Statistic[Wanted, Summaries, FoundQuantiles]):
    counted_by: str = COUNT_LOG4

    def needs(self) -> Iterable[Need]:
        return (Need(ValueRanks(), series) for series in self.asked)

    def gather(self, summaries: Summaries) -> Summaries:
        return summaries

    def search(self, findings: Findings) -> Searching[list[FoundQuantiles]]:
        options, needs = list(self.asked.values()), list(self.needs())
        places = [(index, share) for index, option in enumerate(options) for share in option.shares]
        crowds = [_crowd(share, options[index].shares) for index, share in places]
        targets = _Targets(
            [needs[index] for index, _ in places], places, crowds, max(LEAST_CROWD, self.terms.least_tail)
        )
        owners = [index for index, _ in places]
        lows, highs = np.array([(option.low, option.high) for option in options], float)[owners].T
        counts_log4 = self.earlier(findings, self.counted_by).tolist()
        halvings = np.array(
            [halvings_for(counts_log4[i], options[i].sets_the_scale, share, options[i].shares) for i, share in places]
        )

        first = keys_of(lows) >> MANTISSA_BITS << MANTISSA_BITS
        last = (keys_of(highs) >> MANTISSA_BITS) + 1 << MANTISSA_BITS
        cells = Cells(first, last, halvings, np.full(len(places), NOT_KNOWN), last - first == 1 << MANTISSA_BITS)
        cells = yield from self._to_the_end(cells, targets)

        found = [FoundQuantiles({}, {}) for _ in options]
        values = cells.result.clip(lows, highs).tolist()
        for (index, share), value, spread in zip(places, values, cells.spread.tolist(), strict=True):
            found[index][share] = value
            if spread != NOT_KNOWN:
                found[index].spreads_log2[share] = spread.bit_length() - 1 + _log2_of_last_bit(value)
        return found

    def stored(self, found: FoundQuantiles) -> dict[str, Any]:
        if not isinstance(found, FoundQuantiles):  # those of a private fit have no spreads
            return {self.name: found}
        return {self.name: found, f"{self.name}_spread_log2": found.spreads_log2}

    def loaded(self, option: Wanted, entries: dict[str, Any]) -> FoundQuantiles:
        spreads = _SPREADS.validate_python(entries.pop(f"{self.name}_spread_log2", {}))
        return FoundQuantiles(_loaded(option, entries.pop(self.name)), spreads)

    def discloses(self, option: Wanted) -> Disclosure:
        return Disclosure(
            f"the quantiles at {_listed(option.shares)}, each to a fraction of its standard error unless many patients "
            "have that very value, and the spread around each to a factor of two"
        )

    def _to_the_end(self, cells: Cells, targets: _Targets) -> Searching[Cells]:
        """A common value would take all 52 halvings. So each iteration also tries the cell's shortest decimal."""
        while len(unfinished := np.flatnonzero(~cells.done)):
            current = cells.take(unfinished)
            tree = Tree(current, levels_for(len(current), QUESTIONS_PER_CANDIDATE * self.terms.candidates))
            questions: list[Question[Summaries, FoundQuantiles]] = [_InCells(tree, unfinished[tree.owners], targets)]
            is_crowded = (current.spread == NOT_KNOWN) & (current.high - current.low <= 1 << MANTISSA_BITS)
            tried, keys = unfinished[is_crowded], _shortest_decimals(current.take(np.flatnonzero(is_crowded)))
            if len(tried):
                questions.append(_IsCommonValue(Tree(Bisections(keys - 1, keys + 1), 1), tried, targets))
            paths = yield questions
            cells = cells.updated(unfinished, tree.follow(paths[0]))
            if len(tried):
                hit, keys = tried[paths[1][:, 0]], keys[paths[1][:, 0]]
                cells = cells.updated(hit, replace(cells.take(hit), low=keys, high=keys + 1))
        return cells


@dataclass(frozen=True)
class _InCells(Question[Summaries, FoundQuantiles]):
    tree: Tree[Cells]
    owners: Ints  # for each question, its index in `targets`
    targets: _Targets

    def on_shares(self, holder: ShareHolder, local: Summaries) -> Rounds[BitShare | None]:
        cells = self.tree.states
        width = np.minimum(cells.high - cells.low, 1 << MANTISSA_BITS)
        ends = np.array([cells.probe, cells.low - width, cells.high + width])
        short, _, crowded, inside = _counted(local, self.targets, self.owners, ends)
        terms = np.column_stack([np.where(cells.asks_for_crowd, crowded, short), inside * cells.asks_for_crowd])
        leasts = np.column_stack([np.ones_like(short), self.targets.least_crowd * cells.asks_for_crowd])
        return all_hold(holder, terms, leasts)

    def replayed(self, published: Sequence[FoundQuantiles]) -> Bools:
        keys, spreads = _published_keys(published, self.targets)
        cells = self.tree.states
        return np.where(
            cells.asks_for_crowd, cells.high - cells.low > spreads[self.owners], keys[self.owners] >= cells.probe
        )


@dataclass(frozen=True)
class _IsCommonValue(Question[Summaries, FoundQuantiles]):
    """Is the quantile the probe itself, and is that value a crowd? Then the halving would end there too."""

    tree: Tree[Bisections]
    owners: Ints
    targets: _Targets

    def on_shares(self, holder: ShareHolder, local: Summaries) -> Rounds[BitShare | None]:
        keys = self.tree.states.probe
        terms = _counted(local, self.targets, self.owners, np.array([keys, keys, keys + 1])).T
        return all_hold(holder, terms, np.broadcast_to([1, 0, 1, self.targets.least_crowd], terms.shape))

    def replayed(self, published: Sequence[FoundQuantiles]) -> Bools:
        keys, spreads = _published_keys(published, self.targets)
        return (keys[self.owners] == self.tree.states.probe) & (spreads[self.owners] == NOT_KNOWN)


def _counted(summaries: Summaries, targets: _Targets, owners: Ints, keys: Ints) -> Ints:
    """`keys` has three rows: the probes, and the ends of windows. Returns four rows of this center's terms:

    by how much the values below the probe fall short of the share, by how much those below the window's upper end
    exceed it, by how much those in the window exceed a crowd's share, and their number.
    """
    terms = np.empty((4, len(owners)), np.int64)
    order = np.argsort(owners, kind="stable")
    distinct, starts = np.unique(owners[order], return_index=True)
    for owner, questions in zip(distinct.tolist(), np.split(order, starts[1:]), strict=True):
        ranks, q = summaries[targets.needs[owner]], as_fraction(targets.places[owner][1])
        below_probe, below_window, below_end = ranks.below(keys[:, questions])
        rank, inside = q.numerator * ranks.count, below_end - below_window
        crowded = CROWD_UNIT * inside - targets.crowds[owner] * ranks.count
        terms[:, questions] = rank - q.denominator * below_probe, q.denominator * below_end - rank, crowded, inside
    return terms


@lru_cache(maxsize=1024)
def _crowd(share: float, shares: tuple[float, ...]) -> int:
    """A bell curve has about 2q(1 - q) of its values within half a std of its quantile q.

    A crowd never reaches the next quantile that is wanted. So two that differ are not rounded to one value.
    """
    q = as_fraction(share)
    gaps = [abs(as_fraction(other) - q) for other in shares if other != share]
    return math.floor(CROWD_UNIT * min([2 * q * (1 - q) + Fraction(1, 32), *gaps]))


def halvings_for(
    count_log4: int, sets_the_scale: bool = False, share: float = 0.5, shares: tuple[float, ...] = ()
) -> int:
    """From the spread around a quantile to its step. Close neighbours narrow the spread, and so make some of them."""
    narrowed = _crowd(share, ()) // max(1, _crowd(share, shares))
    made = max(0, narrowed.bit_length() - 2)
    return max(1, min(count_log4 + 1 + sets_the_scale - made, MOST_HALVINGS))


def shortest_decimal(low: float, high: float) -> float:
    """A value from `low` to `high` with the fewest digits."""
    rounded = (float(f"{(low + high) / 2:.{digits}e}") for digits in range(17))
    return next(value for value in rounded if low <= value <= high)


def _shortest_decimals(cells: Cells) -> Ints:
    ends = values_of(cells.low).tolist(), values_of(cells.high - 1).tolist()
    return keys_of(np.array(list(map(shortest_decimal, *ends)), float))


def _published_keys(published: Sequence[FoundQuantiles], targets: _Targets) -> tuple[Ints, Ints]:
    """Of each target: its key, and its spread as `Cells` has it."""
    values, spreads = [], []
    for index, share in targets.places:
        value, log2 = published[index][share], published[index].spreads_log2.get(share)
        values.append(value)
        spreads.append(NOT_KNOWN if log2 is None else 1 << log2 - _log2_of_last_bit(value))
    return keys_of(np.array(values, float)), np.array(spreads, np.int64)


def _log2_of_last_bit(value: float) -> int:
    return math.frexp(value)[1] - 1 - MANTISSA_BITS


def _loaded(option: Wanted, stored: Any) -> dict[float, float]:
    quantiles = _QUANTILES.validate_python(stored)
    if not quantiles.keys() >= set(option.shares):
        raise ValueError("a quantile is lacking")
    return quantiles


def _listed(shares: tuple[float, ...]) -> str:
    return ", ".join(f"{100 * share:g}%" for share in shares)
