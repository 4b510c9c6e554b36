"""The covariances of a block of columns, as ratios of pooled sums. No sum and no count is opened.

The columns come in about standardised, by an earlier result, so that one public grid suits them all. In turn:

1. Where there may be gaps: whether enough rows have both values of each pair. Of the other pairs, nothing more.
2. Each column's mean square, which is near 1 unless clipping or filling has moved it. It scales the steps below.
3. Each column's mean, and each pair's mean product.

With n about 4^k, the step is 2^(-k - 1), about half a standard error. An exact fit has 2^-30.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from securefedyj_core.arrays import Bools, Floats, Ints
from securefedyj_core.errors import InputError
from securefedyj_core.exchange import Rounds
from securefedyj_core.mpc.holder import BitShare, ShareHolder
from securefedyj_core.statistics.counting import all_hold
from securefedyj_core.statistics.ratios import Divisors, Grid, Ratios, SharedSums
from securefedyj_core.statistics.searches import Bisections, Tree
from securefedyj_core.statistics.statistic import (
    COUNT_LOG4,
    ColumnFold,
    Disclosure,
    Findings,
    Need,
    OwnSummaries,
    Question,
    Searching,
    to_the_end,
)
from securefedyj_core.summaries.products import FARTHEST_LOG2, CovarianceRow, Products, ProductSums

MOST_COLUMNS = 500  # 124,750 pairs
EXACT_STEP = -30  # an eigenvector's error is this one over the gap to the next eigenvalue
OVERLAP_LOG2 = 2  # a pair needs 4^k / 2^2 complete rows, or its step would be far below its standard error


class Member(NamedTuple):
    """What is asked of one column."""

    block: str  # the same for all columns that go into one matrix
    name: str  # a matrix has its columns in the order of their names, which no table's order changes
    described_as: str  # the block, in a refusal
    least_columns: int = 1


def size_problem(described_as: str, columns: int, least_columns: int) -> str | None:
    if columns > MOST_COLUMNS:
        return f"{described_as} has more columns than a covariance holds: {columns:,} for {MOST_COLUMNS}. Set `top`."
    if columns < least_columns:
        return f"{described_as} asks for more components than it has columns ({columns}). Ask for fewer."
    return None


@dataclass(frozen=True)
class Covariance(Ratios[Member, CovarianceRow]):
    takes_gaps: bool = False

    @property
    def counted_by(self) -> str:
        """The name of the statistic that has counted these very values."""
        return f"{COUNT_LOG4}_of_{self.name}"

    def narrowed(self, findings: Findings) -> Self:
        """Only now is it known how many columns the guards and the selections have left."""
        narrowed = super().narrowed(findings)
        for block in narrowed._blocks:
            member = self.asked[block[0]]
            if problem := size_problem(member.described_as, len(block), member.least_columns):
                raise InputError(problem)
        return narrowed

    def needs(self) -> Iterable[Need]:
        for block in self._blocks:
            for rows in dict.fromkeys([block[0], *self._crowds(block[0])]):
                yield from self._needs(block, rows)

    def search(self, findings: Findings) -> Searching[list[CovarianceRow]]:
        count, counts_log4 = len(self.asked), self.earlier(findings, self.counted_by)
        later, earlier = self._pairs
        is_open = np.ones(len(later), bool)
        if self.takes_gaps and len(later):
            is_open = yield from self._have_enough_rows(np.minimum(counts_log4[later], counts_log4[earlier]))
        squares = yield from self._mean_squares(counts_log4)
        means_and_products = yield from self._means_and_products(counts_log4, squares, is_open)
        shares = (yield from self._shares_missing(counts_log4)) if self.takes_gaps else np.zeros(count)

        products: list[list[float | None]] = [[] for _ in range(count)]
        found = iter(means_and_products[count:].tolist())
        for column, pair_is_open in zip(later.tolist(), is_open.tolist(), strict=True):
            products[column].append(next(found) if pair_is_open else None)
        columns = zip(means_and_products[:count].tolist(), squares.tolist(), products, shares.tolist(), strict=True)
        return [
            CovarianceRow(mean=mean, mean_square=square, mean_products=tuple(own), share_missing=share)
            for mean, square, own, share in columns
        ]

    def discloses(self, option: Member) -> Disclosure:
        precision = "to nine digits" if self.terms.exact else "rounded"
        if self.takes_gaps:
            return Disclosure(
                "the share of rows that lack it and, if enough rows have both values, its covariance with each other "
                f"column that is imputed by regression, {precision}"
            )
        return Disclosure(
            f"its mean and variance as it goes into the components, and its covariances there, {precision}"
        )

    # The searches

    def _have_enough_rows(self, counts_log4: Ints) -> Searching[Bools]:
        start = np.zeros(len(counts_log4), np.int64)
        overlaps = np.maximum(4**counts_log4 >> OVERLAP_LOG2, 1)
        found = yield from to_the_end(
            Bisections(start, start + 2), lambda tree, _: _HaveEnoughRows(tree, self, overlaps), lambda _: 1
        )
        return found.low == 1

    def _mean_squares(self, counts_log4: Ints) -> Searching[Floats]:
        def sums(summaries: OwnSummaries) -> tuple[Floats, Floats]:
            products = self._of_columns(summaries, lambda own: own.products.diagonal())
            return products, self._of_columns(summaries, lambda own: own.pairs.diagonal())

        steps = self._steps(counts_log4)
        grid = Grid(steps, 2 * FARTHEST_LOG2, (0.5, 1.5), digits=2 - steps, is_signed=False)
        divisors = Divisors.counts(counts_log4)
        return self.rounded(len(self.asked), sums, grid, divisors, lambda rows: [row.mean_square for row in rows])

    def _means_and_products(self, counts_log4: Ints, squares: Floats, is_open: Bools) -> Searching[Floats]:
        def sums(summaries: OwnSummaries) -> tuple[Floats, Floats]:
            totals = self._of_columns(summaries, lambda own: own.totals)
            counts = self._of_columns(summaries, lambda own: own.pairs.diagonal())
            products = self._of_pairs(summaries, lambda own: own.products)[is_open]
            return np.r_[totals, products], np.r_[counts, self._of_pairs(summaries, lambda own: own.pairs)[is_open]]

        def published(rows: Sequence[CovarianceRow]) -> list[float]:
            products = [product for row in rows for product in row.mean_products if product is not None]
            return [row.mean for row in rows] + products

        later, earlier = (columns[is_open] for columns in self._pairs)
        sizes = np.maximum(np.frexp(squares)[1] // 2, 0).astype(np.int64)  # a mean square is under 2·4^size
        scales = np.r_[sizes, sizes[later] + sizes[earlier]]
        fewer = np.r_[counts_log4, np.minimum(counts_log4[later], counts_log4[earlier])]
        reach, divisors = scales + 2, Divisors.counts(fewer)  # by Cauchy and Schwarz
        if self.takes_gaps:  # a pair's rows can be a small part of each column's, and hold all its large values
            more = np.r_[counts_log4, np.maximum(counts_log4[later], counts_log4[earlier])]
            reach = reach + more - fewer + 2 + OVERLAP_LOG2
            divisors = divisors._replace(least=np.maximum(2 * fewer - OVERLAP_LOG2, 0))
        likely = np.ldexp(1.0, scales)
        grid = Grid(self._steps(fewer) + scales, reach, (-likely, likely))
        return self.rounded(len(scales), sums, grid, divisors, published)

    def _shares_missing(self, counts_log4: Ints) -> Searching[Floats]:
        """They tell how noisy the covariances are, for which an exact fit needs no more digits."""

        def sums(summaries: OwnSummaries) -> tuple[Floats, Floats]:
            rows = self._of_columns(summaries, lambda own: np.full(len(own.totals), float(own.rows)))
            return rows - self._of_columns(summaries, lambda own: own.pairs.diagonal()), rows

        grid, divisors = Grid(-counts_log4 - 2, 0, (0.0, 0.5), is_signed=False), Divisors(least=2 * counts_log4)
        return self.rounded(len(self.asked), sums, grid, divisors, lambda rows: [row.share_missing for row in rows])

    def _steps(self, counts_log4: Ints) -> Ints:
        return np.full_like(counts_log4, EXACT_STEP) if self.terms.exact else -counts_log4 - 1

    # The matrices, of all blocks and folds, as flat arrays

    @cached_property
    def _blocks(self) -> list[list[ColumnFold]]:
        blocks: dict[tuple[str, int | None], list[ColumnFold]] = defaultdict(list)
        for series, member in sorted(self.asked.items(), key=lambda item: item[1].name):
            blocks[member.block, series.fold].append(series)
        return list(blocks.values())

    @cached_property
    def _layout(self) -> tuple[Ints, Ints, Ints, Ints]:
        """The orders that take the columns, and the pairs, from block after block to `asked`; each pair's columns."""
        index_of = {series: index for index, series in enumerate(self.asked)}
        blocks = [np.array([index_of[series] for series in block]) for block in self._blocks]
        later, earlier = np.hstack([block[np.array(np.tril_indices(len(block), -1))] for block in blocks])
        by_later = np.argsort(later, kind="stable")
        return np.argsort(np.concatenate(blocks)), by_later, later[by_later], earlier[by_later]

    @property
    def _pairs(self) -> tuple[Ints, Ints]:
        """The two series of each, as indices in `asked`. They are in the order of the published rows."""
        return self._layout[2:]

    def _of_columns(self, summaries: OwnSummaries, pick: Callable[[ProductSums], Floats]) -> Floats:
        return np.concatenate([pick(self._sums(summaries, block, block[0])) for block in self._blocks])[self._layout[0]]

    def _of_pairs(self, summaries: OwnSummaries, pick: Callable[[ProductSums], Floats]) -> Floats:
        return self._flat(pick(self._sums(summaries, block, block[0])) for block in self._blocks)

    def _flat(self, matrices: Iterable[Floats]) -> Floats:
        return np.concatenate([matrix[np.tril_indices(len(matrix), -1)] for matrix in matrices])[self._layout[1]]

    def _sums(self, summaries: OwnSummaries, block: Sequence[ColumnFold], rows: ColumnFold) -> ProductSums:
        return ProductSums.of([summaries[need] for need in self._needs(block, rows)])

    def _needs(self, block: Sequence[ColumnFold], rows: ColumnFold) -> list[Need]:
        """Of the block's columns, in the rows of that series."""
        summariser = Products(self.asked[block[0]].block, self.takes_gaps, only_counts=rows.is_fold_alone)
        return [Need(summariser, rows._replace(column=series.column)) for series in block]

    def _crowds(self, series: ColumnFold) -> list[ColumnFold]:
        """The rows in which a pair must hide. Differences between exact fits show each fold, as in `screen.py`."""
        folds = sorted({block[0].fold for block in self._blocks if block[0].fold is not None})
        if self.takes_gaps and self.terms.exact and self.terms.least_count and folds:
            return [series._replace(fold=fold, is_fold_alone=True) for fold in folds]
        return [series]

    def complete_pairs(self, summaries: OwnSummaries) -> Ints:
        """This center's terms of each pair's conditions: its rows, and then what it adds to each crowd."""
        by_block = [[self._sums(summaries, own, rows).pairs for rows in self._crowds(own[0])] for own in self._blocks]
        crowds = [self._flat(same).clip(max=self.terms.least_count) for same in zip(*by_block, strict=True)]
        return np.array([self._of_pairs(summaries, lambda own: own.pairs), *crowds], np.int64).T


@dataclass(frozen=True)
class _HaveEnoughRows(Question[SharedSums, CovarianceRow]):
    """One bit for each pair. As for `least_count` of one column, any t parties must lack that many of its rows."""

    tree: Tree[Any]
    statistic: Covariance
    overlaps: Ints

    def on_shares(self, holder: ShareHolder, local: SharedSums) -> Rounds[BitShare | None]:
        terms = self.statistic.complete_pairs(local.summaries)
        leasts = np.full_like(terms, (self.statistic.terms.threshold + 1) * self.statistic.terms.least_count)
        leasts[:, 0] = self.overlaps
        return all_hold(holder, terms, leasts)

    def replayed(self, published: Sequence[CovarianceRow]) -> Bools:
        return np.array([product is not None for row in published for product in row.mean_products])
