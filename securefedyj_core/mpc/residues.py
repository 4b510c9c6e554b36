"""Wide integers as their residues modulo many 24-bit primes.

An array has shape (primes, count) and holds whole numbers in float64, which is exact below 2^53. So up
to 31 products of two residues, or 8,192 of a residue and a 16-bit limb, can be added before a reduction,
and BLAS does the linear algebra.

A sign is the top bit of such an integer's fraction of the modulus. Fractions are arrays of shape (limbs, count),
least significant first.
"""

import math
import operator
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

import gmpy2
import numpy as np
from numpy.typing import NDArray

from securefedyj_core.arrays import Floats, Ints
from securefedyj_core.exchange import Payload
from securefedyj_core.mpc.randomness import Bytes, Stream

PRIME_BITS = 24
LIMB_BITS = 16
GUARD_LIMBS = 2  # absorbs the truncation of 1/prime: under 2^24 for each of at most 256 primes

Integers = Sequence[int] | Ints
SmallResidues = NDArray[np.uint32]  # residues, or sums of them, in half the memory
Limbs = NDArray[np.uint16]
LooseLimbs = NDArray[np.int64]  # a sum whose carries have not been passed on yet


@cache
def _primes(count: int) -> tuple[int, ...]:
    smaller = _primes(count - 1) if count > 1 else ()
    return (*smaller, int(gmpy2.prev_prime(smaller[-1] if smaller else 1 << PRIME_BITS)))


def primes_for(bits: int) -> int:
    """How many primes the sign of a number below 2^bits takes: their product must exceed 2^(bits + 2)."""
    return (bits + 2) // PRIME_BITS + 1


class Ring:
    """The integers modulo the product of the first primes. A smaller ring's residues are a larger one's first rows."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.primes = _primes(size)
        self.modulus = math.prod(self.primes)
        self._column = np.array(self.primes, float)[:, None]
        self._word_column = self._column.astype(np.uint32)
        self._limbs = size * PRIME_BITS // LIMB_BITS + 1
        self._limb_values = np.ones((size, self._limbs))
        for limb in range(1, self._limbs):
            self._limb_values[:, limb] = self._limb_values[:, limb - 1] * 2**LIMB_BITS % self._column[:, 0]
        self._crt = np.array([[pow(self.modulus // p, -1, p)] for p in self.primes], float)
        # 1/prime, as limbs from the least significant to the most.
        length = self._limbs + 3
        inverses = b"".join(((1 << LIMB_BITS * length) // p).to_bytes(2 * length, "little") for p in self.primes)
        self._inverse_limbs = np.frombuffer(inverses, "<u2").reshape(size, length).T.astype(float)

    def reduce(self, x: Floats) -> Floats:
        """Reduce in place."""
        primes = self._column if x.ndim == 2 else self._column[:, :, None]
        quotient = x / primes
        np.floor(quotient, out=quotient)
        quotient *= primes
        x -= quotient
        return x

    def encode(self, integers: Integers) -> Floats:
        """Raises OverflowError, rather than wrap, for an integer far beyond the modulus."""
        if isinstance(integers, np.ndarray):
            return (integers % self._column.astype(np.int64)).astype(float)
        length = 2 * self._limbs
        raw = b"".join([integer.to_bytes(length, "little", signed=True) for integer in integers])
        limbs = np.frombuffer(raw, "<u2").reshape(-1, self._limbs).astype(float)
        limbs[:, -1] -= 2.0**LIMB_BITS * (limbs[:, -1] >= 2 ** (LIMB_BITS - 1))
        return self.reduce(self._limb_values @ limbs.T)

    def decode(self, x: Floats) -> list[int]:
        """The integers nearest to 0 that have these residues."""
        weights = [self.modulus // prime for prime in self.primes]
        half = self.modulus // 2
        terms = self.to_terms(x).astype(np.int64).T.tolist()
        return [(sum(map(operator.mul, row, weights)) + half) % self.modulus - half for row in terms]

    def random(self, stream: Stream, count: int) -> SmallResidues:
        """Exactly uniform, by rejection."""
        draws = stream.uint24(self.size * count)
        rejected = np.flatnonzero(draws.reshape(self.size, count) >= self._word_column)
        while rejected.size:
            draws[rejected] = stream.uint24(rejected.size)
            rejected = rejected[draws[rejected] >= self._word_column[rejected // count, 0]]
        return draws.reshape(self.size, count)

    def packed_length(self, count: int) -> int:
        return 3 * self.size * count

    def pack(self, x: Floats) -> bytes:
        """The low 16 bits of every residue, and then the high 8."""
        words = x.astype(np.int32, order="C")
        low = words.astype("<u2")
        words >>= 16
        return b"".join([low.data, words.astype(np.uint8).data])

    def add_packed(self, x: Floats | SmallResidues, payloads: Iterable[Payload]) -> Floats:
        """x plus what the payloads hold, reduced. A sum of 255 residues fits 32 bits."""
        low = x.astype(np.uint32)
        high = np.zeros(x.shape, np.uint16)
        for payload in payloads:
            low += np.frombuffer(payload, "<u2", x.size).reshape(x.shape)
            high += np.frombuffer(payload, np.uint8, offset=2 * x.size).reshape(x.shape)
        low += np.left_shift(high, 16, dtype=np.uint32)
        return self.reduce(low.astype(float))

    def to_terms(self, x: Floats) -> Floats:
        """By the Chinese remainder theorem, x/modulus = Σ term/prime, modulo 1. The terms are linear in x."""
        return self.reduce(x * self._crt)

    def fraction(self, terms: Floats, width: int) -> LooseLimbs:
        """Σ term/prime modulo 1, to at least `width` bits, too low by less than 2 in the last place."""
        loose = (self._inverse_limbs[-(limbs_for(width) + GUARD_LIMBS) :] @ terms).astype(np.int64)
        for limb in range(GUARD_LIMBS):
            loose[limb + 1] += loose[limb] >> LIMB_BITS
        return loose[GUARD_LIMBS:]


@lru_cache(maxsize=128)
def ring(size: int) -> Ring:
    return Ring(size)


@lru_cache(maxsize=1024)
def lagrange(size: int, known: tuple[int, ...], wanted: tuple[int, ...]) -> Floats:
    """Per prime, the matrix from a polynomial's values at the points `known` to those at `wanted`."""
    matrix = np.empty((size, len(wanted), len(known)))
    for row, target in enumerate(wanted):
        for column, point in enumerate(known):
            others = [other for other in known if other != point]
            numerator = math.prod(target - other for other in others)
            denominator = math.prod(point - other for other in others)
            matrix[:, row, column] = [numerator * pow(denominator, -1, prime) % prime for prime in _primes(size)]
    return matrix


def limbs_for(width: int) -> int:
    return -(-width // LIMB_BITS)


def carried(loose: LooseLimbs) -> Limbs:
    """Pass each limb's carry on to the next. The array given is used as scratch space."""
    for limb in range(len(loose) - 1):
        loose[limb + 1] += loose[limb] >> LIMB_BITS
    return loose.astype(np.uint16)


def leading_bits(limbs: Limbs, width: int) -> Bytes:
    """One row per bit, least significant first, with eight numbers to a byte."""
    low_bytes = limbs.astype(np.uint8)
    high_bytes = (limbs >> 8).astype(np.uint8)
    rows_of_bytes = np.stack([low_bytes, high_bytes], axis=1).reshape(2 * len(limbs), -1)
    rows_by_place = [np.packbits(rows_of_bytes & np.uint8(1 << place), axis=1) for place in range(8)]
    return np.stack(rows_by_place, axis=1).reshape(LIMB_BITS * len(limbs), -1)[-width:]
