"""Columns at the corners of Box-Cox's range."""

import numpy as np

SKEWED = np.random.default_rng(0).gamma(2, size=12)
BOX_COX_COLUMNS = {
    "ordinary": SKEWED,
    "tiny": SKEWED * 1e-55,
    "huge": SKEWED * 1e55,
    "the whole range": np.array([1e-60, 1e-20, 1e-3, 1, 5, 1e10, 1e60]),
    "next to one": 1 + (SKEWED - 2) * 1e-13,
    "tiny and narrow": 1e-40 * (1 + SKEWED * 1e-12),
    "tiny, narrow and symmetric": 2.0**-150 * (1 + np.arange(9) * 2.0**-45),
    "neighbouring floats": np.array([1e-59, 1e-59, np.nextafter(1e-59, 1)]),
    "at the upper limit": 2020 - SKEWED,
    "at the lower limit": 0.001 + SKEWED * 1e-6,
    "temperatures": np.array([36.5, 36.8, 36.6, 37.0, 36.7, 39.4, 36.9, 38.2, 36.6, np.nan]),
    "constant": np.full(3, 3e-50),
}


def row(column):
    """As the reference cases list a column."""
    return {"status": column.status, "lambda": column.lambda_, "mean": column.mean, "std": column.std}
