"""From TCGA's raw counts, by site, to harmonised components and a Cox model."""

import argparse
import tomllib
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pooled
from lifelines import CoxPHFitter

import securefedyj

COUNTS = "kirc_mirna_counts.csv.gz"
RECIPE = Path(__file__).with_name("kidney.toml")
LEAST_PATIENTS = 40  # the smaller sites together make one more center
OUTCOME = ["time_days", "event"]
PENALIZER = 0.1
SHUFFLES = 10


def main() -> None:
    table = pd.read_csv(_file_of_counts(), dtype={"site": str})
    sites = table.pop("site")
    centers = sites.where(sites.map(sites.value_counts()) >= LEAST_PATIENTS, "others")
    tables = dict(list(table.groupby(centers)))
    print(f"{len(table)} patients at the centers", ", ".join(f"{name} ({len(own)})" for name, own in tables.items()))
    outcomes = table[OUTCOME]
    shuffles = [shuffled_within(sites, outcomes, seed) for seed in range(SHUFFLES)]

    print(f"{'Concordance':20}{'secure':>10}{'pooled':>10}{'shuffled within sites':>25}", flush=True)
    recipe: dict[str, Any] = tomllib.loads(RECIPE.read_text())
    keys = recipe["groups"]["mirna"]
    for title, harmonizes in [("with harmonize", True), ("without harmonize", False)]:
        keys["harmonize"] = harmonizes
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*withheld")  # the microRNAs that hardly any patient has
            parameters = securefedyj.simulate(tables, recipe=recipe)
        folds = parameters.split(table)
        numbers = range(recipe["split"]["folds"])
        secure = [components(parameters.fold(fold), tables).loc[table.index] for fold in numbers]
        in_the_clear = [pooled.components(table.filter(like="hsa-"), centers, folds != fold, keys) for fold in numbers]
        ours, theirs = concordance(secure, outcomes, folds), concordance(in_the_clear, outcomes, folds)
        by_chance = np.mean([concordance(secure, each, folds) for each in shuffles])
        print(f"{title:20}{ours:10.3f}{theirs:10.3f}{by_chance:25.3f}", flush=True)


def components(parameters: securefedyj.Parameters, tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Each center transforms its own rows, with its own location and scale."""
    features = [parameters.at(center).transform(own) for center, own in tables.items()]
    return pd.concat(features)[parameters.feature_names]


def concordance(by_fold: list[pd.DataFrame], outcomes: pd.DataFrame, folds: pd.Series) -> float:
    """The mean over the folds, each of which had no part in its features or its model."""
    scores = []
    for fold, features in enumerate(by_fold):
        rows = features.rename(columns=str).join(outcomes)
        model = CoxPHFitter(penalizer=PENALIZER).fit(rows[folds != fold], *OUTCOME)
        scores.append(model.score(rows[folds == fold], "concordance_index"))
    return float(np.mean(scores))


def shuffled_within(sites: pd.Series, outcomes: pd.DataFrame, seed: int) -> pd.DataFrame:
    """All that is left to learn is which hospital a patient comes from."""
    partners = outcomes.index.to_series().groupby(sites).transform(np.random.default_rng(seed).permutation)
    return outcomes.loc[partners].set_axis(outcomes.index)


def _file_of_counts() -> Path:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=f"the folder that holds {COUNTS}")
    path: Path = parser.parse_args().folder / COUNTS
    if not path.is_file():
        parser.error(f"There is no file {path}. README.md beside this script says what it holds.")
    return path


if __name__ == "__main__":
    main()
