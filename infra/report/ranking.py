"""The figures of a center's numeric columns, with the least normal output first."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from securefedyj.infra.report.shapes import Shapes
from securefedyj_core.arrays import Floats
from securefedyj_core.statistics.screen import SHORT_SCORE

JUDGED = ("optimum", "limit", "kept")  # the statuses whose outputs have a shape
LEAST_FOR_A_SCORE = 2 * SHORT_SCORE  # in fewer values, few different ones can be chance


@dataclass(frozen=True)
class ReportColumn:
    name: str
    lambda_: float | None
    status: str
    unit: str | None = None


@dataclass(frozen=True)
class RankedColumn:
    """Pairs are (before, after)."""

    index: int
    column: ReportColumn
    lambda_: str
    badge: str  # the column's status, or what speaks against it
    skewness: tuple[str, str]
    kurtosis: tuple[str, str]
    distance: str
    is_judged: bool
    count: int
    remark: str


def ranked(columns: Sequence[ReportColumn], shapes: Shapes, warned: Collection[str]) -> list[RankedColumn]:
    """`columns` are in the order in which `shapes` saw them. `warned` are those that a warning is about."""
    distances = _distances(columns, shapes)
    skewness = list(zip(_figures(shapes.before.skewness), _figures(shapes.after.skewness), strict=True))
    kurtosis = list(zip(_figures(shapes.before.kurtosis), _figures(shapes.after.kurtosis), strict=True))
    distance = _figures(distances)
    scores = _scores(shapes)

    rows = []
    for index in np.argsort(-distances, kind="stable").tolist():  # NaN sorts last
        column = columns[index]
        has_lambda = column.lambda_ is not None and column.status not in ("empty", "withheld")
        row = RankedColumn(
            index=index,
            column=column,
            lambda_=f"{column.lambda_:.4g}" if has_lambda else "–",
            badge=_badge(column, column.name in warned, index in scores),
            skewness=skewness[index],
            kurtosis=kurtosis[index],
            distance=distance[index],
            is_judged=not math.isnan(distances[index]),
            count=int(shapes.before.count[index]),
            remark=_remark(shapes, index) if column.status in JUDGED else "",
        )
        rows.append(row)
    return rows


def _distances(columns: Sequence[ReportColumn], shapes: Shapes) -> Floats:
    """How far each output is from normal; NaN where there is nothing to judge.

    This is the root of the Jarque-Bera statistic without its factor n/6, so that columns with more and fewer values
    compare fairly.
    """
    distances = np.hypot(shapes.after.skewness, shapes.after.kurtosis / 2)
    collapsed = np.isnan(distances) & (shapes.before.variance > 0)
    distances[collapsed | (shapes.after.infinite > 0)] = np.inf
    return np.where([column.status in JUDGED for column in columns], distances, np.nan)


def _scores(shapes: Shapes) -> set[int]:
    """The columns with few different values, such as an outcome. No λ makes those normal."""
    values = np.sort(shapes.sample.layers[0], axis=1)
    steps_up = np.count_nonzero(values[:, 1:] > values[:, :-1], axis=1)
    counts = np.count_nonzero(~np.isnan(values), axis=1)
    is_score = (counts >= LEAST_FOR_A_SCORE) & (steps_up > 0) & (steps_up + 1 < SHORT_SCORE)
    return set(np.flatnonzero(is_score).tolist())


def _badge(column: ReportColumn, is_warned: bool, is_score: bool) -> str:
    if is_warned and column.status in JUDGED:
        return "warned"
    if is_score and column.status == "optimum":
        return "score"
    return column.status


def _remark(shapes: Shapes, index: int) -> str:
    """What is odd about a fitted column at this center, if anything."""
    before, after = shapes.before, shapes.after
    if after.infinite[index]:
        return f"infinite outputs, left out of the figures: {after.infinite[index]:,.0f}"
    if before.count[index] == 0:
        return "no values here"
    if before.low[index] == before.high[index]:
        return "constant here"
    if after.low[index] == after.high[index]:
        return "different values all give the same output"
    return ""


def _figures(values: Floats) -> list[str]:
    return [_figure(value) for value in values.tolist()]


def _figure(value: float) -> str:
    if math.isnan(value):
        return "–"
    return "∞" if math.isinf(value) else f"{value:z.2f}"
