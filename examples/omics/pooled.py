"""What kidney.toml asks for, as one would compute it if the hospitals could pool their rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

COMBAT_ITERATIONS = 50


def components(
    counts: pd.DataFrame, centers: pd.Series, is_training: pd.Series, keys: Mapping[str, Any]
) -> pd.DataFrame:
    """Of all rows, with every statistic from the training rows."""
    cpm = (1e6 * counts).div(counts.sum(axis=1), axis=0)
    x = np.log1p(cpm.loc[:, (cpm[is_training] >= keys["keep"]["at_least"]).mean() >= keys["keep"]["share"]])
    if keys["harmonize"]:
        x = combat(x, centers, is_training)
    x = x[x[is_training].var().nlargest(keys["top"]).index]
    pca = make_pipeline(StandardScaler(), PCA(keys["components"], svd_solver="full")).fit(x[is_training])
    return pd.DataFrame(pca.transform(x), x.index)


def combat(x: pd.DataFrame, centers: pd.Series, is_training: pd.Series) -> pd.DataFrame:
    """Parametric, with nothing protected (Johnson, Li and Rabinovic, 2007)."""
    training = x[is_training]
    within = training - training.groupby(centers).transform("mean")
    mean, std = training.mean(), np.sqrt((within**2).mean())
    z = (x - mean) / std
    for center, own in z[is_training].groupby(centers):
        n, location, variance = len(own), own.mean(), own.var()
        shape = 2 + variance.mean() ** 2 / variance.var()  # of the variances' inverse gamma prior
        delta = variance
        for _ in range(COMBAT_ITERATIONS):
            gamma = (n * location.var() * location + delta * location.mean()) / (n * location.var() + delta)
            delta = (((own - gamma) ** 2).sum() / 2 + variance.mean() * (shape - 1)) / (n / 2 + shape - 1)
        z[centers == center] = (z[centers == center] - gamma) / np.sqrt(delta)
    return z * std + mean
