"""What each of a table's first rows is: a title, the names, their units, or data.

The lower rows show which columns hold numbers. The header is the row above the data that has words in those
columns. A first row that has numbers there is data, unless it is so unlike the other rows that only the user can say.
"""

import re
from collections.abc import Sequence
from statistics import median_high

import numpy as np

from securefedyj.infra.data.tables.cells import Cells, trim
from securefedyj.infra.data.tables.forms import Form, forms_of, is_number_like, is_one_of, is_word_like
from securefedyj.infra.data.tables.options import ReadOptions
from securefedyj_core.errors import InputError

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
        markers = list(options.missing)
        for own in [*options.column_missing.values(), *options.added_markers.values()]:
            markers += own
        forms[is_word_like(forms) & is_one_of(trim(cells.flat), markers)] = Form.MARKER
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

    def is_second_header(self, row: int) -> bool:
        """A row with no number, whose words stand above numbers, and do not recur as a marker would."""
        if row + 1 >= len(self.rows) or is_number_like(self.forms[row]).any():
            return False
        if self._is_dashes(row):
            return True
        columns = np.flatnonzero(self.numeric & (self.forms[row] == Form.WORD))
        words_below = is_word_like(self.forms[row + MOST_UNIT_ROWS :, columns]).any(axis=0)
        return len(columns) > 0 and 2 * words_below.sum() < len(columns)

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
            if not _has_digit(first[column]) and all(_has_digit(cells[column]) for cells in body):
                return True  # "patient" above P001, P002.
        standing_out = sum(_stands_out(column[0], column[1:]) for column in values.T)
        return 2 * standing_out > len(columns)

    def _is_dashes(self, row: int) -> bool:
        """A line that underlines the names, or dashes for "no unit" in a row that lacks the id of a record."""
        cells = [cell.strip() for cell in self.rows[row]]
        if any(cell.strip("-=") for cell in cells):
            return False
        lacks_id = not cells[0] and all(below[0].strip() for below in self.rows[row + 1 :])
        return lacks_id or all(len(cell) > 2 for cell in cells if cell)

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


def _has_digit(cell: str) -> bool:
    return any(character.isdigit() for character in cell)
