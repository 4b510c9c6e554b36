"""The arrays that the whole project computes with: of floats, of words, and of integers of any length."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from gmpy2 import mpq
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Words = NDArray[np.uint64]

BLOCK = 1 << 15  # values handled at once, to stay in the processor's cache


def mixed(words: Words) -> Words:
    """The finaliser of SplitMix64: each bit of the input moves all of the output. It does not resist forgery.

    Stored splits and sketches rely on this very function.
    """
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))


# Arrays of Python's integers, which have any length. NumPy applies +, *, << and the rest to each entry.

WideInts = NDArray[np.object_]

FLOAT_BITS = 53
OFF_THE_TIE = 0xB505  # over 2^32. It is odd, so no ratio of fewer than 2^32 whole numbers has this remainder


def wide(values: Sequence[int] | Ints) -> WideInts:
    return np.array(values, object)


def powers_of_two(exponents: Ints) -> WideInts:
    return np.left_shift(1, wide(exponents))


def bit_lengths(values: WideInts) -> Ints:
    return np.fromiter(map(int.bit_length, values), np.int64, len(values))


def in_fixed_point(values: Floats, fractions: Ints) -> WideInts:
    """The integers nearest to values · 2^fractions, which can lie far beyond the range of a float."""
    mantissas, exponents = np.frexp(values)
    lengths = exponents + fractions
    leading_bits = np.minimum(lengths, FLOAT_BITS)
    leading = np.rint(np.ldexp(mantissas, leading_bits)).astype(np.int64)
    return np.left_shift(wide(leading), wide(lengths - leading_bits))


def off_the_tie(thresholds: WideInts, steps: Ints) -> WideInts:
    """The thresholds, lowered by 1e-5 of 2^step.

    Whole numbers often have a mean or std that lies on a round threshold. Rounding noise would then decide,
    and the result would depend on how the rows are split.
    """
    return thresholds - ((OFF_THE_TIE << wide(steps)) >> 32)


def nearest_float(ratio: mpq) -> float:
    """Python divides integers with correct rounding. `float(ratio)` rounds as the version of gmpy2 has it."""
    return int(ratio.numerator) / int(ratio.denominator)


OBJECTS_BETWEEN_COLLECTIONS = 100_000  # at Python's own 700, looking for cycles takes a sixth of a wide fit's CPU


@contextmanager
def seldom_collecting() -> Iterator[None]:
    before = gc.get_threshold()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*before)
