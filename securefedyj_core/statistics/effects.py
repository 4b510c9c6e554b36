"""Each column's regression on the covariates, with an intercept for every batch, none of which is opened.

Each center takes its own means off before anything is pooled, which gives the same slopes (Frisch and Waugh). The
columns are standardised and the covariates whitened, so that one rounding suits all. Three searches follow each other:

1. The variance within the batches, to four bits. It sets the step of the next.
2. The products with the covariates. For a column with gaps, also the covariates' own scatter in its rows.
3. At the slopes that follow from those, the pooled intercept and the variance of the residuals.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from securefedyj_core.arrays import Bools, Floats, Ints
from securefedyj_core.statistics.covariates import COVARIANCE, LEAST_OWN_SHARE, symmetric, times, whitening
from securefedyj_core.statistics.design import LEAST_BATCH, Design, WithinBatches
from securefedyj_core.statistics.ratios import ALL_DIGITS, Divisors, Grid, Ratios
from securefedyj_core.statistics.statistic import (
    COUNT_LOG4,
    ColumnFold,
    Disclosure,
    Findings,
    Need,
    OwnSummaries,
    Searching,
)
from securefedyj_core.summaries.batches import Moments, stacked

Method = Literal["combat", "shift"]

EFFECTS, HAS_FEW_GAPS = "effects", "has_few_gaps"
EXACT_BITS = 24
LEAST_VARIANCE = -48  # as a power of two, of the column's whole variance. Under it, every batch is constant
REACH = 24  # no ratio comes near 2^24: a few far rows could, but only among 2^24 others


class Model(NamedTuple):
    design: Design
    method: Method


@dataclass(frozen=True)
class Effects:
    """In standard deviations of the column."""

    intercept: float  # at the covariates' means
    slopes: tuple[float, ...]  # by term, for one of its own units
    variance: float  # of the residuals. Only ComBat has it
    # What the slopes follow from.
    within: float
    products: tuple[float, ...]
    scatter: tuple[float, ...]  # the lower triangle. Empty for a column with few gaps


class _Products(NamedTuple):
    within: Floats
    products: Floats
    scatter: Floats
    has_gaps: Bools
    slopes: Floats
    likely_variances: tuple[Floats | float, Floats | float]  # of the residuals


@dataclass(frozen=True)
class Regression(Ratios[Model, Effects]):
    """All its series have one design."""

    COMPARISONS_PER_CANDIDATE = 20  # so that each search of a few dozen columns ends in one iteration, or two

    def needs(self) -> Iterable[Need]:
        return (Need(WithinBatches.of(model.design, series), series) for series, model in self.asked.items())

    def search(self, findings: Findings) -> Searching[list[Effects]]:
        count, none = len(self.asked), np.zeros((len(self.asked), 0))
        bits = np.full(count, EXACT_BITS) if self.terms.exact else self.earlier(findings, COUNT_LOG4) + 1
        found, origins = _Products(np.zeros(count), none, none, np.zeros(count, bool), none, (0.5, 1.25)), none
        if self._design.terms:
            name, first = self._design.named(COVARIANCE), self._design.first
            of_fold = {series.fold: findings[ColumnFold(first, series.fold)][name] for series in self.asked}
            by_fold = {fold: (covariance.origin, covariance.whitening()) for fold, covariance in of_fold.items()}
            origins, combinations = map(np.array, zip(*(by_fold[series.fold] for series in self.asked), strict=True))
            found = yield from self._products(findings, combinations, bits)
        intercepts, variances = yield from self._intercepts_and_variances(found, origins, bits)
        fields = intercepts, found.slopes, variances, found.within, found.products, found.scatter, found.has_gaps
        return [
            Effects(intercept, tuple(slopes), variance, within, tuple(products), tuple(scatter) * has_gaps)
            for intercept, slopes, variance, within, products, scatter, has_gaps in zip(
                *(field.tolist() for field in fields), strict=True
            )
        ]

    def discloses(self, option: Model) -> Disclosure:
        pooled = {
            "combat": "its variance within the sites, and so how far the sites lie apart",
            "shift": "the plain mean of the sites' means",
        }[option.method]
        effects = f", and the effects on it of {', '.join(option.design.columns) or 'any protected columns'}"
        few = "among two or three centers that know each other's sizes, this can show the others' means"
        return Disclosure(f"{pooled}{effects} ({few})")

    def loaded(self, option: Model, entries: dict[str, Any]) -> Effects:
        found = super().loaded(option, entries)
        numbers = [found.intercept, found.variance, *found.slopes]
        if len(found.slopes) != len(option.design.terms) or found.variance < 0 or not np.isfinite(numbers).all():
            raise ValueError("it does not suit the recipe")
        return found

    @property
    def _design(self) -> Design:
        return next(iter(self.asked.values())).design

    def _batches(self, summaries: OwnSummaries) -> Iterable[Moments]:
        return stacked([summaries[need] for need in self.needs()], len(self._design.terms) + 1).values()

    def _divisors(self, bits: Ints) -> Divisors:
        """Rows that lack a covariate do not count here, so only the upper bound of the column's count holds."""
        return Divisors() if self.terms.exact else Divisors(0, 2 * bits)

    def _products(self, findings: Findings, combinations: Floats, bits: Ints) -> Searching[_Products]:
        combinations = combinations[:, combinations.any(axis=(0, 2))]
        count, size, _ = combinations.shape
        has_gaps = np.array([findings[series][HAS_FEW_GAPS] is False for series in self.asked])
        left, right = np.tril_indices(size)

        def totals(summaries: OwnSummaries) -> tuple[Floats, Floats]:
            batches, variables = self._batches(summaries), len(self._design.terms) + 1
            scatter = sum((batch.scatter for batch in batches), np.zeros((count, variables, variables)))
            return scatter, sum((batch.count for batch in batches), np.zeros(count))

        def variances(summaries: OwnSummaries) -> tuple[Floats, Floats]:
            scatter, rows = totals(summaries)
            return scatter[:, -1, -1], rows

        within = yield from self.rounded(
            count,
            variances,
            Grid(LEAST_VARIANCE, 2, (0.125, 1.25), digits=4, is_signed=False),
            self._divisors(bits),
            lambda results: [each.within for each in results],
        )

        def each(of_products: Any, of_scatter: Any) -> Any:
            """One entry for each ratio, from arrays with a row for each series."""
            of_scatter = np.broadcast_to(of_scatter, (count, len(left)))[has_gaps]
            return np.r_[np.broadcast_to(of_products, (count, size)).ravel(), of_scatter.ravel()]

        def sums(summaries: OwnSummaries) -> tuple[Floats, Floats]:
            scatter, rows = totals(summaries)
            own = combinations @ scatter[:, :-1, :-1] @ combinations.transpose(0, 2, 1)
            return each(times(combinations, scatter[:, :-1, -1]), own[:, left, right]), each(
                rows[:, None], rows[:, None]
            )

        def published(results: Sequence[Effects]) -> Floats:
            return np.array(
                [*(x for own in results for x in own.products), *(x for own in results for x in own.scatter)]
            )

        spreads, bits, diagonal = (np.frexp(within)[1] - 1)[:, None] // 2, bits[:, None], 1.0 * (left == right)
        usual = 1.25 * np.sqrt(within)[:, None]  # by Cauchy and Schwarz, with room for the rounding
        grid = Grid(
            each(spreads - bits, -bits - 1), REACH, (each(-usual, diagonal - 0.25), each(usual, diagonal + 0.25))
        )
        ratios = yield from self.rounded(len(each(0, 0)), sums, grid, self._divisors(each(bits, bits)), published)

        products, scatter = ratios[: count * size].reshape(count, size), np.tile(diagonal, (count, 1))
        scatter[has_gaps] = ratios[count * size :].reshape(-1, len(left))
        least = np.maximum(np.ldexp(1.0, -bits[:, 0]), LEAST_OWN_SHARE)
        own = whitening(symmetric(scatter, size), [least] * size)
        solved = times(own.transpose(0, 2, 1), times(own, products * (within > 0)[:, None]))
        slopes, left_over = (
            times(combinations.transpose(0, 2, 1), solved),
            within - times(solved[:, None], products)[:, 0],
        )
        likely = (left_over - within / 6).clip(min=0), (left_over + within / 6).clip(min=0)
        return _Products(within, products, scatter, has_gaps, slopes, likely)

    def _intercepts_and_variances(
        self, found: _Products, origins: Floats, bits: Ints
    ) -> Searching[tuple[Floats, Floats]]:
        count, is_combat = len(self.asked), np.array([model.method == "combat" for model in self.asked.values()])

        def each(of_intercepts: Any, of_variances: Any) -> Any:
            return np.r_[np.broadcast_to(of_intercepts, count), np.broadcast_to(of_variances, count)[is_combat]]

        def sums(summaries: OwnSummaries) -> tuple[Floats, Floats]:
            """ComBat weighs each batch by its rows, and limma all alike. There a few values would count too much."""
            totals, weights, squares, rows = np.zeros((4, count))
            for batch in self._batches(summaries):
                mean, scatter = batch.residuals(found.slopes, origins)
                weight = np.where(is_combat, batch.count, batch.count >= (LEAST_BATCH if self.terms.least_count else 1))
                totals, weights = totals + weight * mean, weights + weight
                squares, rows = squares + scatter, rows + batch.count
            return each(totals, squares), each(weights, rows)

        def published(results: Sequence[Effects]) -> Any:
            return each([own.intercept for own in results], [own.variance for own in results])

        near, (low, high) = np.where(is_combat, np.ldexp(4.0, -bits.clip(max=6)), 0.25), found.likely_variances
        grid = Grid(
            step=each(-bits, LEAST_VARIANCE),
            reach=each(REACH, 2),
            likely=(each(-near, low), each(near, high)),
            digits=each(ALL_DIGITS, bits + 1),
            is_signed=each(True, False),
        )
        ratios = yield from self.rounded(len(each(0, 0)), sums, grid, self._divisors(each(bits, bits)), published)
        variances = np.zeros(count)
        variances[is_combat] = ratios[count:]
        return ratios[:count], variances
