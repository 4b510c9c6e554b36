"""How a text file is laid out, judged from its first lines: what separates its cells, and where its table starts."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from statistics import median_high, mode
from typing import TYPE_CHECKING

import pyarrow as pa

from securefedyj.infra.tables.chunks import LONGEST_CELL_CHARACTERS
from securefedyj.infra.tables.header import extent
from securefedyj.infra.tables.notation import forms_of, is_number_like, is_word_like

if TYPE_CHECKING:
    from _csv import Reader

# Ties go to the earlier one: commas, carets and spaces also occur inside cells.
DELIMITERS = "\t;|,^ "
STRAY_ENDINGS = {";": ",", ",": ";"}
EXCEL_HINT = re.compile(r'"?sep=([!#-~\t])"?\s*', re.IGNORECASE)
JUDGED_CHARACTERS = 2000  # Of one line, when counting the numbers that a delimiter gives.
ALIGNING_TABS = re.compile(rb"(?:^|(?<=[\t\r\n]))\t+")

GCT_VERSION = re.compile(rb"#1\.[23]\s*")
GCT_SIZES = re.compile(rb"\d+\s+\d+(?:\s+(?P<annotations>\d{1,6})\s+\d+)?\s*")
GEO_FIRST_LINE = re.compile(rb"![A-Za-z]+_\w+\s|\^[A-Z]+ = ")
GEO_TABLE_BEGINS = re.compile(rb"!\w+_table_begin\s*", re.IGNORECASE)
MOST_GEO_LINES = 100_000


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    skips_spaces: bool = False  # Spaces align the columns, or stand between a delimiter and a quote.
    stray_ending: str = ""  # What follows the last cell, as when a spreadsheet of another locale saved the file again.
    joins_tabs: bool = False  # Tabs are doubled to align the columns, so two in a row hold no empty cell.

    def reader(self, lines: Iterable[str], strict: bool = False) -> "Reader":
        # The module has one limit for the whole process, and its default is shorter than a clinical note can be.
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL_CHARACTERS))
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=self.skips_spaces, strict=strict)

    def without_strays(self, block: bytes) -> bytes:
        if self.joins_tabs:
            return ALIGNING_TABS.sub(b"", block)
        if self.stray_ending:
            stray = self.stray_ending.encode()
            return re.sub(rb"(?<!%b)%b++(?=[\r\n])" % (stray, stray), b"", block)
        return block


def find_dialect(lines: Sequence[str], delimiter: str | None) -> Dialect:
    if lines and (hint := EXCEL_HINT.fullmatch(lines[0])):
        delimiter = delimiter or hint[1]
    lines = [line.rstrip("\r\n") for line in lines if line.strip()]
    lines = [line for line in lines[:-1] if not line.startswith("#")] + lines[-1:]
    delimiter = delimiter or _find_delimiter(lines)
    space_before_quote = re.compile(rf'{re.escape(delimiter)} +"[^",;]')
    skips_spaces = delimiter == " " or any(space_before_quote.search(line) for line in lines)
    joins_tabs = may_align_with_tabs(lines, delimiter) and _has_aligning_tabs(lines)
    return Dialect(delimiter, skips_spaces, _stray_ending(lines, delimiter), joins_tabs)


def may_align_with_tabs(lines: Sequence[str], delimiter: str) -> bool:
    """People align columns by hand. A file whose every line starts with a quote was written by a program."""
    return delimiter == "\t" and not all(line.startswith('"') for line in lines)


def _stray_ending(lines: Sequence[str], delimiter: str) -> str:
    if delimiter == " ":
        lower = lines[len(lines) // 2 :]
        # Otherwise the closing space stands before a missing value.
        is_padding = all(line.endswith(" ") and len(line.split()) >= len(lines[0].split()) for line in lower)
        return " " if is_padding else ""
    stray = STRAY_ENDINGS.get(delimiter, "")
    first = next((line for line in lines if delimiter in line), "")
    return stray if first.endswith(stray) else ""


def _has_aligning_tabs(lines: Sequence[str]) -> bool:
    """Every line has as many values as the header has names, but the tabs put them in different places."""
    if not any("\t\t" in line.rstrip("\t") for line in lines):
        return False
    rows = [line.rstrip("\t").split("\t") for line in lines]
    values = [len(row) - row.count("") for row in rows]
    usual = mode(values)
    first = values.index(usual)
    if usual < 2 or max(values) > usual or any(count != usual for count in values[first:-1]):
        return False
    if is_number_like(forms_of(pa.array(rows[first], pa.string()))).any():
        return False  # With no header, nothing says how many columns there are.
    if not rows[first][0] and rows[-1][0]:
        return False  # The blank corner above row names.
    places = {tuple(map(bool, row)) for row, count in zip(rows, values, strict=True) if count == usual}
    return len(places) > 1


def _find_delimiter(lines: Sequence[str]) -> str:
    scores = {delimiter: score for delimiter in DELIMITERS if (score := _score(lines, delimiter))}
    best = max(scores, key=scores.__getitem__, default=None)
    if best in (None, ",", " ") and _is_one_column(lines, best):
        return ";" if any("," in line for line in lines) else ","
    return best or ","


def _score(lines: Sequence[str], delimiter: str) -> tuple[int, int] | None:
    """How many rows a delimiter cuts to the same width, and then how many numbers it gives."""
    if not any(delimiter in line for line in lines):
        return None
    if delimiter == "^" and 2 * sum("^" in line for line in lines) <= len(lines):  # As in the unit 10^9/L.
        return None
    dialect = Dialect(delimiter, skips_spaces=delimiter != "\t")
    stray = STRAY_ENDINGS.get(delimiter, "")
    try:
        rows = dialect.reader(line.strip(" ").rstrip(stray) + "\n" for line in lines)
        sizes = [(len(row), extent(row)) for row in rows]
        first_cells = dialect.reader(line[:JUDGED_CHARACTERS] + "\n" for line in lines)
        cells = [cell for row in first_cells for cell in row]
    except csv.Error:
        return None
    lower = sizes[len(sizes) // 2 :]
    usual = mode(length for length, _ in lower)
    needed = max(2, median_high(filled for _, filled in lower))
    numbers = int(is_number_like(forms_of(pa.array(cells, pa.string()))).sum())
    if usual <= 1 or (delimiter in " ^" and not numbers):
        return None
    return sum(needed <= length <= usual for length, _ in sizes), numbers


def _is_one_column(lines: Sequence[str], delimiter: str | None) -> bool:
    """Under a lone name, 1,5 and 1 234 are one number each."""
    is_word = is_word_like(forms_of(pa.array(lines, pa.string())))
    words = [line for line, found in zip(lines, is_word, strict=True) if found]
    if is_word[len(lines) // 2 :].any() or any((delimiter or ",") in line for line in words):
        return False
    return bool(words) or delimiter is None


def find_preamble(lines: Iterator[bytes]) -> tuple[int, int | None]:
    """The lines above the header of a GCT or GEO file, or 0. For GCT, also how many columns describe the variables."""
    first = list(islice(lines, 2))
    if len(first) == 2 and GCT_VERSION.fullmatch(first[0]) and (sizes := GCT_SIZES.fullmatch(first[1])):
        return 2, int(sizes["annotations"] or 1)
    if first and GEO_FIRST_LINE.match(first[0]):
        for number, line in enumerate(islice(chain(first, lines), MOST_GEO_LINES), 1):
            if GEO_TABLE_BEGINS.fullmatch(line):
                return number, None
    return 0, None
