"""All that a recipe asks of one column, worked out from its opened histogram: each statistic's private form."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from securefedyj_core.bounds import Method
from securefedyj_core.expressions.columns import Known, Run
from securefedyj_core.privacy.distribution import Distribution, NoisyCounts
from securefedyj_core.privacy.grids import Knots, LevelCells, log1p
from securefedyj_core.privacy.likelihood import Points, best_lambda, standardised
from securefedyj_core.recipe.plan import Plan
from securefedyj_core.statistics.counts import Commonest, Missingness
from securefedyj_core.statistics.percentages import LevelPercents, MissingPercent
from securefedyj_core.statistics.power import Power
from securefedyj_core.statistics.quantiles import RoundedQuantiles
from securefedyj_core.statistics.standard import Standard
from securefedyj_core.statistics.statistic import POWER
from securefedyj_core.steps.ask import IS_FILLED, Asked
from securefedyj_core.steps.describe import MAY_BE_DESCRIBED
from securefedyj_core.steps.scale import Scale
from securefedyj_core.steps.settings import ColumnSettings
from securefedyj_core.steps.transform import Transform
from securefedyj_core.steps.winsorize import Winsorize
from securefedyj_core.summaries.power.parameters import ColumnParameters, Status

DOUBT = 10.0  # times the noise's share of the rows. Tuned with benchmarks/privacy
RARE_DEVIATIONS = 2  # a level whose count is under so many shows as rare
LEAST_SIGNAL = 30  # rows per deviation of the noise. With fewer, the output's RMS error is typically above 0.25


def findings_of(plan: Plan, name: str, grid: Knots | LevelCells, noisy: NoisyCounts, is_fold: bool) -> dict[str, Any]:
    """By the statistics' names. No column comes out as empty, constant or withheld."""
    present = noisy.within(noisy.with_tails()) if isinstance(grid, Knots) else math.fsum(noisy.counts)
    missing = max(noisy.missing, 0.0)
    missing_share = missing / (missing + present) if present > 0 else 1.0
    distribution = Distribution.of(grid, noisy) if isinstance(grid, Knots) else None
    settings = plan.column_settings[name]

    found: dict[str, Any] = {}
    for asked in (each for each in plan.definition.asked if name in each.options):
        statistic, option = asked.statistic, asked.options[name]
        if (is_fold and not asked.in_every_fold) or False in map(found.get, statistic.unless_failed):
            continue
        if MAY_BE_DESCRIBED in statistic.unless_failed:
            found[MAY_BE_DESCRIBED] = True
        match statistic:
            case Missingness():
                found[statistic.name] = missing_share <= option
            case MissingPercent():
                found[statistic.name] = round(100 * missing_share)
            case LevelPercents():
                found[statistic.name] = _level_percents(noisy, plan.terms.least_tail)
            case Commonest():
                found[statistic.name] = noisy.counts.index(max(noisy.counts))
            case RoundedQuantiles() if distribution:
                found[statistic.name] = _quantiles(settings, distribution, option.shares)
            case Power() if distribution:
                points = _points(distribution, plan, name, asked, found)
                found[statistic.name] = _power(settings, points, noisy.deviation / max(present, 1))
            case Standard() if distribution:
                power = found[POWER]
                found[statistic.name] = standardised(
                    _points(distribution, plan, name, asked, found), power.lambda_, power.method
                )
    if found.get(IS_FILLED) is False:
        return found
    return found | {"is_swamped": present < LEAST_SIGNAL * noisy.deviation}


def _points(distribution: Distribution, plan: Plan, name: str, asked: Asked, found: dict[str, Any]) -> Points:
    """The values that the statistic is of, with their shares. Only clamps come before it, and those are exact."""
    values, shares = zip(*distribution.points, strict=True)
    low, high = plan.column_settings[name].valid or (-math.inf, math.inf)
    run = Run(Known({name: found}))
    run.keep(plan.definition.observed, (name,), np.array([values]).clip(low, high))
    clamped = run.of(asked.of, (name,))[0].tolist()
    return list(zip(map(log1p, clamped) if asked.options[name] == "log1p" else clamped, shares, strict=True))


def _power(settings: ColumnSettings, points: Points, noise: float) -> ColumnParameters:
    """`noise` is the deviation as a share of the rows."""
    transform = settings.step(Transform)
    method: Method = "box-cox" if transform.transform == "box-cox" else "yeo-johnson"
    is_scaled_by_valid = settings.step(Scale).scale == "range" and not settings.step(Winsorize).is_on
    ends = settings.valid or () if is_scaled_by_valid else ()
    lam = best_lambda(points, method, DOUBT * noise, ends) if transform.has_lambda else 1.0
    return ColumnParameters(Status.OPTIMUM, lam, method=method)


def _quantiles(settings: ColumnSettings, distribution: Distribution, shares: Iterable[float]) -> dict[float, float]:
    low, high = settings.valid or (-math.inf, math.inf)
    rounded = {share: float(f"{distribution.quantile(share):.{settings.digits - 1}e}") for share in shares}
    return {share: min(max(value, low), high) + 0.0 for share, value in rounded.items()}  # + 0.0 makes -0.0 plain


def _level_percents(noisy: NoisyCounts, least_tail: int) -> tuple[int | None, ...]:
    least = max(least_tail, RARE_DEVIATIONS * noisy.deviation)
    total = math.fsum(max(count, 0.0) for count in noisy.counts)
    return tuple(None if count < least else round(100 * count / total) for count in noisy.counts)
