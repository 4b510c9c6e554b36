"""Replacing many points on [0, span] by weights on a few hundred nodes, without changing any sum that the fit needs.

Each such sum is of a smooth function. On a short bin the function equals its Chebyshev interpolant to rounding
error, so the bin's points can be replaced by weights on its Chebyshev nodes. The functions are exponentials that
peak at one end of the range, so bins double in width from both ends toward the middle.
"""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from securefedyj_core.arrays import Floats, Ints

OCTAVES = 8  # per half of the range; a power of two
STRETCH = 2.0 ** (OCTAVES + 1) - 2  # the range, in widths of an end octave. No exponent moves by over 2.8 in one
BELOW_THE_MIDDLE = np.nextafter(2.0**OCTAVES, 0)
MANTISSA_BITS = 52  # of a float64
BITS_OF_ONE = 1023 << MANTISSA_BITS  # the float 1.0, read as an integer


class Binning(NamedTuple):
    """Each octave is cut into 2^split bins of `nodes` points."""

    split: int
    nodes: int

    @property
    def bins(self) -> int:
        return 2 * OCTAVES << self.split

    @property
    def place_bits(self) -> int:
        """What is left of a mantissa for the place within a bin."""
        return MANTISSA_BITS - self.split

    @property
    def half_width(self) -> float:
        """Of a bin, in widths of its octave."""
        return 0.5 / 2**self.split

    def places_in_octave(self) -> Floats:
        """Where the nodes of an octave's bins lie, from 0 to 1."""
        bins = 2**self.split
        return np.asarray(np.arange(bins)[:, None] + (chebpts1(self.nodes) + 1) / 2).ravel() / bins


COARSE = Binning(split=0, nodes=24)  # 384 points. Interpolation error (3 + √8)^-24 = 4e-19
FINE = Binning(split=9, nodes=5)  # a first stage for tall columns: a fifth of the work per value. Error 1e-17
MAX_POINTS = 2 * COARSE.bins * COARSE.nodes  # up to here, points are kept as they are


class WeightedPoints(NamedTuple):
    offsets: Floats
    weights: Floats


def project(points: WeightedPoints, span: float) -> WeightedPoints:
    """Weights on the coarse nodes that give the same Chebyshev moments, bin by bin, as the points."""
    bins, places = _locate(points.offsets / span, COARSE)
    places /= COARSE.half_width
    terms = chebvander(places, COARSE.nodes - 1).T * points.weights
    moments = np.column_stack([np.bincount(bins, term, COARSE.bins) for term in terms])
    return _on_nodes(moments @ _weights_from_moments(COARSE.nodes), span, COARSE)


def project_tall(blocks: Iterable[Floats], span: float) -> WeightedPoints:
    """The same for very many points of weight 1, by way of the fine bins. Overwrites the blocks."""
    power_sums = np.zeros((FINE.nodes, FINE.bins))
    for offsets in blocks:
        offsets /= span
        bins, places = _locate(offsets, FINE)
        np.add.at(power_sums[0], bins, 1.0)
        np.add.at(power_sums[1], bins, places)
        power = places * places
        np.add.at(power_sums[2], bins, power)
        for sums in power_sums[3:]:
            power *= places
            np.add.at(sums, bins, power)
    weights = power_sums.T @ _weights_from_power_sums()
    if np.count_nonzero(power_sums[0]) * FINE.nodes <= MAX_POINTS:
        return _on_nodes(weights, span, FINE)
    by_octave = weights.reshape(COARSE.bins, -1)
    return _on_nodes(by_octave @ _coarse_weights_from_fine(), span, COARSE)


def _locate(shares: Floats, binning: Binning) -> tuple[Ints, Floats]:
    """The bin of each point, and its signed distance from that bin's middle, in widths of its octave.

    The points are given as shares of the span, and overwritten. The float 1 + (distance to the nearer end)
    lies in [1, 2^OCTAVES). Its exponent is the octave, its leading mantissa bits the bin within it,
    and the remaining bits the place.
    """
    from_low = shares
    from_low *= STRETCH
    from_low += 1
    distance = (STRETCH + 2) - from_low
    np.minimum(from_low, distance, out=distance)
    distance.clip(1, BELOW_THE_MIDDLE, out=distance)  # against rounding

    # In the upper half, and only there, the exponent of `from_low` is OCTAVES. That half's octaves are counted on.
    bins = from_low.view(np.int64)
    bins -= BITS_OF_ONE
    bins &= OCTAVES << MANTISSA_BITS
    bits = distance.view(np.int64)
    bits -= BITS_OF_ONE
    bins |= bits
    bins >>= binning.place_bits

    bits &= (1 << binning.place_bits) - 1
    bits |= BITS_OF_ONE  # `distance` is now as if in the first bin, which starts at 1
    distance -= 1 + binning.half_width
    return bins, distance


def _on_nodes(weights: Floats, span: float, binning: Binning) -> WeightedPoints:
    """From weights of shape (bins, nodes). Empty bins are left out."""
    octave_starts = 2.0 ** np.arange(OCTAVES)[:, None]
    from_end = (octave_starts * (1 + binning.places_in_octave()) - 1) / STRETCH
    nodes = np.concatenate([from_end, 1 - from_end]).reshape(weights.shape)
    used = weights.any(axis=1)
    return WeightedPoints(nodes[used].ravel() * span, weights[used].ravel())


@cache
def _weights_from_moments(nodes: int) -> Floats:
    """The matrix from a bin's Chebyshev moments to the weights on its nodes: a cosine transform."""
    angles = (np.arange(nodes)[::-1] + 0.5) * np.pi / nodes
    matrix: Floats = np.cos(np.outer(np.arange(nodes), angles)) * (2 / nodes)
    matrix[0] /= 2
    return matrix


@cache
def _weights_from_power_sums() -> Floats:
    """The matrix from a fine bin's sums of powers, in the units of `_locate`, to the weights on its nodes."""
    powers_at_nodes = np.vander(chebpts1(FINE.nodes), increasing=True)
    units = FINE.half_width ** -np.arange(FINE.nodes)
    return np.asarray(units[:, None] * np.linalg.inv(powers_at_nodes))


@cache
def _coarse_weights_from_fine() -> Floats:
    """The fine nodes lie alike in every octave, so one matrix projects them all."""
    moments = chebvander(2 * FINE.places_in_octave() - 1, COARSE.nodes - 1)
    return np.asarray(moments @ _weights_from_moments(COARSE.nodes))
