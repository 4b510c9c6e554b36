"""Bounds each scaled number on both sides. It discloses nothing."""

from typing import Annotated

from pydantic import Field, StrictFloat

from securefedyj_core.expressions.columns import Columns
from securefedyj_core.expressions.operations import Clamp
from securefedyj_core.steps.ask import Ask
from securefedyj_core.steps.step import Off, Step


class Clip(Step):
    clip: Annotated[StrictFloat, Field(gt=0)] | Off = Field(
        default=False, description="a positive number that bounds the scaled value"
    )

    def define(self, x: Columns, ask: Ask) -> Columns:
        ask.tell(f"clipped to ±{self.clip:g}")
        return Clamp(x, -self.clip, self.clip, counted_as="clipped")
