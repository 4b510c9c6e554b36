"""A center's summaries do not depend on how its table is cut into runs of rows."""

from functools import reduce

import numpy as np
from numpy.testing import assert_allclose

from securefedyj_core.summaries.batches import ByBatch, Moments, stacked


def test_merged_runs_give_the_moments_of_each_batchs_complete_rows():
    random = np.random.default_rng(0)
    x, y, labels = random.normal(1e7, 1, (2, 60)), random.normal(size=(1, 60)), np.repeat(["p", "q"], [25, 35])
    y[0, :12] = y[0, 40] = np.nan

    def summary(rows):
        own = {label: rows[labels[rows] == label] for label in set(labels[rows])}
        parts = {label: list(Moments.of_each(x[:, at], y[:, at])) for label, at in own.items()}
        return ByBatch({label: len(at) for label, at in own.items()}, parts)

    merged = reduce(ByBatch.merge, map(summary, np.split(np.arange(60), 6)))
    assert merged.rows == {"p": 25, "q": 35}
    for label, found in stacked([merged], 3).items():
        values = np.vstack([x, y])[:, (labels == label) & ~np.isnan(y[0])]
        assert_allclose(found.mean[0], values.mean(axis=1))
        assert_allclose(found.scatter[0], np.cov(values, ddof=0) * found.count[0], atol=1e-6)
