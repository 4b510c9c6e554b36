"""One pass counts the forms of each column's cells. From them follow its decimal mark and its kind."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from securefedyj.infra.tables.chunks import Cells, as_mask, trim
from securefedyj.infra.tables.notation import (
    ABOVE,
    BELOW,
    EITHER_MARK,
    OTHER_MARK,
    OWN_MARK,
    WHOLE_NUMBERS,
    WORD_LIKE,
    Form,
    Notation,
    as_declared,
    find_markers,
    forms_of,
    is_number_like,
    is_word_like,
)
from securefedyj.infra.tables.options import Markers, ReadOptions
from securefedyj_core.errors import InputError
from securefedyj_core.protocol.columns import Kind

# Enough distinct cells to tell a few stray words ("ND", "pending") from a vocabulary.
DISTINCT_LIMIT = 32
SHOWN_CHARACTERS = 80
# What a multiple choice of two options looks like, and a decimal comma could too.
OPTIONS = range(1, 21)
ASCENDING_PAIRS = [f"{first},{second}" for first in OPTIONS for second in OPTIONS if first < second]
FIRST_ROWS = 200
MOST_COLUMNS_WITH_DATES = 500  # Among thousands of genes, some would look like dates.
NO_LENGTH = np.iinfo(np.int32).max

# Among integers of uneven width, leading zeros that are rarer than this are slips of the keyboard.
PADDED_SHARE_OF_CODES = 0.1
LEAST_PAIRS_TO_DOUBT = 3  # Fewer numbers with a decimal comma often ascend by chance.
NEVER_READ = [Form.CENSORED, Form.DOUBTFUL, *WORD_LIKE]
NOT_WHOLE = [Form.NEUTRAL, Form.INFINITE, Form.POINT, Form.COMMA, *EITHER_MARK, Form.CENSORED, Form.DOUBTFUL]
AMBIGUOUS_MARK = "the mark before the last three digits may be a decimal mark or a thousands separator"

DATE_NAME = re.compile(
    r"(^|[\W_])(?i:date|datum|dob|dod|fecha|timestamp|datetime)([\W_\d]|$)"
    r"|[a-z]Date|(?i:(birth|death|visit|start|end|admit|admission|discharge)date|datum|_dt)$"
)
# The days from 1998 to 2031 as Excel counts them, and any day of these two centuries written without separators.
DATE_CELL = re.compile(r"(3[6-9]|4[0-7])\d{3}|(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
LEAST_DATES = 5  # Fewer counts can all lie in that range by chance.
LONGEST_DURATION = 3  # In digits. A column such as days_since_start_date is no date.


class CellSurvey:
    """What the cells of some columns look like, in memory that does not grow with the rows."""

    def __init__(self, columns: Sequence[str], options: ReadOptions, markers: Markers) -> None:
        self.columns = columns
        self.options = options
        self.markers = markers
        self.rows = 0
        self.filled_rows = 0
        self.counts = np.zeros((len(columns), len(Form)), np.int64)
        self.shortest = np.full(len(columns), NO_LENGTH)
        self.longest = np.zeros(len(columns), np.int64)
        self.ascending_pairs = np.zeros(len(columns), np.int64)  # Counted while a column's commas are all in such.
        self.first_cells: Cells | None = None
        # Under `censored`: whether a column has a plain number, a lower limit and an upper limit.
        self.signs = np.zeros((3, len(columns)), bool)
        # By column, for those that hold words: some of their different words, and of their different numbers.
        self.words: dict[int, set[str]] = {}
        self.numbers: dict[int, set[str]] = {}
        self._examples: dict[tuple[int, int], tuple[int, str]] = {}  # By column and form: the first row and cell.

    def add(self, cells: Cells, file_name: str, first_row: int) -> None:
        """Takes in rows of the named file, of which `first_row` came before."""
        forms = self._forms(cells)
        counts = np.zeros_like(self.counts)
        for form in range(forms.min(), forms.max() + 1):
            counts[:, form] = np.count_nonzero(forms == form, axis=1)

        is_first_of_its_form = (counts > 0) & (self.counts == 0)
        is_first_of_its_form[:, : Form.PADDED] = False  # These are never at fault.
        for column, form in np.argwhere(is_first_of_its_form).tolist():
            row = int(np.argmax(forms[column] == form))
            cell = cells.flat[column * cells.rows + row].as_py()[:SHOWN_CHARACTERS]
            self._examples[column, form] = self.rows + row, f"row {first_row + row + 1} of {file_name}: {cell!r}"

        self.counts += counts
        self.rows += cells.rows
        self.filled_rows += int(forms.any(axis=0).sum())
        self._add_lengths(cells, forms)
        self._add_distinct(cells, forms)
        self._add_pairs(cells, counts[:, Form.COMMA])
        if self.first_cells is None and cells.width <= MOST_COLUMNS_WITH_DATES:
            self.first_cells = cells.select(range(cells.width), np.arange(min(cells.rows, FIRST_ROWS)))
        if self.options.censored:
            self._add_signs(cells)

    def example(self, column: int, forms: Sequence[Form]) -> str:
        """The row and the text of the column's first cell that has one of these forms."""
        found = [self._examples[column, form] for form in forms if (column, form) in self._examples]
        return min(found)[1]

    def lossless_types(self) -> list[pa.DataType]:
        """For each column, were it numeric, the Parquet type that keeps all of its digits."""
        has = self.counts > 0
        has_fractions = has[:, Form.NEUTRAL :].any(axis=1)
        needs_text = has[:, Form.PADDED] | has[:, Form.HUGE] | (has[:, Form.LONG] & has_fractions)
        is_whole = (has[:, Form.INTEGER] | has[:, Form.LONG]) & ~has_fractions
        if self.options.censored or self.options.strip_flags:
            is_whole &= has[:, Form.LONG]  # Half of a whole limit need not be whole.
        number_types = [pa.int64() if whole else pa.float64() for whole in is_whole]
        return [pa.string() if as_text else number for as_text, number in zip(needs_text, number_types, strict=True)]

    def like_dates(self, numeric: Sequence[str]) -> list[str]:
        """Those of a table's numeric columns that are named as dates are, or whose cells could all be dates."""
        place = {name: column for column, name in enumerate(self.columns)}
        dates = []
        for name in numeric:
            if DATE_NAME.search(name):
                if name not in place or self.longest[place[name]] > LONGEST_DURATION:
                    dates.append(name)
            elif name in place and self._holds_dates(place[name]):
                dates.append(name)
        return dates

    def _holds_dates(self, column: int) -> bool:
        if self.first_cells is None or self.shortest[column] != self.longest[column]:
            return False
        cells = {cell for cell in self.first_cells.column(column).to_pylist() if cell[:1].isdigit()}
        return len(cells) >= LEAST_DATES and all(DATE_CELL.fullmatch(cell) for cell in cells)

    def _forms(self, cells: Cells) -> np.ndarray:
        text, _ = as_declared(cells.flat, self.options)
        forms = forms_of(text.fill_null("NA"), self.options.thousands)
        is_marker = find_markers(self.markers, cells, self.columns) & (forms != Form.BLANK)
        forms[is_marker] = Form.MARKER
        return forms.reshape(cells.width, cells.rows)

    def _add_lengths(self, cells: Cells, forms: np.ndarray) -> None:
        lengths = cells.lengths()
        is_value = forms > Form.MARKER
        self.longest = np.maximum(self.longest, lengths.max(axis=1, where=is_value, initial=0))
        self.shortest = np.minimum(self.shortest, lengths.min(axis=1, where=is_value, initial=NO_LENGTH))

    def _add_signs(self, cells: Cells) -> None:
        forms = forms_of(cells.flat)
        is_plain = (forms > Form.MARKER) & (forms <= Form.FLAGGED) & (forms != Form.CENSORED)
        limits = [as_mask(pc.match_substring_regex(cells.flat, rf"^\s*{sign}")) for sign in (BELOW, ABOVE)]
        self.signs |= np.reshape([is_plain, *limits], (3, cells.width, cells.rows)).any(axis=2)

    def _add_pairs(self, cells: Cells, new_commas: np.ndarray) -> None:
        only_pairs_so_far = self.ascending_pairs == self.counts[:, Form.COMMA] - new_commas
        columns = np.flatnonzero(only_pairs_so_far & (new_commas > 0)).tolist()
        if columns:
            is_pair = as_mask(pc.is_in(trim(cells.select(columns).flat), pa.array(ASCENDING_PAIRS)))
            self.ascending_pairs[columns] += is_pair.reshape(len(columns), cells.rows).sum(axis=1)

    def _add_distinct(self, cells: Cells, forms: np.ndarray) -> None:
        has_words = self.counts[:, WORD_LIKE].any(axis=1)
        for column in np.flatnonzero(has_words).tolist():
            words = self.words.setdefault(column, set())
            numbers = self.numbers.setdefault(column, set())
            if len(words) < DISTINCT_LIMIT:
                _collect(words, cells.column(column), is_word_like(forms[column]))
                _collect(numbers, cells.column(column), is_number_like(forms[column]))


def _collect(distinct: set[str], column: pa.Array, wanted: np.ndarray) -> None:
    if len(distinct) < DISTINCT_LIMIT and wanted.any():
        for cell in pc.unique(column.filter(wanted))[:DISTINCT_LIMIT].to_pylist():
            if len(distinct) < DISTINCT_LIMIT:
                distinct.add(cell)


@dataclass(frozen=True)
class Verdict:
    kind: Kind
    reason: str = ""  # Why the column is not numeric. It quotes no cell, so it may leave the center.
    example: str = ""  # The first cell that shows it, with its row: for the center's own log only.
    fix: str = ""  # A sentence, where a read option would make the column numeric.


NUMERIC = Verdict("numeric")


def ambiguous_mark(column: str, detail: str, options: ReadOptions) -> InputError:
    return InputError(f'In column "{column}", {AMBIGUOUS_MARK}. {options.advice("decimal", ".", ",")}', detail)


class Classifier:
    """Judges the columns of a finished survey. `point_is_usual` in the formats where 1.234 needs no explanation."""

    def __init__(self, survey: CellSurvey, point_is_usual: bool) -> None:
        self.survey = survey
        self._options = survey.options
        self._point_is_usual = point_is_usual
        counts = survey.counts
        self._numbers = counts[:, Form.INTEGER : Form.INFINITE].sum(axis=1)
        self._numbers += counts[:, Form.POINT : Form.FLAGGED].sum(axis=1)
        self._is_text = np.zeros(len(counts), bool)
        for column in survey.words:
            self._is_text[column] = self._holds_text(column)
        # A "1,2" among remarks is no evidence of a decimal mark.
        self._seen = (counts > 0) & ~self._is_text[:, None]
        self._may_be_choices = self._columns_like_choices()
        self._is_choices = self._may_be_choices & self._has_no_decimal_commas()
        self._seen[self._is_choices] = False
        self._decimal = self._options.declared_decimal or self._usual_decimal()
        self._has_both_marks = not self._options.declared_decimal and self._seen[:, OTHER_MARK[self._decimal]].any()

    def notation(self) -> Notation:
        own_decimals = {}
        if self._has_both_marks:
            for column, name in enumerate(self.survey.columns):
                if self._decimal_of(column) != self._decimal:
                    own_decimals[name] = self._decimal_of(column)
        return Notation(self._options, self.survey.markers, self._decimal, own_decimals)

    def verdicts(self, may_refuse: bool) -> dict[str, Verdict]:
        """It may refuse a table in which nothing says what 1,234 means."""
        survey = self.survey
        for form in self._doubtful_forms if may_refuse and not self._has_both_marks else []:
            for column in np.flatnonzero(self._seen[:, form]).tolist():
                raise ambiguous_mark(survey.columns[column], survey.example(column, [form]), self._options)
        plain_forms = [Form.BLANK, Form.MARKER, Form.INTEGER, Form.LONG, Form.NEUTRAL]
        is_plain = (survey.counts[:, plain_forms].sum(axis=1) == survey.rows) & ~survey.signs[1:].any(axis=0)
        return {name: NUMERIC if is_plain[at] else self.verdict(at) for at, name in enumerate(survey.columns)}

    def _columns_like_choices(self) -> np.ndarray:
        """Whole numbers, and pairs such as 1,3 whose second number is always the greater."""
        counts = self.survey.counts
        only_pairs = self.survey.ascending_pairs == counts[:, Form.COMMA]
        has_both = self._seen[:, Form.COMMA] & self._seen[:, Form.INTEGER]
        return only_pairs & has_both & ~self._seen[:, Form.POINT] & (self._options.declared_decimal is None)

    def _has_no_decimal_commas(self) -> bool:
        """Whether the table, but for the columns that look like choices, is one with decimal points."""
        others = self._seen[~self._may_be_choices]
        has_points = self._point_is_usual or others[:, Form.POINT].any()
        return bool(has_points and not others[:, Form.COMMA].any())

    def _usual_decimal(self) -> str:
        points = self._seen[:, Form.POINT].sum()
        commas = self._seen[:, Form.COMMA].sum()
        if self._point_is_usual:
            points += (self._seen[:, Form.POINT_OR_GROUP] & ~self._seen[:, Form.COMMA]).sum()
            return "," if commas and not points else "."
        return "," if commas > points else "."

    def _decimal_of(self, column: int) -> str:
        """In a table that uses both marks, a column has the one that its own cells show."""
        seen = self._seen[column]
        if self._has_both_marks and seen[Form.POINT] != seen[Form.COMMA]:
            return "." if seen[Form.POINT] else ","
        return self._decimal

    @cached_property
    def _doubtful_forms(self) -> list[Form]:
        """The forms that cannot be read in a column whose own cells show no decimal mark."""
        if self._has_both_marks:
            return EITHER_MARK
        if self._options.declared_decimal or self._seen[:, [Form.POINT, Form.COMMA]].any():
            return []
        return [Form.COMMA_OR_GROUP] if self._point_is_usual else EITHER_MARK

    def verdict(self, column: int) -> Verdict:
        counts = self.survey.counts[column].tolist()
        if self._is_code(column, counts):
            example = self.survey.example(column, [Form.WORD, Form.PADDED, Form.HUGE])
            return Verdict("text", "it holds codes, with leading zeros or too many digits for a number", example)
        if counts[Form.INFINITE] and not self._numbers[column] and column not in self.survey.words:
            return Verdict("text", "it holds text", self.survey.example(column, [Form.INFINITE]))  # The code INF.
        if self._is_bands(column, counts):
            advice = f"Are they censored results? {self._options.advice('censored', 'limit', 'half', 'missing')}"
            fix = "" if self._options.censored or counts[Form.WORD] else advice
            return Verdict("text", "it holds bands, written with < or >", fix=fix)
        if self._is_choices[column] or (self._may_be_choices[column] and counts[Form.COMMA] >= LEAST_PAIRS_TO_DOUBT):
            reason = "it holds lists, like the answers to a multiple choice, or else decimal commas"
            example, fix = self.survey.example(column, [Form.COMMA]), self._options.advice("decimal", ",")
            return Verdict("text" if self._is_choices[column] else "mixed", reason, example, fix)

        decimal = self._decimal_of(column)
        unreadable = [*NEVER_READ, OTHER_MARK[decimal]]
        if not counts[OWN_MARK[decimal]]:
            unreadable += self._doubtful_forms
        found = [form for form in unreadable if counts[form]]
        if not found:
            return NUMERIC
        reason, fix = self._explain(column, found)
        return Verdict("text" if self._is_text[column] else "mixed", reason, self.survey.example(column, found), fix)

    def _explain(self, column: int, found: list[Form]) -> tuple[str, str]:
        """The reason and the fix for a column with these unreadable forms."""
        counts, advice = self.survey.counts[column], self._options.advice
        results = self._numbers[column] + counts[Form.FLAGGED] + counts[Form.NAMED_LIMIT]
        if self._is_text[column] and counts[Form.WORD] > results:
            return "it holds text", ""
        if Form.FLAGGED in found:
            return "it holds results with a laboratory's flag, such as H or L", advice("strip_flags", True)
        if Form.NAMED_LIMIT in found:
            return "it holds censored results that give no limit", advice("censored", "missing")
        if Form.CENSORED in found:
            return "it holds censored results, written with < or >", advice("censored", "limit", "half", "missing")
        if Form.WORD in found:
            return "it holds words among its numbers", advice("missing", ["MARKER"])
        if Form.DOUBTFUL in found:
            return "it holds numbers with brackets, a closing minus or another thousands separator", ""
        if set(found) <= set(EITHER_MARK):
            return AMBIGUOUS_MARK, advice("decimal", ".", ",")
        return "it holds numbers with the other decimal mark", ""

    def _holds_text(self, column: int) -> bool:
        """Words outnumber numbers, and are no less varied: a lab value that is mostly "ND" is still a lab value."""
        counts = self.survey.counts[column]
        if not self._numbers[column]:
            return True  # Among words alone, INF is one more word.
        if counts[WORD_LIKE].sum() <= self._numbers[column]:
            return False
        return len(self.survey.words[column]) >= len(self.survey.numbers[column])

    def _is_bands(self, column: int, counts: list[int]) -> bool:
        """Such as <65, 65-80 and >80, with no plain number. Under `censored`, one kind of limit alone is a result."""
        if self._options.censored:
            has_plain, below, above = self.survey.signs[:, column].tolist()
            return not has_plain and below + above + bool(counts[Form.WORD]) > 1
        return bool(0 < counts[Form.CENSORED] == self._numbers[column] and not counts[Form.FLAGGED])

    def _is_code(self, column: int, counts: list[int]) -> bool:
        """Digits that name a thing and measure nothing: 007, or an integer of twenty digits."""
        if not (counts[Form.PADDED] or counts[Form.HUGE]) or any(counts[form] for form in NOT_WHOLE):
            return False
        has_one_width = self.survey.shortest[column] == self.survey.longest[column]
        values = sum(counts[form] for form in [*WHOLE_NUMBERS, *WORD_LIKE])
        return bool(counts[Form.HUGE] or has_one_width or counts[Form.PADDED] >= PADDED_SHARE_OF_CODES * values)
