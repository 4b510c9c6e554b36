"""The tables to measure on."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

HEART = Path(__file__).resolve().parents[3] / "shared/data/heart"
HEART_RECIPE: dict[str, Any] = {
    "format_version": 1,
    "describe": True,
    "numbers": {"winsorize": [0.02, 0.98], "impute": "median", "indicator": True, "most_missing": 0.6},
    "columns": {
        "chol": {"missing": [0], "valid": [50, 700], "transform": "box-cox"},
        "trestbps": {"valid": [60, 250], "scale": "robust"},
        **{name: {"kind": "flag", "impute": "most-frequent"} for name in ("sex", "fbs", "exang")},
        "cp": {"kind": "category", "levels": [1, 2, 3, 4]},
        "restecg": {"kind": "category", "levels": [0, 1, 2], "impute": "most-frequent"},
        "slope": {"kind": "category", "levels": [1, 2, 3], "encode": "ordinal"},
        "thal": {"kind": "category", "levels": [3, 6, 7]},
        "num": {"kind": "passthrough"},
        "id": {"kind": "passthrough"},
    },
}
PATIENTS_RECIPE: dict[str, Any] = {
    "format_version": 1,
    "describe": True,
    "split": {"by": "id", "test": 0.2},
    "numbers": {"winsorize": [0.01, 0.99], "impute": "median", "indicator": True},
    "columns": {
        "smoker": {"kind": "flag", "impute": "most-frequent"},
        "stage": {"kind": "category", "levels": [1, 2, 3, 4]},
        "id": {"kind": "passthrough"},
    },
}


def heart_tables() -> list[pd.DataFrame]:
    """The four hospitals of the UCI heart disease data, with an id for each patient."""
    files = sorted(HEART.glob("*.csv"))
    if not files:
        print(f"heart: skipped, because {HEART} is absent")
    tables = []
    for file in files:
        table = pd.read_csv(file, na_values="?")
        tables.append(table.assign(id=[f"{file.stem}-{row}" for row in range(len(table))]))
    return tables


def counts(rows: int, columns: int) -> pd.DataFrame:
    """Like RNA-seq: negative binomial, with gene means from below 1 to above 100,000, so some genes are mostly 0."""
    random = np.random.default_rng(0)
    means, sizes = random.lognormal(4, 2, columns), random.uniform(1, 5, columns)
    values = random.negative_binomial(sizes, sizes / (sizes + means), (rows, columns))
    return pd.DataFrame(values, columns=[f"gene{number}" for number in range(columns)])


def lab_values(rows: int, columns: int = 1) -> pd.DataFrame:
    """Skewed and continuous: no two values are equal."""
    random = np.random.default_rng(0)
    values = random.gamma(random.uniform(1, 9, columns), random.lognormal(0, 2, columns), (rows, columns))
    return pd.DataFrame(values, columns=[f"lab{number}" for number in range(columns)])


def patients(rows: int) -> pd.DataFrame:
    """For PATIENTS_RECIPE: an id, two lab values of which one has gaps, a flag and a category."""
    random, table = np.random.default_rng(1), lab_values(rows, 2)
    table.loc[random.random(rows) < 0.1, "lab1"] = np.nan
    return table.assign(id=np.arange(rows), smoker=random.integers(0, 2, rows), stage=random.integers(1, 5, rows))


def deal(table: pd.DataFrame, centers: int) -> list[pd.DataFrame]:
    return [table.iloc[center::centers] for center in range(centers)]
