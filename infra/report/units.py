"""Reads a unit that a file states, and guesses the factor that would bring a center's values to the others'."""

import math
import re
import unicodedata
from typing import NamedTuple

import numpy as np

from securefedyj.infra.report.reference_scale import ReferenceScales, quantiles_of
from securefedyj_core.arrays import Floats
from securefedyj_core.recipe.fitted import FittedColumn

STAND_INS = (np.arange(10) + 0.5) / 10  # the quantiles that stand in for a center's values
TRIED_FACTORS = np.logspace(0, 12, 601)  # 4.7% apart
TOLERANCE = 1.3  # the patients of two hospitals differ too


class Conversion(NamedTuple):
    factor: float
    source: str  # a value in this unit, times the factor, is in the target unit
    target: str
    names: tuple[str, ...]  # a column's name must hold one of these


# The factors of laboratory values follow from the molar masses.
CONVERSIONS = [
    Conversion(38.67, "mmol/L", "mg/dL", ("chol", "ldl", "hdl")),
    Conversion(88.57, "mmol/L", "mg/dL", ("trig",)),
    Conversion(18.02, "mmol/L", "mg/dL", ("glu", "sugar")),
    Conversion(88.42, "mg/dL", "µmol/L", ("crea",)),
    Conversion(17.1, "mg/dL", "µmol/L", ("bili",)),
    Conversion(4.008, "mmol/L", "mg/dL", ("calc",)),
    Conversion(7.501, "kPa", "mmHg", ("bp", "pressure", "o2")),
    Conversion(2.205, "kg", "lb", ("weight",)),
    Conversion(2.54, "inches", "cm", ("height", "length", "waist")),
    Conversion(12, "years", "months", ("age", "time")),
    Conversion(365.25, "years", "days", ("age", "time")),
]

PREFIXES = {"k": 3, "": 0, "d": -1, "c": -2, "m": -3, "u": -6, "μ": -6, "mc": -6, "n": -9, "p": -12, "f": -15}
# An equivalent is a mole or half of one, and an international unit is an enzyme's unit.
BASES = {"g": "g", "mol": "mol", "eq": "mol", "l": "L", "m": "m", "iu": "U", "u": "U", "kat": "kat", "pa": "Pa"}
METRIC = re.compile(f"({'|'.join(PREFIXES)})({'|'.join(BASES)})")
OTHER_UNITS = {
    "lb": r"lbs?|lbav|pounds?",
    "in": r"in|ini|inch(es)?",
    "mmHg": r"mmhg|torr",
    "°C": r"(°|deg)c|cel|celsius",
    "°F": r"(°|deg)f|fahrenheit",
    "%": r"%|percent",
    "years": r"y|yrs?|years?",
    "months": r"mos?|months?",
    "weeks": r"wks?|weeks?",
    "days": r"d|days?",
    "hours": r"h|hrs?|hours?",
    "minutes": r"mins?|minutes?",
    "seconds": r"s|secs?|seconds?",
    "milliseconds": r"ms|msec",
}


def standard_unit(text: str) -> str | None:
    """One text for µg/L, ug/l and ng/mL. None for a unit that we do not know."""
    plain = re.sub(r"[\s\[\]_.]", "", unicodedata.normalize("NFKC", text).casefold())
    if not plain:
        return None
    if other := next((name for name, spellings in OTHER_UNITS.items() if re.fullmatch(spellings, plain)), None):
        return other
    parts = [found.groups() for part in plain.split("/") if (found := METRIC.fullmatch(part))]
    if len(parts) != plain.count("/") + 1 or len(parts) > 2:
        return None
    exponent = PREFIXES[parts[0][0]] - sum(PREFIXES[prefix] for prefix, _ in parts[1:])
    return f"1e{exponent} {'/'.join(BASES[base] for _, base in parts)}"


def estimate_factor(column: FittedColumn, values: Floats) -> float:
    """NaN where no factor can do it, or the fit published too little."""
    if column.standard:
        return _from_mean_and_std(column, values)
    return _from_quantiles(column, values)


def usual_conversions(name: str) -> list[Conversion]:
    """Those that a column of this name may need, in both directions."""
    named = [each for each in CONVERSIONS if any(part in name.casefold() for part in each.names)]
    return named + [Conversion(float(f"{1 / each.factor:.4g}"), each.target, each.source, each.names) for each in named]


def nearest_conversion(name: str, factor: float) -> Conversion | None:
    return next((each for each in usual_conversions(name) if _is_near(factor, each.factor)), None)


def in_words(name: str, factor: float) -> tuple[float, str]:
    """The usual factor that lies near, with its units. Else one significant digit, which tells little of the values."""
    if conversion := nearest_conversion(name, factor):
        return conversion.factor, f", as from {conversion.source} to {conversion.target}"
    power_of_ten = 10.0 ** round(math.log10(factor))
    if _is_near(factor, power_of_ten):
        return power_of_ten, ""
    return float(f"{factor:.1g}"), ""


def are_two_temperature_scales(value: float, factor: float) -> bool:
    """Whether the factor takes a body temperature from °C to °F or back, which in truth no factor does."""
    celsius, fahrenheit = sorted([value, value * factor])
    return 35 <= celsius <= 41 and 90 <= fahrenheit <= 110


def _is_near(factor: float, usual: float) -> bool:
    return usual / TOLERANCE <= factor <= usual * TOLERANCE


def _from_mean_and_std(column: FittedColumn, values: Floats) -> float:
    """The fit may hold these very values, so its mean is not that of the others.

    Suppose that the others have these values times f. Their z and ours must together have mean 0, which gives our
    share of the rows, and variance 1, which gives f. For a table that was not in the fit, the share comes out near 0.
    """
    yardstick = ReferenceScales([column])
    stand_ins = np.quantile(values, STAND_INS)
    with np.errstate(all="ignore"):
        own = yardstick.z(stand_ins[None])[0]
        must_grow = (own.mean() < 0) == (np.median(stand_ins) > 0)
        factors = TRIED_FACTORS if must_grow else 1 / TRIED_FACTORS
        others = yardstick.z(np.outer(factors, stand_ins).reshape(1, -1)).reshape(len(factors), -1)
        others_mean = others.mean(axis=1)
        share = others_mean / (others_mean - own.mean())
        variance = share * np.mean(own**2) + (1 - share) * np.mean(others**2, axis=1)
        is_past_the_mean = others_mean * own.mean() <= 0

    for fits in (is_past_the_mean & (variance >= 1), is_past_the_mean):
        if fits.any():
            return float(factors[fits.argmax()])
    return math.nan


def _from_quantiles(column: FittedColumn, values: Floats) -> float:
    """The published quantile that lies farthest from this center's own is the least affected by its values."""
    ratios = []
    for share, pooled in quantiles_of(column).items():
        own = float(np.quantile(values, share))
        if own and 0 < pooled / own < math.inf:
            ratios.append(pooled / own)
    return max(ratios, key=lambda ratio: abs(math.log(ratio)), default=math.nan)
