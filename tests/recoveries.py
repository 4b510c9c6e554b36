"""What a center that follows the protocol can work out from published parameters and its own rows.

Each function is one case of docs/security.md, and uses nothing of the product. Values are not negative.
"""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from scipy.special import boxcox1p, inv_boxcox1p


class Published(NamedTuple):
    lam: float
    mean: float
    std: float

    @classmethod
    def of(cls, parameters, column):
        """None where the column has no parameters."""
        row = parameters.to_frame().loc[column]
        return cls(row["lambda"], row["mean"], row["std"]) if row["std"] > 0 else None

    def z(self, x):
        return (boxcox1p(x, self.lam) - self.mean) / self.std

    def x(self, z):
        return inv_boxcox1p(self.mean + self.std * np.asarray(z), self.lam)

    def slope(self, x):
        """Each value's term in the likelihood's derivative."""
        log = np.log1p(x)
        psi_derivative = (log * np.exp(self.lam * log) - boxcox1p(x, self.lam)) / self.lam
        return self.z(x) * psi_derivative / self.std - log

    def equations(self, x):
        """Over all pooled values, each of these three adds up to 0."""
        return np.array([self.z(x), self.z(x) ** 2 - 1, self.slope(x)])


def _with_sums(count, total, squares):
    """Rows of `count` numbers, at most 3, with this sum and sum of squares. Three numbers lie on an arc."""
    middle = total / count
    radius = math.sqrt(max(0.0, squares - count * middle**2))
    if count == 1:
        return np.array([[middle]])
    if count == 2:
        return middle + radius * np.array([[-1, 1]]) / math.sqrt(2)
    angles = np.linspace(0, math.pi / 3, 20_000)[:, None] + np.array([2, 4, 0]) * math.pi / 3
    return middle + radius * math.sqrt(2 / 3) * np.cos(angles)


def _best_completion(sums, published, count):
    """The `count` values that come nearest to bringing the three sums to 0, and how far off they leave them."""
    with np.errstate(all="ignore"):  # a wrong count asks for values that the transform cannot give
        candidates = published.x(_with_sums(count, -sums[0], count - sums[1]))
        misses = np.abs(sums[:, None] + published.equations(candidates).sum(axis=2)).max(axis=0)
    misses = np.nan_to_num(misses, nan=np.inf)
    return np.sort(candidates[misses.argmin()]), misses.min()


def few_outside_values(own, published):
    """The 1 to 3 values that all other centers have. None if no such values explain the parameters."""
    sums = published.equations(own).sum(axis=1)
    for count in (1, 2, 3):
        values, miss = _best_completion(sums, published, count)
        if miss < 2e-4:
            return values
    return None


def outside_values_beside(common, own, published, most_copies=400):
    """Where the others hold `common` but for two values: how often they hold it, and the two."""
    sums = published.equations(own).sum(axis=1)
    per_copy = published.equations(np.float64(common))
    attempts = [_best_completion(sums + copies * per_copy, published, 2) for copies in range(most_copies)]
    copies = min(range(most_copies), key=lambda copies: attempts[copies][1])
    return copies, attempts[copies][0]


def share_of_ones(published, most_rows=2000):
    """Of a flag, as a fraction in lowest terms: the pooled count is a multiple of its denominator."""
    return Fraction(published.mean / boxcox1p(1.0, published.lam)).limit_denominator(most_rows)


def histogram_of_score(levels, published, most_per_level=300):
    """The pooled counts of five levels, in lowest terms. Two are tried, and the equations give the other three."""
    equations = published.equations(np.asarray(levels, float))
    tried = np.indices((most_per_level, most_per_level)).reshape(2, -1)[:, 1:]
    solved = np.linalg.solve(equations[:, 2:], -equations[:, :2] @ tried)
    misses = np.abs(solved - solved.round()).max(axis=0)
    best = misses.argmin()
    counts = np.concatenate([tried[:, best], solved[:, best].round()]).astype(int)
    return counts // np.gcd.reduce(counts)


def added_values(own, before, after, rows_before, added=1):
    """The one or two values by which two fits differ, to a few percent, given the size of the study.

    The fits have different λ. The center's own values, moved to the pooled mean and std, stand in for the pooled ones
    in carrying the first fit's moments over to the second λ.
    """
    own_z = before.z(own)
    stand_ins = after.z(before.x((own_z - own_z.mean()) / own_z.std()))
    total = -rows_before * stand_ins.mean()
    squares = rows_before + added - rows_before * (stand_ins**2).mean()
    return after.x(_with_sums(added, total, squares)[0])


HUGE = 1e15


def count_by_editing(fit, own_rows=60):
    """The others' number of values. `fit` takes this center's made-up values, and gives what is then published.

    Beside ±HUGE, the others' values are as good as zeros, and only dilute the variance.
    """
    magnitudes = HUGE * np.linspace(1, 2, own_rows // 2)
    published = fit(np.concatenate([magnitudes, -magnitudes]))
    squares = (boxcox1p(magnitudes, published.lam) ** 2 + boxcox1p(magnitudes, 2 - published.lam) ** 2).sum()
    return round(squares / (published.std**2 + published.mean**2)) - own_rows


def maximum_by_editing(fit, outside_count, guess, own_rows=50_000):
    """Ever better estimates of the others' largest value, one for each further fit.

    Many own values near it drive λ up, until that value outweighs the rest in the others' sum of powers.
    """
    while True:
        own = guess * np.linspace(0.999, 1, own_rows)
        published = fit(own)
        unit = (1 + guess) ** published.lam  # or the squares would overflow
        mean_power = (1 + published.lam * published.mean) / unit
        all_squares = (own_rows + outside_count) * (mean_power**2 + (published.lam * published.std / unit) ** 2)
        outside_squares = all_squares - (((1 + own) / (1 + guess)) ** (2 * published.lam)).sum()
        guess = (1 + guess) * outside_squares ** (1 / (2 * published.lam)) - 1
        yield guess


def maximum_at_limit(published):
    """At so large a λ, every value below the ceiling is as good as 0, and the column has two levels."""
    return inv_boxcox1p((published.std**2 + published.mean**2) / published.mean, published.lam)


def histogram_by_lattice(levels, own, published):
    """The pooled counts of any number of levels: the whole solution of the equations that is most like `own` counts."""
    equations = published.equations(np.asarray(levels, float)).T
    equations[:, 2] -= equations[:, :2] @ np.linalg.lstsq(equations[:, :2], equations[:, 2])[0]  # it is more precise
    unlike_own = np.eye(len(levels)) - 0.8 * np.outer(own, own) / (own @ own)
    basis = _reduced(np.hstack([unlike_own, equations * [3e6, 2e6, 4e7]]))
    solutions = np.linalg.solve(unlike_own, basis[:, : len(levels)].T).T.round().astype(int)
    return np.abs(solutions[np.linalg.norm(basis, axis=1).argmin()])


def _reduced(basis):
    """Lenstra, Lenstra and Lovász's reduction of the rows."""
    row = 1
    while row < len(basis):
        for earlier in reversed(range(row)):
            triangle = np.linalg.qr(basis.T, mode="r")
            basis[row] -= round(triangle[earlier, row] / triangle[earlier, earlier]) * basis[earlier]
        triangle = np.linalg.qr(basis.T, mode="r")
        if triangle[row, row] ** 2 + triangle[row - 1, row] ** 2 >= 0.99 * triangle[row - 1, row - 1] ** 2:
            row += 1
        else:
            basis[[row - 1, row]] = basis[[row, row - 1]]
            row = max(row - 1, 1)
    return basis


def count_and_sum(published, counts):
    """Of whole numbers with no transform: the count at which their sum and their sum of squares are whole."""
    sums = np.outer(counts, [published.mean, published.mean**2 + published.std**2])
    misses = np.abs(sums - sums.round()) @ [1, 1 / (2 * published.mean)]
    best = np.flatnonzero(misses <= 2 * misses.min() + 1e-12)[0]
    return int(counts[best]), round(sums[best, 0])


def value_between_ranges(whole, below, above, count):
    """With no transform: the one value that the fit of all `count` values has, and those of two ranges lack.

    The means and the mean squares each give it, once the count below is right.
    """
    counts_below = np.arange(1, count - 1)
    weights = np.array([np.full_like(counts_below, count), -counts_below, counts_below + 1 - count])
    value = np.array([fit.mean for fit in (whole, below, above)]) @ weights
    square = np.array([fit.mean**2 + fit.std**2 for fit in (whole, below, above)]) @ weights
    return value[np.abs(square - value**2).argmin()]


def value_in_fold(whole, without_fold, count):
    """With no transform: the one value that a fold has of a column."""
    return count * whole.mean - (count - 1) * without_fold.mean
