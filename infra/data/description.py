"""The study's first table: as numbers, and in Markdown as a paper prints it. It holds only what the fit published."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import pandas as pd

from securefedyj.infra.tables import csv_bytes
from securefedyj_core.errors import InputError
from securefedyj_core.recipe.fitted import FittedRecipe
from securefedyj_core.statistics.first_table import Cell, FirstTable
from securefedyj_core.statistics.quantiles import halvings_for, shortest_decimal
from securefedyj_core.steps.ask import QUARTILES
from securefedyj_core.steps.settings import ColumnSettings

DESCRIPTION_FILES = ("description.csv", "description.md")
PLAIN_COLUMNS = ["kind", "unit", "missing", "q1", "median", "q3", "level", "share", "note"]
OF_A_NUMBER = ("mean", "sd", "q1", "median", "q3")
EXACT_DIGITS = 4  # that a paper prints of an exact SD
WITHHELD, RARE = "–", "rare"
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$#!:]")


def description(fitted: FittedRecipe) -> pd.DataFrame:
    """Shares are in percent. What was withheld is NaN."""
    if not fitted.recipe.describe:
        raise InputError("This fit published no description. Fit with `describe = true` at the top of the recipe.")
    return _plain(fitted) if fitted.first_table is None else _by_group(fitted, fitted.first_table)


def description_files(fitted: FittedRecipe) -> dict[str, bytes]:
    """By name. None, unless the recipe asked for a description."""
    if not fitted.recipe.describe:
        return {}
    contents = csv_bytes(description(fitted).reset_index()), _markdown(fitted).encode()
    return dict(zip(DESCRIPTION_FILES, contents, strict=True))


def _plain(fitted: FittedRecipe) -> pd.DataFrame:
    """One row for each number, and one for each level of a flag or category."""
    rows: list[list[Any]] = []
    for name, (cell,) in _plain_cells(fitted).items():
        column = fitted.columns[name]
        start = [name, column.settings.kind, column.settings.unit or "", cell.missing_percent, *_numbers(cell)[2:]]
        if cell.level_percents:
            shares = zip(column.settings.level_names, cell.level_percents, strict=True)
            rows += [[*start, level, RARE if percent is None else percent, ""] for level, percent in shares]
        else:
            note = "" if cell.quartiles else "empty" if column.status == "empty" else "withheld"
            rows.append([*start, "", math.nan, note])
    table = pd.DataFrame(rows, columns=["column", *PLAIN_COLUMNS]).set_index("column")
    return table.astype(dict.fromkeys(["missing", "q1", "median", "q3"], float))


def _plain_cells(fitted: FittedRecipe) -> dict[str, tuple[Cell, ...]]:
    cells: dict[str, tuple[Cell, ...]] = {}
    for name, column in fitted.columns.items():
        if "may_be_described" in column.found:
            found = {key: column.found.get(key) for key in ("quartiles", "missing_percent", "level_percents")}
            cells[name] = (Cell.of(found | {"count_log4": column.found.get("described_count_log4")}),)
    return cells


def _by_group(fitted: FittedRecipe, table: FirstTable) -> pd.DataFrame:
    """One row for each statistic, and a column for all rows and for each group. A rare level's share is NaN."""
    rows: list[list[Any]] = [["", "n", "", "", *(cell.rows for cell in table.sizes), math.nan]]
    for name, cells in _in_order(fitted, table):
        settings = fitted.columns[name].settings
        unit, smd = settings.unit or "", standardised_difference(cells[1:])
        if settings.is_number:
            for statistic, numbers in zip(OF_A_NUMBER, zip(*map(_numbers, cells), strict=True), strict=True):
                rows.append([name, statistic, "", unit, *numbers, smd])
        for position, level in enumerate(settings.level_names if settings.has_levels else ()):
            shares = (cell.level_percents and cell.level_percents[position] for cell in cells)
            rows.append([name, "share", level, unit, *shares, smd])
        rows.append([name, "missing", "", unit, *(cell.missing_percent for cell in cells), math.nan])
    figures = [*_headings(fitted, table), "smd"]
    frame = pd.DataFrame(rows, columns=["column", "statistic", "level", "unit", *figures]).set_index("column")
    frame = frame.astype(dict.fromkeys(figures, float))
    return frame if len(table.groups) > 1 else frame.drop(columns="smd")


def _in_order(fitted: FittedRecipe, table: FirstTable) -> list[tuple[str, tuple[Cell, ...]]]:
    names = [name for name in fitted.columns if name in table.columns]
    return [(name, tuple(map(_with_sample_sd, table.columns[name], table.sizes))) for name in names]


def _with_sample_sd(cell: Cell, size: Cell) -> Cell:
    """A fit divides by n, and a paper by n - 1."""
    count = (size.rows or 0) * (1 - (cell.missing_percent or 0) / 100)
    if not (cell.standard and cell.standard.std and round(count) > 1):
        return cell
    sample_sd = cell.standard.std * math.sqrt(round(count) / (round(count) - 1))
    return cell.model_copy(update={"standard": replace(cell.standard, std=sample_sd)})


def _headings(fitted: FittedRecipe, table: FirstTable) -> list[str]:
    keys = fitted.recipe.first_table
    return ["all", *(f"{keys and keys.by} = {group}" for group in table.groups)]


def _numbers(cell: Cell) -> list[float]:
    """In the order of OF_A_NUMBER."""
    mean, sd = (cell.standard.mean, cell.standard.std) if cell.standard else (None, None)
    return [math.nan if each is None else each for each in (mean, sd)] + [_quartile(cell, it) for it in QUARTILES]


def _quartile(cell: Cell, share: float) -> float:
    """A rounded quantile stands for the step that starts at it. This is the value there with the fewest digits."""
    if not cell.quartiles:
        return math.nan
    value, spreads = cell.quartiles[share], cell.quartiles_spread_log2 or {}
    if cell.count_log4 is None or share not in spreads:
        return value
    start, step = abs(value), math.ldexp(1, spreads[share] - halvings_for(cell.count_log4, False, share, QUARTILES))
    return math.copysign(shortest_decimal(start, max(start, math.nextafter(start + step, 0))), value)


def standardised_difference(groups: Sequence[Cell]) -> float:
    """Its size, as a mean over all pairs of the groups that are shown."""
    shown = [cell for cell in groups if cell.standard or cell.level_percents]
    differences = [_difference(*pair) for pair in combinations(shown, 2)]
    return math.fsum(differences) / len(differences) if differences else math.nan


def _difference(one: Cell, other: Cell) -> float:
    """For levels it is the Mahalanobis distance of the shares, under the mean of the two groups' covariances."""
    if one.standard:
        (mean, sd, *_), (other_mean, other_sd, *_) = _numbers(one), _numbers(other)
        distance, spread = abs(mean - other_mean), math.hypot(sd, other_sd) / math.sqrt(2)
    else:
        # That covariance is the one of both groups together, less d·dᵀ/4. So no matrix needs inverting.
        pairs = list(zip(_shares(one), _shares(other), strict=True))
        together = math.fsum(2 * (p - q) ** 2 / (p + q) for p, q in pairs if p + q)
        distance, spread = math.sqrt(together), math.sqrt(max(0.0, round(1 - together / 4, 12)))
    return distance / spread if spread else math.nan if distance else 0.0


def _shares(cell: Cell) -> list[float]:
    """The rare levels share what the others leave."""
    percents = cell.level_percents or ()
    left = max(0.0, 100 - math.fsum(each or 0 for each in percents))
    filled = [left / percents.count(None) if each is None else each for each in percents]
    return [each / (math.fsum(filled) or 1) for each in filled]


def _markdown(fitted: FittedRecipe) -> str:
    table = fitted.first_table
    if table is None:
        headings, rows, columns = ["all"], [], list(_plain_cells(fitted).items())
    else:
        sizes = [WITHHELD if cell.rows is None else f"{cell.rows:,}" for cell in table.sizes]
        headings, rows, columns = _headings(fitted, table), [["n", *sizes]], _in_order(fitted, table)
    has_smd = len(headings) > 2
    for name, cells in columns:
        first, *others = _lines(name, fitted.columns[name].settings, cells, has_means=table is not None)
        smd = standardised_difference(cells[1:])
        rows += [first + [WITHHELD if math.isnan(smd) else f"{smd:.2f}"] * has_smd, *others]
    top = ["", "All", *map(_as_text, headings[1:]), *["SMD"] * has_smd]
    lines = [top, [":--", *["--:"] * (len(top) - 1)], *(row + [""] * (len(top) - len(row)) for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{' '.join(_notes(fitted, has_smd))}\n"


def _lines(name: str, settings: ColumnSettings, cells: Sequence[Cell], has_means: bool) -> Iterator[list[str]]:
    yield [f"**{_as_text(name + (f' ({settings.unit})' if settings.unit else ''))}**", *[""] * len(cells)]
    if settings.is_number:
        printed = [_printed(cell) for cell in cells]
        forms = {"Mean (SD)": "{mean} ({sd})"} if has_means else {}
        for title, form in (forms | {"Median (quartiles)": "{median} ({q1} to {q3})"}).items():
            yield [title, *(form.format_map(own) if own else WITHHELD for own in printed)]
    for position, level in enumerate(settings.level_names if settings.has_levels else ()):
        shares = (_percent(cell.level_percents[position]) if cell.level_percents else WITHHELD for cell in cells)
        if position != settings.other or any(cell.level_percents and cell.level_percents[position] for cell in cells):
            yield [_as_text(level), *shares]
    if any(cell.missing_percent for cell in cells):
        yield ["Missing", *(WITHHELD if it.missing_percent is None else _percent(it.missing_percent) for it in cells)]


def _printed(cell: Cell) -> Mapping[str, str]:
    """A mean and an SD to the first decimal place that is no coarser than the mean's step."""
    if not cell.quartiles:
        return {}
    numbers = dict(zip(OF_A_NUMBER, _numbers(cell), strict=True))
    printed = {statistic: f"{number:.12g}" for statistic, number in numbers.items()}
    if (sd := numbers["sd"]) > 0:
        step = sd / 10 ** (EXACT_DIGITS - 1)
        if cell.count_log4 is not None:
            step = math.ldexp(1, math.frexp(sd)[1] - cell.count_log4 - 2)
        places = -math.floor(math.log10(step))
        printed |= {each: f"{round(numbers[each], places):z.{max(places, 0)}f}" for each in ("mean", "sd")}
    return printed


def _percent(percent: float | None) -> str:
    return RARE if percent is None else f"{percent}%"


def _notes(fitted: FittedRecipe, has_smd: bool) -> Iterator[str]:
    keys, split = fitted.recipe.first_table, fitted.recipe.split
    has_test_rows = split and split.test and not (keys and keys.rows == "all")
    yield "Of the training rows of all centers." if has_test_rows else "Of all rows of all centers."
    if keys and keys.by:
        yield f"A row whose {_as_text(keys.by)} is missing or rare counts under All alone."
    yield "A level's share is of the rows that have a value."
    if has_smd:
        yield "SMD is the size of the standardised mean difference, as a mean over all pairs of the groups shown."
    if fitted.privacy:
        yield f"The table is {fitted.privacy.guarantee}."
    elif not fitted.is_exact:
        yield "Counts, and all other numbers, are rounded to about half a standard error."
    yield f'"{WITHHELD}" stands for too few patients to describe, and "{RARE}" for a level that none or a few have.'


def _as_text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
