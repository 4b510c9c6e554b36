"""Brings each number to a common scale. It discloses the mean and std, or the quantiles that set the scale."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Literal

from pydantic import Field

from securefedyj_core.arrays import nearest_float
from securefedyj_core.errors import InputError
from securefedyj_core.expressions.columns import Columns, derive
from securefedyj_core.expressions.operations import Power
from securefedyj_core.steps.ask import QUARTILES, Ask
from securefedyj_core.steps.settings import ColumnSettings
from securefedyj_core.steps.step import Step
from securefedyj_core.steps.transform import Transform
from securefedyj_core.steps.winsorize import Winsorize
from securefedyj_core.summaries.power.parameters import ColumnParameters, Status, exact_psi
from securefedyj_core.summaries.power.transform import FLOORS, Transformation

LACKS_ENDS = 'scale = "range" takes its ends from `winsorize` or `valid`. Give one of them, with two ends.'


class Scale(Step):
    scale: Literal["standard", "robust", "range", "none"] = Field(
        default="standard", description='"standard", "robust", "range" or "none"'
    )

    def define(self, x: Columns, ask: Ask) -> Columns:
        ask.tell("not scaled" if self.scale == "none" else f"{self.scale} scaling")
        if self.scale == "none":
            return x
        x = x if isinstance(x, Power) else ask.with_fixed_power(x)
        if self.scale == "standard":
            return Power(x.x, x.transformation, ask.moments(x))
        if self.scale == "robust":
            low, origin, high = (ask.quantile(x.x, share) for share in QUARTILES)
        else:
            low, high = ask.ends(x.x)
            origin = low
        return Power(x.x, x.transformation, derive(partial(_scaled, x.transformation), x.parameters, origin, low, high))

    def problems(self, column: ColumnSettings) -> Iterator[str]:
        if self.scale != "range" or column.step(Winsorize).is_on:
            return
        transform = column.step(Transform)
        if not column.valid or math.inf in map(abs, column.valid):
            yield LACKS_ENDS
        elif column.valid[0] <= transform.floor:
            yield f'scale = "range" with "{transform.transform}" needs `valid` to start above {transform.floor}.'


def _scaled(transformation: Transformation, power: ColumnParameters, *values: float) -> ColumnParameters:
    """The first of three values goes to 0, and the others land 1 apart. If they are equal, the scale stays as it is."""
    if min(values) <= (floor := FLOORS.get(transformation, -math.inf)):
        raise InputError(f"has a quantile at or under {floor}, where its transform ends. Set `valid`.")
    origin, low, high = map(math.log1p, values) if transformation == "log1p" else values
    lam, method = power.lambda_, power.method
    try:
        spread = nearest_float(exact_psi(lam, high, method) - exact_psi(lam, low, method))
        level = nearest_float(exact_psi(lam, origin, method))
    except OverflowError:
        raise InputError("has a range too wide for its λ. Narrow `valid`, or winsorize.") from None
    return ColumnParameters(Status.OPTIMUM, lam, level, spread or 1.0, origin, 0.0, method)
