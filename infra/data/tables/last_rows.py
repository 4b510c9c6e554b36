"""The rows that close a table and are no records: notes, totals and means, and those that `skip_last` counts."""

import re
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from securefedyj.infra.data.tables.chunks import Cells, RaggedRow, cells_before
from securefedyj.infra.data.tables.infer_types import Classifier
from securefedyj.infra.data.tables.notation import Form, Notation, forms_of
from securefedyj.infra.data.tables.options import MOST_SKIPPED_ROWS, ReadOptions
from securefedyj.infra.data.tables.table import Part

KEPT_ROWS = MOST_SKIPPED_ROWS + 50  # Some records stay to compare the closing rows with.
JUDGED_COLUMNS = 40  # More columns add time and no evidence.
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


@dataclass(frozen=True)
class Closing:
    stop: int | None = None  # The index of the first row to leave out.
    warnings: tuple[str, ...] = ()


class LastRows:
    """Remembers the last rows of a file that are not empty, as its blocks go by."""

    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self.rows_seen = 0
        self._rows: deque[Row] = deque(maxlen=KEPT_ROWS)
        self._ragged: RaggedRow | None = None

    def add(self, cells: Cells) -> None:
        filled = np.count_nonzero(cells.lengths(), axis=0)
        rows = np.flatnonzero(filled)[-KEPT_ROWS:]
        corner = cells.select(range(min(cells.width, JUDGED_COLUMNS)), rows)
        texts = [cell.strip() for cell in corner.flat.to_pylist()]
        for place, row in enumerate(rows.tolist()):
            own = texts[place :: len(rows)]
            if any(own) or cells.width > corner.width:
                self._rows.append(Row(self.rows_seen + row, own, int(filled[row])))
        self.rows_seen += cells.rows
        self._ragged = self._ragged or cells.ragged
        if self._rows:
            self.refuse_ragged_rows(self._rows[0].index)  # So far up, it cannot be a closing row.

    def before(self, stop: int | None) -> list[Row]:
        return [row for row in self._rows if stop is None or row.index < stop]

    def closing(self) -> Closing:
        """The closing rows that `skip_last` counts, or else the closing notes."""
        rows, declared = list(self._rows), self.options.skip_last
        if declared in ("none", 0) or not rows:
            return Closing()
        if isinstance(declared, int):
            warning = f"The last rows are left out, as {self.options.spelling('skip_last')} asks."
            return Closing(rows[-declared:][0].index, (warning,))
        records = len(rows)
        while records and _may_be_note(rows[records - 1]):
            records -= 1
        # What the records' first cells also do marks no note. It may be a name, in a row that is cut off.
        record_signs = {sign for row in rows[:records] for sign in _signs_of_note(row.cells[0])}
        if records in (0, len(rows)) or any(_signs_of_note(row.cells[0]) <= record_signs for row in rows[records:]):
            return Closing()
        keep = self.options.advice("skip_last", "none")
        return Closing(rows[records].index, (f"The note below the table is left out. Is it a patient's row? {keep}",))

    def refuse_ragged_rows(self, stop: int | None) -> None:
        """Refuses a row of the wrong length before `stop`."""
        if self._ragged and (stop is None or self._ragged.row < stop):
            raise self._ragged.error


def _may_be_note(row: Row) -> bool:
    """Words in the first cell alone, or a comment that a delimiter happens to cut."""
    signs = _signs_of_note(row.cells[0])
    is_cut_comment = "comment" in signs and not any(character.isdigit() for character in "".join(row.cells[1:]))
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


@dataclass(frozen=True)
class SummaryRows:
    start: int  # The index of the first.
    labels: list[str]  # Only their words from the lists above, so that a message may quote them.


def find_summary_rows(part: Part, rows: Sequence[Row], classifier: Classifier) -> SummaryRows | None:
    """The summaries among a file's last `rows`."""
    labelled = _labelled(rows)
    unlabelled = [row for row in rows if not labelled or row.index < labelled.start]
    if len(unlabelled) > LEAST_ROWS_TO_ADD_UP:
        start = _first_adding_up(part, unlabelled, classifier)
        if start is not None:
            return SummaryRows(start, labelled.labels if labelled else [])
    return labelled


def _labelled(rows: Sequence[Row]) -> SummaryRows | None:
    labels = [next((cell for cell in row.cells if cell), "") for row in rows]
    start = len(rows)
    while start > 1 and _is_label(labels[start - 1]) and labels.count(labels[start - 1]) == 1:
        start -= 1
    if not any(SUMMARY_LABEL.fullmatch(label) for label in labels[start:]):
        return None
    matches = [SUMMARY_LABEL.fullmatch(label) or COMPANION_LABEL.fullmatch(label) for label in labels[start:]]
    return SummaryRows(rows[start].index, [match["word"] for match in matches if match])


def _is_label(text: str) -> bool:
    return bool(SUMMARY_LABEL.fullmatch(text) or COMPANION_LABEL.fullmatch(text))


@dataclass
class ColumnTotals:
    """Of each column's values so far."""

    count: np.ndarray
    total: np.ndarray
    squares: np.ndarray
    largest: np.ndarray

    @classmethod
    def of(cls, blocks: Iterable[np.ndarray], columns: int) -> "ColumnTotals":
        totals = cls(*np.zeros((4, columns)))
        for values in blocks:
            totals.add(values)
        return totals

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
    columns = [column for column in range(len(rows[0].cells)) if classifier.is_numeric(column)]
    if not columns:
        return None
    names = [classifier.columns[column] for column in columns]
    notation = classifier.notation()
    cells = Cells.from_rows([row.cells for row in rows], len(rows[0].cells)).select(columns)
    values = notation.floats(cells, names)
    first = max(LEAST_ROWS_TO_ADD_UP, len(rows) - MOST_SUMMARY_ROWS)
    lacks_label = [_lacks_label(row, rows[:first]) for row in rows[first:]]

    with np.errstate(all="ignore"):
        totals = ColumnTotals.of([values[:, :first]], len(columns))
        if rows[0].index > 0:
            # Adding up a whole file takes another pass, which only an odd row is worth.
            is_huge = (np.abs(values[:, first:]) > np.nansum(np.abs(values[:, :first]), axis=1)[:, None]).mean(axis=0)
            if not any(lacks_label) and is_huge.max() < LEAST_MATCHING_SHARE / 2:
                return None
            blocks = cells_before(rows[first].index, part.file.cells([part.positions[name] for name in names]))
            totals = ColumnTotals.of((notation.floats(block, names) for block in blocks), len(columns))
        for place in range(first, len(rows)):
            chance = totals.chance_of(values[:, place], _rounding(cells.row(place), names, notation))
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


def _rounding(cells: Sequence[str], names: Sequence[str], notation: Notation) -> np.ndarray:
    """Half a unit of each cell's last digit."""
    decimals = [len(cell.partition(notation.decimal_of(name))[2]) for cell, name in zip(cells, names, strict=True)]
    return 0.5 * 0.1 ** np.array(decimals)
