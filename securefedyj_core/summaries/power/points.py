"""The float64 part of a center's sums: small, well-conditioned moments of each group's weighted points.

A group's pivot is the value whose e^(p·u) is largest. With d = u - (the pivot's u), the moments are those of
g = (e^(p·d) - 1)/p and of g' = ∂g/∂p.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from securefedyj_core.arrays import BLOCK, Floats, Ints
from securefedyj_core.summaries.power.summary import Group

SERIES_BELOW = 0.25  # for smaller |t|, e^t - 1 would cancel
SERIES = [1 / math.factorial(k + 2) for k in reversed(range(11))]  # (e^t - 1 - t)/t², to 1e-16 there


class PivotMoments(NamedTuple):
    g: Floats  # the means
    dg: Floats
    variance: Floats  # of g
    covariance: Floats


class PaddedPoints:
    """The points of many groups, one group to a row, with weights that add up to 1."""

    def __init__(self, groups: Sequence[Group]) -> None:
        self.spans = np.array([group.span for group in groups])
        self._lengths = np.array([len(group.offsets) for group in groups], int)
        self.offsets, self.weights = np.zeros((2, len(groups), self._lengths.max(initial=0)))
        for row, group in enumerate(groups):
            self.offsets[row, : len(group.offsets)] = group.offsets
            self.weights[row, : len(group.weights)] = group.weights
        self.weights /= self.weights.sum(axis=1, keepdims=True)

    def moments(self, rows: Ints, powers: Floats) -> PivotMoments:
        """Of each row, at its p."""
        moments = np.empty((4, len(rows)))
        small = np.abs(powers) * self.spans[rows] < SERIES_BELOW
        at_once = max(1, BLOCK // max(1, self.offsets.shape[1]))
        for chosen, evaluate in ((small, _by_series), (~small, _by_exponential)):
            order = np.flatnonzero(chosen)
            order = order[np.argsort(self._lengths[rows[order]])]  # so that little padding is evaluated
            for at in range(0, len(order), at_once):
                block = order[at : at + at_once]
                row, p = rows[block], powers[block, None]
                longest = self._lengths[row[-1]]
                d = self.offsets[row, :longest]
                d -= self.spans[row, None] * (p > 0)
                moments[:, block] = evaluate(d, self.weights[row, :longest], p)
        return PivotMoments(*moments)


def remainder_series(t: Floats) -> Floats:
    """h = (e^t - 1 - t)/t², for |t| < SERIES_BELOW. With t = p·d, g = d·(1 + t·h) and g' = d²·(1 + (t - 1)·h)."""
    h = np.full_like(t, SERIES[0])
    for coefficient in SERIES[1:]:
        h *= t
        h += coefficient
    return h


def _by_series(d: Floats, weights: Floats, p: Floats) -> PivotMoments:
    t = p * d
    h = remainder_series(t)
    return _centred(d * (1 + t * h), d * d * (1 + (t - 1) * h), weights)


def _by_exponential(d: Floats, weights: Floats, p: Floats) -> PivotMoments:
    """g = (e - 1)/p and g' = (t·e - e + 1)/p² for t = p·d and e = exp(t), scaled after the reduction."""
    t = p * d
    e = np.exp(t)
    t *= e
    mean_e, mean_te, variance, covariance = _centred(e, t, weights)
    p = p[:, 0]
    return PivotMoments(
        g=(mean_e - 1) / p,
        dg=(mean_te - (mean_e - 1)) / p**2,
        variance=variance / p**2,
        covariance=(covariance - variance) / p**3,
    )


def _centred(a: Floats, b: Floats, weights: Floats) -> PivotMoments:
    """Weighted mean(a), mean(b), var(a) and cov(a, b) of each row. Overwrites a and b."""
    mean_a, mean_b = np.vecdot(weights, a), np.vecdot(weights, b)
    a -= mean_a[:, None]
    b -= mean_b[:, None]
    weighted = weights * a
    return PivotMoments(mean_a, mean_b, np.vecdot(weighted, a), np.vecdot(weighted, b))
