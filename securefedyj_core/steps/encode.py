"""Turns a category into one column of 0 and 1 for each level, or leaves it as the levels' positions."""

from typing import Literal

from pydantic import Field

from securefedyj_core.expressions.columns import Columns
from securefedyj_core.expressions.operations import Equals
from securefedyj_core.steps.ask import Ask, Feature
from securefedyj_core.steps.step import Step


class Encode(Step):
    KINDS = ("category",)

    encode: Literal["one-hot", "ordinal"] = Field(default="one-hot", description='"one-hot" or "ordinal"')

    def define(self, x: Columns, ask: Ask) -> Columns:
        """A gap that was not filled gives zeros in one-hot columns, and otherwise stays missing."""
        ask.tell(f"{self.encode} encoding")
        if self.encode == "one-hot":
            for name, column in ask.columns.items():
                levels = enumerate(column.level_names)
                ask.replace(name, [Feature(f"{name}_{level}", Equals(x, position), name) for position, level in levels])
        return x
