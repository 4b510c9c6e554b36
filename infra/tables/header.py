"""A table's header: its names, its units, and the row at which its records start.

The lower rows show which columns hold numbers. The header is the row above the data that has words in those
columns. A first row that has numbers there is data, unless it is so unlike the other rows that only the user can say.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import median_high

import numpy as np

from securefedyj.infra.tables.chunks import Cells, check_width, trim
from securefedyj.infra.tables.notation import Form, forms_of, is_number_like, is_one_of, is_word_like
from securefedyj.infra.tables.options import ReadOptions
from securefedyj_core.errors import InputError
from securefedyj_core.names import folded

JUDGED_COLUMNS = 500  # More columns add time and no evidence.
# A header may leave a few columns unnamed; a row with fewer names than this, against the fullest, is a title.
NAMED_SHARE = 0.8
LEAST_ROWS_TO_COMPARE = 5
LEAST_STEPS_OF_A_SERIES = 2
MOST_UNIT_ROWS = 2
LONGEST_UNIT = 100
UNIT = re.compile(
    r"(\S+ )?(%|°[cf]?)|\S*\^\S*|\S*[\w%]/([\d.]* ?)[^\W\d]\S*|[kmµμunpfd]?(g|l|m|s|mol|iu|u|pa)"
    r"|cm|mm ?hg|bpm|kcal|m[2²]"
    r"|lbs?|oz|in|inch(es)?|ft|(pound|(kilo)?gram|(centi)?met(er|re))s?|celsius|fahrenheit|percent"
    r"|(year|yr|month|week|day|hour|hr|minute|min|second|sec|point|unit)s?|y|d|h|jahre?|tage|ans|años|anni",
    re.IGNORECASE,
)
BRACKETED = re.compile(r"[(\[{]\s*([^()\[\]{}]*?)\s*[)\]}]$")
UNIT_AFTER_WORDS = re.compile(r"(?:,| in) (\S+)$")
# These have a slash too: Smoker (y/n), Sex (m/f), Date (dd/mm/yyyy).
CHOICES = re.compile(r"y(es)?/no?|no?/y(es)?|[mfw]/[mfw]|(fe)?male/(fe)?male|[lr]/r|r/l|j/n|[dmy]+/[dmy]+/[dmy]+", re.I)

NO_ROWS = "The table has no rows. Export it again."

SAMPLE_ROWS = 400
ROW_NAME_HEADINGS = ("", "Unnamed: 0")  # The second is what pandas makes of the first.

EMPTY = "The file is empty. Export the table again."


def unit_in(text: str) -> str | None:
    """The unit at the end of a name or label, as in "Weight (lb)" or "Weight in lb"."""
    text = text.strip()[-LONGEST_UNIT:]
    found = BRACKETED.search(text) or UNIT_AFTER_WORDS.search(text)
    return found[1] if found and UNIT.fullmatch(found[1]) and not CHOICES.fullmatch(found[1]) else None


def extent(row: list[str]) -> int:
    """The number of cells, less the blank ones at the end."""
    return next((position for position in range(len(row), 0, -1) if row[position - 1].strip()), 0)


def is_comment_row(row: list[str]) -> bool:
    return row[0].lstrip().startswith("#") and row[0].strip().upper() != "#N/A"


class FirstRows:
    def __init__(self, rows: Sequence[list[str]], options: ReadOptions) -> None:
        """Each array has one entry per row, but `numeric`, which has one per column."""
        self.rows = rows
        self.width = median_high(map(len, rows[len(rows) // 2 :]))
        cells = Cells.from_rows(rows, min(self.width, JUDGED_COLUMNS))
        forms = forms_of(cells.flat)
        forms[is_word_like(forms) & is_one_of(trim(cells.flat), options.every_marker)] = Form.MARKER
        self.forms = forms.reshape(cells.width, cells.rows).T
        is_number = is_number_like(self.forms)
        is_word = is_word_like(self.forms)
        lower = slice(len(rows) // 2, None)
        self.numeric = is_number[lower].sum(axis=0) > is_word[lower].sum(axis=0)
        self.numbers = is_number[:, self.numeric].sum(axis=1)
        self.words = is_word[:, self.numeric].sum(axis=1)
        # A blank corner above the row names does not make a row less full.
        self.filled = (self.forms[:, 1:] != Form.BLANK).sum(axis=1) + 1
        self.usually_filled = median_high(self.filled[lower])

    def header_row(self) -> int | None:
        first_data = next((row for row in range(len(self.rows)) if self._is_data(row)), len(self.rows))
        candidates = [row for row in range(first_data) if self._is_names(row)]
        plain = [row for row in candidates if not is_comment_row(self.rows[row])]
        # A "#" line is the header only if no other line can be, and then it is the last of its kind.
        commented = [row for row in reversed(candidates) if len(self.rows[row]) >= self.width]
        candidates = plain or commented
        fullest = max((self.filled[row] for row in candidates), default=0)
        return next((row for row in candidates if self.filled[row] >= NAMED_SHARE * fullest), None)

    def is_second_header(self, row: int, may_be_words: bool) -> bool:
        """A row with no number, whose words stand above numbers, and do not recur as a marker would."""
        if row + 1 >= len(self.rows) or is_number_like(self.forms[row]).any():
            return False
        if self._is_dashes(row):
            return True
        columns = np.flatnonzero(self.numeric & (self.forms[row] == Form.WORD))
        words_below = is_word_like(self.forms[row + MOST_UNIT_ROWS :, columns]).any(axis=0)
        return may_be_words and len(columns) > 0 and 2 * words_below.sum() < len(columns)

    def holds_units(self, row: int) -> bool:
        columns = np.flatnonzero(self.numeric & (self.forms[row] == Form.WORD))
        cells = [self.rows[row][column].strip() for column in columns]
        short = [cell for cell in cells if len(cell) <= LONGEST_UNIT]
        return self._is_dashes(row) or any(UNIT.fullmatch(cell) or BRACKETED.match(cell) for cell in short)

    def first_after_titles(self) -> int:
        for index, row in enumerate(self.rows):
            is_comment = is_comment_row(row) and not self._is_data(index)
            if not is_comment and (len(row) >= self.width or is_number_like(self.forms[index]).any()):
                return index
        raise InputError(NO_ROWS)

    def may_be_names(self, row: int) -> bool:
        """Whether a row that is not plainly a header could still be one: years, gene ids, or 0, 1, 2."""
        first = self.rows[row]
        judged_width = self.forms.shape[1]
        body = [cells for cells in self.rows[row + 1 :] if len(cells) >= judged_width]
        if self.words[row]:
            return True
        has_repeats = len(set(first)) < extent(first)
        if not body or len(first) < judged_width or has_repeats:
            return False
        if not self.numbers[row]:
            return any(cell.strip().isalpha() for cell in first)  # Na is sodium as well as missing.
        columns = np.flatnonzero(is_number_like(self.forms[row]) & self.numeric)
        values = np.array([[_rough_value(cells[column]) for column in columns] for cells in [first, *body]])
        counts_up = (np.diff(values, axis=1) == 1).all(axis=1)
        if len(columns) > LEAST_STEPS_OF_A_SERIES and counts_up[0] and not counts_up[1]:
            return True
        if len(body) < LEAST_ROWS_TO_COMPARE:
            return False
        for column in np.flatnonzero(is_word_like(self.forms[row + 1])):
            if not has_digit(first[column]) and all(has_digit(cells[column]) for cells in body):
                return True  # "patient" above P001, P002.
        standing_out = sum(_stands_out(column[0], column[1:]) for column in values.T)
        return 2 * standing_out > len(columns)

    def _is_dashes(self, row: int) -> bool:
        """A line that underlines the names, or dashes for "no unit" where no record has one or lacks its id."""
        cells = [cell.strip() for cell in self.rows[row]]
        if any(cell.strip("-=") for cell in cells):
            return False
        lacks_id = not cells[0] and all(below[0].strip() for below in self.rows[row + 1 :])
        is_only_row = len(cells) > 1 and all(cells) and not any("-" in below for below in self.rows[row + 1 :])
        return lacks_id or is_only_row or all(len(cell) > 2 for cell in cells if cell)

    def _is_data(self, row: int) -> bool:
        # The line "#1, 1, 1" in a preamble is not data, and the row "#1" of a table whose ids look so is.
        is_comment = is_comment_row(self.rows[row]) and not is_comment_row(self.rows[-1])
        return not is_comment and self._is_full(row) and bool(self.numbers[row] > self.words[row])

    def _is_names(self, row: int) -> bool:
        cells = [cell for cell in self.rows[row] if cell.strip()]
        repeats_a_marker = self.numbers[row] and len(set(cells)) < len(cells)
        has_names = self.words[row] > self.numbers[row] or not self.numeric.any() or self._names_row_labels(row)
        return self._is_full(row) and bool(has_names) and not repeats_a_marker

    def _names_row_labels(self, row: int) -> bool:
        """R's header is one cell short, so its words may miss the numeric columns."""
        return len(self.rows[row]) == self.width - 1 and not is_number_like(self.forms[row]).any()

    def _is_full(self, row: int) -> bool:
        is_short_header = len(self.rows[row]) == self.width - 1
        return bool(2 * (self.filled[row] + is_short_header) > self.usually_filled)


def _stands_out(first: float, others: np.ndarray) -> bool:
    """Far outside the range of the others, or a whole number above fractions."""
    others = others[np.isfinite(others)]
    if len(others) < LEAST_ROWS_TO_COMPARE or not np.isfinite(first):
        return False
    low, high = float(others.min()), float(others.max())
    span = high - low
    is_far = not low - span <= first <= high + span
    is_whole_above_fractions = first % 1 == 0 and bool((others % 1 != 0).all())
    return is_far or is_whole_above_fractions


def _rough_value(cell: str) -> float:
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        return np.nan
    return value if abs(value) < np.finfo(np.float64).max / 2 else np.nan  # Differences stay finite.


def has_digit(cell: str) -> bool:
    return any(character.isdigit() for character in cell)


@dataclass(frozen=True)
class Header:
    names: list[str]  # "" for an unnamed column
    data_start: int = 0  # The index of the first row below the header.
    is_present: bool = True
    has_row_names: bool = False  # The first column labels the rows, and is no measurement even if it counts 1, 2, 3.
    annotations: int = 0  # The columns after the first that the file itself declares to be no samples.
    left_out: Sequence[str] = ()  # The file's columns that did not become rows when it was transposed.
    notes: Sequence[str] = ()  # What was left out.
    # By position: what a row of units or a variable's label says of a column, and the labels of its codes.
    descriptions: dict[int, str] = field(default_factory=dict)
    value_labels: dict[int, dict[str, str]] = field(default_factory=dict)

    def unit(self, position: int) -> str | None:
        description = self.descriptions.get(position, "")
        return unit_in(description) or unit_in(f"({description})") or unit_in(self.names[position])

    def contradicts(self, position: int, other: "Header", other_position: int) -> bool:
        """Whether two files give one column different units, or one of its codes different labels."""
        if self.descriptions and other.descriptions:
            units = {folded(unit) for unit in (self.unit(position), other.unit(other_position)) if unit}
            if len(units) > 1:
                return True
        own, others = self.value_labels.get(position, {}), other.value_labels.get(other_position, {})
        return any(folded(others.get(code, label)) != folded(label) for code, label in own.items())


def find_header(
    rows: Sequence[list[str]], lines: Sequence[int], options: ReadOptions, may_be_aligned: bool = False
) -> Header:
    """Finds the header among a table's first rows, none of them blank. `lines` says where each starts, from 1."""
    if not rows:
        raise InputError(EMPTY)
    check_width(max(map(len, rows)))
    sample = FirstRows(rows, options)
    if isinstance(options.header, int):
        if options.header not in lines:
            raise InputError(f"The line given as the header is empty or absent. {options.advice('header', 'LINE')}")
        index: int | None = lines.index(options.header)
    else:
        index = None if options.header == "none" else sample.header_row()
    if index is None:
        header = _absent_header(sample, lines, options)
    else:
        header = _header_at(index, rows, options, may_be_aligned)
    return _without_first_rows(header, sample, options)


def _absent_header(sample: FirstRows, lines: Sequence[int], options: ReadOptions) -> Header:
    start = sample.first_after_titles()
    if options.header is None and options.names is None and sample.may_be_names(start):
        fix = options.advice("header", lines[start], "none")
        message = f"The first row holds numbers, and may be the column names or data. {fix}"
        raise InputError(message, f"line {lines[start]}")
    width = max(map(extent, sample.rows[start:]))
    if options.names is not None and width <= len(options.names) <= sample.width:
        width = len(options.names)
    default = [f"column_{position + 1}" for position in range(min(width, sample.width))]
    return Header(_given_names(default, options), start, is_present=False)


def _header_at(index: int, rows: Sequence[list[str]], options: ReadOptions, may_be_aligned: bool) -> Header:
    body = rows[index + 1 + (options.skip_first or 0) :]
    if extent(rows[index]) > 1 and rows[index] in body:
        raise InputError("The header occurs again further down, so the file holds several tables. Save one per file.")
    names = _names_in(rows[index], body, may_be_aligned)
    if options.header:
        names = _given_names(names, options)
    return Header(names, index + 1, has_row_names=names[0].strip() in ROW_NAME_HEADINGS)


def _without_first_rows(header: Header, sample: FirstRows, options: ReadOptions) -> Header:
    """Leaves out the rows of units or labels below the names, and keeps the units that they state."""
    start = stop = header.data_start
    notes = []
    if options.skip_first is not None:
        stop = min(start + options.skip_first, len(sample.rows))
        if sample.numbers[start:stop].any():
            notes = [f"The first rows, which {options.spelling('skip_first')} leaves out, hold numbers."]
    elif header.is_present:
        while stop < start + MOST_UNIT_ROWS and sample.is_second_header(stop, may_be_words=not options.transposed):
            stop += 1
        if any(sample.holds_units(row) for row in range(start, stop)):
            notes = ["The units or labels below the header are left out."]
        elif stop > start and not options.is_lenient:
            cause = "The row below the header has words where the others have numbers, and may be labels or a patient."
            raise InputError(f"{cause} {options.advice('skip_first', stop - start, 0)}")
        else:
            stop = start
    units: dict[int, str] = {}
    for row in sample.rows[start:stop]:
        units |= {position: cell for position, cell in enumerate(row) if unit_in(cell) or unit_in(f"({cell})")}
    return replace(header, data_start=stop, descriptions=units, notes=notes)


def _names_in(header: list[str], body: Sequence[list[str]], may_be_aligned: bool) -> list[str]:
    if is_comment_row(header) and header[0].lstrip("# ").strip():
        header = [header[0].lstrip("# "), *header[1:]]
    # A doubled tab also adds a cell to each row, but an empty one.
    has_doubled_tabs = may_be_aligned and all("" in row for row in body)
    if _lacks_name_of_row_names(header, body) and not has_doubled_tabs:
        return ["", *header]
    filled = median_high(map(extent, body)) if body else 0
    return header[: max(extent(header), filled)]


def _lacks_name_of_row_names(header: list[str], body: Sequence[list[str]]) -> bool:
    """R writes no name above its row names."""
    if not all(len(row) == len(header) + 1 for row in body) or not any(extent(row) > len(header) for row in body):
        return False
    return len({row[0] for row in body}) == len(body)


def _given_names(found: list[str], options: ReadOptions) -> list[str]:
    if options.names is not None and len(options.names) != len(found):
        fix = options.advice("names", ["A", "B", "C"])
        raise InputError(f"The table has {len(found)} columns, but {len(options.names)} names are given. {fix}")
    return options.names or found
