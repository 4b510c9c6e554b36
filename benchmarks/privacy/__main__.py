"""./securefedyj.sh benchmark privacy [--trials N] [--data DIR]"""

import argparse
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score

import securefedyj
from benchmarks.paper.data import Data, MissingDataError
from benchmarks.paper.markdown import table
from benchmarks.privacy import curators
from benchmarks.privacy.tables import Bounds, Case, log_normal, mixed
from securefedyj.infra.data.passes import TableRows
from securefedyj.infra.tables import open_frame
from securefedyj_core.protocol.simulation import Simulation

EPSILON, DELTA, CENTERS = 1.0, 1e-6, 4
SIZES = (10_000, 100_000)
HEART_BOUNDS: Bounds = {
    "age": [18, 100],
    "trestbps": [60, 250],
    "chol": [50, 700],
    "thalach": [50, 220],
    "oldpeak": [-3, 7],
}
HEART_EPSILONS = (1.0, 4.0)


def recipe_of(bounds: Bounds, epsilon: float = EPSILON) -> dict[str, Any]:
    columns = {name: {"valid": ends} for name, ends in bounds.items()}
    return {"columns": columns, "privacy": {"epsilon": epsilon, "delta": DELTA}}


def summary(outputs: Sequence[pd.DataFrame], exact: pd.DataFrame) -> str:
    """The median and the 90th percentile of the RMS error, over all columns of all trials."""
    errors = [np.sqrt(((output - exact) ** 2).mean()) for output in outputs]
    return ", ".join(f"{error:.2g}" for error in np.quantile(errors, [0.5, 0.9]))


def made_up(case: Case, trials: int) -> Iterator[list[object]]:
    frames = [case.pooled.iloc[center::CENTERS] for center in range(CENTERS)]
    exact_fit = securefedyj.simulate(frames, exact=True, read={"accept": ["all"]})
    exact, lambdas = exact_fit.transform(case.pooled), exact_fit.to_frame()["lambda"].to_dict()
    rounds = []

    def federated(recipe: dict[str, Any]) -> pd.DataFrame:
        tables = {f"center {number}": open_frame(frame) for number, frame in enumerate(frames)}
        simulation = Simulation(tables, recipe=recipe)
        simulation.begin({name: TableRows(opened, opened.kinds) for name, opened in tables.items()})
        session = simulation.participants[0].session
        before = session.rounds
        parameters = securefedyj.Parameters(simulation.finish())
        rounds.append(session.rounds - before)
        return parameters.transform(case.pooled)

    def errors_of(fit: Callable[[], pd.DataFrame]) -> str:
        return summary([fit() for _ in range(trials)], exact)

    for bounds in (case.bounds, {}):
        recipe = recipe_of(bounds)
        ours = errors_of(partial(federated, recipe))
        by_histograms = errors_of(partial(curators.by_histograms, case.pooled, recipe))
        by_sums = errors_of(partial(curators.by_sums, case.pooled, bounds, lambdas, EPSILON, DELTA)) if bounds else ""
        setting = [case.name, f"{len(case.pooled):,}", "yes" if bounds else "no"]
        yield [*setting, ours, by_histograms, by_sums, max(rounds[-trials:])]


def heart(frames: list[pd.DataFrame], trials: int) -> Iterator[list[object]]:
    """The model is a logistic regression on the five columns, in five folds, with missing outputs at 0."""
    pooled = pd.concat(frames, ignore_index=True)
    is_ill = pooled["num"] > 0
    names = list(HEART_BOUNDS)

    def outputs(recipe: dict[str, Any]) -> pd.DataFrame:
        fitted = securefedyj.simulate(
            frames, columns=names, recipe=recipe, exact=not recipe["privacy"], read={"accept": ["all"]}
        )
        return fitted.transform(pooled[names])

    def auc(features: pd.DataFrame) -> float:
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        scores = cross_val_score(LogisticRegression(), features.fillna(0), is_ill, cv=folds, scoring="roc_auc")
        return float(scores.mean())

    settings = [
        ("no `valid`", {}, {}),
        ("`valid`", HEART_BOUNDS, {}),
        ("`valid`, `clip = false`", HEART_BOUNDS, {"numbers": {"clip": False}}),
    ]
    for setting, bounds, more in settings:
        exact = outputs(recipe_of(bounds) | more | {"privacy": None})
        for epsilon in HEART_EPSILONS:
            private = [outputs(recipe_of(bounds, epsilon) | more) for _ in range(trials)]
            aucs = list(map(auc, private))
            scores = [f"{np.median(aucs):.3f}, {min(aucs):.3f}", f"{auc(exact):.3f}"]
            yield [setting, f"{epsilon:g}", summary(private, exact), *scores]


def main() -> None:
    parser = argparse.ArgumentParser(description="The private fit's error against the exact fit.")
    parser.add_argument("--trials", type=int, default=12, help="fits for each figure")
    parser.add_argument("--data", type=Path, default=Path("../shared"), help="the folder that holds data/heart")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # of the heart tables' odd values

    print(f"RMS error of the standardised output (median, 90th percentile) at ε = {EPSILON:g} and δ = {DELTA:g}\n")
    header = ["Table", "Rows", "`valid`", "4 centers", "Curator, histograms", "Curator, sums", "Most rounds"]
    cases = (make(rows) for make in (log_normal, mixed) for rows in SIZES)
    print(table(header, [row for case in cases for row in made_up(case, arguments.trials)]), end="\n\n", flush=True)
    try:
        frames = Data(arguments.data).heart()
    except MissingDataError as error:
        raise SystemExit(f"The heart tables were not measured: {error}") from None
    header = ["Recipe", "ε", "RMS error", "AUC (median, worst)", "AUC after the exact fit"]
    print(table(header, heart(frames, arguments.trials)))


if __name__ == "__main__":
    main()
