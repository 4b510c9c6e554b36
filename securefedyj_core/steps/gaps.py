"""The two steps that look only at where values are missing, in a column of any kind."""

from typing import get_args

from pydantic import Field, StrictBool

from securefedyj_core.expressions.columns import Columns
from securefedyj_core.steps.ask import Ask, Feature
from securefedyj_core.steps.settings import ColumnKind
from securefedyj_core.steps.step import Off, Share, Step


class MostMissing(Step):
    """Drops a column that too many rows lack. It discloses whether they do."""

    KINDS = get_args(ColumnKind)

    most_missing: Share | Off = Field(
        default=False, description="a share from 0 to 1; the column is dropped if more of all rows lack it"
    )

    def define(self, x: Columns, ask: Ask) -> Columns:
        ask.require_filled(self.most_missing)
        return x


class Indicator(Step):
    """Adds a column that is 1 where the value was missing or invalid. It discloses nothing."""

    KINDS = get_args(ColumnKind)

    indicator: StrictBool = Field(default=False, description="true to add the column NAME_missing, or false")

    def define(self, x: Columns, ask: Ask) -> Columns:
        ask.tell("adds {}_missing", ask.names)
        for name in ask.columns:
            ask.add(name, [Feature(f"{name}_missing", ask.gaps, name)])
        return x
