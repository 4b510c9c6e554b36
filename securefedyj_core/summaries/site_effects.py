"""A batch's own location and scale in each column. They follow from its rows and the published fit, with no message."""

import numpy as np

from securefedyj_core.arrays import Floats

LEAST_COLUMNS = 3  # the priors take a variance over the columns
CONSTANT = 1e-24  # a smaller variance is rounding noise
TOLERANCE, MOST_ITERATIONS = 1e-12, 1000


def combat(counts: Floats, means: Floats, scatters: Floats, pooled: Floats) -> tuple[Floats, Floats]:
    """Parametric empirical Bayes (Johnson, Li and Rabinovic, 2007), with variances over n - 1, as in neuroCombat.

    The arguments describe the batch's residuals, and `pooled` is their variance in all batches. A column with under two
    values has no say in the priors, and still gets them. Where there can be no priors, the batch is only shifted.
    """
    locations, scales = np.where(counts > 0, means, 0.0), np.ones(len(counts))
    varies = pooled > 0
    n, std = counts[varies], np.sqrt(pooled[varies])
    mean, scatter, has_a_say = locations[varies] / std, scatters[varies] / pooled[varies], n > 1
    if np.count_nonzero(has_a_say) < LEAST_COLUMNS:
        return locations, scales

    delta = scatter / np.maximum(n - 1, 1)
    delta[delta < CONSTANT] = 1.0
    usual_gamma, spread_of_gamma = mean[has_a_say].mean(), mean[has_a_say].var(ddof=1)
    usual_delta, spread_of_delta = delta[has_a_say].mean(), delta[has_a_say].var(ddof=1)
    # The inverse gamma prior's shape less 1, times the spread. So a spread of 0 divides nothing.
    prior_weight = spread_of_delta + usual_delta**2
    for _ in range(MOST_ITERATIONS):
        gamma = usual_gamma + (mean - usual_gamma) * n * spread_of_gamma / (n * spread_of_gamma + delta)
        squares, earlier = scatter + n * (mean - gamma) ** 2, delta
        delta = (usual_delta * prior_weight + spread_of_delta * squares / 2) / (prior_weight + spread_of_delta * n / 2)
        if np.abs(delta / earlier - 1).max() < TOLERANCE:
            break
    locations[varies], scales[varies] = gamma * std, np.sqrt(delta)
    return locations, scales
