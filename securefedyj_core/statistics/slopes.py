"""expYJ's one question: does the optimum lie above this λ? The answer is the sign of D, as in `sums`.

`RoundedSlopes` and `Slopes` take D from the data. Once the bracket of an exact fit is narrow, `InterpolatedSlopes`
takes it from shares of D at the bracket's nodes (`interpolation`).
None opens anything but the answers on the search's path.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from securefedyj_core.arrays import Bools, Ints, WideInts, in_fixed_point, powers_of_two
from securefedyj_core.bounds import MAX_LAMBDA, PHI_FRACTION, SPREAD_BITS, VOTE_BITS, Bounds, Scales
from securefedyj_core.exchange import Rounds, together
from securefedyj_core.mpc.arithmetic import Share, StoredShare
from securefedyj_core.mpc.holder import BitShare, ShareHolder
from securefedyj_core.mpc.residues import primes_for
from securefedyj_core.search import Asking, Brackets, RoundedBrackets
from securefedyj_core.statistics.batches import LARGEST_BATCH, Shelves, batches_by_width, signs_in_batches
from securefedyj_core.statistics.searches import Tree
from securefedyj_core.statistics.statistic import Question
from securefedyj_core.summaries.power.interpolation import (
    NODES,
    SUM_BITS,
    WEIGHT_BITS,
    nodes_of,
    scales_of,
    weights_at,
)
from securefedyj_core.summaries.power.parameters import ColumnParameters, Status
from securefedyj_core.summaries.power.sums import LocalColumns, Sums

EXTRA_BITS = SUM_BITS + 1  # of an interpolated D. A rounded sign takes one spare bit
NOISE_BITS = 2 * SPREAD_BITS - 8  # Σφ is rounded, and D holds it times a variance. Below that, D's bits are noise


class SharedColumns:
    """What a center keeps between iterations: its own columns, and shares of the pooled ones."""

    def __init__(self, own: LocalColumns, bounds: Bounds, box_cox: Bools) -> None:
        self.own, self.bounds, self.box_cox = own, bounds, box_cox
        self.has_totals = False
        self.at_nodes: list[StoredShare] = []  # D, for each batch of `Polynomials`

    def pool_totals(self, holder: ShareHolder, columns: Ints, widest: Scales) -> Rounds[None]:
        """n and Σφ do not depend on λ, so they are shared once, wide enough for any λ."""
        if self.has_totals or not len(columns):
            return
        self.has_totals, self._pooled_columns = True, columns
        primes = primes_for(int(widest.slope_bits.max()) + EXTRA_BITS)
        totals = self.own.counts[columns], self.own.phis[columns] >> (PHI_FRACTION - widest.phi_fraction)
        self._n, self._phi = yield from together([holder.pool_for_later(each.tolist(), primes) for each in totals])

    def minus_slopes(
        self, holder: ShareHolder, columns: Ints, own_sums: Sums, primes: int, tilts: WideInts | None = None
    ) -> Rounds[Share | None]:
        """Two rounds: shares of -D, of degree 2t. Many of these wait side by side, so each holds little.

        A tilt is added to every φ, which takes it off the slope of -log L / n.
        """
        pooling = holder.pool(np.concatenate(own_sums).tolist(), primes)
        del own_sums
        sums = yield from pooling
        if not holder.computes:
            return None
        places = np.searchsorted(self._pooled_columns, columns)
        resharing = holder.reshare(_centred(self._n.take(places, primes), sums))
        del sums
        covariance, variance = (yield from resharing).split(2)
        n, phi = self._n.take(places, primes), self._phi.take(places, primes)
        if tilts is not None and tilts.any():
            phi = phi.less(n, Share.public((-tilts).tolist(), primes))
        return phi.cross(variance, n, covariance)


def _centred(n: Share, sums: Share) -> Share:
    """n·Σyy' - Σy·Σy', then n·Σy² - (Σy)²."""
    y, dy, y_y, y_dy = sums.split(4)
    return Share.join(n.cross(y_dy, y, dy), n.cross(y_y, y, y))


@dataclass(frozen=True)
class RoundedSlopes(Question[SharedColumns, ColumnParameters]):
    """Answers whatever each of the brackets is `Asking`. In the first iteration, the totals ride along."""

    tree: Tree[RoundedBrackets]
    columns: Ints  # of each question

    def on_shares(self, holder: ShareHolder, local: SharedColumns) -> Rounds[BitShare | None]:
        brackets, box_cox = self.tree.states, local.box_cox[self.columns]
        lambdas, sizes = brackets.asked_at, (brackets.count_log4, brackets.spread_log2)
        scales = local.bounds.scales(lambdas, box_cox).knowing(*sizes)
        widths, tilts = scales.slope_bits + 1, in_fixed_point(brackets.tilts, scales.phi_fraction)

        def own_sums(batch: Ints) -> Sums:
            """Where the question is for the limit, only votes count, and one objection outweighs all assents."""
            sums = np.array(local.own.sums_at(self.columns[batch], lambdas[batch], scales.take(batch)))
            votes = np.flatnonzero(brackets.asking[batch] == Asking.LIMIT)
            objects = ~local.own.admits(self.columns[batch][votes], lambdas[batch][votes])
            sums[:, votes] = 0
            assents = powers_of_two(scales.vote_bits[batch][votes] - VOTE_BITS)
            sums[-1, votes] = np.where(objects, -assents << VOTE_BITS, assents)
            return Sums(*sums)

        def signs_of(batch: Ints) -> Rounds[BitShare | None]:
            bits = int(widths[batch].max())
            minus_d = yield from local.minus_slopes(
                holder, self.columns[batch], own_sums(batch), primes_for(bits), tilts[batch]
            )
            if minus_d is None:
                return None
            signing = holder.is_positive(
                minus_d, np.full(len(batch), bits), np.zeros(len(batch), bool), bits - NOISE_BITS
            )
            del minus_d
            return (yield from signing)

        roots = np.flatnonzero(self.tree.nodes == 0)
        widest = local.bounds.scales(np.full(len(lambdas), MAX_LAMBDA), box_cox).knowing(*sizes).take(roots)
        pooling = local.pool_totals(holder, self.columns[roots], widest)
        _, signs = yield from together([pooling, signs_in_batches(holder, batches_by_width(widths), signs_of)])
        return signs

    def replayed(self, published: Sequence[ColumnParameters]) -> Bools:
        lambdas = np.array([column.lambda_ for column in published])
        is_limit = np.array([column.status is Status.LIMIT for column in published])
        return self.tree.states.answers_given(lambdas[self.columns], is_limit[self.columns])


@dataclass(frozen=True)
class _AboutSlopes(Question[SharedColumns, ColumnParameters]):
    tree: Tree[Any]  # of brackets
    columns: Ints  # of each question

    def replayed(self, published: Sequence[ColumnParameters]) -> Bools:
        lambdas = np.array([column.lambda_ for column in published])
        brackets: Brackets = self.tree.states
        return brackets.answers_for(lambdas[self.columns])


@dataclass(frozen=True)
class Slopes(_AboutSlopes):
    def on_shares(self, holder: ShareHolder, local: SharedColumns) -> Rounds[BitShare | None]:
        lambdas = self.tree.states.asked_at
        scales = local.bounds.scales(lambdas, local.box_cox[self.columns])
        widths = scales.slope_bits

        def signs_of(batch: Ints) -> Rounds[BitShare | None]:
            bits = int(widths[batch].max())
            columns = self.columns[batch]
            minus_d = yield from local.minus_slopes(
                holder, columns, local.own.sums_at(columns, lambdas[batch], scales.take(batch)), primes_for(bits)
            )
            if minus_d is None:
                return None
            toward_one = lambdas[batch] < 1  # where D = 0
            signing = holder.is_positive(minus_d, np.full(len(batch), bits), toward_one, bits)
            del minus_d
            return (yield from signing)

        return signs_in_batches(holder, batches_by_width(widths), signs_of)


class Polynomials(Shelves):
    """The public layout of the interpolation: each column's bracket, and the batch that its shares are kept in."""

    def __init__(self, columns: Ints, brackets: Brackets, bounds: Bounds, box_cox: Bools) -> None:
        self.columns, self.brackets = columns, brackets
        self.scales = scales_of(brackets, bounds, box_cox)
        super().__init__(self.scales.slope_bits + EXTRA_BITS)

    def pool(self, holder: ShareHolder, local: SharedColumns) -> Rounds[list[StoredShare]]:
        """For each batch, shares of -D at the nodes of one column after another."""
        nodes = nodes_of(self.brackets)

        def pool_part(part: Ints, bits: int) -> Rounds[StoredShare | None]:
            owners = np.repeat(part, len(NODES))
            columns, scales = self.columns[owners], self.scales.take(owners)
            minus_d = yield from local.minus_slopes(
                holder, columns, local.own.sums_at(columns, nodes[part].ravel(), scales), primes_for(bits)
            )
            return None if minus_d is None else minus_d.stored()

        def pool_batch(batch: Ints) -> Rounds[StoredShare]:
            bits = int(self.widths[batch].max())
            parts = yield from together([pool_part(part, bits) for part in _cut(batch, LARGEST_BATCH // len(NODES))])
            held = [part for part in parts if part is not None]
            return StoredShare.join(held) if held else StoredShare(np.zeros((0, 0), np.uint32))

        return together([pool_batch(batch) for batch in self.batches])


@dataclass(frozen=True)
class InterpolatedSlopes(_AboutSlopes):
    polynomials: Polynomials
    owners: Ints  # each question's index in `polynomials`

    def on_shares(self, holder: ShareHolder, local: SharedColumns) -> Rounds[BitShare | None]:
        polynomials = self.polynomials
        if not local.at_nodes:
            local.at_nodes = yield from polynomials.pool(holder, local)
        if not holder.computes:
            return None
        lambdas = self.tree.states.probe
        widths = polynomials.widths[self.owners]
        kept_in = polynomials.batch_of[self.owners]

        def signs_of(batch: Ints) -> Rounds[BitShare | None]:
            owners, bits = self.owners[batch], int(widths[batch].max())
            places = polynomials.place_of[owners, None] * len(NODES) + np.arange(len(NODES))
            at_nodes = local.at_nodes[kept_in[batch[0]]].take(places.T.ravel(), primes_for(bits))
            minus_d = _weighted_sums(at_nodes, weights_at(lambdas[batch], polynomials.brackets.take(owners)))
            span = bits - WEIGHT_BITS - NOISE_BITS
            return holder.is_positive(minus_d, np.full(len(batch), bits), lambdas[batch] < 1, span)

        return (yield from signs_in_batches(holder, polynomials.batches_of(self.owners, widths), signs_of))


def _weighted_sums(at_nodes: Share, weights: Ints) -> Share:
    """Σ weight · share over the nodes, which follow one another. The weights are cut in two, to stay exact."""
    ring, limb = at_nodes.ring, 2 ** (SUM_BITS // 2)
    residues = at_nodes.residues.reshape(ring.size, len(NODES), -1)
    upper, lower = np.divmod(weights.T, limb)
    upper_sums = np.einsum("pnc,nc->pc", residues, upper.astype(float, order="C"))
    lower_sums = np.einsum("pnc,nc->pc", residues, lower.astype(float, order="C"))
    return Share(ring.reduce(ring.reduce(upper_sums) * limb + lower_sums))


def _cut(indices: Ints, size: int) -> list[Ints]:
    return [indices[at : at + size] for at in range(0, len(indices), size)]
