"""Where a center lies beside all centers together: each column's distance, and its rows on the components."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from securefedyj.infra.report.measurements import Measurements, projections
from securefedyj.infra.report.plots import HEIGHT, WIDTH, dots
from securefedyj.infra.report.shapes import position
from securefedyj_core.arrays import Floats
from securefedyj_core.expressions.matrices import Axes
from securefedyj_core.recipe.fitted import FittedRecipe
from securefedyj_core.steps.bins import Bins
from securefedyj_core.steps.scale import Scale

# A column is shifted if its mean lies this many pooled standard deviations off, and this many standard errors.
SHIFTED, STANDARD_ERRORS = 0.3, 3
LEAST_SHIFTED, SHARE_SHIFTED = 5, 0.25  # so many are more than a few measures in which the patients differ
MOST_LISTED = 8
MOST_DOTS = 1500
MOST_BARS = 40
MOST_LOADINGS = 5
ELLIPSE = math.sqrt(-2 * math.log(0.05))  # in standard deviations: it holds 95% of two normal columns' rows


class Spread(NamedTuple):
    """Some columns at this center, in pooled standard deviations. Over all centers, each has mean 0 and std 1."""

    title: str
    means: Floats
    stds: Floats
    counts: Floats

    @property
    def typical(self) -> float:
        return float(np.sqrt(np.mean(self.means**2)))

    @property
    def shifted(self) -> int:
        return int(np.sum(np.abs(self.means) > np.maximum(SHIFTED, STANDARD_ERRORS / np.sqrt(self.counts))))


class Distances(NamedTuple):
    """Of the columns that are harmonised, before and after; or of all others."""

    names: list[str]
    spreads: list[Spread]

    @property
    def suggests_harmonize(self) -> bool:
        least = max(LEAST_SHIFTED, SHARE_SHIFTED * len(self.names))
        return len(self.spreads) == 1 and self.spreads[0].shifted >= least

    @property
    def farthest(self) -> list[int]:
        return list(np.argsort(-np.abs(self.spreads[0].means), kind="stable")[:MOST_LISTED].tolist())

    @property
    def reach(self) -> int:
        return max(1, *(math.ceil(np.abs(spread.means).max()) for spread in self.spreads))

    def dots(self, spread: Spread) -> str:
        """One for each column: its mean from left to right, and its std from 1/4 at the bottom to 4 at the top."""
        heights = position(np.log2(spread.stds.clip(1 / 4, 4)), -2, 2)
        step = math.ceil(len(self.names) / MOST_DOTS)
        shown = [*range(0, len(self.names), step), *self.farthest]
        return dots(position(spread.means, -self.reach, self.reach)[shown], heights[shown])


def distances(fitted: FittedRecipe, measured: Measurements) -> Iterator[Distances]:
    """Only a column whose pooled mean and std were published has one."""
    for names, both in measured.harmonised.items():
        titles = "Before harmonising", "After harmonising"
        spreads = [Spread(title, *each.mean_and_std, each.count) for title, each in zip(titles, both, strict=True)]
        yield from _of_those_known(list(names), spreads)

    harmonised = set().union(*measured.harmonised)
    pooled = np.full((2, len(measured.numbers)), np.nan)
    for index, name in enumerate(measured.numbers):
        column = fitted.columns[name]
        has_a_scale = column.is_fitted and name not in harmonised and not column.settings.step(Bins).is_on
        if has_a_scale and column.standard and column.standard.std:
            of_outputs = {"standard": (0, 1), "none": (column.standard.mean, column.standard.std)}
            pooled[:, index] = of_outputs.get(column.settings.step(Scale).scale, np.nan)
    means, stds = measured.shapes.after.mean_and_std
    title = "Not harmonised" if harmonised else "Each column"
    with np.errstate(all="ignore"):
        spread = Spread(title, (means - pooled[0]) / pooled[1], stds / pooled[1], measured.shapes.after.count)
    yield from _of_those_known(list(measured.numbers), [spread])


def _of_those_known(names: list[str], spreads: list[Spread]) -> Iterator[Distances]:
    known = np.flatnonzero(np.all([np.isfinite(each.means + each.stds) for each in spreads], axis=0))
    if len(known):
        narrowed = [Spread(title, *(figures[known] for figures in rest)) for title, *rest in spreads]
        yield Distances([names[index] for index in known], narrowed)


class Components(NamedTuple):
    names: tuple[str, ...]
    axes: Axes
    scores: Floats  # a sample of the rows, on the first two

    @property
    def ellipse(self) -> Floats:
        """Its two radii, in the box."""
        return np.asarray(self._radii / self.reach * [WIDTH / 2, HEIGHT / 2])

    @property
    def reach(self) -> Floats:
        return np.asarray(1.05 * np.maximum(np.abs(self.scores).max(axis=1, initial=1e-300), self._radii))

    @property
    def dots(self) -> str:
        return dots(*(0.5 + self.scores / self.reach[:, None] / 2))

    @property
    def bars(self) -> str:
        shares = self.axes.explained[:MOST_BARS]
        step, heights = WIDTH / max(len(shares), 8), HEIGHT * shares / (shares[0] or 1)
        return "".join(
            f"M{at * step:.1f} {HEIGHT}v-{height:.1f}h{step - 1:.1f}V{HEIGHT}z" for at, height in enumerate(heights)
        )

    def largest_loadings(self, component: int) -> list[tuple[str, float]]:
        loadings = self.axes.loadings[component]
        largest = np.argsort(-np.abs(loadings), kind="stable")[:MOST_LOADINGS]
        return [(self.axes.names[column], loadings[column]) for column in largest]

    @property
    def _radii(self) -> Floats:
        return ELLIPSE * np.sqrt(self.axes.variances[:2])


def components(fitted: FittedRecipe, measured: Measurements) -> Iterator[Components]:
    for projection, sample in zip(projections(fitted), measured.scores, strict=True):
        scores = sample.layers[0][:, np.argsort(sample.keys)[:MOST_DOTS]]
        yield Components(projection.names, projection.axes(fitted.known), scores[:, np.isfinite(scores).all(axis=0)])
