"""The power transform's λ: SecureFedYJ itself. Every party runs this search, and so finds λ by itself.

1. Is the column constant?
2. expYJ: does the optimum lie above this λ? Double, then bisect (`search.Brackets`, `slopes`).
3. Did the search end at a limit of the admissible interval?

A rounded fit knows the first from the spread, and asks the third along with the second (`search.RoundedBrackets`).
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import gmpy2
import numpy as np

from securefedyj_core.arrays import Bools, Floats, Ints
from securefedyj_core.bounds import CONSTANT_SPREAD, COUNT_BITS, MAX_LAMBDA, SPREAD_BITS, VOTE_BITS, Bounds, Method
from securefedyj_core.errors import InputError
from securefedyj_core.exchange import Rounds, together
from securefedyj_core.mpc.arithmetic import Share
from securefedyj_core.mpc.holder import BitShare, ShareHolder
from securefedyj_core.mpc.residues import primes_for
from securefedyj_core.search import Brackets, RoundedBrackets
from securefedyj_core.statistics.batches import batches_by_width, signs_in_batches
from securefedyj_core.statistics.searches import Bisections, Tree, cheapest_levels, levels_for
from securefedyj_core.statistics.slopes import InterpolatedSlopes, Polynomials, RoundedSlopes, SharedColumns, Slopes
from securefedyj_core.statistics.statistic import (
    COUNT_LOG4,
    DEFAULT_CANDIDATES,
    SPREAD_LOG2,
    Disclosure,
    Findings,
    Need,
    OwnSummaries,
    Question,
    Searching,
    Statistic,
    to_the_end,
)
from securefedyj_core.summaries.power.interpolation import WideBrackets
from securefedyj_core.summaries.power.parameters import ColumnParameters, Status
from securefedyj_core.summaries.power.summary import Summary, summarise_many
from securefedyj_core.summaries.power.sums import LocalColumns, check_bounds
from securefedyj_core.summaries.power.transform import Transformation

INTERPOLATIONS_PER_CANDIDATE = 12  # an iteration is worth so many: they need no sums and no pooling
BITS_FOR_A_RANGE = 2


@dataclass(frozen=True)
class PowerSummariser:
    """The summary that λ, the mean and the std are all found from."""

    method: Method = "yeo-johnson"  # which at λ = 1 changes nothing
    of_log1p: bool = False

    @staticmethod
    def of(transformation: Transformation) -> "PowerSummariser":
        return _STATISTICS[transformation]

    def summarise(self, values: Floats) -> list[Summary]:
        methods = [self.method] * len(values)
        if not self.of_log1p:
            return summarise_many(values, methods)
        outside = values <= -1
        summaries = summarise_many(_log1p(np.where(outside, np.nan, values)), methods)
        refused = [bool(row.any()) for row in outside]
        return [replace(summary, not_positive=flag) for summary, flag in zip(summaries, refused, strict=True)]

    def check(self, name: str, summary: Summary, bounds: Bounds) -> None:
        if self.of_log1p and summary.not_positive:
            raise InputError(
                f'column "{name}" holds a value of -1 or less, which log1p cannot take. '
                "Make such values missing, or use Yeo-Johnson."
            )
        check_bounds([name], [summary], bounds)


_STATISTICS: dict[Transformation, PowerSummariser] = {
    "yeo-johnson": PowerSummariser(),
    "box-cox": PowerSummariser("box-cox"),
    "log1p": PowerSummariser(of_log1p=True),
    "none": PowerSummariser(),
}


def _log1p(values: Floats) -> Floats:
    """NumPy's last bit depends on the processor. A constant must be the same number at every center."""
    logarithms = np.log1p(values)
    least = np.fmin.reduce(values, axis=1, initial=np.inf)
    for row in np.flatnonzero(least == np.fmax.reduce(values, axis=1, initial=-np.inf)):
        logarithms[row, values[row] == least[row]] = float(gmpy2.log1p(least[row]))
    return logarithms


@dataclass(frozen=True)
class Power(Statistic[Transformation, SharedColumns, ColumnParameters]):
    """Finds each series' status and λ. Under "log1p" and "none", λ is 1. Every series must have a value."""

    # A mean and std, taken at the rounded λ, undo most of its error. Range scaling undoes none, so it gets more bits.
    scaled_by_range: Collection[int] = ()  # of columns

    def needs(self) -> Iterable[Need]:
        return (Need(PowerSummariser.of(option), series) for series, option in self.asked.items())

    def gather(self, summaries: OwnSummaries) -> SharedColumns:
        own = summaries.arranged(LocalColumns, self.needs())
        return SharedColumns(own, self.terms.bounds, self._asks_for("box-cox"))

    def search(self, findings: Findings) -> Searching[list[ColumnParameters]]:
        needs_lambda = self._asks_for("yeo-johnson", "box-cox")
        if self.terms.exact:
            (paths,) = yield [_Varies(_one_question_each(len(self.asked)), np.flatnonzero(needs_lambda))]
            varies = paths[:, 0]
        else:
            varies = self.earlier(findings, SPREAD_LOG2 + self.suffix) > CONSTANT_SPREAD

        searched = np.flatnonzero(varies & needs_lambda)
        lambdas, is_limit = np.ones(len(varies)), np.zeros(len(varies), bool)
        search = self._exact(searched) if self.terms.exact else self._rounded(searched, findings)
        lambdas[searched], is_limit[searched] = yield from search

        statuses = np.select([is_limit, varies], [Status.LIMIT, Status.OPTIMUM], Status.CONSTANT)
        return [
            ColumnParameters(Status(status), lam, method=PowerSummariser.of(option).method)
            for status, lam, option in zip(statuses.tolist(), lambdas.tolist(), self.asked.values(), strict=True)
        ]

    def discloses(self, option: Transformation) -> Disclosure:
        if option in ("log1p", "none"):
            return Disclosure("whether all its values are the same", is_routine=True)
        name = "Box-Cox" if option == "box-cox" else "Yeo-Johnson"
        precision = "to 9 digits" if self.terms.exact else "to about half a standard error"
        return Disclosure(
            f"its {name} λ {precision}, which tells how skewed it is, and whether all its values are the same"
        )

    def _rounded(self, columns: Ints, findings: Findings) -> Searching[tuple[Floats, Bools]]:
        """Each column's λ, and whether that is a limit."""
        more_bits = [BITS_FOR_A_RANGE * (series.column in self.scaled_by_range) for series in self.asked]
        counts_log4 = self.earlier(findings, COUNT_LOG4) + more_bits
        sizes = counts_log4[columns], self.earlier(findings, SPREAD_LOG2 + self.suffix)[columns]
        # Folds multiply the candidates. Past the default, that is paid for half in bytes and half in rounds.
        candidates = min(self.terms.candidates, math.isqrt(self.terms.candidates * DEFAULT_CANDIDATES))
        brackets = yield from to_the_end(
            RoundedBrackets.start(sizes[0], sizes[1], self.terms.bounds, self._asks_for("box-cox")[columns]),
            lambda tree, owners: RoundedSlopes(tree, columns[owners]),
            lambda unfinished: levels_for(unfinished, candidates),
            to_finish=2 * candidates,
        )
        return brackets.rounded, brackets.is_limit

    def _exact(self, columns: Ints) -> Searching[tuple[Floats, Bools]]:
        brackets = yield from self._expyj(columns)
        is_limit = np.zeros(len(columns), bool)
        if len(doubtful := np.flatnonzero(brackets.may_be_limit)):
            tree = _one_question_each(len(doubtful))
            (paths,) = yield [_IsLimit(tree, columns[doubtful], brackets.far_end[doubtful])]
            is_limit[doubtful] = paths[:, 0]
        return brackets.result, is_limit

    def _expyj(self, columns: Ints) -> Searching[Brackets]:
        bounds, candidates = self.terms.bounds, self.terms.candidates
        box_cox = self._asks_for("box-cox")[columns]
        narrowed = yield from to_the_end(
            WideBrackets.start(bounds, box_cox),
            lambda tree, owners: Slopes(tree, columns[owners]),
            lambda unfinished: levels_for(unfinished, candidates),
        )
        brackets = narrowed.resumed()
        polynomials = Polynomials(columns, brackets, bounds, box_cox)
        steps = int(brackets.steps_left.max(initial=0))
        found: Brackets = yield from to_the_end(
            brackets,
            lambda tree, owners: InterpolatedSlopes(tree, columns[owners], polynomials, owners),
            lambda unfinished: _evened(cheapest_levels(unfinished, INTERPOLATIONS_PER_CANDIDATE * candidates), steps),
        )
        return found

    def _asks_for(self, *transformations: Transformation) -> Bools:
        return np.array([option in transformations for option in self.asked.values()], bool)


def _evened(levels: int, steps: int) -> int:
    """The fewest levels that take these steps in as few iterations."""
    iterations = math.ceil(steps / levels)
    return math.ceil(steps / iterations)


def _one_question_each(count: int) -> Tree[Bisections]:
    return Tree(Bisections(np.zeros(count, np.int64), np.full(count, 2)), 1)


@dataclass(frozen=True)
class _Varies(Question[SharedColumns, ColumnParameters]):
    """Is the std of x at least 2^SPREAD_BITS, in fixed point? The totals that the search needs ride along."""

    tree: Tree[Bisections]
    to_search: Ints

    def on_shares(self, holder: ShareHolder, local: SharedColumns) -> Rounds[BitShare | None]:
        ones = np.ones(len(local.box_cox))
        scales = local.bounds.scales(ones, local.box_cox)
        widths = 2 * (scales.bits + COUNT_BITS) + 1

        def signs_of(batch: Ints) -> Rounds[BitShare | None]:
            bits = int(widths[batch].max())
            primes = primes_for(bits)
            sums = local.own.sums_at(batch, ones[batch], scales.take(batch))
            counts = local.own.counts[batch]
            integers = np.concatenate([counts, sums.y, sums.y_y - counts * 4**SPREAD_BITS])
            pooled = yield from holder.pool(integers.tolist(), primes)
            if not holder.computes:
                return None
            n, y, y_y_less_least = pooled.split(3)
            surplus = n.cross(y_y_less_least, y, y)  # n² · (variance - the least variance)
            return (yield from holder.is_positive(surplus, [bits] * len(batch), [True] * len(batch), bits))

        signing = signs_in_batches(holder, batches_by_width(widths), signs_of)
        widest = local.bounds.scales(np.full(len(self.to_search), MAX_LAMBDA), local.box_cox[self.to_search])
        signs, _ = yield from together([signing, local.pool_totals(holder, self.to_search, widest)])
        return signs

    def replayed(self, published: Sequence[ColumnParameters]) -> Bools:
        return np.array([column.status is not Status.CONSTANT for column in published])


@dataclass(frozen=True)
class _IsLimit(Question[SharedColumns, ColumnParameters]):
    """Does any center find the last bracket's far end inadmissible? How many do is not opened."""

    tree: Tree[Bisections]
    columns: Ints
    far_ends: Floats

    def on_shares(self, holder: ShareHolder, local: SharedColumns) -> Rounds[BitShare | None]:
        objects = ~local.own.admits(self.columns, self.far_ends)
        votes: Share = yield from holder.pool(objects.astype(int).tolist(), primes_for(VOTE_BITS))
        if not holder.computes:
            return None
        return (yield from holder.is_positive(votes, [VOTE_BITS] * len(objects), [False] * len(objects), VOTE_BITS))

    def replayed(self, published: Sequence[ColumnParameters]) -> Bools:
        return np.array([published[column].status is Status.LIMIT for column in self.columns.tolist()])
