"""What each cell looks like: missing, a number in one notation or another, or a word."""

import re
from collections.abc import Sequence
from enum import IntEnum
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from securefedyj.infra.data.tables.cells import as_mask, text_bytes, trim

MISSING_MARKERS = (
    *("na", "n/a", "nan", "-nan", "null", "?", ".", "-", "<na>"),
    "\\n",  # \N is the null of SQL dumps.
    *("#n/a", "#null!", "#div/0!", "#value!", "#ref!", "#name?", "#num!"),  # A spreadsheet's error cells.
    *("#nv", "#wert!", "#zahl!", "#bezug!", "#nul!", "#valeur!", "#nombre!"),  # The same in German and French.
)
# Each thousands separator, with the characters that typesetting puts in its place.
GROUP_MARKS = {",": ",", ".": ".", " ": " \u00a0\u202f\u2009", "'": "'\u2019"}
MINUS_SIGN = "\u2212"
EXACT_DIGITS = 15  # float64 holds every integer of this many digits.
LARGEST_INT64 = str(2**63 - 1)
# Up to here, matching each shape in Python costs less than compiling a pattern in Arrow to set the words aside.
FEW_SHAPES = 200

# These patterns mean the same to Python and to Arrow.
SPACES = "[ \t\u00a0]*"
BELOW = f"[<≤]=?{SPACES}"
ABOVE = f"[>≥]=?{SPACES}"
LAB_FLAG = rf"{SPACES}[(\[]?(?:HH?|LL?|(?i:high|low|hi|lo)|[*!↑↓]+)[*!]?[)\]]?"
NAMED_LIMIT = rf"(?i:[<>≤≥]=?{SPACES}(?:[lu]?lo[dq]|m?dl|oor)|bl[dq]|bdl|bql|blo[dq]|oor{SPACES}[<>])"

# A spreadsheet computes a cell that starts so, unless an apostrophe comes first. Text that already has apostrophes
# there gets one more, so that removing one always gives the text back.
FORMULA = r"'*\s*[=+\-@]\s*\S"


class Form(IntEnum):
    BLANK = 0
    MARKER = 1  # NA
    INTEGER = 2  # -12
    PADDED = 3  # 007
    LONG = 4  # An integer that int64 holds and float64 may round.
    HUGE = 5  # An integer beyond int64.
    NEUTRAL = 6  # 1e5, 1 234: the same number with either decimal mark.
    INFINITE = 7  # inf
    POINT = 8  # 1.5, 1,234.5
    COMMA = 9  # 1,5 and 1.234,5
    POINT_OR_GROUP = 10  # 1.234
    COMMA_OR_GROUP = 11  # 1,234
    CENSORED = 12  # < 0.105
    DOUBTFUL = 13  # A negative written (1.5) or 1.5-, or a thousands separator other than the declared one.
    FLAGGED = 14  # 12.1 H
    NAMED_LIMIT = 15  # <LOD
    WORD = 16


WHOLE_NUMBERS = [Form.INTEGER, Form.PADDED, Form.LONG, Form.HUGE]
EITHER_MARK = [Form.POINT_OR_GROUP, Form.COMMA_OR_GROUP]
OWN_MARK = {".": Form.POINT, ",": Form.COMMA}
OTHER_MARK = {".": Form.COMMA, ",": Form.POINT}
WORD_LIKE = [Form.FLAGGED, Form.NAMED_LIMIT, Form.WORD]


def is_number_like(forms: np.ndarray) -> np.ndarray:
    return (forms > Form.MARKER) & (forms < Form.FLAGGED)


def is_word_like(forms: np.ndarray) -> np.ndarray:
    return forms >= Form.FLAGGED


def is_readable(forms: np.ndarray, decimal: str) -> np.ndarray:
    """Which cells are numbers, where this is the decimal mark."""
    return (forms > Form.MARKER) & (forms < Form.CENSORED) & (forms != OTHER_MARK[decimal])


def forms_of(text: pa.Array, thousands: str | None = None) -> np.ndarray:
    """The `Form` of each cell. `thousands` narrows the separators allowed between groups of digits."""
    if are_counts(text):  # The bulk of a gene table needs no patterns.
        data, bounds = text_bytes(text)
        is_padded = (data[bounds[:-1]] == ord("0")) & (np.diff(bounds) > 1)
        return np.where(is_padded, np.uint8(Form.PADDED), np.uint8(Form.INTEGER))
    shapes = _shapes(text).dictionary_encode()
    forms_of_shapes = _match_forms(trim(shapes.dictionary), thousands)
    forms = forms_of_shapes[shapes.indices.to_numpy()]
    # This is the one distinction for which the digits matter.
    if Form.LONG in forms_of_shapes:
        long = np.flatnonzero(forms == Form.LONG)
        digits = pc.ascii_ltrim(trim(text.take(long)), "-")
        digits = pc.ascii_lpad(digits, len(LARGEST_INT64), "0")
        forms[long[as_mask(pc.greater(digits, LARGEST_INT64))]] = Form.HUGE
    return forms


def are_counts(text: pa.Array) -> bool:
    """Whether every cell is a short run of digits."""
    data, bounds = text_bytes(text)
    if not data.size or data.min() < ord("0") or data.max() > ord("9"):
        return False
    lengths = np.diff(bounds)
    return bool(lengths.min() > 0 and lengths.max() <= EXACT_DIGITS)


def is_one_of(trimmed: pa.Array, markers: Sequence[str]) -> np.ndarray:
    """Which cells equal a marker, in any case."""
    wanted = pa.array([marker.strip().lower() for marker in markers], pa.string())
    return as_mask(pc.is_in(pc.utf8_lower(trimmed), wanted))


def escape_formulas(text: pa.Array) -> pa.Array:
    """The cells with an apostrophe before each that a spreadsheet would compute: -A1, but neither -1.5 nor a lone -."""
    found = as_mask(pc.match_substring_regex(text, f"^{FORMULA}"))
    if not found.any():
        return text
    found[found] = forms_of(text.filter(found)) >= Form.DOUBTFUL
    return pc.if_else(found, pc.binary_join_element_wise("'", text, ""), text)


def unescape_formulas(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, f"^'({FORMULA})", r"\1")


def _shapes(text: pa.Array) -> pa.Array:
    """The cells with a 9 for each digit but a leading zero. A million numbers have a few dozen shapes to match."""
    data, bounds = text_bytes(text)
    is_digit = (data >= ord("0")) & (data <= ord("9"))
    follows_digit = np.concatenate([[False], is_digit])
    follows_digit[bounds] = False
    becomes_nine = is_digit & (follows_digit[:-1] | (data != ord("0")))
    shapes = np.maximum(data, becomes_nine * np.uint8(ord("9")))
    return pa.StringArray.from_buffers(len(text), pa.py_buffer(bounds), pa.py_buffer(shapes))


def _match_forms(shapes: pa.Array, thousands: str | None) -> np.ndarray:
    patterns = _patterns(thousands)
    candidates = np.arange(len(shapes))
    if len(shapes) > FEW_SHAPES:
        any_form = "|".join(pattern.pattern for pattern in patterns.values())
        candidates = np.flatnonzero(as_mask(pc.match_substring_regex(shapes, f"^(?:{any_form})$")))
        shapes_to_match = shapes.take(candidates)
    else:
        shapes_to_match = shapes
    forms = np.full(len(shapes), Form.WORD, np.uint8)
    forms[candidates] = [_form_of(shape, patterns) for shape in shapes_to_match.to_pylist()]
    return forms


def _form_of(shape: str, patterns: dict[Form, re.Pattern[str]]) -> Form:
    form = next((form for form, pattern in patterns.items() if pattern.fullmatch(shape)), Form.WORD)
    fits_both_marks = form == Form.POINT and patterns[Form.COMMA].fullmatch(shape)
    if not fits_both_marks:
        return form
    if "." in shape:
        return Form.POINT_OR_GROUP
    return Form.COMMA_OR_GROUP if "," in shape else Form.NEUTRAL


@cache
def _patterns(thousands: str | None) -> dict[Form, re.Pattern[str]]:
    """A shape has the first form that fits."""
    any_number = f"(?:{_number('.', None)}|{_number(',', None)})"
    patterns = {
        Form.BLANK: "",
        Form.MARKER: f"(?i:{'|'.join(map(re.escape, MISSING_MARKERS))})",
        Form.PADDED: r"0\d+",
        Form.INTEGER: rf"-?\d{{1,{EXACT_DIGITS}}}",
        Form.LONG: rf"-?\d{{1,{len(LARGEST_INT64)}}}",
        Form.HUGE: r"-?\d+",
        Form.INFINITE: f"[-+{MINUS_SIGN}]?(?i:inf|infinity)",
        Form.POINT: _number(".", thousands),
        Form.COMMA: _number(",", thousands),
        Form.CENSORED: f"(?:{BELOW}|{ABOVE}){any_number}",
        Form.DOUBTFUL: rf"{any_number}-?|\({any_number}\)",
        Form.FLAGGED: f"(?:{BELOW}|{ABOVE})?{any_number}{LAB_FLAG}",
        Form.NAMED_LIMIT: NAMED_LIMIT,
    }
    return {form: re.compile(pattern, re.ASCII) for form, pattern in patterns.items()}


def _number(decimal: str, thousands: str | None) -> str:
    """The pattern of a finite number with the given decimal mark."""
    groups = [marks for name, marks in GROUP_MARKS.items() if name != decimal and thousands in (None, name)]
    grouped = [rf"[1-9]\d{{0,2}}(?:[{marks}]\d{{3}})+" for marks in groups]
    whole = "|".join([r"\d+", *grouped])
    digits = rf"(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return rf"[-+{MINUS_SIGN}]?(?:{digits})(?:[eE][-+]?\d+)?"
