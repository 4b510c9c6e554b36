"""The top bit of a sum of secret fractions, for t >= 2, by an adder on shared bits.

1. t of the 2t + 1 parties hand their summands, under a sharing of zero, to the other t + 1.
2. A circuit turns those t + 1 numbers into two, and those into spans of one bit.
3. Each further round joins two groups of spans by their tables, and then the two groups by one local product.

The tables do not depend on the data. They grow by one span a round, in the messages of the earlier rounds.
"""

import math
from typing import Any

import numpy as np

from securefedyj_core.arrays import Floats
from securefedyj_core.exchange import Exchange, Purpose, Rounds, together
from securefedyj_core.mpc import spans as span_tables
from securefedyj_core.mpc.boolean import Boolean
from securefedyj_core.mpc.circuits import Layer, spans_of_sum
from securefedyj_core.mpc.randomness import Bytes
from securefedyj_core.mpc.residues import Ring, carried, leading_bits
from securefedyj_core.mpc.spans import ONES

CHEAPEST_GROUP = 2  # spans
LARGEST_GROUP = 7  # its table has 255 entries


class Adder:
    """One computing party's side."""

    def __init__(self, boolean: Boolean, me: int, threshold: int) -> None:
        self._boolean = boolean
        self._me = me
        self._threshold = threshold
        self._summands = threshold + 1

    def top_bit(self, terms: Floats, residues: Ring, width: int, few_rounds: bool) -> Rounds[Bytes]:
        """XOR shares, eight to a byte. `terms` are for `Ring.fraction`, and include a sharing of zero."""
        layers = spans_of_sum(self._summands, width)
        rounds_before_joins = 1 + math.ceil(len(layers) / 2)
        length = -(-terms.shape[1] // 8)
        tables = [
            _Table(self._boolean, size, groups, length)
            for size, groups in _joins(width - 1, rounds_before_joins, few_rounds)
        ]
        # The tables come first in the list, so one whose last product arrives in its own join's round is in time.
        computations: list[Rounds[Any]] = [table.grow() for table in tables]
        computations.append(self._add(terms, residues, width, layers, tables))
        del terms
        top: Bytes = (yield from together(computations))[-1]
        return top

    def _add(
        self, terms: Floats, residues: Ring, width: int, layers: list[Layer], tables: list["_Table"]
    ) -> Rounds[Bytes]:
        terms = yield from self._fold(terms, residues)
        mine = leading_bits(carried(residues.fraction(terms, width)), width)
        del terms
        wires = yield from self._boolean.evaluate_inputs(layers, mine, self._summands)
        top_without_carry: Bytes = wires[-1].copy()
        spans = wires[:-1].reshape(2, width - 1, -1)
        del mine, wires
        for table in tables:
            spans = yield from self._join(spans, table)
        carry: Bytes = spans[0, 0]
        return top_without_carry ^ carry

    def _fold(self, terms: Floats, residues: Ring) -> Rounds[Floats]:
        """One round: party t + 1 + i hands its terms to party i."""
        handed = {}
        expect = {}
        if self._me >= self._summands:
            handed[self._me - self._summands] = residues.pack(terms)
        elif self._me < self._threshold:
            expect[self._me + self._summands] = residues.packed_length(terms.shape[1])
        received = yield Exchange.of_private(Purpose.SHARES, expect, handed)
        return residues.add_packed(terms, received.values())

    def _join(self, spans: Bytes, table: "_Table") -> Rounds[Bytes]:
        boolean = self._boolean
        padded = span_tables.grouped(spans, table.size, table.groups) ^ boolean.to_xor(table.pads)
        opened, _ = yield from boolean.add_up(padded, Purpose.SHARES)
        generates, passes = span_tables.joined(table.take(), opened)
        lower, upper = np.s_[:, 0::2], np.s_[:, 1::2]
        pair_generates = boolean.to_xor(generates[upper]) ^ boolean.product(passes[upper], generates[lower])
        pair_passes = boolean.product(passes[upper], passes[lower])
        return np.stack([pair_generates, pair_passes])


class _Table:
    """Shamir shares of one join's pads and of their table (see `spans`), which takes `size` - 1 rounds to grow."""

    def __init__(self, boolean: Boolean, size: int, groups: int, length: int) -> None:
        self._boolean = boolean
        self.size = size
        self.groups = groups
        self.pads = boolean.random_bits((2, size, groups, length))

    def grow(self) -> Rounds[None]:
        planes, _, _, groups, length = self.pads.shape
        table = np.zeros((1, planes, groups, length), np.uint8)
        table[0, 0] = ONES
        for span in range(self.size):
            generate_pad, pass_pad = self.pads[:, 0, span], self.pads[:, 1, span]
            products = table[1:]
            if span > 0:
                xor_shares = self._boolean.product(pass_pad[:, None], products.swapaxes(0, 1))
                products = (yield from self._boolean.to_shamir(xor_shares)).swapaxes(0, 1)
            table = span_tables.extended(table, generate_pad, pass_pad, products)
        self._grown = table

    def take(self) -> Bytes:
        """A table and its pads are used once."""
        table = self._grown
        del self._grown, self.pads
        return table


def _joins(spans: int, rounds_before: int, few_rounds: bool) -> list[tuple[int, int]]:
    """For each round, the size of a group and the even number of groups.

    As few rounds as the largest sizes allow; and then each size as small as can be, since early ones cost most.
    """
    largest: list[int] = []
    while math.prod(2 * size for size in largest) < spans:
        grown_in_time = rounds_before + len(largest) + 2
        largest.append(min(grown_in_time, LARGEST_GROUP) if few_rounds else CHEAPEST_GROUP)
    joins = []
    for done in range(len(largest)):
        left_for_later = math.prod(2 * size for size in largest[done + 1 :])
        size = math.ceil(spans / (2 * left_for_later))
        spans = math.ceil(spans / (2 * size))
        joins.append((size, 2 * spans))
    return joins
