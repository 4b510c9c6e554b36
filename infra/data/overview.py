"""A fitted recipe's parameters as a table for people."""

import math
from decimal import Decimal

import pandas as pd

from securefedyj_core.recipe.fitted import FittedRecipe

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
    if (place > 0 or (place == 0 and digits > 0)) and abs(number) < 10**EXACT_DIGITS:
        return f"{round(number, -place):.0f}"
    return f"{number:#.{max(digits, 1)}g}".replace(".e", "e").removesuffix(".")
