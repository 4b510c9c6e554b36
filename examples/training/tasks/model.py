"""A center's side of a logistic regression. Sums over its rows leave it in the clear: they are not secret."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from prefect import task
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import securefedyj

Floats = NDArray[np.float64]
SplitPart = Literal["train", "validation", "test"]

DATASET = "heart"
OUTCOME = "num"


@dataclass
class Model:
    version: str
    fold: int | None  # the fold that it must not see; None for the model of all training rows
    features: list[str]
    coefficients: Floats  # the intercept comes first


@task
def derivatives(center: str, models: list[Model]) -> list[tuple[Floats, Floats]]:
    """For each model, the gradient and the Hessian of its loss on this center's training rows."""
    results = []
    for model in models:
        x, y = _design(center, model, "train")
        risk = expit(x @ model.coefficients)
        results.append((x.T @ (risk - y), (x.T * risk * (1 - risk)) @ x))
    return results


@task
def auc(center: str, model: Model) -> float:
    """At the center that the model's fold leaves out."""
    x, y = _design(center, model, "validation")
    return float(roc_auc_score(y, x @ model.coefficients))


@task
def hits(center: str, model: Model) -> tuple[int, int]:
    """How many of this center's test rows the model gets right, and how many there are."""
    x, y = _design(center, model, "test")
    return int(np.sum((x @ model.coefficients > 0) == y)), len(y)


def _design(center: str, model: Model, part: SplitPart) -> tuple[Floats, Floats]:
    rows = _rows(center, model.version, part, model.fold)
    with_intercept = np.column_stack([np.ones(len(rows)), rows[model.features]])
    has_disease = rows[OUTCOME] > 0
    return with_intercept, has_disease.to_numpy(float)


@cache
def _rows(center: str, version: str, part: SplitPart, fold: int | None) -> pd.DataFrame:
    return securefedyj.load_features(center, DATASET, version, part=part, fold=fold)
