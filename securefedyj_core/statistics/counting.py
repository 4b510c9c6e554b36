"""Statistics that need nothing but counts. Each finds one integer per series by bisection.

To the question "is it at least this probe?" a statistic gives a few conditions on pooled counts, such as
q·n − count > 0. The answer is yes if all hold. Only that answer is opened: no count, and no single condition.
"""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from securefedyj_core.arrays import Bools, Ints
from securefedyj_core.bounds import COUNT_BITS
from securefedyj_core.exchange import Rounds
from securefedyj_core.mpc.arithmetic import Share
from securefedyj_core.mpc.holder import BitShare, ShareHolder
from securefedyj_core.mpc.residues import primes_for
from securefedyj_core.statistics.searches import Guesses, Tree, levels_for
from securefedyj_core.statistics.statistic import (
    ColumnFold,
    Findings,
    Found,
    Need,
    Option,
    Question,
    Searching,
    Statistic,
    Summaries,
    to_the_end,
)

LARGEST_FACTOR = 10**6  # of a count in a term. With MAX_ROWS, that fits an int64
TERM_BITS = COUNT_BITS + LARGEST_FACTOR.bit_length() + 1
TERMS_PER_SLOPE = 32  # a term is so much narrower than a slope, and an iteration takes that many more


@lru_cache
def as_fraction(share: float) -> Fraction:
    """0.02 is 1/50, as it was typed, and not the float nearest to that."""
    return Fraction(share).limit_denominator(LARGEST_FACTOR)


class Condition(NamedTuple):
    """Holds if all centers' terms add up to at least `least`. An array has one entry per probe."""

    term: Ints | int  # this center's
    least: Ints | int = 0  # public


@dataclass(frozen=True)
class Counting(Statistic[Option, Summaries, Found]):
    """A subclass says what to search for; this class searches, evaluates and replays."""

    @abstractmethod
    def needs_of(self, series: ColumnFold, option: Option) -> Sequence[Need]: ...

    @abstractmethod
    def ranges(self, option: Option) -> Sequence[range]:
        """For each integer that is wanted of a series, where it lies."""

    @abstractmethod
    def conditions(self, option: Option, summaries: Sequence[Any], wanted: int, probes: Ints) -> Sequence[Condition]:
        """When the integer at index `wanted` of `ranges` is at least each probe. Their number must be public.

        The summaries are those of `needs_of`.
        """

    @abstractmethod
    def published(self, option: Option, integers: Sequence[int]) -> Found: ...

    @abstractmethod
    def integers(self, option: Option, published: Found) -> Sequence[int]:
        """The inverse of `published`."""

    def likely(self, possible: range) -> range:
        """Where to look first."""
        return possible

    def loaded(self, option: Option, entries: dict[str, Any]) -> Found:
        found = super().loaded(option, entries)
        integers = zip(self.integers(option, found), self.ranges(option), strict=True)
        if any(integer not in possible for integer, possible in integers):
            raise ValueError("it is out of range")
        return found

    def needs(self) -> Iterable[Need]:
        return (need for series, option in self.asked.items() for need in self.needs_of(series, option))

    def gather(self, summaries: Summaries) -> Summaries:
        return summaries

    def search(self, findings: Findings) -> Searching[list[Found]]:
        ranges = [self.ranges(option) for option in self.asked.values()]
        targets = [(series, index) for series, own in zip(self.asked, ranges, strict=True) for index in range(len(own))]
        possible = [each for own in ranges for each in own]
        searches = yield from to_the_end(
            Guesses.of(possible, [self.likely(each) for each in possible]),
            lambda tree, owners: _AtLeast(self, tree, owners, targets),
            lambda unfinished: levels_for(unfinished, TERMS_PER_SLOPE * self.terms.candidates),
        )
        found = iter(searches.low.tolist())
        return [
            self.published(option, [next(found) for _ in own])
            for option, own in zip(self.asked.values(), ranges, strict=True)
        ]


def all_hold(holder: ShareHolder, terms: Ints, leasts: Ints) -> Rounds[BitShare | None]:
    """Shares of whether all conditions of each question hold. The arrays have the shape (questions, conditions)."""
    primes = primes_for(TERM_BITS)
    pooled = yield from holder.pool(terms.ravel(), primes)
    if not holder.computes:
        return None
    surplus = pooled - Share.public(leasts.ravel(), primes)
    holds = yield from holder.is_positive(surplus, np.full(terms.size, TERM_BITS), np.ones(terms.size, bool), TERM_BITS)
    return (yield from holder.all_of(holds, terms.shape[1]))


@dataclass(frozen=True)
class _AtLeast(Question[Summaries, Any]):
    """Is each wanted integer at least its probe?"""

    statistic: Counting[Any, Any]
    tree: Tree[Guesses]
    owners: Ints  # for each question, its index in `targets`
    targets: Sequence[tuple[ColumnFold, int]]  # a series, and which of its integers

    def on_shares(self, holder: ShareHolder, local: Summaries) -> Rounds[BitShare | None]:
        return all_hold(holder, *self._conditions(local))

    def replayed(self, published: Sequence[Any]) -> Bools:
        integers: list[int] = []
        for option, found in zip(self.statistic.asked.values(), published, strict=True):
            integers += self.statistic.integers(option, found)
        return np.array(integers, np.int64)[self.owners] >= self.tree.states.probe

    def _conditions(self, summaries: Summaries) -> tuple[Ints, Ints]:
        """Terms and leasts, of shape (questions, conditions). A question with fewer is filled up with 0 >= 0."""
        by_owner = np.argsort(self.owners, kind="stable")
        probes = self.tree.states.probe[by_owner]
        owners, starts = np.unique(self.owners[by_owner], return_index=True)
        groups = list(map(slice, starts.tolist(), [*starts[1:].tolist(), None]))
        conditions = []
        for owner, questions in zip(owners.tolist(), groups, strict=True):
            series, wanted = self.targets[owner]
            option = self.statistic.asked[series]
            own = [summaries[need] for need in self.statistic.needs_of(series, option)]
            conditions.append(self.statistic.conditions(option, own, wanted, probes[questions]))

        terms, leasts = np.zeros((2, len(probes), max(1, *map(len, conditions))), np.int64)
        for questions, own_conditions in zip(groups, conditions, strict=True):
            for place, condition in enumerate(own_conditions):
                terms[questions, place], leasts[questions, place] = condition
        as_asked = np.argsort(by_owner)
        return terms[as_asked], leasts[as_asked]
