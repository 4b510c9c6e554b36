"""Searches for integers, and the tree that lets one iteration take several steps of each. All of it is public."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Generic, Self, TypeVar

import numpy as np

from securefedyj_core.arrays import Bools, Ints
from securefedyj_core.search import Searches as Searches
from securefedyj_core.wide import WideInts

Paths = Bools  # (searches, depth): the answers that each search met on its way down a tree
LIKELY_LENGTHS = (3, 1, 5, 12)  # asked first, in bits above a unit. Most means are within a few stds of 0


S = TypeVar("S", bound=Searches)


@dataclass(frozen=True)
class Bisections(Searches):
    """Each finds an integer in [low, high), by asking whether it is at least `probe`. The result is `low`."""

    low: Ints
    high: Ints

    @property
    def done(self) -> Bools:
        return self.high - self.low == 1

    @property
    def probe(self) -> Ints:
        return (self.low + self.high) // 2

    def after(self, above: Bools) -> Self:
        probe = self.probe
        return replace(self, low=np.where(above, probe, self.low), high=np.where(above, self.high, probe))


@dataclass(frozen=True)
class Guesses(Bisections):
    """Bisections that first search a likely range, in which all that lies on either side of it counts as one value."""

    likely_low: Ints
    likely_high: Ints

    @classmethod
    def of(cls, possible: Sequence[range], likely: Sequence[range]) -> "Guesses":
        ends = [(one.start, one.stop, other.start, other.stop) for one, other in zip(possible, likely, strict=True)]
        return cls(*np.array(ends, np.int64).reshape(-1, 4).T)

    @property
    def probe(self) -> Ints:
        low, high = np.maximum(self.low, self.likely_low - 1), np.minimum(self.high, self.likely_high + 1)
        return np.where(high - low > 1, low + high, self.low + self.high) // 2


@dataclass(frozen=True)
class Gallops(Searches):
    """Each finds an integer in a vast [low, high) that is known to lie near 0 or near `landmark`. The result is `low`.

    It asks which of the two is nearer, then for the side, the length in bits and the bits of the distance.
    """

    low: WideInts
    high: WideInts
    landmark: WideInts
    unit_bits: Ints  # the distance is likely a few times 2^unit_bits
    probe: WideInts
    is_bisecting: Bools  # the length is known

    @classmethod
    def within(cls, low: WideInts, high: WideInts, landmark: WideInts, unit_bits: Ints) -> "Gallops":
        return cls._probing(low, high, landmark, unit_bits, np.zeros(len(low), bool))

    @property
    def done(self) -> Bools:
        return np.asarray(self.probe == self.low)

    def after(self, above: Bools) -> "Gallops":
        low, high = np.where(above, self.probe, self.low), np.where(above, self.high, self.probe)
        return self._probing(low, high, self.landmark, self.unit_bits, self.is_bisecting.copy())

    @classmethod
    def _probing(
        cls, low: WideInts, high: WideInts, landmark: WideInts, unit_bits: Ints, is_bisecting: Bools
    ) -> "Gallops":
        probes = (low + high) // 2
        for index in np.flatnonzero(~is_bisecting).tolist():
            leap = _next_leap(low[index], high[index], landmark[index], unit_bits.item(index))
            if leap is None:
                is_bisecting[index] = True
            else:
                probes[index] = leap
        return cls(low, high, landmark, unit_bits, probes, is_bisecting)


def _next_leap(low: int, high: int, landmark: int, unit_bits: int) -> int | None:
    """The next probe, or None once all that is left has one length in bits, or is within two units."""
    halfway = landmark // 2
    if low < halfway < high:
        return halfway
    is_nearer_to_landmark = (low >= halfway) == (landmark > 0)
    origin = landmark if is_nearer_to_landmark else 0
    if low < origin < high:
        return origin
    is_above_origin = low >= origin
    nearest, farthest = sorted([abs(low - origin), abs(high - 1 - origin)])
    if nearest.bit_length() == farthest.bit_length() or farthest.bit_length() <= unit_bits + 1:
        return None
    distance = 1 << _length_to_ask(nearest.bit_length(), farthest.bit_length(), unit_bits)
    return origin + distance if is_above_origin else origin - distance + 1


def _length_to_ask(shortest: int, longest: int, unit_bits: int) -> int:
    for length in LIKELY_LENGTHS:
        if shortest <= unit_bits + length < longest:
            return unit_bits + length
    return (shortest + longest) // 2


class Tree(Generic[S]):
    """The next levels of each search's questions, so that one iteration takes several steps of every search.

    Node 0 is a search's next question; after node i come nodes 2i + 1 (below) and 2i + 2 (above).
    `states`, `owners` and `nodes` have one entry per question: the search as it would stand there,
    that search's index, and the node's number.
    """

    def __init__(self, searches: S, most_levels: int) -> None:
        self.searches = searches
        states, owners, nodes = [searches], [np.arange(len(searches))], [np.zeros(len(searches), np.int64)]
        while len(states) < most_levels:
            parents = np.repeat(np.arange(len(states[-1])), 2)
            above = np.tile([False, True], len(states[-1]))
            children = states[-1].take(parents).after(above)
            unfinished = np.flatnonzero(~children.done)
            if not len(unfinished):
                break
            states.append(children.take(unfinished))
            owners.append(owners[-1][parents][unfinished])
            nodes.append((2 * nodes[-1][parents] + 1 + above)[unfinished])
        self.depth = len(states)
        self.states: S = searches.join(states)
        self.owners: Ints = np.concatenate(owners)
        self.nodes: Ints = np.concatenate(nodes)

    def follow(self, paths: Paths) -> S:
        """Each search after the answers on its path."""
        searches = self.searches
        for answers in paths.T:
            unfinished = np.flatnonzero(~searches.done)
            searches = searches.updated(unfinished, searches.take(unfinished).after(answers[unfinished]))
        return searches

    def paths(self, answers: Bools) -> Paths:
        """From the answer to every question, in the clear, to those on the paths. Past a search's end they are no."""
        count = len(self.searches)
        by_node = np.zeros((count, 2**self.depth - 1), bool)
        by_node[self.owners, self.nodes] = answers
        paths, nodes = np.zeros((count, self.depth), bool), np.zeros(count, np.int64)
        for level in range(self.depth):
            paths[:, level] = by_node[np.arange(count), nodes]
            nodes = 2 * nodes + 1 + paths[:, level]
        return paths


def levels_for(searches: int, candidates: int) -> int:
    """The most levels whose nodes, over all searches, number at most `candidates`; at least one."""
    nodes_per_search = candidates // searches
    return max(1, (nodes_per_search + 1).bit_length() - 1)


def cheapest_levels(searches: int, iteration_cost: int) -> int:
    """The levels at which a step costs least, where an iteration by itself costs as much as so many questions."""

    def cost_per_step(levels: int) -> Fraction:
        return Fraction(iteration_cost + searches * (2**levels - 1), levels)

    levels = 1
    while cost_per_step(levels + 1) < cost_per_step(levels):
        levels += 1
    return levels
