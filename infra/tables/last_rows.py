"""The rows that close a table and are no records: notes, totals and means, and those that `skip_last` counts."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from securefedyj.infra.tables.chunks import Cells, RaggedRow, cells_before
from securefedyj.infra.tables.header import has_digit
from securefedyj.infra.tables.infer_types import Classifier
from securefedyj.infra.tables.notation import Form, forms_of
from securefedyj.infra.tables.options import MOST_SKIPPED_ROWS, ReadOptions
from securefedyj.infra.tables.table import Part
from securefedyj_core.errors import InputError

KEPT_ROWS = MOST_SKIPPED_ROWS + 50  # Some records stay to compare the closing rows with.
JUDGED_CELLS = 40  # More columns add time and no evidence.
SENTENCE_WORDS = 4
COMMENT = re.compile(r"[!#*(©†]+\s*\w|-{3}")  # "!table_end", "* estimated", "(6 rows)"

MOST_SUMMARY_ROWS = 12
SUMMARY_LABEL = re.compile(
    r"((grand|overall|column) )?"
    r"(?P<word>totals?|totale|totaal|sum|summe|somme|suma|gesamt|gesamtergebnis|insgesamt"
    r"|mean|average|avg|median|mittelwert|durchschnitt|moyenne|promedio|std\.? ?dev|standard deviation)"
    r"( ?(\(.*\)|[±:=/].*|of .*))?",
    re.IGNORECASE,
)
# Each is also a name or a code, so it counts only beside one of the labels above.
COMPANION_LABEL = re.compile(
    r"(?P<word>n|count|s\.?d\.?|std|sem?|var|variance|min|minimum|max|maximum|range|iqr|q[13]|(25|50|75)%)[.:]?",
    re.IGNORECASE,
)

LEAST_ROWS_TO_ADD_UP = 4
LEAST_MATCHING_SHARE = 0.6  # Of a row's numbers. Some of the others may be counts, or statistics of another kind.
# A row is a summary if the chance that a patient's row would match as well is below this.
MOST_CHANCE = 1e-4
CHANCE_OF_A_BLANK_LABEL = 0.01
CHANCE_OF_A_SUM = 0.02  # Of a value that is beyond all others, and equals their sum.
CHANCE_OF_A_FAR_SUM = 1e-3  # The same, at more than twice the largest.


@dataclass(frozen=True)
class Row:
    index: int  # From 0, counted from the first row below the header.
    cells: list[str]  # The first few, without padding.
    filled: int  # How many of all its cells are not empty.


class LastRows:
    """Remembers the last rows of a file that are not empty, as its blocks go by."""

    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self.rows_seen = 0
        self.rows: deque[Row] = deque(maxlen=KEPT_ROWS)
        self._ragged: RaggedRow | None = None

    def add(self, cells: Cells) -> None:
        filled = np.count_nonzero(cells.lengths(), axis=0)
        rows = np.flatnonzero(filled)[-KEPT_ROWS:]
        corner = cells.select(range(min(cells.width, JUDGED_CELLS)), rows)
        texts = [cell.strip() for cell in corner.flat.to_pylist()]
        for place, row in enumerate(rows.tolist()):
            own = texts[place :: len(rows)]
            if any(own) or cells.width > corner.width:
                self.rows.append(Row(self.rows_seen + row, own, int(filled[row])))
        self.rows_seen += cells.rows
        self._ragged = self._ragged or cells.ragged
        if self.rows:
            self.refuse_ragged_rows(self.rows[0].index)  # So far up, it cannot be a closing row.

    def closing(self) -> tuple[int | None, list[str]]:
        """The first of the rows that `skip_last` counts, or else of the closing notes, and a note that says so."""
        rows, declared = list(self.rows), self.options.skip_last
        if declared in ("none", 0) or not rows:
            return None, []
        if isinstance(declared, int):
            return rows[-declared:][0].index, [
                f"The last rows are left out, as {self.options.spelling('skip_last')} asks."
            ]
        records = len(rows)
        while records and _may_be_note(rows[records - 1]):
            records -= 1
        # What the records' first cells also do marks no note. It may be a name, in a row that is cut off.
        record_signs = {sign for row in rows[:records] for sign in _signs_of_note(row.cells[0])}
        if records in (0, len(rows)) or any(_signs_of_note(row.cells[0]) <= record_signs for row in rows[records:]):
            return None, []
        return rows[records].index, ["The note below the table is left out."]

    def summaries(
        self, stop: int | None, what: str, file: str, find_sums: Callable[[list[Row]], int | None] = lambda _: None
    ) -> tuple[int | None, list[str]]:
        """The same for the totals before `stop`. They would be one enormous patient, so `skip_last` must decide."""
        if self.options.skip_last in ("none", 0):
            return stop, []
        rows = [row for row in self.rows if stop is None or row.index < stop]
        labels = _summary_labels(rows)
        start = find_sums(rows[: len(rows) - len(labels)])
        if start is None and not labels:
            return stop, []
        start = rows[-len(labels)].index if start is None else start
        what += " of totals, means or the like" + (f" ({', '.join(labels)})" if labels else "")
        if self.options.skip_last != "summaries":
            fix = f'{self.options.advice("skip_last", "summaries")} If they are data, make that "none".'
            raise InputError(f"The table ends in {what}. {fix}", f"from row {start + 1} of {file}")
        return start, [f"The closing {what} are left out."]

    def refuse_ragged_rows(self, stop: int | None) -> None:
        """Refuses a row of the wrong length before `stop`."""
        if self._ragged and (stop is None or self._ragged.row < stop):
            raise self._ragged.error


def _may_be_note(row: Row) -> bool:
    """Words in the first cell alone, or a comment that a delimiter happens to cut."""
    signs = _signs_of_note(row.cells[0])
    is_cut_comment = "comment" in signs and not has_digit("".join(row.cells[1:]))
    if len(row.cells) == 1 or not signs or not (row.filled == 1 or is_cut_comment):
        return False
    return bool(forms_of(pa.array(row.cells[:1], pa.string()))[0] == Form.WORD)  # Neither #N/A nor 12.1 H.


def _signs_of_note(cell: str) -> set[str]:
    words = cell.split(maxsplit=SENTENCE_WORDS)
    signs = {
        "comment": bool(COMMENT.match(cell)),
        "words": len(words) > 1 and any(character.isalpha() for character in cell),
        "sentence": len(words) >= SENTENCE_WORDS,
    }
    return {sign for sign, is_shown in signs.items() if is_shown}


def without_closing_rows(part: Part, last: LastRows, classifier: Classifier) -> Part:
    """The part, up to its last record."""
    is_turned = last.options.transposed  # The file's own closing rows are gone, and these are its last columns.
    stop, notes = (None, []) if is_turned else last.closing()
    find_sums = partial(_first_adding_up, part, classifier=classifier)
    stop, more = last.summaries(stop, "columns" if is_turned else "rows", part.name, find_sums)
    last.refuse_ragged_rows(stop)
    return replace(part, stop=stop, notes=[*part.notes, *notes, *more])


def _summary_labels(rows: Sequence[Row]) -> list[str]:
    """One for each closing row that has one. They are words of our own lists, so a message may quote them."""
    labels = [next((cell for cell in row.cells if cell), "") for row in rows]
    found: list[re.Match[str]] = []
    for label in reversed(labels[1:]):
        match = SUMMARY_LABEL.fullmatch(label) or COMPANION_LABEL.fullmatch(label)
        if not match or labels.count(label) > 1:
            break
        found.insert(0, match)
    return [match["word"] for match in found] if any(match.re is SUMMARY_LABEL for match in found) else []


class ColumnTotals:
    """Of each column's values so far."""

    def __init__(self, blocks: Iterable[np.ndarray], columns: int) -> None:
        self.count, self.total, self.squares, self.largest = np.zeros((4, columns))
        for values in blocks:
            self.add(values)

    def add(self, values: np.ndarray) -> None:
        self.count += np.count_nonzero(~np.isnan(values), axis=1)
        self.total += np.nansum(values, axis=1)
        self.squares += np.nansum(values**2, axis=1)
        self.largest = np.fmax(self.largest, np.fmax.reduce(np.abs(values), axis=1, initial=0))

    def chance_of(self, values: np.ndarray, rounding: np.ndarray) -> float:
        """Roughly the chance that a patient's `values` are this close to the columns' sums or means."""
        mean = self.total / self.count
        spread = np.sqrt(self.squares / self.count - mean**2)
        is_telling = ~np.isnan(values) & (self.count >= LEAST_ROWS_TO_ADD_UP) & (spread > 0)
        # A sum of unrounded values differs from the sum of what the file shows.
        is_sum = np.abs(values - self.total) <= rounding * np.sqrt(self.count) + 1e-9 * np.abs(values)
        is_sum &= is_telling & (np.abs(values) > self.largest)
        is_mean = is_telling & (np.abs(values - mean) <= rounding + 1e-9 * np.abs(values))
        if (is_sum | is_mean).sum() < LEAST_MATCHING_SHARE * max(1, is_telling.sum()):
            return 1.0
        closeness = np.minimum(1, 2 * rounding / spread)
        sum_chances = np.where(np.abs(values) > 2 * self.largest, CHANCE_OF_A_FAR_SUM, CHANCE_OF_A_SUM)
        chances = np.select([is_sum, is_mean], [np.minimum(sum_chances, closeness), closeness], 1)
        return float(chances.prod())


def _first_adding_up(part: Part, rows: Sequence[Row], classifier: Classifier) -> int | None:
    """The first closing row that holds the sums or the means of the rows above it."""
    judged = range(len(rows[0].cells) if len(rows) > LEAST_ROWS_TO_ADD_UP else 0)
    columns = [column for column in judged if classifier.verdict(column).kind == "numeric"]
    if not columns:
        return None
    names = [classifier.survey.columns[column] for column in columns]
    notation = classifier.notation()
    cells = Cells.from_rows([row.cells for row in rows], len(rows[0].cells)).select(columns)
    values = notation.floats(cells, names)
    first = max(LEAST_ROWS_TO_ADD_UP, len(rows) - MOST_SUMMARY_ROWS)
    lacks_label = [_lacks_label(row, rows[:first]) for row in rows[first:]]

    with np.errstate(all="ignore"):
        totals = ColumnTotals([values[:, :first]], len(columns))
        if rows[0].index > 0:
            # Adding up a whole file takes another pass, which only an odd row is worth.
            is_huge = (np.abs(values[:, first:]) > np.nansum(np.abs(values[:, :first]), axis=1)[:, None]).mean(axis=0)
            if not any(lacks_label) and is_huge.max() < LEAST_MATCHING_SHARE / 2:
                return None
            blocks = cells_before(rows[first].index, part.file.cells([part.positions[name] for name in names]))
            totals = ColumnTotals((notation.floats(block, names) for block in blocks), len(columns))
        for place in range(first, len(rows)):
            texts = [rows[place].cells[column] for column in columns]
            decimals = [
                len(text.partition(notation.decimal_of(name))[2]) for text, name in zip(texts, names, strict=True)
            ]
            chance = totals.chance_of(values[:, place], rounding=0.5 * 0.1 ** np.array(decimals))
            if chance * (CHANCE_OF_A_BLANK_LABEL if lacks_label[place - first] else 1) < MOST_CHANCE:
                return rows[place].index
            totals.add(values[:, place : place + 1])
    return None


def _lacks_label(row: Row, records: Sequence[Row]) -> bool:
    """Whether the row's first cell is empty, or unlike an id, where that of every record is not."""
    labels = [record.cells[0] for record in records]
    if not row.cells[0]:
        return all(labels)
    return not re.search(r"\d", row.cells[0]) and all(re.search(r"\d", label) for label in labels)
