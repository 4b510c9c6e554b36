"""What a trusted curator, who holds all the rows, gets from OpenDP at the same ε and δ."""

import math
from typing import Any

import pandas as pd
from scipy import stats

from benchmarks.privacy.tables import Bounds
from securefedyj import Parameters
from securefedyj_core.privacy.fit import PrivateFit, with_default_clip
from securefedyj_core.privacy.noise import multiplier, require_opendp
from securefedyj_core.recipe.document import RecipeDocument
from securefedyj_core.recipe.fitted import FittedRecipe
from securefedyj_core.recipe.pass_plan import PlacedRows
from securefedyj_core.recipe.plan import Plan
from securefedyj_core.statistics.statistic import Terms


def by_histograms(pooled: pd.DataFrame, recipe: dict[str, Any]) -> pd.DataFrame:
    """The same histograms, with one draw of OpenDP's noise. The difference is the price of trusting nobody."""
    plan = Plan(with_default_clip(RecipeDocument.model_validate(recipe)), tuple(pooled), Terms(threshold=0))
    fit, rows = PrivateFit(plan, parties=1), PlacedRows(pooled.to_numpy().T, None)
    while fit.searching:
        reading = fit.reading()
        counts = fit.own_counts(reading.by_statistic(reading.summarise(rows)))
        fit.hear(fit.noise.added_to(counts))
    return Parameters(FittedRecipe.of(plan, fit.findings)).transform(pooled)


def by_sums(
    pooled: pd.DataFrame, bounds: Bounds, lambdas: dict[str, float], epsilon: float, delta: float
) -> pd.DataFrame:
    """OpenDP's own bounded sums. It has no Yeo-Johnson, so it is given the exact λ and the number of rows for free."""
    dp = require_opendp()
    per_sum = multiplier(epsilon, delta) * math.sqrt(2 * len(bounds))

    def noisy_mean(values: pd.Series, low: float, high: float) -> float:
        space = dp.vector_domain(dp.atom_domain(T=float, nan=False)), dp.symmetric_distance()
        total = space >> dp.t.then_clamp((low, high)) >> dp.t.then_sum()
        return float((total >> dp.m.then_gaussian(per_sum * total.map(1)))(values.to_numpy(copy=True))) / len(values)

    outputs = {}
    for name, lam in lambdas.items():
        low, high = stats.yeojohnson([float(end) for end in bounds[name]], lam).tolist()
        radius = (high - low) / 2
        centred = pd.Series(stats.yeojohnson(pooled[name], lam) - (low + radius), pooled.index)
        deviations = centred - noisy_mean(centred, -radius, radius)
        variance = noisy_mean(deviations**2 - radius**2 / 2, -(radius**2) / 2, radius**2 / 2) + radius**2 / 2
        outputs[name] = deviations / math.sqrt(abs(variance))
    return pd.DataFrame(outputs)
