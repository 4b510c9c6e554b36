"""Sites that differ, and ComBat and limma's shift as they are defined on pooled rows, with site indicators."""

import numpy as np
import pandas as pd

COLUMNS = ["a", "b", "c", "d", "e"]
AS_THEY_ARE = {"transform": "none", "scale": "none"}
SCALED = {"transform": "none"}


def sites(rows=(70, 50, 90), seed=0, names=("north", "east", "south", "west")):
    """Older patients go to the later sites, and each site has its own location and scale."""
    random, tables = np.random.default_rng(seed), {}
    for number, (name, count) in enumerate(zip(names, rows, strict=False)):
        age, sex = random.normal(40 + 8 * number, 10, count).round(1), random.choice(["f", "m"], count)
        noise = random.normal(size=(count, 5)) * random.uniform(0.6, 1.6, 5) + random.normal(size=5) + number
        values = 30 + noise + np.outer(age - 50, [0.1, -0.05, 0, 0.02, 0.2]) + np.outer(sex == "m", [1, 0, -1, 0.5, 0])
        others = {"code": [f"{name}-{row}" for row in range(count)], "age": age, "sex": sex}
        tables[name] = pd.DataFrame(others).join(pd.DataFrame(values.round(3), columns=COLUMNS))
    return tables


def recipe(harmonize=None, numbers=AS_THEY_ARE, **tables):
    harmonize = {"protect": ["age", "sex"]} if harmonize is None else harmonize
    columns = {"sex": {"kind": "flag", "levels": ["f", "m"]}, "age": SCALED} | tables.pop("columns", {})
    return {"groups": {"all": {"columns": COLUMNS, "harmonize": harmonize, **numbers}}, "columns": columns, **tables}


def covariates_of(rows):
    return np.c_[rows["age"], rows["sex"] == "m"].astype(float)


def regression(y, x, batch):
    """For each column: the batches' intercepts, the slopes, and the residuals."""
    indicators = pd.get_dummies(batch).to_numpy(float)
    design = np.c_[indicators, x]
    fits = np.array([np.linalg.lstsq(design[~np.isnan(c)], c[~np.isnan(c)], rcond=None)[0] for c in y.T]).T
    return fits[: indicators.shape[1]], fits[indicators.shape[1] :], y - design @ fits


def shifted(y, x, batch):
    intercepts, _, _ = regression(y, x, batch)
    return y - pd.get_dummies(batch).to_numpy(float) @ (intercepts - intercepts.mean(axis=0))


def combat(y, x, batch):
    _, slopes, residuals = regression(y, x, batch)
    expected, std = np.nanmean(y - x @ slopes, axis=0) + x @ slopes, np.sqrt(np.nanmean(residuals**2, axis=0))
    z = (y - expected) / std
    for rows in pd.get_dummies(batch).to_numpy().T:
        n, means, variances = (~np.isnan(z[rows])).sum(0), np.nanmean(z[rows], 0), np.nanvar(z[rows], 0, ddof=1)
        spread, usual, variation = means.var(ddof=1), variances.mean(), variances.var(ddof=1)
        shape, scale, delta = (
            (2 * variation + usual**2) / variation,
            (usual * variation + usual**3) / variation,
            variances,
        )
        for _ in range(200):
            gamma = (spread * n * means + delta * means.mean()) / (spread * n + delta)
            delta = (np.nansum((z[rows] - gamma) ** 2, 0) / 2 + scale) / (n / 2 + shape - 1)
        z[rows] = (z[rows] - gamma) / np.sqrt(delta)
    return expected + z * std


def pooled(tables):
    rows = pd.concat(tables)
    return rows, rows.index.get_level_values(0).to_numpy()


def features(parameters, tables):
    return pd.concat({name: parameters.at(name).transform(table) for name, table in tables.items()})
