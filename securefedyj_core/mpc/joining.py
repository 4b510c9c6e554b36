"""The carry of y + r (see `three_party_sign`) in few bytes: each round joins `spans` by the dealer's tables."""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from securefedyj_core.exchange import Rounds, together
from securefedyj_core.mpc import spans as span_tables
from securefedyj_core.mpc.randomness import Bytes
from securefedyj_core.mpc.residues import LooseLimbs
from securefedyj_core.mpc.spans import ONES
from securefedyj_core.mpc.three_party_sign import Trio

LARGEST_GROUP = 7  # spans. Its table has 255 entries
ROUND_BITS = 1500  # for each of some thousand signs, so many bits cost a worker as much as one more round does


class Joining(Trio):
    def _deal(self, fraction: LooseLimbs, width: int) -> Rounds[Bytes]:
        r = self._dealers_bits(fraction, width)
        del fraction  # many batches wait side by side, so each holds little across its rounds
        low, high = r[0:-1:2], r[1:-1:2]
        yield from self._deal_bits(np.stack([low, high, low & high]))
        for size, groups in _joins(width // 2):
            yield from self._deal_table(size, groups, r.shape[1])
        top: Bytes = r[-1]
        return top

    def _evaluate(self, fraction: LooseLimbs, width: int) -> Rounds[Bytes]:
        digits, length = width // 2, math.ceil(fraction.shape[1] / 8)
        swapping = self._evaluators_bits(fraction, width)
        del fraction
        y, r_shares = yield from together([swapping, self._dealt_bits((3, digits, length))])
        spans = self._spans_of_digits(y, r_shares)
        for size, groups in _joins(digits):
            spans = yield from self._join(span_tables.grouped(spans, size, groups))
        carry: Bytes = spans[0, 0]
        return carry ^ self._share_of(y[-1])

    def _spans_of_digits(self, y: Bytes, r_shares: Bytes) -> Bytes:
        """A bit generates y·r and passes y + r. As y is public here, a digit's span is linear in the shares."""
        y_low, y_high = y[0:-1:2], y[1:-1:2]
        r_low, r_high, r_both = r_shares
        low_bit_passed_on = (y_high & r_low) ^ r_both  # (y_high + r_high)·r_low
        generates = (y_high & r_high) ^ (y_low & low_bit_passed_on)
        passes = low_bit_passed_on ^ (y_low & (r_high ^ self._share_of(y_high)))
        return np.stack([generates, passes])

    def _deal_table(self, size: int, groups: int, length: int) -> Rounds[None]:
        shape = (2, size, groups, length)
        generate_pads, pass_pads = self._streams[self._first].octets(shape) ^ self._streams[self._second].octets(shape)
        table = np.full((1, groups, length), ONES)
        products = []
        for generate_pad, pass_pad in zip(generate_pads, pass_pads, strict=True):
            products.append(pass_pad & table[1:])
            table = span_tables.extended(table, generate_pad, pass_pad, products[-1])
        return self._deal_bits(np.concatenate(products))

    def _join(self, spans: Bytes) -> Rounds[Bytes]:
        _, size, groups, length = spans.shape
        pads = self._streams[self._dealer].octets(spans.shape)
        padded = spans ^ pads
        products_shape = (span_tables.products_in_table(size), groups, length)
        theirs, products = yield from together([self._swap(padded), self._dealt_bits(products_shape)])

        table = self._share_of(np.full((1, groups, length), ONES))
        for generate_pad, pass_pad in zip(*pads, strict=True):
            needed = len(table) - 1
            table = span_tables.extended(table, generate_pad, pass_pad, products[:needed])
            products = products[needed:]
        return np.stack(span_tables.joined(table, padded ^ theirs))

    def _deal_bits(self, bits: Bytes) -> Rounds[None]:
        yield self._round(send={self._second: (bits ^ self._streams[self._first].octets(bits.shape)).tobytes()})

    def _dealt_bits(self, shape: tuple[int, ...]) -> Rounds[NDArray[Any]]:
        if self._me == self._first:
            shares = self._streams[self._dealer].octets(shape)
            yield self._round()
            return shares
        received = yield self._round(expect={self._dealer: math.prod(shape)})
        return np.frombuffer(received[self._dealer], np.uint8).reshape(shape)


@cache
def _joins(spans: int) -> tuple[tuple[int, int], ...]:
    """For each round, the size of a group and the number of groups: those that cost least in bits and rounds."""

    def starting_with(size: int) -> tuple[tuple[int, int], ...]:
        groups = -(-spans // size)
        return (size, groups), *_joins(groups)

    def cost(joins: tuple[tuple[int, int], ...]) -> int:
        return sum(ROUND_BITS + groups * (span_tables.products_in_table(size) + 4 * size) for size, groups in joins)

    return min(map(starting_with, range(2, LARGEST_GROUP + 1)), key=cost) if spans > 1 else ()
