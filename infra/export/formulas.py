"""Each feature of a fitted recipe as a formula of the raw columns: how their cells are read, and then the steps.

A value that `transform` refuses, such as an infinite or an unlisted one, gives a missing feature here.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from operator import or_

from securefedyj_core.errors import InputError
from securefedyj_core.expressions.columns import Speller
from securefedyj_core.expressions.formulas import (
    MISSING,
    WORD,
    Formula,
    Holds,
    IsBlank,
    Number,
    apply,
    clamped,
    is_missing,
    named,
    total,
    where,
)
from securefedyj_core.levels import (
    Spelling,
    as_number,
    canonical,
    in_single_precision,
    is_numeral,
    single_precision_slack,
    spelled,
    spellings_of,
)
from securefedyj_core.recipe.fitted import FittedRecipe
from securefedyj_core.recipe.observing import UNLISTED
from securefedyj_core.steps.settings import ColumnSettings

LARGEST = 1e200  # a larger value counts as infinite, so that no quotient overflows


def features(fitted: FittedRecipe) -> dict[str, Formula]:
    """In the order of `feature_names`."""
    definition, speller = fitted.definition, Speller(fitted.known)
    is_refused = {}
    for name, column in fitted.applied_columns.items():
        settings = column.settings
        if settings.is_number:
            cell = _observed_number(name, settings, is_private=fitted.privacy is not None)
            value = finite(cell)
        elif settings.has_levels:
            cell = value = _observed_position(name, settings)
            is_unlisted = named(value < 0.0)
            if settings.unlisted == "refuse":
                is_refused[name] = is_unlisted
            else:
                cell = value = named(where(is_unlisted, MISSING if settings.other is None else settings.other, value))
        else:
            cell = value = where(_lacks_a_value(name, settings), MISSING, 0.0)
        speller.keep(definition.observed, name, value)
        speller.keep(definition.gaps, name, where(is_missing(cell), 1.0, 0.0))

    formulas = {}
    for name, own in fitted.features.items():
        for feature in own:
            formula = speller.unnamed(feature.of, feature.column)
            formulas[feature.name] = where(is_refused[name], MISSING, formula) if name in is_refused else formula
    if not formulas:
        raise InputError("These parameters have no feature to export: every column was left out.")
    return formulas


def finite(value: Formula) -> Formula:
    return named(where(apply("abs", value) > LARGEST, MISSING, value))


def _observed_number(name: str, settings: ColumnSettings, is_private: bool) -> Formula:
    """`transform` refuses a word, so here it stays too large to give a feature. After a private fit it is missing."""
    words = tuple(spelled(marker) for marker in settings.missing if as_number(marker) is None)
    singles = tuple(single for marker in settings.numeric_markers if (single := in_single_precision(marker)) != marker)
    value = without_markers(Number(name, words, singles), settings.numeric_markers)
    if not settings.valid:
        return value
    low, high = settings.tolerated
    is_invalid = (value < max(low, -LARGEST)) | (value > min(high, LARGEST))
    within = value
    if settings.tolerated != settings.valid:
        within = clamped(value, max(settings.valid[0], -LARGEST), min(settings.valid[1], LARGEST))
    return named(where(is_invalid, MISSING if is_private else where(apply("=", value, WORD), WORD, MISSING), within))


def without_markers(value: Formula, markers: Sequence[float]) -> Formula:
    if not markers:
        return value
    tests = [
        apply("abs", value - marker) < slack if (slack := single_precision_slack(marker)) else apply("=", value, marker)
        for marker in markers
    ]
    return named(where(reduce(or_, tests), MISSING, value))


def _lacks_a_value(name: str, settings: ColumnSettings) -> Formula:
    spellings = [
        Spelling(canonical(marker), "padded") if is_numeral(marker) else spelling
        for marker in settings.missing
        for spelling in spellings_of([marker])
    ]
    return reduce(or_, (Holds(name, spelling) for spelling in spellings), IsBlank(name))


def _observed_position(name: str, settings: ColumnSettings) -> Formula:
    """UNLISTED where the cell is no level, and has a value."""
    markers = set(map(canonical, settings.missing))
    found = [(each, at) for each, at in settings.finder.spellings.items() if canonical(each.text) not in markers]
    tests = defaultdict(list)
    for spelling, position in found:
        tests[position].append(Holds(name, spelling))
    # At most one term is not 0.
    terms = [where(reduce(or_, own), position + 1.0, 0.0) for position, own in tests.items()]
    no_level = where(_lacks_a_value(name, settings), MISSING, UNLISTED)
    if not terms:
        return named(no_level)
    from_one = named(total(terms))
    return named(where(from_one < 1.0, no_level, from_one - 1.0))
