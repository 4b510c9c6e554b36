"""Makes each number more normal. Yeo-Johnson and Box-Cox disclose their λ."""

import math
from collections.abc import Iterator

from pydantic import Field

from securefedyj_core.expressions.columns import Columns
from securefedyj_core.expressions.operations import Power
from securefedyj_core.steps.ask import Ask
from securefedyj_core.steps.settings import ColumnSettings
from securefedyj_core.steps.step import Step
from securefedyj_core.summaries.power.transform import FLOORS, Transformation

TITLES = {"yeo-johnson": "Yeo-Johnson", "box-cox": "Box-Cox", "log1p": "log(1 + x)"}


class Transform(Step):
    transform: Transformation = Field(default="yeo-johnson", description='"yeo-johnson", "box-cox", "log1p" or "none"')

    @property
    def has_lambda(self) -> bool:
        return self.transform in ("yeo-johnson", "box-cox")

    @property
    def floor(self) -> float:
        """It takes only the values above."""
        return FLOORS.get(self.transform, -math.inf)

    def define(self, x: Columns, ask: Ask) -> Columns:
        if self.transform in TITLES:
            ask.tell(TITLES[self.transform])
        if self.has_lambda:
            return Power(x, self.transform, ask.power(x, self.transform))
        return ask.with_fixed_power(x, self.transform)

    def problems(self, column: ColumnSettings) -> Iterator[str]:
        if column.valid and column.valid[1] <= self.floor:
            yield f'"{self.transform}" needs values above {self.floor}, and `valid` allows none.'
