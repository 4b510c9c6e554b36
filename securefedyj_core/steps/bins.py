"""Replaces each number by that of its bin, from 0. It discloses the pooled quantiles between the bins."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field, StrictInt

from securefedyj_core.arrays import Floats
from securefedyj_core.errors import InputError, listed
from securefedyj_core.expressions.columns import Columns, Increasing, Names, Run, Speller, Value, derive
from securefedyj_core.expressions.formulas import Formula, total, where
from securefedyj_core.steps.ask import Ask
from securefedyj_core.steps.step import Off, Step


class Bins(Step):
    OVERRIDES = (("transform", "none"), ("scale", "none"), ("clip", False))

    bins: Annotated[StrictInt, Field(ge=2, le=100)] | Off = Field(
        default=False, description="a number of bins from 2 to 100"
    )

    def define(self, x: Columns, ask: Ask) -> Columns:
        edges = derive(_edges, *(ask.quantile(x, bin / self.bins) for bin in range(1, self.bins)))
        ask.tell("cut into {} bins", derive(lambda own: len(own) + 1, edges))
        return Binned(x, edges)


def _edges(*quantiles: float) -> list[float]:
    """Ties leave fewer bins. A value that fills the first two starts bin 0, and is no edge."""
    edges = sorted(set(quantiles))
    return edges[1:] if quantiles.count(edges[0]) > 1 else edges


@dataclass(frozen=True, eq=False)
class Binned(Increasing):
    edges: Value  # a value at an edge is in the bin above

    def evaluate(self, run: Run, names: Names) -> Floats:
        x, edges = run.of(self.x, names), run.known.value(self.edges)
        bins = [np.searchsorted(edges[name], values, side="right") for name, values in zip(names, x, strict=True)]
        return np.where(np.isnan(x), np.nan, bins)

    def formula(self, speller: Speller, name: str) -> Formula:
        x = speller.of(self.x, name)
        return total([x * 0.0, *(where(x < edge, 0.0, 1.0) for edge in speller.of(self.edges, name))])

    def undo(self, run: Run, names: Names, values: Floats) -> Floats:
        raise InputError(f"The features cannot be turned back: `bins` keeps no value of the {listed('column', names)}.")
