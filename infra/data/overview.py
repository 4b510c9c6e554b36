"""A fitted recipe as tables for people: its parameters, and the study's first table."""

import math
from collections.abc import Mapping
from decimal import Decimal

import pandas as pd

from securefedyj.infra.tables import csv_bytes
from securefedyj_core.errors import InputError
from securefedyj_core.recipe.fitted import FittedColumn, FittedRecipe
from securefedyj_core.statistics.quantiles import FoundQuantiles, halvings_for, shortest_decimal
from securefedyj_core.steps.ask import QUARTILES

DESCRIPTION_FILE = "description.csv"
DESCRIPTION_COLUMNS = ["kind", "unit", "missing", "q1", "median", "q3", "level", "share", "note"]
EXACT_DIGITS = 7
FLOAT_DIGITS = 15


def parameter_table(fitted: FittedRecipe) -> pd.DataFrame:
    """The mean and std are those of the transformed values, before scaling."""
    rows = []
    for column in fitted.columns.values():
        lam = 1.0 if fitted.recipe.in_place and not column.is_fitted else column.lambda_
        standard = column.standard
        rows.append((lam, standard and standard.mean, standard and standard.std, column.status))
    table = pd.DataFrame(rows, pd.Index(list(fitted.columns), name="column"), ["lambda", "mean", "std", "status"])
    return table.astype({"lambda": float, "mean": float, "std": float})


def printed_parameters(fitted: FittedRecipe) -> pd.DataFrame:
    """`parameter_table` as text. A rounded number has just the digits that tell it from its neighbours."""
    table = parameter_table(fitted)
    rows = []
    for column, (lam, mean, std, status) in zip(fitted.columns.values(), table.itertuples(index=False), strict=True):
        count_log4 = column.found.get("count_log4")
        if count_log4 is None or status == "constant":
            cells = ["" if math.isnan(number) else f"{number:.{EXACT_DIGITS}g}" for number in (lam, mean, std)]
        else:
            lambda_step = 2 * _last_bit(lam) if status == "optimum" else 0  # λ is the middle of its bracket
            mean_step = math.ldexp(1, math.frexp(std)[1] - count_log4 - 2)
            cells = [_to_step(lam, lambda_step), _to_step(mean, mean_step), _to_step(std, mean_step / 2)]
        rows.append([*cells, status])
    return pd.DataFrame(rows, table.index, table.columns)


def _last_bit(number: float) -> float:
    numerator, denominator = number.as_integer_ratio()
    return (numerator & -numerator) / denominator


def _to_step(number: float, step: float) -> str:
    """To the first decimal place that is no coarser than the step."""
    if math.isnan(number):
        return ""
    if step == 0:
        return f"{number:g}"
    place = Decimal(step).adjusted()
    digits = min(Decimal(number).adjusted() - place + 1, FLOAT_DIGITS)
    if place > 0 and abs(number) < 10**EXACT_DIGITS:
        return f"{round(number, -place):.0f}"
    return f"{number:#.{max(digits, 1)}g}".replace(".e", "e").removesuffix(".")


def description(fitted: FittedRecipe) -> pd.DataFrame:
    """One row for each number, and one for each level of a flag or category. Shares are in percent."""
    if not fitted.recipe.describe:
        raise InputError("This fit published no description. Fit with `describe = true` at the top of the recipe.")
    names, rows = [], []
    for name, column in fitted.columns.items():
        if column.found.get("may_be_described") is not None:
            own = _described(column)
            names += [name] * len(own)
            rows += own
    table = pd.DataFrame(rows, pd.Index(names, name="column"), DESCRIPTION_COLUMNS)
    return table.astype(dict.fromkeys(["missing", "q1", "median", "q3"], float))


def description_csv(fitted: FittedRecipe) -> bytes:
    return csv_bytes(description(fitted).reset_index())


def _described(column: FittedColumn) -> list[list[object]]:
    settings, found = column.settings, column.found
    start: list[object] = [settings.kind, settings.unit or "", found.get("missing_percent")]
    no_quartiles = [math.nan] * len(QUARTILES)
    if "quartiles" in found:
        return [
            [
                *start,
                *(_shortest(found["quartiles"], share, found.get("described_count_log4")) for share in QUARTILES),
                "",
                math.nan,
                "",
            ]
        ]
    if "level_percents" in found:
        shares = ["rare" if percent is None else percent for percent in found["level_percents"]]
        return [[*start, *no_quartiles, *pair, ""] for pair in zip(settings.level_names, shares, strict=True)]
    return [[*start, *no_quartiles, "", math.nan, "empty" if column.status == "empty" else "withheld"]]


def _shortest(quantiles: Mapping[float, float], share: float, count_log4: int | None) -> float:
    """A rounded quantile stands for the cell that starts at it. This is the value there with the fewest digits."""
    if not isinstance(quantiles, FoundQuantiles) or count_log4 is None or share not in quantiles.spreads_log2:
        return quantiles[share]
    start, step = abs(quantiles[share]), math.ldexp(1, quantiles.spreads_log2[share] - halvings_for(count_log4))
    return math.copysign(shortest_decimal(start, max(start, math.nextafter(start + step, 0))), quantiles[share])
