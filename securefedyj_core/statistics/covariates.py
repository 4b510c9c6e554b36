"""The covariates that harmonising protects: whether their effects may and can be estimated, and how they go together.

All is within batches, so a covariate that only tells the sites apart does not vary at all.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from securefedyj_core.arrays import Floats, Ints
from securefedyj_core.bounds import CONSTANT_SPREAD, COUNT_BITS
from securefedyj_core.errors import InputError, listed
from securefedyj_core.statistics.counting import Condition, Counting
from securefedyj_core.statistics.design import Design, WithinBatches
from securefedyj_core.statistics.ratios import Divisors, Grid, Ratios
from securefedyj_core.statistics.screen import tallies_for
from securefedyj_core.statistics.sizes import LIKELY_COUNTS
from securefedyj_core.statistics.statistic import ColumnFold, Disclosure, Findings, Need, OwnSummaries, Searching
from securefedyj_core.summaries.batches import ByBatch

VARIETY, COVARIANCE = "variety", "covariance"
EXACT_BITS = 30
MEAN_BITS_WHEN_EXACT = 6  # the mean is only an origin. With more, that of a flag would show the count
LEAST_OWN_SHARE = 2.0**-16  # of a term's variance that the earlier terms do not explain
# A flag that differs from the others in one patient only has an own share of about 4/n, and its effect would be that
# patient's values. So the guards ask for 8/4^k, where 4^k <= n. Measures, such as age and its square, may lie closer.
OWN_ROWS, MOST_OWN_SHARE = 8, 0.25


@dataclass(frozen=True)
class Variety:
    is_common: tuple[bool, ...]  # for each term. A rare level gets no effect of its own
    varies: tuple[bool, ...]
    is_measure: tuple[bool, ...]  # it has more different values than a short score
    count_log4: int

    def estimated(self, design: Design) -> list[int]:
        """The terms that get an effect. A category's first common level is its reference."""
        common = [index for index, is_common in enumerate(self.is_common) if is_common]
        references = {design.terms[at].column: at for at in reversed(common) if design.terms[at].level is not None}
        return [index for index in common if index not in references.values()]


@dataclass(frozen=True)
class CovariateVariety(Counting[Design, Variety]):
    """The guard: an effect that rests on a few patients would publish their values in every column."""

    def needs_of(self, series: ColumnFold, option: Design) -> Sequence[Need]:
        return [Need(WithinBatches.of(option, series, tallies_for(self.terms)), series)]

    def ranges(self, option: Design) -> Sequence[range]:
        is_common = [range(1, 2) if term.level is None else range(2) for term in option.terms]
        is_measure = [range(2) if term.level is None else range(1) for term in option.terms]
        return [*is_common, *[range(2)] * len(option.terms), *is_measure, range(COUNT_BITS // 2)]

    def likely(self, possible: range) -> range:
        return LIKELY_COUNTS if len(possible) > 2 else possible

    def conditions(self, option: Design, summaries: Sequence[ByBatch], wanted: int, probes: Ints) -> list[Condition]:
        kind, term = divmod(wanted, len(option.terms))
        tallies = [own[1 + term] for own in summaries[0].parts.values()]
        least = self.terms.least_count  # as in the screen, each center counts for so many at most
        crowd = max((self.terms.threshold + 1) * least, 1)
        if kind == 0:
            return [Condition(round(sum(tally.total for tally in tallies)), crowd)]
        if kind == 1:
            return [Condition(min(sum(tally.beside_commonest for tally in tallies), max(least, 1)), crowd)]
        if kind == 2:
            return [Condition(int(any(tally.listed is None for tally in tallies)), 1)]
        return [Condition(sum(summaries[0].rows.values()), 4**probes)]

    def published(self, option: Design, integers: Sequence[int]) -> Variety:
        is_common, varies, is_measure = map(tuple, np.array(integers[:-1], bool).reshape(3, -1).tolist())
        found = Variety(is_common, varies, is_measure, integers[-1])
        flat = set(option.columns).difference(option.terms[index].column for index in found.estimated(option))
        flat.update(term.column for at, term in enumerate(option.terms) if found.is_common[at] > found.varies[at])
        if flat:
            raise InputError(
                f"`harmonize` cannot protect the {listed('column', sorted(flat))}: it is constant, or it or one of its "
                "levels is confounded with the site, or too few patients of too few centers differ in it "
                "(`least_count`). Take it out of `protect`, or merge levels."
            )
        return found

    def integers(self, option: Design, published: Variety) -> Sequence[int]:
        return [*map(int, published.is_common + published.varies + published.is_measure), published.count_log4]

    def discloses(self, option: Design) -> Disclosure:
        return Disclosure("whether each protected column varies within the sites, has many values, or has rare levels")


@dataclass(frozen=True)
class Covariance:
    """Each term is in its own unit, the power of two above its std. Those with no effect have zeros."""

    variances: tuple[float, ...]  # to a factor of two, in the columns' units
    means: tuple[float, ...]
    products: tuple[float, ...]  # the lower triangle

    @property
    def units(self) -> Floats:
        return _units(np.array(self.variances))

    @property
    def origin(self) -> Floats:
        return np.array(self.means) * self.units

    def whitening(self, least_share: Floats | float = 0.0) -> Floats:
        """Its rows combine the terms into ones of variance 1 that do not go together, or are zeros."""
        products = symmetric(np.array([self.products]), len(self.means))
        result: Floats = whitening(products, least_share * products[0].diagonal())[0] / self.units
        return result


@dataclass(frozen=True)
class CovariateCovariance(Ratios[Design, Covariance]):
    def needs(self) -> Iterable[Need]:
        tallies = tallies_for(self.terms)  # those of the guard, so that one summary serves both
        return (Need(WithinBatches.of(design, series, tallies), series) for series, design in self.asked.items())

    def search(self, findings: Findings) -> Searching[list[Covariance]]:
        design = next(iter(self.asked.values()))
        varieties: list[Variety] = [findings[series][design.named(VARIETY)] for series in self.asked]
        count, log4 = len(design.terms), np.array([[each.count_log4] for each in varieties])
        is_used = np.array([np.isin(range(count), each.estimated(design)) for each in varieties])
        left, right = np.tril_indices(count)
        largest = math.frexp(self.terms.bounds.max_abs)[1]

        def sums(summaries: OwnSummaries) -> tuple[Floats, Floats, Floats]:
            """By series: the count, and the terms' sums and scatter."""
            rows, totals, scatter = np.zeros((len(log4), 1)), np.zeros(is_used.shape), np.zeros((*is_used.shape, count))
            for index, need in enumerate(self.needs()):
                for moments, *_ in summaries[need].parts.values():
                    rows[index] += moments.count
                    totals[index] += moments.count * moments.mean[:-1]
                    scatter[index] += moments.scatter[:-1, :-1]
            return rows, totals, scatter

        def find(is_wanted: Any, dividends: Any, grid: Grid, published: Any) -> Searching[Floats]:
            def wanted(numbers: Any) -> Any:
                return np.broadcast_to(numbers, is_wanted.shape)[is_wanted]

            def own(summaries: OwnSummaries) -> tuple[Floats, Floats]:
                rows, totals, scatter = sums(summaries)
                return wanted(dividends(totals, scatter)), wanted(rows)

            low, high = grid.likely
            found = np.zeros(is_wanted.shape)
            found[is_wanted] = yield from self.rounded(
                int(is_wanted.sum()),
                own,
                Grid(wanted(grid.step), wanted(grid.reach), (wanted(low), wanted(high)), grid.digits, grid.is_signed),
                Divisors.counts(wanted(log4)),
                lambda results: wanted([published(each) for each in results]),
            )
            return found

        variances = yield from find(
            is_used,
            lambda totals, scatter: scatter.diagonal(axis1=1, axis2=2),
            Grid(2 * CONSTANT_SPREAD, 2 * largest, (2.0**-10, 2.0**20), digits=1, is_signed=False),
            lambda found: found.variances,
        )
        units, is_mean = _units(variances), np.arange(count + len(left)) < count
        # Two measures can be all but collinear, and the standard error of their correlation is then far smaller.
        finer = np.array([[3 * (sum(each.is_measure) > 1)] for each in varieties])
        mean_bits, bits = (MEAN_BITS_WHEN_EXACT, EXACT_BITS) if self.terms.exact else (log4 + 1, log4 + 3 + finer)
        found = yield from find(
            np.hstack([is_used, is_used[:, left] & is_used[:, right]]),
            lambda totals, scatter: np.hstack(
                [totals / units, scatter[:, left, right] / units[:, left] / units[:, right]]
            ),
            Grid(
                -np.where(is_mean, mean_bits, bits),
                np.hstack([largest + 1 - np.frexp(units)[1].clip(max=largest), np.ones((len(units), len(left)), int)]),
                (-1.0, np.where(is_mean, 15.0, 1.0)),
            ),
            lambda found: found.means + found.products,
        )
        results = [
            Covariance(tuple(own), tuple(rest[:count]), tuple(rest[count:]))
            for own, rest in zip(variances.tolist(), found.tolist(), strict=True)
        ]
        for result, variety in zip(results, varieties, strict=True):
            self._refuse_tangled(design, result, variety)
        return results

    def discloses(self, option: Design) -> Disclosure:
        return Disclosure("the protected columns' means, and their covariances within the sites")

    def _refuse_tangled(self, design: Design, found: Covariance, variety: Variety) -> None:
        k, are_close = variety.count_log4, np.array(variety.is_measure) & (sum(variety.is_measure) > 1)
        least = np.where(are_close, 2.0 ** -(k + 3), 2.0 ** -(k + 2))  # what the rounding still tells from 0
        least = np.full(len(least), LEAST_OWN_SHARE) if self.terms.exact else least
        if self.terms.least_count:
            least = np.where(are_close, least, np.maximum(least, min(OWN_ROWS / 4**k, MOST_OWN_SHARE)))
        has_own = np.asarray(found.whitening(least).any(axis=1))
        if tangled := {design.terms[index].column: None for index in variety.estimated(design) if not has_own[index]}:
            raise InputError(
                f"`harmonize` cannot protect the {listed('column', list(tangled))}: within the sites it all but "
                "follows from the protected columns before it, so its effect is confounded with theirs or with the "
                "site. Take it out of `protect`."
            )


def _units(variances: Floats) -> Floats:
    return np.ldexp(1.0, (np.frexp(variances)[1] + 1) // 2)


# Every party must get the same bits from these, so they add and multiply in a fixed order, and use no BLAS.


def symmetric(triangles: Floats, size: int) -> Floats:
    """A stack of matrices, from their lower triangles."""
    matrices, (left, right) = np.zeros((len(triangles), size, size)), np.tril_indices(size)
    matrices[:, left, right] = matrices[:, right, left] = triangles
    return matrices


def times(matrices: Floats, vectors: Floats) -> Floats:
    product = np.zeros(matrices.shape[:2])
    for index in range(vectors.shape[1]):
        product += matrices[:, :, index] * vectors[:, index, None]
    return product


def whitening(scatter: Floats, least_pivots: Sequence[Any] | Floats) -> Floats:
    """For each of a stack of matrices S, the W with W S W' = I. A term with too small a pivot gets a row of zeros."""
    rest, result = scatter.copy(), np.zeros(scatter.shape) + np.eye(scatter.shape[1])
    for term, least in enumerate(least_pivots):
        pivots = rest[:, term, term]
        factors = 1 / np.sqrt(np.where(pivots > least, pivots, np.inf))[:, None]
        loadings = rest[:, :, term] * factors
        result[:, term] *= factors
        result[:, term + 1 :] -= loadings[:, term + 1 :, None] * result[:, None, term]
        rest -= loadings[:, :, None] * loadings[:, None, :]
    return result
