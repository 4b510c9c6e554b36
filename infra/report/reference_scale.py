"""Where a fit says that a column's values lie, from whichever statistics it published."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from securefedyj_core.arrays import Floats
from securefedyj_core.recipe.fitted import FittedColumn
from securefedyj_core.steps.ask import MEDIAN
from securefedyj_core.summaries.power.parameters import ColumnParameters, Status
from securefedyj_core.summaries.power.transform import Transform

LOGARITHM = ColumnParameters(Status.OPTIMUM, lambda_=0.0)  # for a column that may be skewed and has no λ
TELLING_LAMBDA = 0.2  # nearer to 0, two groups of values are of about the same size


class ReferenceScales:
    """Takes raw values to z: 0 at the middle of the pooled values, in steps of their standard deviation.

    Without a published mean and std, two quantiles give both, as if the transformed values were normal. A median alone
    gives only the middle, and then `has_spread` is false. With λ alone, z is NaN.
    """

    def __init__(self, columns: Sequence[FittedColumn]) -> None:
        self._takes_log1p = np.array([column.transformation == "log1p" for column in columns], bool)
        self._transform = Transform([_shape(column) for column in columns])
        self._middle = np.zeros(len(columns))
        self._spread = np.ones(len(columns))
        self.has_spread = np.ones(len(columns), bool)
        self.side_of_most = np.array([_side_of_most(column) for column in columns])

        landmarks = np.array([_landmarks(column) for column in columns]).reshape(-1, 3)
        transformed = self.z(landmarks)
        for index, column in enumerate(columns):
            if column.standard is None:
                self._set_from_quantiles(index, sorted(quantiles_of(column)), *transformed[index].tolist())

    def z(self, values: Floats) -> Floats:
        """For an array of shape (columns, values). NaN where the transform does not take a value."""
        values = values.copy()
        with np.errstate(all="ignore"):
            values[self._takes_log1p] = np.log1p(values[self._takes_log1p])
            return (self._transform.forward(values) - self._middle[:, None]) / self._spread[:, None]

    def _set_from_quantiles(self, index: int, shares: list[float], low: float, median: float, high: float) -> None:
        self._middle[index] = median
        self.has_spread[index] = high > low
        if high > low:
            normal_low, normal_high = NormalDist().inv_cdf(shares[0]), NormalDist().inv_cdf(shares[-1])
            spread = (high - low) / (normal_high - normal_low)
            self._spread[index] = spread
            if math.isnan(median):
                self._middle[index] = low - normal_low * spread


def quantiles_of(column: FittedColumn) -> Mapping[float, float]:
    """Those for the features, and those of the description."""
    return {**column.found.get("quartiles", {}), **column.quantiles}


def _shape(column: FittedColumn) -> ColumnParameters:
    if column.standard:
        return column.standard
    if column.lambda_ is not None and column.power:
        # Measured from a pivot among the values, since psi itself can round to a constant.
        pivot = next(iter(quantiles_of(column).values()), None)
        return replace(column.power, pivot=pivot, std=1.0, shift=0.0)
    return LOGARITHM


def _side_of_most(column: FittedColumn) -> int:
    """Two outer quantiles do not say which of two groups between them is the larger, but λ leans towards it.

    1 for the upper and -1 for the lower; 0 where it is unknown, or a mean or median says it better.
    """
    quantiles = quantiles_of(column)
    if column.standard or MEDIAN in quantiles or min(quantiles.values(), default=0) <= 0:
        return 0
    if column.lambda_ is None or abs(column.lambda_) < TELLING_LAMBDA:
        return 0
    return 1 if column.lambda_ > 0 else -1


def _landmarks(column: FittedColumn) -> tuple[float, float, float]:
    """The lowest published quantile, the median and the highest; NaN for those that were not published."""
    quantiles = quantiles_of(column)
    if not quantiles:
        return math.nan, math.nan, math.nan
    return quantiles[min(quantiles)], quantiles.get(MEDIAN, math.nan), quantiles[max(quantiles)]
