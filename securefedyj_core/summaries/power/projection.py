"""Replacing many points on [0, span] by weights on a few hundred nodes, without changing any sum that the fit needs.

Each such sum is of a smooth function. On a short bin the function equals its Chebyshev interpolant to rounding
error, so the bin's points can be replaced by weights on its Chebyshev nodes. The functions are exponentials that
peak at one end of the range, so bins double in width from both ends toward the middle.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from securefedyj_core.arrays import BLOCK, Floats

OCTAVES = 8  # per half of the range
STRETCH = 2.0 ** (OCTAVES + 1) - 2  # the range, in widths of an end octave. No exponent moves by over 2.8 in one
NODES = 24  # in an octave: 384 in all. Interpolation error (3 + √8)^-24 = 4e-19
MAX_POINTS = 4 * OCTAVES * NODES  # up to here, points are kept as they are

# A first stage for tall columns cuts each octave into fine bins: a fifth of the work per value. Error 1e-17.
FINE_BITS, FINE_NODES = 9, 5
FINE_BINS = 1 << FINE_BITS
PLACE_BITS = 52 - FINE_BITS  # what is left of a float64's mantissa for the place within a bin
BITS_OF_ONE = 1023 << 52  # the float 1.0, read as an integer
HIGHEST_ODDS = 2.0 ** (OCTAVES + 1)
WIDEST_SPAN = 690  # its odds still fit a float64. No column within the bounds comes near


class WeightedPoints(NamedTuple):
    offsets: Floats
    weights: Floats


def project(points: WeightedPoints, span: float) -> WeightedPoints:
    """Weights on the nodes that give the same Chebyshev moments, bin by bin, as these points in ascending order."""
    shares = points.offsets / span
    is_upper = shares > 0.5
    from_end = 1 + STRETCH * np.where(is_upper, 1 - shares, shares)
    mantissas, exponents = np.frexp(from_end.clip(1, np.nextafter(2.0**OCTAVES, 0)))  # against rounding
    bins = 2 * exponents + is_upper
    starts = np.flatnonzero(np.diff(bins, prepend=-1))
    terms = chebvander(4 * mantissas - 3, NODES - 1).T * points.weights
    weights = np.add.reduceat(terms, starts, axis=1).T @ _weights_from_moments()

    nodes = (np.ldexp(1 + _places(1, NODES), exponents[starts, None] - 1) - 1) / STRETCH
    nodes = np.where(is_upper[starts, None], 1 - nodes, nodes)
    return WeightedPoints(nodes.ravel() * span, weights.ravel())


def project_tall(magnitudes: Floats, low: float, high: float, addend: int, span: float) -> WeightedPoints:
    """The same for very many values in any order, without taking the logarithm of each.

    A value that lies a share t of the way from `low` to `high` has the odds (t + lowest)/(1 - t). The octaves of the
    odds are even in the logarithm, and narrow toward both ends. So a float's leading bits name its bin.
    """
    octaves_below_one = OCTAVES + 1 + math.ceil(min(span, WIDEST_SPAN) / math.log(2))
    octaves, lowest = octaves_below_one + OCTAVES + 1, 2.0**-octaves_below_one
    share_of_high = (HIGHEST_ODDS - lowest) / (HIGHEST_ODDS + 1)  # just short of 1, so that its odds end an octave
    whole_way = (high - low) / share_of_high

    power_sums = np.zeros((FINE_NODES, octaves * FINE_BINS))
    for at in range(0, len(magnitudes), BLOCK):
        shares = magnitudes[at : at + BLOCK] - low
        shares /= whole_way
        _add_powers(power_sums, shares, lowest)
    weights = power_sums.T @ _weights_from_power_sums()

    is_sparse = np.count_nonzero(power_sums[0]) * FINE_NODES <= MAX_POINTS
    if is_sparse:
        places, is_used = _places(FINE_BINS, FINE_NODES), power_sums[0] > 0
    else:
        places, is_used = _places(1, NODES), power_sums[0].reshape(octaves, -1).any(axis=1)
        weights = weights.reshape(octaves, -1) @ _weights_from_fine_ones()
    odds = np.ldexp(lowest + lowest * places, np.arange(octaves)[:, None]).reshape(weights.shape)[is_used].ravel()
    offsets = np.log1p((odds - lowest) / (1 + odds) * whole_way / (addend + low))
    points = WeightedPoints(offsets, weights[is_used].ravel())
    return points if is_sparse else project(points, span)


def _add_powers(power_sums: Floats, shares: Floats, lowest: float) -> None:
    """Of each value's signed distance from the middle of its fine bin, in widths of its octave. Overwrites `shares`."""
    odds = shares + lowest
    odds /= np.subtract(1, shares, out=shares)
    np.minimum(odds, np.nextafter(HIGHEST_ODDS, 0), out=odds)  # against rounding

    bits = odds.view(np.int64)
    bins = bits - np.float64(lowest).view(np.int64)
    bins >>= PLACE_BITS
    bits &= (1 << PLACE_BITS) - 1
    bits |= BITS_OF_ONE  # the odds are now as if in a bin that starts at 1
    places = np.subtract(odds, 1 + 0.5 / FINE_BINS, out=odds)

    np.add.at(power_sums[0], bins, 1.0)
    np.add.at(power_sums[1], bins, places)
    power = places
    for sums in power_sums[2:]:
        power = np.multiply(power, places, out=shares)
        np.add.at(sums, bins, power)


@cache
def _places(bins: int, nodes: int) -> Floats:
    """Where the nodes of an octave's bins lie, from 0 to 1."""
    return np.asarray(np.arange(bins)[:, None] + (chebpts1(nodes) + 1) / 2).ravel() / bins


@cache
def _weights_from_moments() -> Floats:
    """The matrix from an octave's Chebyshev moments to the weights on its nodes: a cosine transform."""
    angles = (np.arange(NODES)[::-1] + 0.5) * np.pi / NODES
    matrix: Floats = np.cos(np.outer(np.arange(NODES), angles)) * (2 / NODES)
    matrix[0] /= 2
    return matrix


@cache
def _weights_from_power_sums() -> Floats:
    """The matrix from a fine bin's sums of powers to the weights on its nodes."""
    powers_at_nodes = np.vander(chebpts1(FINE_NODES), increasing=True)
    units = (2.0 * FINE_BINS) ** np.arange(FINE_NODES)
    return np.asarray(units[:, None] * np.linalg.inv(powers_at_nodes))


@cache
def _weights_from_fine_ones() -> Floats:
    """The fine nodes lie alike in every octave, so one matrix projects them all."""
    moments = chebvander(2 * _places(FINE_BINS, FINE_NODES) - 1, NODES - 1)
    return np.asarray(moments @ _weights_from_moments())
