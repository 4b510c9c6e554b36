"""Makes each number more normal. Yeo-Johnson and Box-Cox disclose their λ, and "quantile" its knots."""

import math
from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from securefedyj_core.expressions.columns import Columns, Value, derive
from securefedyj_core.expressions.normal_scores import Curve, NormalScores
from securefedyj_core.expressions.operations import Power
from securefedyj_core.statistics.knots import KNOTS_COUNT_LOG4, Knots, RoundedKnots
from securefedyj_core.statistics.quantiles import Wanted
from securefedyj_core.steps.ask import FEATURE_GUARDS, QUARTILES, Ask
from securefedyj_core.steps.settings import ColumnSettings
from securefedyj_core.steps.step import Step
from securefedyj_core.summaries.power.transform import FLOORS, Transformation
from securefedyj_core.summaries.ranks import DecimalGrid

TITLES = {"yeo-johnson": "Yeo-Johnson", "box-cox": "Box-Cox", "log1p": "log(1 + x)"}


class Transform(Step):
    transform: Literal[Transformation, "quantile"] = Field(
        default="yeo-johnson", description='"yeo-johnson", "box-cox", "log1p", "quantile" or "none"'
    )

    @property
    def transformation(self) -> Transformation:
        """The one that a scaling joins."""
        return "none" if self.transform == "quantile" else self.transform

    @property
    def has_lambda(self) -> bool:
        return self.transform in ("yeo-johnson", "box-cox")

    @property
    def floor(self) -> float:
        """It takes only the values above."""
        return FLOORS.get(self.transformation, -math.inf)

    def define(self, x: Columns, ask: Ask) -> Columns:
        if self.transform == "quantile":
            knots = _knots(x, ask)
            ask.tell("quantile transform through {} knots", derive(len, knots))
            return NormalScores(x, derive(Curve.through, knots))
        if self.transform in TITLES:
            ask.tell(TITLES[self.transform])
        if self.has_lambda:
            return Power(x, self.transform, ask.power(x, self.transform))
        return ask.with_fixed_power(x, self.transform)

    def problems(self, column: ColumnSettings) -> Iterator[str]:
        if column.valid and column.valid[1] <= self.floor:
            yield f'"{self.transform}" needs values above {self.floor}, and `valid` allows none.'


def _knots(x: Columns, ask: Ask) -> Value:
    terms, largest = ask.terms, ask.terms.bounds.max_abs
    options = {name: Wanted(QUARTILES, DecimalGrid(own.digits), -largest, largest) for name, own in ask.columns.items()}
    knots = (Knots if terms.exact else RoundedKnots)("knots", {}, terms, FEATURE_GUARDS)
    return ask.pooled(
        knots, x, options=options, builds_on=[ask.count(KNOTS_COUNT_LOG4) if terms.exact else ask.count()]
    )
