"""Finishing a search on a polynomial, in place of the data. Everything here is public.

D is a sum of terms (s - s0)·e^(λ·s) with positive weights, where |s| <= R = 2·max|u|. So near its root, its
m-th derivative is at most m·R^(m-1) times its first. The polynomial through D at 8 Chebyshev nodes of a bracket
of width w therefore has its root within 7e-9 · (R·w)^7 · e^(R·w) · w of D's. With R·w <= 2/3, after 7
bisections, that is under 1e-11 · max(1, |λ|): a hundredth of the search's last step.

The ends of an admissible interval have 4 significant bits. So by then a center admits all of a bracket or none
of it, and a vote is the same at every node.
"""

from dataclasses import dataclass

import numpy as np

from securefedyj_core.arrays import Bools, Floats, Ints
from securefedyj_core.bounds import MAX_EXPONENT, Bounds, Scales
from securefedyj_core.search import BISECTIONS, Brackets

NODES = np.array([10, 86, 228, 412, 612, 796, 938, 1014]) / 1024  # Chebyshev's on [0, 1], rounded so that all is exact
LEAST_BISECTIONS = 7
WIDEST = 2 / 3  # of R·w
WEIGHT_BITS = 36  # rounding the weights moves the root by under 2^-33 of the bracket
SUM_BITS = WEIGHT_BITS + 2  # their sizes add up to less than 4


@dataclass(frozen=True)
class WideBrackets(Brackets):
    """Brackets that are done as soon as a polynomial can take over."""

    largest_u: Floats  # the public bound

    @classmethod
    def start(cls, bounds: Bounds, box_cox: Bools) -> "WideBrackets":
        brackets = Brackets.unbounded(len(box_cox))
        return cls(brackets.low, brackets.high, brackets.steps_left, bounds.largest_logarithms(box_cox))

    @property
    def done(self) -> Bools:
        least_power = np.maximum(self.low - 2, -self.high).clip(min=1)  # of |p| on both sides of 0, if above 1
        rate = 2 * np.minimum(self.largest_u, MAX_EXPONENT / least_power)
        return (self.steps_left <= BISECTIONS - LEAST_BISECTIONS) & (rate * (self.high - self.low) <= WIDEST)


def nodes_of(brackets: Brackets) -> Floats:
    """The λ at which D is needed, in shape (brackets, nodes)."""
    return brackets.low[:, None] + (brackets.high - brackets.low)[:, None] * NODES


def scales_of(brackets: Brackets, bounds: Bounds, box_cox: Bools) -> Scales:
    """One scale for each bracket, which holds all its λ."""
    at_low, at_high = bounds.scales(brackets.low, box_cox), bounds.scales(brackets.high, box_cox)
    return Scales(*np.maximum(at_low, at_high))


def weights_at(lambdas: Floats, brackets: Brackets) -> Ints:
    """Lagrange's weights of each bracket's nodes at its λ, times 2^WEIGHT_BITS, in shape (brackets, nodes).

    All parties must get the same integers. So every operation is a single one that IEEE 754 defines.
    """
    distances = (lambdas - brackets.low) / (brackets.high - brackets.low) - NODES[:, None]
    weights = np.full(distances.shape, 2.0**WEIGHT_BITS)
    for index, node in enumerate(NODES):
        weights[:index] *= distances[index] / (NODES[:index, None] - node)
        weights[index + 1 :] *= distances[index] / (NODES[index + 1 :, None] - node)
    return np.rint(weights.T).astype(np.int64)
