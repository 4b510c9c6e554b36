"""A table's header: its names, and the row at which its records start."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import median_high

from securefedyj.infra.data.tables.first_rows import MOST_UNIT_ROWS, FirstRows, extent, is_comment_row, unit_in
from securefedyj.infra.data.tables.limits import MOST_COLUMNS, too_many_columns
from securefedyj.infra.data.tables.options import ReadOptions
from securefedyj_core.errors import InputError

SAMPLE_ROWS = 400
ROW_NAME_HEADINGS = ("", "Unnamed: 0")  # The second is what pandas makes of the first.

EMPTY = "The file is empty. Export the table again."


@dataclass(frozen=True)
class Header:
    names: list[str]  # "" for an unnamed column
    data_start: int  # The index of the first row below the header.
    is_present: bool
    has_row_names: bool = False  # The first column labels the rows, and is no measurement even if it counts 1, 2, 3.
    annotations: int = 0  # The columns after the first that the file itself declares to be no samples.
    left_out: tuple[str, ...] = ()  # The file's columns that did not become rows when it was transposed.
    warnings: tuple[str, ...] = ()
    # By position: what a row of units or a variable's label says of a column, and the labels of its codes.
    descriptions: dict[int, str] = field(default_factory=dict)
    value_labels: dict[int, dict[str, str]] = field(default_factory=dict)

    def unit(self, position: int) -> str | None:
        description = self.descriptions.get(position, "")
        return unit_in(description) or unit_in(f"({description})") or unit_in(self.names[position])

    def with_warnings(self, warnings: Sequence[str]) -> "Header":
        return replace(self, warnings=(*self.warnings, *warnings))

    def widened(self, width: int) -> "Header":
        return replace(self, names=self.names + [""] * (width - len(self.names)))


def find_header(
    rows: Sequence[list[str]], lines: Sequence[int], options: ReadOptions, may_be_aligned: bool = False
) -> Header:
    """Finds the header among a table's first rows, none of them blank. `lines` says where each starts, from 1."""
    if not rows:
        raise InputError(EMPTY)
    if max(map(len, rows)) > MOST_COLUMNS:
        raise too_many_columns()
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
    return Header(names, index + 1, is_present=True, has_row_names=names[0].strip() in ROW_NAME_HEADINGS)


def _without_first_rows(header: Header, sample: FirstRows, options: ReadOptions) -> Header:
    start = header.data_start
    if options.skip_first is not None:
        stop = min(start + options.skip_first, len(sample.rows))
        warning = f"The first rows, which {options.spelling('skip_first')} leaves out, hold numbers."
        return _starting_at(stop, header, sample, [warning] if sample.numbers[start:stop].any() else [])
    if not header.is_present or options.transposed:
        return header
    stop = start
    while stop < start + MOST_UNIT_ROWS and sample.is_second_header(stop):
        stop += 1
    if stop == start:
        return header
    if any(sample.holds_units(row) for row in range(start, stop)):
        keep = options.advice("skip_first", 0)
        warning = f"The units or labels below the header are left out. Is that a patient's row? {keep}"
        return _starting_at(stop, header, sample, [warning])
    fix = options.advice("skip_first", stop - start)
    return replace(header, warnings=(f"The row below the header has words where others have numbers. Labels? {fix}",))


def _starting_at(start: int, header: Header, sample: FirstRows, warnings: Sequence[str]) -> Header:
    """Leaves out the rows above `start`, and keeps the units that they state."""
    descriptions = {}
    for row in sample.rows[header.data_start : start]:
        descriptions |= {place: cell for place, cell in enumerate(row) if unit_in(cell) or unit_in(f"({cell})")}
    return replace(header, data_start=start, descriptions=descriptions).with_warnings(warnings)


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
