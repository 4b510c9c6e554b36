"""Components and regression imputation beside scikit-learn on the pooled rows: python -m benchmarks.components"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from securefedyj import simulate

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
AS_IT_IS = {"transform": "none", "scale": "none"}


def features(table: pd.DataFrame, exact: bool, **keys: object) -> pd.DataFrame:
    recipe = {"groups": {"g": {"match": "*", **keys}}}
    return simulate([table[start::3] for start in range(3)], recipe=recipe, exact=exact).transform(table)


def components(count: int = 20) -> None:
    counts = pd.read_csv(DATA / "tcga/kirc_mirna_counts.csv.gz").filter(like="hsa-")
    logarithms = np.log1p(1e6 * counts.div(counts.sum(axis=1), axis=0))
    table = logarithms[logarithms.var().nlargest(200).index]
    centred = (table - table.mean()).to_numpy()
    pooled = PCA(count, svd_solver="full").fit_transform(centred)
    print(f"TCGA, {len(table)} rows, 200 columns, {count} components")
    for exact in (True, False):
        scores = features(table, exact, components=count, **AS_IT_IS).to_numpy()
        correlations = [abs(np.corrcoef(ours, theirs)[0, 1]) for ours, theirs in zip(scores.T, pooled.T, strict=True)]
        print(
            f"  exact={exact}: largest difference {np.abs(scores - pooled).max():.1e}; "
            f"{scores.var(axis=0).sum() / pooled.var(axis=0).sum():.2%} of scikit-learn's variance; "
            f"least correlation of the first 5 {min(correlations[:5]):.4f}, and of all {min(correlations):.3f}"
        )


def imputation(rows: int, hidden: float) -> None:
    sites = pd.concat(map(pd.read_csv, sorted((DATA / "abide").glob("*.csv"))))
    truth = sites.filter(regex="^lh_.*thickness").sample(frac=1, random_state=0)[:rows].reset_index(drop=True)
    truth = (truth - truth.mean()) / truth.std()
    is_hidden = np.random.default_rng(0).random(truth.shape) < hidden
    table = truth.mask(is_hidden)
    guesses = {
        "median": table.fillna(table.median()),
        "IterativeImputer": IterativeImputer(random_state=0).fit_transform(table),
        "exact": features(table, True, impute="regression", **AS_IT_IS),
        "rounded": features(table, False, impute="regression", **AS_IT_IS),
    }
    errors = {name: np.sqrt(np.mean((guess - truth).to_numpy()[is_hidden] ** 2)) for name, guess in guesses.items()}
    figures = ", ".join(f"{name} {error:.3f}" for name, error in errors.items())
    print(f"ABIDE, {len(truth)} rows, {truth.shape[1]} columns, {hidden:.0%} hidden. RMS error: {figures}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    components()
    for size, share in [(1100, 0.2), (1100, 0.02), (1100, 0.5), (150, 0.2)]:
        imputation(size, share)
