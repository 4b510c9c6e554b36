"""The sums of products of some columns at one center, which never leave it, and what is published of all centers'."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from pydantic import FiniteFloat

from securefedyj_core.arrays import Floats
from securefedyj_core.bounds import Bounds
from securefedyj_core.errors import InputError
from securefedyj_core.records import Record

FARTHEST_LOG2 = 24  # of a standardised value. Among 2^40 rows none lies beyond 2^20, unless a step has put it there


@dataclass(frozen=True, repr=False)
class ProductRow:
    """One column, against each of the columns that were summarised with it."""

    position: int  # its own, among those
    rows: int
    total: float
    products: Floats
    pairs: Floats  # how many rows have both values

    def merge(self, other: "ProductRow") -> "ProductRow":
        sums = self.total + other.total, self.products + other.products, self.pairs + other.pairs
        return ProductRow(self.position, self.rows + other.rows, *sums)


@dataclass(frozen=True)
class Products:
    block: str  # the columns that name the same one are summarised as one array
    takes_gaps: bool
    only_counts: bool = False

    def summarise(self, values: Floats) -> list[ProductRow]:
        is_there = ~np.isnan(values)
        filled, rows = np.where(is_there & (not self.only_counts), values, 0.0), values.shape[1]
        with np.errstate(all="ignore"):
            totals, products = filled.sum(axis=1).tolist(), filled @ filled.T
        pairs = np.full(products.shape, float(rows)) if is_there.all() else is_there.astype(float) @ is_there.T
        return [ProductRow(at, rows, totals[at], products[at], pairs[at]) for at in range(len(values))]

    def check(self, name: str, summary: ProductRow, bounds: Bounds) -> None:
        count = summary.pairs[summary.position]
        if count < summary.rows and not self.takes_gaps:
            raise gaps_refusal(f'column "{name}"')
        if not summary.products[summary.position] <= count * 4.0**FARTHEST_LOG2:
            raise InputError(
                f'column "{name}" has values millions of standard deviations from its mean, which would drown its '
                "covariances. Check its `impute` and `clip`."
            )


def gaps_refusal(columns: str) -> InputError:
    return InputError(
        f"{columns}: a value is missing, and `components` takes no gaps. "
        'Set impute = "median" or "regression" for the group.'
    )


class ProductSums(NamedTuple):
    """Some columns' rows, as matrices."""

    rows: int
    totals: Floats
    products: Floats
    pairs: Floats

    @classmethod
    def of(cls, columns: Sequence[ProductRow]) -> Self:
        positions = [column.position for column in columns]
        return cls(
            columns[0].rows,
            np.array([column.total for column in columns]),
            np.array([column.products[positions] for column in columns]),
            np.array([column.pairs[positions] for column in columns]),
        )


class CovarianceRow(Record):
    """What is published of one column: its row of the pooled matrix, up to the diagonal."""

    mean: FiniteFloat
    mean_square: FiniteFloat
    mean_products: tuple[FiniteFloat | None, ...]  # with each earlier column. None where too few rows have both
    share_missing: FiniteFloat = 0.0
