"""Drops the columns of a group in which too few rows reach a value. It discloses one bit for each column."""

from typing import Annotated

from pydantic import Field, StrictFloat

from securefedyj_core.expressions.columns import Columns
from securefedyj_core.expressions.operations import only
from securefedyj_core.records import Record
from securefedyj_core.statistics.prevalence import Enough, Prevalence
from securefedyj_core.steps.ask import FEATURE_GUARDS, Ask
from securefedyj_core.steps.step import LEAST_SHARE, Off, Step


class KeepKeys(Record):
    at_least: StrictFloat
    share: Annotated[StrictFloat, Field(ge=LEAST_SHARE, le=1)]


class Keep(Step):
    IS_JOINT = IS_FOR_GROUPS = True

    keep: KeepKeys | Off = Field(
        default=False,
        description="a value and the share of all rows, above 0 and up to 1, that must reach it, "
        "such as { at_least = 1, share = 0.5 }",
    )

    def define(self, x: Columns, ask: Ask) -> Columns:
        assert self.keep
        enough = Enough(self.keep.at_least, self.keep.share)
        ask.tell(f"kept if {100 * enough.share:g}% of the rows have at least {enough.at_least:g}")
        return only(x, ask.pooled(Prevalence("keep", {}, ask.terms, FEATURE_GUARDS), x, enough))
