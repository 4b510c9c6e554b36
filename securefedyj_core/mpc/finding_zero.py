"""The carry of y + r (see `three_party_sign`) in one more round, after Damgård, Geisler and Krøigaard's comparison.

The evaluators share a list that has a zero if there is a carry or, on a coin's toss, if there is none. Each entry
is multiplied by a random factor, and the list is rotated at random. The dealer adds up the shares, and learns
nothing but whether there is a zero: that and the coin are XOR shares of the carry.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import gmpy2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from securefedyj_core.exchange import Payload, Rounds, together
from securefedyj_core.mpc.randomness import Bytes, Stream
from securefedyj_core.mpc.residues import LooseLimbs
from securefedyj_core.mpc.three_party_sign import Trio

# Arithmetic modulo a prime of a few bits, in which digits are counted.

FEWEST_BITS = 7

Elements = NDArray[np.int16]  # the widest sum, of 3,100 digits, has a prime of 12 bits: a few elements add up safely


@dataclass(frozen=True)
class SmallField:
    prime: int

    @classmethod
    def above(cls, largest: int) -> Self:
        """The largest prime of the fewest bits that will do, so that few random draws are rejected."""
        bits = max(FEWEST_BITS, int(gmpy2.next_prime(largest)).bit_length())
        return cls(int(gmpy2.prev_prime(1 << bits)))

    def reduce(self, x: NDArray[np.signedinteger]) -> Elements:
        multiples = x // self.prime  # NumPy's // is several times as fast as its %
        multiples *= self.prime
        return (x - multiples).astype(np.int16, copy=False)

    def random(self, stream: Stream, shape: tuple[int, ...]) -> Elements:
        return stream.below(self.prime, shape)

    def packed_length(self, shape: tuple[int, ...]) -> int:
        return self.prime.bit_length() * -(-math.prod(shape) // 8)

    def pack(self, x: Elements) -> bytes:
        """Bit 0 of every element, then bit 1, and so on."""
        return b"".join(np.packbits((x & (1 << bit)) > 0).tobytes() for bit in range(self.prime.bit_length()))

    def unpack(self, payload: Payload, shape: tuple[int, ...]) -> Elements:
        x = np.zeros(math.prod(shape), np.int16)
        for packed_bit in np.frombuffer(payload, np.uint8).reshape(self.prime.bit_length(), -1)[::-1]:
            x += x
            x += np.unpackbits(packed_bit, count=len(x))
        return x.reshape(shape)


LARGEST_DIGIT = 3


class FindingZero(Trio):
    def _deal(self, fraction: LooseLimbs, width: int) -> Rounds[Bytes]:
        digits, count = width // 2, fraction.shape[1]
        field = SmallField.above(digits + 1)
        r = self._dealers_bits(fraction, width)
        r_digits = _digits(r, count)
        is_value = np.stack([r_digits == value for value in range(1, LARGEST_DIGIT + 1)])
        firsts_shares = field.random(self._streams[self._first], is_value.shape)
        seconds_shares = field.reduce(is_value - firsts_shares)
        yield self._round(send={self._second: field.pack(seconds_shares)})

        list_shape = (count, digits + 1)
        length = field.packed_length(list_shape)
        received = yield self._round(expect={self._first: length, self._second: length})
        entries = field.unpack(received[self._first], list_shape) + field.unpack(received[self._second], list_shape)
        has_zero = (field.reduce(entries) == 0).any(axis=1)
        return np.packbits(has_zero) ^ r[-1]

    def _evaluate(self, fraction: LooseLimbs, width: int) -> Rounds[Bytes]:
        digits, count = width // 2, fraction.shape[1]
        field = SmallField.above(digits + 1)
        swapping = self._evaluators_bits(fraction, width)
        y, is_value = yield from together([swapping, self._dealt_elements(field, (LARGEST_DIGIT, digits, count))])

        list_shape = (count, digits + 1)
        common = self._streams[self._partner]
        coins = common.below(2, (count,)).astype(bool)
        shifts = common.below(digits + 1, (count,))
        factors = 1 + common.below(field.prime - 1, list_shape)
        masks = field.random(common, list_shape)

        is_first = self._me == self._first
        entries = _list_with_a_zero(is_value, _digits(y, count), coins, share_of_one=int(is_first))
        entries = np.multiply(_rotated(field.reduce(entries), shifts), factors, dtype=np.int32)
        entries += masks if is_first else -masks
        yield self._round(send={self._dealer: field.pack(field.reduce(entries))})
        return self._share_of(np.packbits(coins) ^ y[-1])

    def _dealt_elements(self, field: SmallField, shape: tuple[int, ...]) -> Rounds[NDArray[Any]]:
        if self._me == self._first:
            shares = field.random(self._streams[self._dealer], shape)
            yield self._round()
            return shares
        received = yield self._round(expect={self._dealer: field.packed_length(shape)})
        return field.unpack(received[self._dealer], shape)


def _digits(bits: Bytes, count: int) -> Bytes:
    """The two-bit digits below the top bit, lowest first, one number to a column."""
    unpacked = np.unpackbits(bits[:-1], axis=1, count=count)
    return unpacked[0::2] + 2 * unpacked[1::2]


def _list_with_a_zero(
    is_value: Elements, y_digits: Bytes, coins: NDArray[np.bool_], share_of_one: int
) -> NDArray[np.int32]:
    """Additive shares of one entry per digit: how many digits above it pass no carry, plus 1 unless it is wanted.

    The highest digit that passes no carry decides. It is wanted if it generates one or, where the coin is set,
    if it stops one. A further digit below all the others always stops. `is_value` tells r's digits 1, 2 and 3.
    """
    is_zero = share_of_one - is_value.sum(axis=0, dtype=np.int16)
    passes = np.zeros_like(is_zero)
    generates = np.zeros_like(is_zero)
    for value, shares in enumerate([is_zero, *is_value]):
        passes += shares * (y_digits + value == LARGEST_DIGIT)
        generates += shares * (y_digits + value > LARGEST_DIGIT)
    blocks = share_of_one - passes
    stops = blocks - generates
    wanted = stops * coins + generates * ~coins

    entries = np.zeros((len(y_digits) + 1, len(coins)), np.int32)
    for digit in reversed(range(len(y_digits))):  # NumPy's cumsum is slower along this axis
        entries[digit] = entries[digit + 1] + blocks[digit]
    entries[1:] += share_of_one - wanted
    entries[0] += share_of_one * ~coins
    return entries


def _rotated(entries: Elements, shifts: Elements) -> Elements:
    """Each column becomes a row, which is rotated by its own shift."""
    twice = np.hstack([entries.T, entries.T])
    rotations: Elements = sliding_window_view(twice, len(entries), axis=1)
    return rotations[np.arange(len(shifts)), shifts]
