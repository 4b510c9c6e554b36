"""The two operations that take all of a row's columns at once: a projection, and the conditional mean.

What is stored and signed is the covariance matrix alone, which comes from comparisons and so is the same everywhere.
Each machine's LAPACK decomposes it, and nothing that LAPACK is free to choose reaches a feature.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from securefedyj_core.arrays import Bools, Floats
from securefedyj_core.errors import InputError, listed
from securefedyj_core.expressions import formulas
from securefedyj_core.expressions.columns import Columns, Known, Names, OfEachColumn, Run, Speller, Value, positions
from securefedyj_core.expressions.formulas import Formula, named, total, where
from securefedyj_core.expressions.operations import Gaps, cannot_be_undone
from securefedyj_core.summaries.products import CovarianceRow, gaps_refusal

SAME_EIGENVALUE = 1e-10  # of the largest. LAPACK errs by 1e-16 of it, and so turns an eigenvector by 1e-6 at most
SAME_LOADING = 1e-6
MOST_EXPORTED = 20  # columns of a regression. Its export grows with the cube of their number
SOLVED_AT_ONCE = 1 << 20  # entries of the matrices of one batch of rows


class ColumnCovariance(NamedTuple):
    """What is known of one column. The covariances are those of (x - origin) / unit."""

    origin: float
    unit: float
    count_log4: int
    row: CovarianceRow


class Matrix(NamedTuple):
    names: Names
    means: Floats  # of x, as a column
    units: Floats  # as a column
    covariance: Floats  # of x / unit. It is 0 for a pair with too few complete rows
    rows: float  # about so many
    share_missing: float

    @classmethod
    def of(cls, columns: Mapping[str, ColumnCovariance]) -> Self:
        names = tuple(sorted(columns))
        origins, units, counts_log4, rows = zip(*map(columns.__getitem__, names), strict=True)
        lower = np.zeros((len(names), len(names)))
        for at, row in enumerate(rows):
            if len(row.mean_products) != at:
                raise InputError(f'The covariances of column "{names[at]}" do not match its group. Fit again.')
            lower[at, : at + 1] = np.array([*row.mean_products, row.mean_square], float)
        means = np.array([row.mean for row in rows])
        covariance = np.nan_to_num(lower + np.tril(lower, -1).T - np.outer(means, means))
        count, share = 2 * 4 ** float(np.median(counts_log4)), float(np.mean([row.share_missing for row in rows]))
        return cls(names, np.c_[origins + means * units], np.c_[list(units)], covariance, count, share)


class Axes(NamedTuple):
    names: Names
    means: Floats  # as a column
    loadings: Floats  # (components, names)
    variances: Floats
    whole_variance: float

    @property
    def explained(self) -> Floats:
        return self.variances / (self.whole_variance or 1.0)


def principal_axes(matrix: Matrix, count: int) -> Axes:
    """LAPACK may give any sign, and any basis where eigenvalues are equal, as rounded covariances often make them.

    So take only the space that it spans, and in it the direction nearest to one column: the first of the nearest.
    For an eigenvalue by itself, that is the eigenvector whose largest loading is positive.
    """
    covariance = matrix.covariance * matrix.units * matrix.units.T
    ascending, vectors = np.linalg.eigh(covariance)
    values = ascending[::-1]
    loadings: list[Floats] = []
    for space in np.split(vectors.T[::-1], 1 + np.flatnonzero(-np.diff(values) > SAME_EIGENVALUE * values[0])):
        for _ in range(min(len(space), count - len(loadings))):
            lengths = np.linalg.norm(space, axis=0)
            nearest = np.argmax(lengths >= lengths.max() * (1 - SAME_LOADING))
            direction = space[:, nearest] / lengths[nearest]
            loadings.append(direction @ space)
            space = space - np.outer(direction, loadings[-1])
    return Axes(matrix.names, matrix.means, np.array(loadings), values[:count].clip(0), covariance.trace())


def precision_of(matrix: Matrix, is_rounded: bool) -> Floats:
    """The inverse covariance, with no eigenvalue below the noise, which a regression would magnify.

    Pairs from different rows, and rounding, each err by under 1/√n; p² such errors move an eigenvalue by √p times that.
    Even complete rows give no covariance that can be inverted once p nears n.
    """
    crowding = len(matrix.names) / matrix.rows
    floor = min(1.0, math.sqrt(crowding * (4 * matrix.share_missing + 0.3 * is_rounded)) + crowding**2 / 4)
    values, vectors = np.linalg.eigh(matrix.covariance)
    precision: Floats = vectors / values.clip(floor) @ vectors.T
    return precision


@dataclass(frozen=True, eq=False)
class Projected(Columns):
    """The rows of `x` on its first principal axes."""

    x: Columns
    covariances: Value  # of `ColumnCovariance`
    names: Names

    def axes(self, known: Known) -> Axes:
        def decompose() -> Axes:
            return principal_axes(Matrix.of(known.value(self.covariances)), len(self.names))

        return known.once((self, "axes"), decompose)

    def remaining(self, known: Known) -> Names:
        return self.names if known.value(self.covariances) else ()

    def sources(self, known: Known, names: Names) -> set[str]:
        return self.x.sources(known, tuple(known.value(self.covariances)))

    def evaluate(self, run: Run, names: Names) -> Floats:
        axes = self.axes(run.known)
        x = run.of(self.x, axes.names)
        if with_gaps := [axes.names[row] for row in np.flatnonzero(np.isnan(x).any(axis=1))]:
            raise gaps_refusal(listed("column", with_gaps))
        return axes.loadings[positions(names, self.names)] @ (x - axes.means)

    def formula(self, speller: Speller, name: str) -> Formula:
        axes = self.axes(speller.known)
        loadings = axes.loadings[self.names.index(name)]
        terms = [speller.of(self.x, each) * weight for each, weight in zip(axes.names, loadings.tolist(), strict=True)]
        return total(terms) - float(loadings @ axes.means[:, 0])

    def invert(self, run: Run, names: Names, values: Floats) -> Floats:
        raise cannot_be_undone(names)


@dataclass(frozen=True, eq=False)
class Regressed(OfEachColumn):
    """Each gap gets its mean given the row's other values, if the columns were jointly normal.

    With the precision matrix P, the gaps g of a centred row z solve P[g, g] · z[g] = -P[g, others] · z[others].
    """

    covariances: Value  # of `ColumnCovariance`
    bounds: Value  # a filled value keeps to its column's `clip`, or to infinity
    gaps: Gaps
    is_rounded: bool

    def sources(self, known: Known, names: Names) -> set[str]:
        return self.x.sources(known, known.names(self) if names else ())

    def evaluate(self, run: Run, names: Names) -> Floats:
        matrix, precision = self._model(run.known)
        x, bounds = run.of(self.x, matrix.names), run.of(self.bounds, matrix.names)
        is_gap, wanted = np.isnan(x), positions(names, matrix.names)
        run.tell("imputed", names, lambda: is_gap[wanted])
        guesses = _conditional_means(precision, np.where(is_gap, 0.0, (x - matrix.means) / matrix.units), is_gap)
        return np.where(is_gap, (guesses * matrix.units + matrix.means).clip(-bounds, bounds), x)[wanted]

    def formula(self, speller: Speller, name: str) -> Formula:
        matrix, _ = self._model(speller.known)
        at, bound = matrix.names.index(name), speller.of(self.bounds, name)
        solved = speller.known.once((self, speller.of(self.x, matrix.names[0])), lambda: self._solved(speller))
        guess = solved[at] * matrix.units.item(at) + matrix.means.item(at)
        guess = guess if bound == math.inf else formulas.clamped(guess, -bound, bound)
        return where(speller.of(self.gaps, name) > 0.0, guess, speller.of(self.x, name))

    def _model(self, known: Known) -> tuple[Matrix, Floats]:
        matrix = known.once((self, "matrix"), lambda: Matrix.of(known.value(self.covariances)))
        return matrix, known.once((self, "precision"), lambda: precision_of(matrix, self.is_rounded))

    def _solved(self, speller: Speller) -> list[Formula]:
        """Gaussian elimination, written out. A value that is there has the equation 1 · z = 0, so all rows share it."""
        matrix, precision = self._model(speller.known)
        size = len(matrix.names)
        if size > MOST_EXPORTED:
            raise InputError(
                f'impute = "regression" solves equations for each row, and ONNX and SQL can hold those of at most '
                f'{MOST_EXPORTED} columns, not {size}. Serve it with `transform`, or use impute = "median".'
            )
        weights = precision.round(12).tolist()  # PostgreSQL stops where a product underflows
        gaps = [named(speller.of(self.gaps, name)) for name in matrix.names]
        centred = [
            named(where(gap > 0.0, 0.0, (speller.of(self.x, name) - matrix.means.item(at)) / matrix.units.item(at)))
            for at, (name, gap) in enumerate(zip(matrix.names, gaps, strict=True))
        ]
        equations = []  # each from the diagonal on, and then its right side
        for at, (gap, own) in enumerate(zip(gaps, weights, strict=True)):
            left = [where(gap > 0.0, own[at], 1.0), *(gap * gaps[to] * own[to] for to in range(at + 1, size))]
            right = gap * total([value * -weight for value, weight in zip(centred, own, strict=True)])
            equations.append([named(each) for each in (*left, right)])
        for at, pivot in enumerate(equations):
            for ahead, later in enumerate(equations[at + 1 :], 1):
                factor = pivot[ahead] / pivot[0]
                later[:] = [named(own - factor * above) for own, above in zip(later, pivot[ahead:], strict=True)]
        solved: list[Formula] = []
        for diagonal, *others, right in reversed(equations):
            known_part = [weight * value * -1.0 for weight, value in zip(others, solved, strict=True)]
            solved.insert(0, named(total([right, *known_part]) / diagonal))
        return solved


def _conditional_means(precision: Floats, centred: Floats, is_gap: Bools) -> Floats:
    """`centred` is 0 in its gaps. Rows with equally many gaps are solved together."""
    right, means, gap_counts = -precision @ centred, np.zeros_like(centred), is_gap.sum(axis=0)
    for count in np.unique(gap_counts[gap_counts > 0]).tolist():
        alike = np.flatnonzero(gap_counts == count)
        for rows in np.array_split(alike, 1 + len(alike) * count**2 // SOLVED_AT_ONCE):
            gaps = np.nonzero(is_gap[:, rows].T)[1].reshape(len(rows), count)
            cells = gaps, rows[:, None]
            means[cells] = np.linalg.solve(precision[gaps[:, :, None], gaps[:, None]], right[cells][..., None])[..., 0]
    return means
