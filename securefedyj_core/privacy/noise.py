"""The noise that each party adds to its counts before it shares them. The sampler is OpenDP's.

A row adds at most its histogram's weight to the counts, in Euclidean length. Over a fit, the squares of one
column's weights add up to at most FULL_WEIGHT². Under zero-concentrated privacy squared lengths add, so the fit
is one Gaussian mechanism of sensitivity FULL_WEIGHT · √columns · `rows_moved`, and one scale serves all its counts.
Every party works that scale out for itself, and results depend on it. So it comes from correctly rounded operations,
and not from OpenDP's accounting, which a release may change. The tests hold the two against each other.

Of m parties, t may withhold or reveal their noise, so the other m - t must be enough. A sum of discrete Gaussians
of scale s is not quite one: each count's Rényi divergence can be larger by τ < 10·m·exp(-π²s²) (Kairouz, Liu and
Steinke 2021, Proposition 14). FULL_WEIGHT keeps s above 1,000, where τ < 10^-4,000,000, and MARGIN covers that.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

from securefedyj_core.arrays import Ints
from securefedyj_core.errors import InputError
from securefedyj_core.privacy.grids import exp, log, log1p
from securefedyj_core.privacy.likelihood import minimiser
from securefedyj_core.recipe.document import PrivacyKeys

FULL_WEIGHT = 2**20
MARGIN = 1 + 1 / 2**20  # on the scale: for τ, and for the rounding of the few float operations here
MOST_RHO = 256.0  # keeps s above 1,000, so an ε above 400 or so buys nothing more
LOG_ORDERS = (-10.0, 30.0)  # log(α - 1) of the best Rényi order α lies between these, for any ε and δ of a recipe

# OpenDP's draws saturate at 2^63, which is 128 deviations of this scale. Larger noise is drawn in two parts.
MOST_DRAWN_SCALE = 2**56
COARSE_STEP = 2**32
FINE_SCALE = float(2**48)


def require_opendp() -> Any:
    try:
        import opendp.prelude as dp
    except ImportError:
        raise InputError(
            'a recipe with [privacy] needs OpenDP. Install the extra `privacy`: pip install ".[privacy]".'
        ) from None
    dp.enable_features("contrib")
    return dp


def discrete_gaussian(scale: float) -> Any:
    """On integers, OpenDP samples it exactly, from the operating system's randomness. It takes no seed."""
    dp = require_opendp()
    return dp.m.make_gaussian(dp.vector_domain(dp.atom_domain(T="i64")), dp.l2_distance(T="f64"), scale)


@cache
def multiplier(epsilon: float, delta: float) -> float:
    """The scale that a trusted curator needs for a sensitivity of 1."""

    def rho_at(log_order: float) -> float:
        """A zero-concentrated budget that gives (ε, δ), at any order (Canonne, Kamath and Steinke 2020)."""
        excess = exp(log_order)  # α - 1
        return (epsilon + log1p(1 / excess) + (log(delta) + log1p(excess)) / excess) / (1 + excess)

    rho = rho_at(minimiser(lambda log_order: -rho_at(log_order), *LOG_ORDERS))
    return MARGIN / math.sqrt(2 * min(rho, MOST_RHO))


def rows_moved(privacy: PrivacyKeys) -> float:
    """How far one patient, or one row, can move a histogram: in rows, and in Euclidean length.

    Removing a row that counts lets its patient's next row count: one cell loses a row, and another gains one.
    The ledger adds fits by patient to fits by row, so each must hold for a row too.
    """
    return max(privacy.most_rows or 1, math.sqrt(2)) if privacy.columns else 1


@dataclass(frozen=True)
class Noise:
    scale: float  # of each party's discrete Gaussian
    parties: int  # centers and helpers alike

    @classmethod
    def calibrated(cls, privacy: PrivacyKeys, columns: int, parties: int, threshold: int) -> Self:
        sensitivity = FULL_WEIGHT * math.sqrt(columns) * rows_moved(privacy)
        needed = multiplier(privacy.epsilon, privacy.delta) * sensitivity
        return cls(needed / math.sqrt(parties - threshold), parties)

    @property
    def pooled_scale(self) -> float:
        """The standard deviation of an opened count."""
        return self.scale * math.sqrt(self.parties)

    def added_to(self, counts: Ints) -> list[int]:
        """In Python's integers, which have no ends.

        The fine part is 2^16 coarse steps wide, so it fills the gaps between them: the two add up to one discrete
        Gaussian, but for a factor of 1 ± 3·exp(-2π²·2^31) on each probability. Their variances add.
        """
        zeros = [0] * len(counts)
        if self.scale <= MOST_DRAWN_SCALE:
            noise = discrete_gaussian(self.scale)(zeros)
        else:
            coarse, fine = discrete_gaussian(self.scale / COARSE_STEP)(zeros), discrete_gaussian(FINE_SCALE)(zeros)
            noise = [steps * COARSE_STEP + rest for steps, rest in zip(coarse, fine, strict=True)]
        return [count + drawn for count, drawn in zip(counts.tolist(), noise, strict=True)]
