"""Keeps the columns of a group that have the largest pooled variance. It discloses which, and one cutoff."""

from typing import Annotated

from pydantic import Field, StrictInt

from securefedyj_core.bounds import MAX_COLUMNS
from securefedyj_core.expressions.columns import Columns, derive
from securefedyj_core.expressions.operations import only
from securefedyj_core.statistics.ranking import Contest, LargestVariances
from securefedyj_core.steps.ask import FEATURE_GUARDS, Ask
from securefedyj_core.steps.step import Off, Step


class Top(Step):
    IS_JOINT = IS_FOR_GROUPS = True

    top: Annotated[StrictInt, Field(ge=1, le=MAX_COLUMNS)] | Off = Field(
        default=False, description=f"how many columns of the largest variance to keep, from 1 to {MAX_COLUMNS:,}"
    )

    def define(self, x: Columns, ask: Ask) -> Columns:
        contest = Contest(next(iter(ask.columns.values())).group or "", self.top)
        ranks = ask.pooled(LargestVariances("top", {}, ask.terms, FEATURE_GUARDS), x, contest)
        ask.tell(f"kept if among the {self.top:,} of the largest variance")
        return only(x, derive(lambda rank: rank.is_kept, ranks))
