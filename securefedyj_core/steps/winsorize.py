"""Clamps each number to two pooled quantiles. It discloses those."""

from collections.abc import Iterator

from pydantic import Field

from securefedyj_core.expressions.columns import Columns
from securefedyj_core.expressions.operations import Clamp
from securefedyj_core.steps.ask import Ask
from securefedyj_core.steps.settings import ColumnSettings
from securefedyj_core.steps.step import Off, Step, Tail


class Winsorize(Step):
    winsorize: tuple[Tail, Tail] | Off = Field(
        default=False, description="two pooled quantiles to clamp to, such as [0.02, 0.98], with 0 < q1 < q2 < 1"
    )

    def define(self, x: Columns, ask: Ask) -> Columns:
        assert self.winsorize
        low, high = (ask.quantile(x, share) for share in self.winsorize)
        ask.tell("clamped from {:g} to {:g}", low, high)
        return Clamp(x, low, high, counted_as="clamped")

    def problems(self, column: ColumnSettings) -> Iterator[str]:
        if self.winsorize and not self.winsorize[0] < self.winsorize[1]:
            yield "`winsorize` must be [q1, q2], with 0 < q1 < q2 < 1."
