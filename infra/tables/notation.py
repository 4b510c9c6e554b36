"""How cells write their values: the form of each cell, and its value under a decimal mark and markers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from securefedyj.infra.tables.chunks import Cells, as_mask, text_bytes, trim
from securefedyj.infra.tables.options import Markers, ReadOptions
from securefedyj_core.errors import InputError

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

TRANSPORT_ZERO = 5.39e-79, 5.4e-79  # pandas reads the 0 of a SAS transport file as 16**-65, and exports keep that.
FULL_WIDTH_NUMBER = r"^[\x{ff0b}-\x{ff0e}\x{ff10}-\x{ff19}\x{3000}\d\s.,+-]+$"
FIRST_BYTE_OF_FULL_WIDTH = 0xEF  # In UTF-8.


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


def find_markers(markers: Markers, cells: Cells, columns: Sequence[str]) -> np.ndarray:
    """Which cells spell a marker, as a flat mask."""
    found = np.zeros((cells.width, cells.rows), bool)
    if markers.everywhere:
        found |= is_one_of(trim(cells.flat), markers.everywhere).reshape(found.shape)
    for index, column in enumerate(columns):
        if column in markers.by_column:
            found[index] |= is_one_of(trim(cells.column(index)), markers.by_column[column])
    return found.ravel()


@dataclass(frozen=True)
class Notation:
    """How one table writes its numbers."""

    options: ReadOptions
    markers: Markers
    decimal: str = "."
    own_decimals: Mapping[str, str] = field(default_factory=dict)  # The columns that use the other mark.
    forced: frozenset[str] = frozenset()  # The columns in which a cell that is no number is missing.

    def decimal_of(self, column: str) -> str:
        return self.own_decimals.get(column, self.decimal)

    def floats(self, cells: Cells, columns: Sequence[str]) -> np.ndarray:
        """The cells as correctly rounded float64, one row per column, with NaN for a missing value."""
        values = np.empty((cells.width, cells.rows))
        for decimal, group in self._by_decimal(columns).items():
            names = [columns[index] for index in group]
            values[group] = self._floats(cells.select(group), names, decimal)
        return self.without_markers(values, columns)

    def integers(self, cells: Cells, columns: Sequence[str]) -> pa.Array:
        """The cells as one flat int64 array, with null for a missing value."""
        is_missing = np.isnan(self.floats(cells, columns)).ravel()
        text = pc.if_else(is_missing, None, trim(cells.flat))
        return _cast(_plain(text, "."), pa.int64())

    def text(self, cells: pa.Array, column: str) -> pa.Array:
        """One column's cells without their padding: numbers in plain notation, and null for a missing value."""
        text = trim(_narrow_digits(cells.fill_null("")))
        forms = forms_of(text, self.options.thousands)
        is_missing = forms <= Form.MARKER
        if levels := self.markers.levels.get(column):
            is_missing &= (forms == Form.BLANK) | ~is_one_of(text, levels)
        is_number = is_readable(forms, self.decimal_of(column))
        numbers = _plain(pc.if_else(is_number, text, None), self.decimal_of(column))
        if b"-79" in text_bytes(numbers)[0].tobytes():
            numbers = pc.replace_substring_regex(numbers, r"^5\.39\d*[eE]-79$", "0")
        if markers := self.markers.of(column):
            values = _cast(numbers, pa.float64()).to_numpy(zero_copy_only=False)
            is_missing |= is_one_of(text, markers) | np.isin(values, self._marker_values(markers, values.dtype))
        return pc.if_else(is_missing, None, pc.coalesce(numbers, text))

    def without_markers(self, values: np.ndarray, columns: Sequence[str]) -> np.ndarray:
        """Puts NaN for each value that equals a marker at the precision of `values`, so -200 matches -200.0."""
        if values.dtype == np.float64:
            values[(values > TRANSPORT_ZERO[0]) & (values < TRANSPORT_ZERO[1])] = 0
        if self.markers.everywhere:
            values[np.isin(values, self._marker_values(self.markers.everywhere, values.dtype))] = np.nan
        if self.markers.by_column:
            for row, column in zip(values, columns, strict=True):
                if column in self.markers.by_column:
                    row[np.isin(row, self._marker_values(self.markers.by_column[column], values.dtype))] = np.nan
        return values

    def plain_marker(self, marker: str) -> str:
        """A marker that is a number, with a decimal point. -99.9 and -99,9 both serve, whichever the file uses."""
        text = pa.array([marker.strip()], pa.string())
        form = forms_of(text)[0]
        decimal = {Form.POINT: ".", Form.POINT_OR_GROUP: ".", Form.COMMA: ","}.get(form, self.decimal)
        return str(_plain(text, decimal)[0].as_py()) if is_readable(form, decimal) else marker

    def _marker_values(self, markers: Sequence[str], dtype: np.dtype) -> np.ndarray:
        plain = [self.plain_marker(marker) for marker in markers]
        are_numbers = is_readable(forms_of(pa.array(plain, pa.string())), ".")
        values = [float(marker) for marker, is_number in zip(plain, are_numbers, strict=True) if is_number]
        with np.errstate(over="ignore"):
            return np.array(values, dtype)

    def _by_decimal(self, columns: Sequence[str]) -> dict[str, list[int]]:
        if not self.own_decimals:
            return {self.decimal: list(range(len(columns)))}
        groups: dict[str, list[int]] = {}
        for index, column in enumerate(columns):
            groups.setdefault(self.decimal_of(column), []).append(index)
        return groups

    def _floats(self, cells: Cells, columns: Sequence[str], decimal: str) -> np.ndarray:
        shape = cells.width, cells.rows
        if are_counts(cells.flat):  # Arrow reads these several times faster as integers.
            return np.asarray(cells.flat.cast(pa.int64()).to_numpy()).reshape(shape)
        text = trim(cells.flat)
        is_missing = find_markers(self.markers, cells, columns) | is_one_of(text, ("", *MISSING_MARKERS))
        text, is_halved = as_declared(text, self.options)
        if not self.forced.isdisjoint(columns):
            is_forced = np.repeat([column in self.forced for column in columns], cells.rows)
            is_missing |= is_forced & ~is_readable(forms_of(text.fill_null(""), self.options.thousands), decimal)
        if is_missing.any():
            text = pc.if_else(is_missing, None, text)
        values = _cast(_plain(text, decimal), pa.float64()).to_numpy(zero_copy_only=False, writable=True)
        values[is_halved] /= 2
        return np.asarray(values).reshape(shape)


def as_declared(text: pa.Array, options: ReadOptions) -> tuple[pa.Array, np.ndarray]:
    """Applies `strip_flags` and `censored`. Gives the cells, null where missing, and the places of those to halve."""
    text = _narrow_digits(text)
    is_halved = np.zeros(0, np.int64)
    if options.strip_flags:
        is_flagged = forms_of(text) == Form.FLAGGED
        text = pc.if_else(is_flagged, pc.replace_substring_regex(trim(text), f"{LAB_FLAG}$", ""), text)
    if options.censored == "missing":
        text = pc.if_else(np.isin(forms_of(text), [Form.CENSORED, Form.NAMED_LIMIT]), None, text)
    elif options.censored:
        is_censored = forms_of(text) == Form.CENSORED
        if options.censored == "half":
            is_halved = np.flatnonzero(is_censored & as_mask(pc.match_substring_regex(trim(text), f"^{BELOW}")))
        text = pc.if_else(is_censored, pc.replace_substring_regex(trim(text), f"^(?:{BELOW}|{ABOVE})", ""), text)
    return text, is_halved


def _narrow_digits(text: pa.Array) -> pa.Array:
    """East Asian keyboards type numbers in full-width characters."""
    data, _ = text_bytes(text)
    if data.max(initial=0) < FIRST_BYTE_OF_FULL_WIDTH:
        return text
    is_wide_number = pc.match_substring_regex(text, FULL_WIDTH_NUMBER)
    return pc.if_else(is_wide_number, pc.utf8_normalize(text, "NFKC"), text)


def _cast(numbers: pa.Array, target: pa.DataType) -> pa.Array:
    try:
        return numbers.cast(target)
    except pa.ArrowInvalid as error:
        raise InputError("The file changed while it was being read. Run again.", str(error)) from None


def _plain(numbers: pa.Array, decimal: str) -> pa.Array:
    """The numbers with a decimal point, an ASCII minus and no thousands separators."""
    replacements = {mark: "" for mark in "".join(GROUP_MARKS.values()) if mark != decimal}
    replacements |= {decimal: ".", MINUS_SIGN: "-"}
    data = text_bytes(numbers)[0].tobytes()
    for old, new in replacements.items():
        may_occur = old.encode()[:1] in data  # Looking for one byte costs far less than a pass that replaces.
        if old != new and may_occur:
            numbers = pc.replace_substring(numbers, old, new)
    return numbers
