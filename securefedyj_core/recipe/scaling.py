"""The numbers that take a fitted column from its values to its feature."""

import math
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from securefedyj_core.errors import InputError
from securefedyj_core.recipe.fitted import FittedColumn
from securefedyj_core.recipe.treatment import MEDIAN, QUARTILES
from securefedyj_core.statistics.power.parameters import ColumnParameters, Status, exact_psi
from securefedyj_core.statistics.power.transform import Transform
from securefedyj_core.wide import nearest_float

NO_CLAMP = (-math.inf, math.inf)


class NumberMap(NamedTuple):
    """In order: clamp, take log(1 + x) if so, apply `power`, clip, and put `fill` where the value is missing."""

    clamp: tuple[float, float]
    takes_log1p: bool
    power: ColumnParameters  # the transform and the scaling, whichever scaler it is
    clip: float  # infinite for none
    fill: float  # NaN for none


def number_map(name: str, column: FittedColumn) -> NumberMap:
    treatment, quantiles = column.treatment, column.found.quantiles or {}
    if not column.is_fitted:
        return NumberMap(NO_CLAMP, False, ColumnParameters(Status(column.status)), math.inf, math.nan)
    clamp = (quantiles[treatment.winsorize[0]], quantiles[treatment.winsorize[1]]) if treatment.winsorize else NO_CLAMP
    unscaled = column.found.power or ColumnParameters(Status.OPTIMUM)
    mapping = NumberMap(clamp, treatment.transform == "log1p", unscaled, treatment.clip or math.inf, math.nan)

    if treatment.scale == "standard":
        assert column.found.standard
        mapping = mapping._replace(power=column.found.standard)
    elif treatment.scale == "robust":
        lower, median, upper = (quantiles[share] for share in QUARTILES)
        mapping = mapping._replace(power=_scaled(name, mapping, median, lower, upper))
    elif treatment.scale == "range":
        low, high = clamp if treatment.winsorize else treatment.valid or NO_CLAMP
        mapping = mapping._replace(power=_scaled(name, mapping, low, low, high))

    if treatment.impute is None:
        return mapping
    if treatment.impute == "mean":
        fill = _mean_output(column, mapping.power)
    else:
        value = quantiles[MEDIAN] if treatment.impute == "median" else float(treatment.impute)
        fill = float(Transform([mapping.power]).forward(np.array([[_before_power(name, mapping, value)]]))[0, 0])
    return mapping._replace(fill=min(max(fill, -mapping.clip), mapping.clip))


def level_fill(column: FittedColumn) -> float:
    """The position of the level that stands in for a missing value; NaN for none."""
    treatment = column.treatment
    if treatment.impute is None:
        return math.nan
    if column.found.commonest is not None:
        return column.found.commonest
    return treatment.position_of(treatment.impute)


def _before_power(name: str, mapping: NumberMap, value: float) -> float:
    clamped = min(max(value, mapping.clamp[0]), mapping.clamp[1])
    floor = -1 if mapping.takes_log1p else 0 if mapping.power.method == "box-cox" else -math.inf
    if clamped <= floor:
        raise InputError(f'column "{name}" has a quantile at or under {floor}, where its transform ends. Set `valid`.')
    return math.log1p(clamped) if mapping.takes_log1p else clamped


def _scaled(name: str, mapping: NumberMap, origin: float, low: float, high: float) -> ColumnParameters:
    """`origin` goes to 0, and `low` and `high` land 1 apart. If they are equal, the scale stays as it is."""
    lam, method = mapping.power.lambda_, mapping.power.method
    origin, low, high = (_before_power(name, mapping, value) for value in (origin, low, high))
    try:
        spread = nearest_float(exact_psi(lam, high, method) - exact_psi(lam, low, method))
        level = nearest_float(exact_psi(lam, origin, method))
    except OverflowError:
        raise InputError(f'column "{name}" has a range too wide for its λ. Narrow `valid`, or winsorize.') from None
    return ColumnParameters(Status.OPTIMUM, lam, level, spread or 1.0, origin, 0.0, method)


def _mean_output(column: FittedColumn, scaling: ColumnParameters) -> float:
    """Before clipping: the mean after it would show the sum of the few values that were clipped."""
    standard = column.found.standard
    assert standard and standard.pivot is not None
    if scaling is standard:
        return 0.0
    mean = exact_psi(standard.lambda_, standard.pivot, standard.method) + mpq(standard.shift) * mpq(standard.std)
    if scaling.pivot is None:
        return nearest_float(mean)
    return nearest_float((mean - exact_psi(scaling.lambda_, scaling.pivot, scaling.method)) / mpq(scaling.std))
