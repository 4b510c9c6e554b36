"""Searches for integers, and the tree that lets one iteration take several steps of each. All of it is public."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Generic, Self, TypeVar

import numpy as np

from securefedyj_core.arrays import Bools, Ints, WideInts
from securefedyj_core.search import Searches as Searches

Paths = Bools  # (searches, depth): the answers that each search met on its way down a tree
NEAR_BITS = 4  # most means are within 16 stds of 0
LIKELY_LENGTHS = (NEAR_BITS, 7, 12)  # asked first, in bits above a unit
DEEPEST = 12  # levels of a tree. Opening one takes a bit for every node that it could have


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
        landmark = np.where(np.abs(landmark) >> unit_bits < 1 << NEAR_BITS, 0, landmark)
        is_near = (low >= 0) & (high - 1 >> unit_bits < 1 << NEAR_BITS)
        return cls._probing(low, high, landmark, unit_bits, is_near)

    @property
    def done(self) -> Bools:
        return np.asarray(self.probe == self.low)

    @property
    def is_likely(self) -> Bools:
        return np.asarray((self.high > 0) & (self.low >> self.unit_bits < 1 << NEAR_BITS))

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
    """The next probe, or None once all that is left has one length in bits, or is near."""
    halfway = landmark // 2
    if low < halfway < high:
        return halfway
    is_nearer_to_landmark = (low >= halfway) == (landmark > 0)
    origin = landmark if is_nearer_to_landmark else 0
    if low < origin < high:
        return origin
    is_above_origin = low >= origin
    nearest, farthest = sorted([abs(low - origin), abs(high - 1 - origin)])
    if nearest.bit_length() == farthest.bit_length() or farthest.bit_length() <= unit_bits + NEAR_BITS:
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

    def __init__(self, searches: S, most_levels: int, to_finish: int = 0) -> None:
        """It goes deeper than `most_levels` if all searches then end, in a tree of at most `to_finish` questions.

        A search that takes an unlikely turn stops there, and goes on in the next iteration.
        """
        self.searches = searches
        states, owners, nodes = [searches], [np.arange(len(searches))], [np.zeros(len(searches), np.int64)]
        started_unlikely = ~searches.is_likely
        while len(states) < most_levels or (sum(map(len, owners)) <= to_finish and len(states) <= DEEPEST):
            parents = np.repeat(np.arange(len(states[-1])), 2)
            above = np.tile([False, True], len(states[-1]))
            children = states[-1].take(parents).after(above)
            asked = np.flatnonzero(~children.done & (children.is_likely | started_unlikely[owners[-1][parents]]))
            if not len(asked):
                most_levels = len(states)
                break
            states.append(children.take(asked))
            owners.append(owners[-1][parents][asked])
            nodes.append((2 * nodes[-1][parents] + 1 + above)[asked])
        self.depth = most_levels
        self.states: S = searches.join(states[:most_levels])
        self.owners: Ints = np.concatenate(owners[:most_levels])
        self.nodes: Ints = np.concatenate(nodes[:most_levels])

    def follow(self, paths: Paths) -> S:
        """Each search after the answers on its path."""
        last_asked, last_answers = np.zeros(len(paths), np.int64), np.zeros(len(paths), bool)
        questions = self._by_node(np.arange(1, len(self.nodes) + 1)) - 1
        nodes = np.zeros(len(paths), np.int64)
        for answers in paths.T:
            here = questions[np.arange(len(paths)), nodes]
            last_asked, last_answers = np.where(here < 0, last_asked, here), np.where(here < 0, last_answers, answers)
            nodes = 2 * nodes + 1 + answers
        return self.states.take(last_asked).after(last_answers)

    def _by_node(self, of_questions: np.ndarray) -> np.ndarray:
        by_node = np.zeros((len(self.searches), 2**self.depth - 1), of_questions.dtype)
        by_node[self.owners, self.nodes] = of_questions
        return by_node

    def paths(self, answers: Bools) -> Paths:
        """From the answer to every question, in the clear, to those on the paths. Past a search's end they are no."""
        count, by_node = len(self.searches), self._by_node(answers)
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
