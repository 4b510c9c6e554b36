"""Means and scatter within each batch of a center's rows. Centering on them stands in for a site indicator."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from securefedyj_core.arrays import Floats


class Moments(NamedTuple):
    """Of some variables, in the rows that have them all. Stacked, each array has a leading axis of columns."""

    count: Any
    mean: Floats
    scatter: Floats  # the sums of products of deviations from the mean

    @classmethod
    def of_each(cls, x: Floats, columns: Floats) -> Iterator["Moments"]:
        """Of the variables `x`, which have no gaps, with each of the columns as one more."""
        terms, rows = x.shape
        is_there = ~np.isnan(columns)
        weights, counts = is_there.astype(float), is_there.sum(axis=1)
        divisors, origin = np.maximum(counts, 1)[:, None], x.sum(axis=1) / max(rows, 1)
        x, y = x - origin[:, None], np.where(is_there, columns, 0)
        x_means, y_means = weights @ x.T / divisors, y.sum(axis=1, keepdims=True) / divisors
        y = (y - y_means) * weights

        scatter = np.empty((len(columns), terms + 1, terms + 1))
        for term in range(terms):
            scatter[:, term, :terms] = weights @ (x * x[term]).T - divisors * x_means * x_means[:, term, None]
        scatter[:, terms, :terms] = scatter[:, :terms, terms] = y @ x.T
        scatter[:, terms, terms] = np.einsum("ij,ij->i", y, y)
        return map(cls, counts.tolist(), np.hstack([x_means + origin, y_means]), scatter)

    def merge(self, other: "Moments") -> "Moments":
        if not (self.count and other.count):
            return self if self.count else other
        count, gap = self.count + other.count, other.mean - self.mean
        between = gap[:, None] * gap * (self.count * other.count / count)
        return Moments(count, self.mean + gap * (other.count / count), self.scatter + other.scatter + between)

    def residuals(self, slopes: Floats, origin: Floats) -> tuple[Floats, Floats]:
        """When stacked: the mean and the scatter of the last variable, less the others' effect away from `origin`."""
        weights = np.hstack([-slopes, np.ones((len(slopes), 1))])
        mean = self.mean[:, -1] - ((self.mean[:, :-1] - origin) * slopes).sum(axis=1)
        return mean, np.einsum("ci,cij,cj->c", weights, self.scatter, weights).clip(min=0)


@dataclass(frozen=True, repr=False)
class ByBatch:
    """One column at one center. Like the rows and the labels that it stands for, it never leaves the center."""

    rows: Mapping[str, int]  # by label
    parts: Mapping[str, Sequence[Any]]  # by label: its `Moments`, and any further summaries

    def merge(self, other: "ByBatch") -> "ByBatch":
        rows, parts = dict(self.rows), dict(self.parts)
        for label, theirs in other.parts.items():
            rows[label] = rows.get(label, 0) + other.rows[label]
            parts[label] = [a.merge(b) for a, b in zip(parts[label], theirs, strict=True)] if label in parts else theirs
        return ByBatch(rows, parts)


def stacked(summaries: Sequence[ByBatch], variables: int) -> dict[str, Moments]:
    """By label. A column that lacks a batch, as a fold may, has a count of 0 there."""
    nothing = [Moments(0, np.zeros(variables), np.zeros((variables, variables)))]
    labels = sorted(set().union(*(summary.parts for summary in summaries)))
    return {
        label: Moments(*map(np.array, zip(*(each.parts.get(label, nothing)[0] for each in summaries), strict=True)))
        for label in labels
    }
