"""expYJ on data held in one place: the same sums and the same search as the secure fit, with no secrets."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import gmpy2
import numpy as np
from gmpy2 import mpq

from securefedyj_core.arrays import Bools, Floats, Ints, WideInts, nearest_float
from securefedyj_core.bounds import LARGEST_MAX_ABS, SPREAD_BITS, Bounds, Scales
from securefedyj_core.search import Brackets
from securefedyj_core.summaries.power.interpolation import NODES, WideBrackets, nodes_of, scales_of, weights_at
from securefedyj_core.summaries.power.parameters import ColumnParameters, Status
from securefedyj_core.summaries.power.summary import Summary
from securefedyj_core.summaries.power.sums import LocalColumns, check_bounds, slopes

BOUNDS = Bounds(LARGEST_MAX_ABS)
AT_ONCE = 2048  # columns, which bounds the memory

B = TypeVar("B", bound=Brackets)


def fit_pooled(names: Sequence[str], summaries: Sequence[Summary], standardize: bool = True) -> list[ColumnParameters]:
    check_bounds(names, summaries, BOUNDS)
    fitted = []
    for at in range(0, len(summaries), AT_ONCE):
        fitted += _PooledColumns(summaries[at : at + AT_ONCE]).fit(standardize)
    return fitted


class _PooledColumns:
    def __init__(self, summaries: Sequence[Summary]) -> None:
        self._local = LocalColumns(summaries)
        self._methods = [summary.method for summary in summaries]
        self._box_cox = np.array([method == "box-cox" for method in self._methods])

    def fit(self, standardize: bool) -> list[ColumnParameters]:
        n, lambdas = self._local.counts, np.ones(len(self._methods))
        statuses = np.array([Status.CONSTANT if count else Status.EMPTY for count in n], object)
        _, scatter, _ = self._moments(lambdas)
        searched = np.flatnonzero((n > 0) & (scatter >= n * n * 4**SPREAD_BITS))

        brackets = self._search(searched)
        lambdas[searched] = brackets.result
        statuses[searched] = Status.OPTIMUM
        statuses[searched[~self._local.admits(searched, brackets.far_end)]] = Status.LIMIT

        fitted = [
            ColumnParameters(status, lam, method=method)
            for status, lam, method in zip(statuses, lambdas.tolist(), self._methods, strict=True)
        ]
        if not standardize:
            return fitted
        return [_standardised(*column) for column in zip(fitted, *self._moments(lambdas), strict=True)]

    def _search(self, columns: Ints) -> Brackets:
        box_cox = self._box_cox[columns]

        def on_data(indices: Ints, lambdas: Floats) -> WideInts:
            return self._slopes(columns[indices], lambdas, BOUNDS.scales(lambdas, box_cox[indices]))

        narrowed = _to_the_end(WideBrackets.start(BOUNDS, box_cox), on_data)
        owners = np.repeat(np.arange(len(columns)), len(NODES))
        scales = scales_of(narrowed, BOUNDS, box_cox).take(owners)
        exact = self._slopes(columns[owners], nodes_of(narrowed).ravel(), scales).reshape(-1, len(NODES))
        at_nodes = (exact / np.abs(exact).max(axis=1, keepdims=True, initial=1)).astype(float)

        def on_polynomial(indices: Ints, lambdas: Floats) -> Floats:
            return np.asarray(np.vecdot(weights_at(lambdas, narrowed.take(indices)), at_nodes[indices]))

        return _to_the_end(narrowed.resumed(), on_polynomial)

    def _slopes(self, columns: Ints, lambdas: Floats, scales: Scales) -> WideInts:
        local = self._local
        return slopes(local.counts[columns], local.phis[columns], local.sums_at(columns, lambdas, scales))

    def _moments(self, lambdas: Floats) -> tuple[WideInts, WideInts, WideInts]:
        """Σy, n·Σy² - (Σy)², and what to divide by for the mean: of every column, at its λ."""
        n, scales = self._local.counts, BOUNDS.scales(lambdas, self._box_cox)
        sums = self._local.sums_at(np.arange(len(n)), lambdas, scales)
        return sums.y, n * sums.y_y - sums.y * sums.y, n << scales.fraction


def _to_the_end(brackets: B, slopes_at: Callable[[Ints, Floats], WideInts | Floats]) -> B:
    while len(unfinished := np.flatnonzero(~brackets.done)):
        current = brackets.take(unfinished)
        lambdas = current.asked_at
        d = slopes_at(unfinished, lambdas)
        above: Bools = (d < 0) | ((d == 0) & (lambdas < 1))
        brackets = brackets.updated(unfinished, current.after(above))
    return brackets


def _standardised(column: ColumnParameters, total: int, scatter: int, divisor: int) -> ColumnParameters:
    if column.status is Status.EMPTY:
        return column
    mean, std = mpq(total, divisor), nearest_float(mpq(gmpy2.isqrt(scatter), divisor))
    return ColumnParameters.standardised(column.status, column.lambda_, mean, std, column.method)
