"""The quantile transform: each knot goes to the normal quantile of its share, with straight lines between them.

Past the outermost knots the lines go on as logarithms. So the tails keep their order, and no outlier lands far out.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from securefedyj_core.arrays import Floats
from securefedyj_core.expressions.columns import Increasing, Names, Run, Speller, Value
from securefedyj_core.expressions.formulas import Formula, clamped, log1p, named, where

LARGEST_SCORE = 5.2  # of a share of 1e-7, where scikit-learn's QuantileTransformer ends too
TIE = 2.0**-48  # knots this close differ by the rounding errors of an earlier step, which an export need not repeat
KNOTS_PER_TAIL = 20  # a tail takes its slope from the outermost one of so many knots


class Curve(NamedTuple):
    knots: list[float]
    scores: list[float]
    low_width: float  # of x for one of z, at the first knot
    high_width: float

    @classmethod
    def through(cls, quantiles: Mapping[float, float]) -> Self:
        """Knots that tie become one, at the middle of their shares."""
        shares, tied = defaultdict(list), -math.inf
        for share, knot in zip(sorted(quantiles), sorted(quantiles.values()), strict=True):
            tied = tied if math.isclose(knot, tied, rel_tol=TIE) else knot
            shares[tied].append(share)
        knots, scores = list(shares), [NormalDist().inv_cdf((own[0] + own[-1]) / 2) for own in shares.values()]
        if len(knots) == 1:
            return cls(knots, scores, 1.0, 1.0)
        inner = max(1, len(knots) // KNOTS_PER_TAIL)
        widths = ((knots[b] - knots[a]) / (scores[b] - scores[a]) for a, b in [(0, inner), (-1 - inner, -1)])
        return cls(knots, scores, *widths)

    def forward(self, x: Floats) -> Floats:
        below, above = (self.knots[0] - x).clip(min=0), (x - self.knots[-1]).clip(min=0)
        z = np.interp(x, self.knots, self.scores) - np.log1p(below / self.low_width) + np.log1p(above / self.high_width)
        return np.clip(z, -LARGEST_SCORE, LARGEST_SCORE)

    def inverse(self, z: Floats) -> Floats:
        z = z.clip(-LARGEST_SCORE, LARGEST_SCORE)
        below, above = np.expm1((self.scores[0] - z).clip(min=0)), np.expm1((z - self.scores[-1]).clip(min=0))
        x: Floats = np.interp(z, self.scores, self.knots) - below * self.low_width + above * self.high_width
        return x

    def formula(self, x: Formula, first: int, last: int) -> Formula:
        """For an x with from `first` to `last` knots at or below it. Each branch halves them."""
        if first < last:
            middle = (first + last) // 2
            return where(x < self.knots[middle], self.formula(x, first, middle), self.formula(x, middle + 1, last))
        if first == 0:
            return log1p((x - self.knots[0]) / -self.low_width) * -1.0 + self.scores[0]
        if first == len(self.knots):
            return log1p((x - self.knots[-1]) / self.high_width) + self.scores[-1]
        (start, end), (low, high) = self.knots[first - 1 : first + 1], self.scores[first - 1 : first + 1]
        return (x - start) * ((high - low) / (end - start)) + low


@dataclass(frozen=True, eq=False)
class NormalScores(Increasing):
    curves: Value

    def evaluate(self, run: Run, names: Names) -> Floats:
        curves, x = run.known.value(self.curves), run.of(self.x, names)
        return np.array([curves[name].forward(values) for name, values in zip(names, x, strict=True)])

    def undo(self, run: Run, names: Names, values: Floats) -> Floats:
        curves = run.known.value(self.curves)
        return np.array([curves[name].inverse(scores) for name, scores in zip(names, values, strict=True)])

    def formula(self, speller: Speller, name: str) -> Formula:
        curve: Curve = speller.of(self.curves, name)
        return clamped(
            named(curve.formula(speller.of(self.x, name), 0, len(curve.knots))), -LARGEST_SCORE, LARGEST_SCORE
        )
