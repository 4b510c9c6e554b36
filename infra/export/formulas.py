"""Each feature of a fitted recipe as an expression of the raw columns. It mirrors `recipe/applying.py`.

Neither target has log1p or expm1, and both are needed near 0. A value that `transform` refuses, such as
an infinite or an unlisted one, gives a missing feature here.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from operator import or_

from securefedyj.infra.export.expressions import (
    WORD,
    Expression,
    Holds,
    IsBlank,
    Number,
    apply,
    clamped,
    is_missing,
    named,
    where,
)
from securefedyj_core.errors import InputError
from securefedyj_core.recipe.fitted import FittedColumn, FittedRecipe
from securefedyj_core.recipe.levels import (
    Spelling,
    as_number,
    canonical,
    in_single_precision,
    is_numeral,
    single_precision_slack,
    spelled,
    spellings_of,
)
from securefedyj_core.recipe.observing import UNLISTED
from securefedyj_core.recipe.scaling import NumberMap, level_fill, number_map
from securefedyj_core.recipe.treatment import Treatment
from securefedyj_core.statistics.power.parameters import ADDENDS, ColumnParameters, Status, zero_of_psi

MISSING = math.nan
LARGEST = 1e200  # a larger value counts as infinite, so that no quotient overflows
NEGLIGIBLE = 1e-150  # a smaller logarithm counts as 0, so that no product underflows
SERIES_BELOW = 1e-5  # of |t|: both 1 + t/2 below it, and (e^t - 1)/t above, are right to 2e-11
LARGEST_EXPONENT = 690.0  # e^690 is 1e300


def features(fitted: FittedRecipe) -> dict[str, Expression]:
    """In the order of `feature_names`."""
    expressions: dict[str, Expression] = {}
    for name, column in fitted.applied_columns.items():
        if column.is_fitted:
            own = _features_of(name, column, is_private=fitted.privacy is not None)
            expressions.update(zip(column.treatment.features(name), own, strict=True))
    if not expressions:
        raise InputError("These parameters have no feature to export: every column was left out.")
    return expressions


def _features_of(name: str, column: FittedColumn, is_private: bool) -> list[Expression]:
    treatment = column.treatment
    if treatment.has_levels:
        return _features_of_levels(name, column)
    if treatment.is_number:
        value = _observed_number(name, treatment, is_private)
        own, lacks = [scaled_number(value, number_map(name, column))], is_missing(value)
    else:
        own, lacks = [], _lacks_a_value(name, treatment)
    return [*own, where(lacks, 1.0, 0.0)] if treatment.indicator else own


def _features_of_levels(name: str, column: FittedColumn) -> list[Expression]:
    treatment = column.treatment
    position = _observed_position(name, treatment)
    is_unlisted = named(position < 0.0)
    if treatment.unlisted != "refuse":
        position = named(where(is_unlisted, MISSING if treatment.other is None else treatment.other, position))
    own = _coded(position, column) + [where(is_missing(position), 1.0, 0.0)] * treatment.indicator
    return [where(is_unlisted, MISSING, feature) for feature in own] if treatment.unlisted == "refuse" else own


def _observed_number(name: str, treatment: Treatment, is_private: bool) -> Expression:
    """`transform` refuses a word, so here it stays too large to give a feature. After a private fit it is missing."""
    words = tuple(spelled(marker) for marker in treatment.missing if as_number(marker) is None)
    singles = tuple(single for marker in treatment.numeric_markers if (single := in_single_precision(marker)) != marker)
    value = without_markers(Number(name, words, singles), treatment.numeric_markers)
    if not treatment.valid:
        return value
    low, high = treatment.tolerated
    is_invalid = (value < max(low, -LARGEST)) | (value > min(high, LARGEST))
    within = value
    if treatment.tolerated != treatment.valid:
        within = clamped(value, max(treatment.valid[0], -LARGEST), min(treatment.valid[1], LARGEST))
    return named(where(is_invalid, MISSING if is_private else where(apply("=", value, WORD), WORD, MISSING), within))


def without_markers(value: Expression, markers: Sequence[float]) -> Expression:
    if not markers:
        return value
    tests = [
        apply("abs", value - marker) < slack if (slack := single_precision_slack(marker)) else apply("=", value, marker)
        for marker in markers
    ]
    return named(where(reduce(or_, tests), MISSING, value))


def _lacks_a_value(name: str, treatment: Treatment) -> Expression:
    spellings = [
        Spelling(canonical(marker), "padded") if is_numeral(marker) else spelling
        for marker in treatment.missing
        for spelling in spellings_of([marker])
    ]
    return reduce(or_, (Holds(name, spelling) for spelling in spellings), IsBlank(name))


def _observed_position(name: str, treatment: Treatment) -> Expression:
    """UNLISTED where the cell is no level, and has a value."""
    markers = set(map(canonical, treatment.missing))
    found = [(each, at) for each, at in treatment.finder.spellings.items() if canonical(each.text) not in markers]
    tests = defaultdict(list)
    for spelling, position in found:
        tests[position].append(Holds(name, spelling))
    # A sum, since a chain of a thousand choices would be nested too deeply. At most one term is not 0.
    terms = [where(reduce(or_, own), position + 1.0, 0.0) for position, own in tests.items()]
    no_level = where(_lacks_a_value(name, treatment), MISSING, UNLISTED)
    if not terms:
        return named(no_level)
    total = named(_sum(terms))
    return named(where(total < 1.0, no_level, total - 1.0))


def _sum(terms: list[Expression]) -> Expression:
    middle = len(terms) // 2
    return terms[0] if len(terms) == 1 else _sum(terms[:middle]) + _sum(terms[middle:])


def _coded(position: Expression, column: FittedColumn) -> list[Expression]:
    filled = named(where(is_missing(position), level_fill(column), position))
    if not column.treatment.is_one_hot:
        return [filled]
    return [where(apply("=", filled, float(level)), 1.0, 0.0) for level in range(len(column.treatment.levels))]


def scaled_number(observed: Expression, mapping: NumberMap) -> Expression:
    value = named(where(apply("abs", observed) > LARGEST, MISSING, observed))
    if math.isfinite(mapping.clamp[0]):
        value = named(clamped(value, *mapping.clamp))
    if mapping.takes_log1p:
        value = named(where(value > -1.0, _log1p(value), MISSING))
    value = _power(value, mapping.power)
    if math.isfinite(mapping.clip):
        value = clamped(named(value), -mapping.clip, mapping.clip)
    return value if math.isnan(mapping.fill) else where(is_missing(observed), mapping.fill, value)


def _power(x: Expression, column: ColumnParameters) -> Expression:
    """z = (psi(x) - psi(pivot))/std - shift, as in `statistics/power/transform.py`."""
    is_box_cox = column.method == "box-cox" and not column.passes_through
    if is_box_cox:
        x = named(where(x > 0.0, x, MISSING))
    if column.std is not None and column.status is Status.CONSTANT:
        return where(is_missing(x), MISSING, 0.0)
    if column.std is None and column.lambda_ == 1 and not is_box_cox:
        return x

    pivot = zero_of_psi(column.method) if column.pivot is None else column.pivot
    addend, std, base = ADDENDS[column.method], column.std or 1.0, abs(pivot)
    sign, p = (1.0, column.lambda_) if pivot >= 0 else (-1.0, 2 - column.lambda_)
    u = math.log(base) if is_box_cox else math.log1p(base)
    slope = math.exp(p * u) / std
    level = (math.expm1(p * u) / p if p else u) / std

    along = x if sign > 0 else named(x * -1.0)  # negative where x and the pivot lie on opposite sides of 0
    is_opposite = along < 0.0
    ratio = named(where(is_opposite, along * -1.0, (along - base) / (addend + base)))
    # Far below the pivot, the ratio has lost the digits of x.
    d = named(where(ratio < -0.5, apply("ln", along + float(addend)) - u, _log1p(ratio)))
    same_side = _expm1_over(p, d, slope)
    difference = same_side if is_box_cox else where(is_opposite, _expm1_over(2 - p, d, -1 / std) - level, same_side)
    return difference * sign - (column.shift or 0.0)


def _log1p(x: Expression) -> Expression:
    """Kahan's: the rounding of 1 + x cancels in the quotient."""
    rounded = x + 1.0
    return where(apply("=", rounded, 1.0), x, apply("ln", rounded) * (x / (rounded - 1.0)))


def _expm1_over(p: float, d: Expression, factor: float) -> Expression:
    """factor·(e^(p·d) - 1)/p. Where that would overflow, it stays at about 1e300."""
    size = apply("abs", d)
    if p == 0:
        return where(size < NEGLIGIBLE, 0.0, d * factor)
    largest = LARGEST_EXPONENT - max(0.0, math.log(abs(factor / p)))
    exact = (apply("exp", clamped(d * p, -LARGEST_EXPONENT, largest)) - 1.0) * (factor / p)
    series = d * (d * (p / 2) + 1.0) * factor
    return where(size < NEGLIGIBLE, 0.0, where(size < SERIES_BELOW / abs(p), series, exact))
