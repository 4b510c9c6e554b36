"""From raw exports to a logistic regression, validated by hospital. All preprocessing is in heart.toml.

To stay short, this calls every center's tasks from one process. In a consortium, each center runs them on its own
machine, with whichever federated learning system it uses. The gradients and Hessians here are not secret.
"""

from pathlib import Path

import numpy as np
from prefect import flow
from tasks.model import DATASET, Model, auc, derivatives, hits

import securefedyj
import securefedyj.flows

RECIPE = Path(__file__).parents[1] / "heart.toml"
ROUNDS = 6  # of Newton's method
PENALTY = 1.0  # on the squared coefficients, as scikit-learn's C = 1


@flow
def train(configs: dict[str, str]) -> Model:
    """`configs` has the path of each center's center.toml, by its name."""
    centers = list(configs.values())
    parameters = securefedyj.flows.fit(DATASET, recipe=securefedyj.Recipe.load(RECIPE))
    models = [_untrained(parameters, fold) for fold in [*range(len(parameters.fold_centers)), None]]

    for _ in range(ROUNDS):
        by_center = [derivatives(center, models) for center in centers]
        for model, *terms in zip(models, *by_center, strict=True):
            gradients, hessians = zip(*terms, strict=True)
            _newton_step(model, np.sum(gradients, axis=0), np.sum(hessians, axis=0))

    for model, name in zip(models, parameters.fold_centers, strict=False):
        print(f"AUC at {name}, which neither the model nor its preprocessing saw: {auc(configs[name], model):.3f}")
    right, rows = np.sum([hits(center, models[-1]) for center in centers], axis=0)
    print(f"Accuracy on the test rows of all hospitals: {right / rows:.3f} ({right} of {rows})")
    return models[-1]


def _untrained(parameters: securefedyj.Parameters, fold: int | None) -> Model:
    features = (parameters if fold is None else parameters.fold(fold)).feature_names
    return Model(str(parameters.version), fold, features, np.zeros(1 + len(features)))


def _newton_step(model: Model, gradient: np.ndarray, hessian: np.ndarray) -> None:
    """The sums are those of the pooled rows, so the model is the one that pooling would give."""
    penalties = np.array([0.0] + [PENALTY] * len(model.features))
    step = np.linalg.solve(hessian + np.diag(penalties), gradient + penalties * model.coefficients)
    model.coefficients = model.coefficients - step
