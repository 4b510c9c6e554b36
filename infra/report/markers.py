"""Finds numbers that stand for "missing", from a table alone: repeated, of a usual form, and apart from the rest."""

import re

import numpy as np

from securefedyj.infra.report.sample import TAIL, TAILS_APART, Ordered
from securefedyj_core.arrays import Bools, Floats

LEAST_REPEATS = 3
LEAST_OTHERS = 10
LEAST_OTHERS_BESIDE_ZERO = 30  # zeros are often real, so they need better evidence
LEAST_DISTINCT = 8  # with fewer different values a column is a score, whose spread says little

# In standard deviations of the other values. The real zeros of a quantity that some rows have none of lie nearer.
FROM_THE_MEDIAN = 3.5
FROM_THE_NEAREST = 1.25
FROM_A_NEGATIVE_NEAREST = 3  # where other values are negative too, -1 may just be the end of the scale
LEAST_GAP_TO_A_NEGATIVE = 2
RANGES_FROM_A_SCORE = 3  # 99 beside a score from 0 to 10, but not 9 beside one from 1 to 5

LEAST_LONE_MARKER = 99  # in size. With no other value beside it, -1 or 9 may be a code
HIGH_MARKERS = [9, 99.9, 999.9, 9999.9, 88, 888, 8888, 777, 7777, 998, 9998, *(10**nines - 1 for nines in range(2, 11))]
UNMISTAKABLE = [-99, -999, -9999, -99999, 9999, 99999, 999999]  # even once, where all other values are far smaller

# Zeros that lie apart may be real, as of a drug that not all get. The name can tell, and else their share.
NEVER_ZERO = re.compile(
    r"((total|serum|plasma|blood|fasting|body|resting|systolic|diastolic)[\W_]?)*"
    r"(chol(esterol)?|[hl]dl|glucose|creat(inine)?|sodium|potassium|albumin|ha?emoglobin|hg?b|hba1c|pressure"
    r"|[sd]?bp|trestbps|bmi|weight|height|pulse|heart[\W_]?rate|temp(erature)?)"
    r"([\W_]+(kg|cm|mmhg|bpm|(mg|g|mmol|umol)[\W_]?d?l)\W?)?",
    re.IGNORECASE,
)
MAY_BE_ZERO = re.compile(
    r"(?<![a-z])(dos(e|age|is)|drug|medication|infusion|transfusion|supplement|intake|exposure|pack(year)?|cig(arette)?"
    r"|smoking|alcohol|drink|cost|charge|fee|copay|income|amount|number|visit|duration|minute|hour|day|loss)s?(?![a-z])",
    re.IGNORECASE,
)
OFTEN, FAIRLY_OFTEN = 0.35, 0.2
WIDE, TIGHT = 4.5, 10  # the other values' median, in their standard deviations. Cholesterol has 4.5 to 5, sodium 35


def zeros_are_odd(name: str, values: Floats, are_rarer_elsewhere: bool) -> bool:
    """For a column in which `isolated_markers` has found 0."""
    low, median, high = np.quantile(values[values != 0], [TAIL, 0.5, 1 - TAIL]).tolist()
    spread, share = (high - low) / TAILS_APART, np.mean(values == 0)
    if NEVER_ZERO.fullmatch(name):
        return True
    if MAY_BE_ZERO.search(name):
        return bool(median > TIGHT * spread and share < OFTEN)
    return bool(are_rarer_elsewhere or share < (OFTEN if median > WIDE * spread else FAIRLY_OFTEN))


def has_a_markers_form(values: Floats) -> Bools:
    """0, a negative whole number, or a number such as 999."""
    is_low_marker = (values <= 0) & (values == np.floor(values))
    return is_low_marker | np.isin(np.abs(values), HIGH_MARKERS)


def isolated_markers(columns: Ordered) -> dict[int, float]:
    """By column, its smallest or largest value where that looks like a marker."""
    lowest, highest = columns.quantile(0), columns.quantile(1)
    with np.errstate(over="ignore", invalid="ignore"):
        above_lowest = columns.between(np.nextafter(lowest, np.inf), highest)
        below_highest = columns.between(lowest, np.nextafter(highest, -np.inf))
        low_markers = _isolated(columns, lowest, above_lowest, above_lowest.quantile(0))
        high_markers = _isolated(columns, highest, below_highest, below_highest.quantile(1))
    return low_markers | {index: marker for index, marker in high_markers.items() if marker > 0}


def _isolated(columns: Ordered, ends: Floats, others: Ordered, nearest: Floats) -> dict[int, float]:
    repeats = columns.count - others.count
    least_others = np.where(ends == 0, LEAST_OTHERS_BESIDE_ZERO, LEAST_OTHERS)
    is_repeated = (repeats >= LEAST_REPEATS) & has_a_markers_form(ends)
    is_candidate = (is_repeated | np.isin(ends, UNMISTAKABLE)) & (others.count >= least_others)
    top = others.quantile(1)
    is_candidate &= ~(((ends == 0) & (top == 1)) | ((ends == -1) & (top > 0) & (top <= 1)))  # a scale that ends at 1

    gap = np.abs(nearest - ends)
    spread = (others.quantile(1 - TAIL) - others.quantile(TAIL)) / TAILS_APART
    spread *= 1 + 1 / np.sqrt(np.maximum(others.count, 1))  # few values tend to understate it
    least_gap = np.where((ends < 0) & (nearest <= 0), FROM_A_NEGATIVE_NEAREST, FROM_THE_NEAREST) * spread
    is_far = np.abs(others.quantile(0.5) - ends) > FROM_THE_MEDIAN * spread
    is_apart = is_far & (gap > least_gap) & (spread > 0) & (ends != 9)
    is_the_only_negative = (ends < 0) & (nearest >= 0) & (gap > LEAST_GAP_TO_A_NEGATIVE)

    span = top - others.quantile(0)
    is_outside_a_score = (ends != 0) & (span > 0) & (gap > RANGES_FROM_A_SCORE * span)

    is_candidate &= is_repeated | is_outside_a_score

    markers = {}
    for index in np.flatnonzero(is_candidate & (is_apart | is_the_only_negative | is_outside_a_score)).tolist():
        if is_outside_a_score[index] or others.distinct(index) >= LEAST_DISTINCT:
            markers[index] = float(ends[index]) + 0.0  # never -0
    return markers
