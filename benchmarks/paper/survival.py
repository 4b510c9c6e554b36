"""A Cox model on TCGA's raw counts, after each way to transform them. Everything is fitted inside the folds."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler

import securefedyj
from securefedyj_core.arrays import Floats

from .data import Data
from .errors import error
from .figures import BLUE, GREY, panels
from .markdown import rounded, table

LEAST_PATIENTS = 20  # smaller sites together make one more center
FOLDS = 5
REPEATS = 5  # the secure fit, which costs the most, runs in the first alone
COMPONENTS = 50
PENALIZER = 0.5
FAR_OUT = 100  # |z|


class Fold(NamedTuple):
    counts: pd.DataFrame
    centers: NDArray[np.str_]
    train: NDArray[np.bool_]


def _scaled(fold: Fold) -> Floats:
    return np.asarray(StandardScaler().fit(fold.counts[fold.train]).transform(fold.counts))


def _log(fold: Fold) -> Floats:
    return _scaled(fold._replace(counts=np.log1p(fold.counts)))


def _pooled(fold: Fold) -> Floats:
    return np.asarray(securefedyj.ExpYJ().fit(fold.counts[fold.train]).transform(fold.counts))


def _local(fold: Fold) -> Floats:
    z = np.empty(fold.counts.shape)
    for center in np.unique(fold.centers):
        own = fold.centers == center
        z[own] = _pooled(Fold(fold.counts[own], fold.centers[own], fold.train[own]))
    return z


def _secure(fold: Fold) -> Floats:
    frames = [fold.counts[fold.train & (fold.centers == center)] for center in np.unique(fold.centers)]
    return np.asarray(securefedyj.simulate(frames, exact=True, read={"accept": ["all"]}).transform(fold.counts))


POOLED, SECURE = "Pooled Yeo-Johnson", "Secure Yeo-Johnson"
# Each learns from the training rows, and transforms all rows.
ARMS: dict[str, Callable[[Fold], Floats]] = {
    "Scaling only": _scaled,
    "log(1 + x)": _log,
    "Local Yeo-Johnson": _local,
    POOLED: _pooled,
    SECURE: _secure,
}


def measure(data: Data, quick: bool) -> pd.DataFrame:
    """One row per repeat, fold and arm."""
    patients = data.tcga()
    outcome = patients[["time_days", "event"]]
    counts = patients.drop(columns=["patient", "site", *outcome]).astype(float).iloc[:, :: 50 if quick else 1]
    large = patients.site.map(patients.site.value_counts()) >= LEAST_PATIENTS
    centers = patients.site.where(large, "rest").to_numpy(str)
    rows = []
    for repeat in range(1 if quick else REPEATS):
        splits = StratifiedKFold(2 if quick else FOLDS, shuffle=True, random_state=repeat).split(counts, outcome.event)
        for number, (training, _) in enumerate(splits):
            fold = Fold(counts, centers, np.isin(np.arange(len(counts)), training))
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # values far out are counted below
                outputs = {name: arm(fold) for name, arm in ARMS.items() if name != SECURE or repeat == 0}
            for name, z in outputs.items():
                scores = {**_score(z, outcome, fold), "to_pooled": error(z, outputs[POOLED])}
                rows.append({"repeat": repeat, "fold": number, "arm": name, **scores})
    return pd.DataFrame(rows)


def _score(z: Floats, outcome: pd.DataFrame, fold: Fold) -> dict[str, float]:
    pca = PCA(min(COMPONENTS, z.shape[1]), svd_solver="full").fit(z[fold.train])
    features, test = pd.DataFrame(pca.transform(z)).add_prefix("pc"), ~fold.train
    model = CoxPHFitter(penalizer=PENALIZER).fit(features.join(outcome)[fold.train], "time_days", "event")
    risk, centers = model.predict_log_partial_hazard(features[test]).to_numpy(), fold.centers[test]
    return {
        "concordance": concordance(outcome[test], risk),
        "within": concordance(outcome[test], risk, among=centers[:, None] == centers),
        "far_out": (np.abs(z[test]) > FAR_OUT).any(axis=1).mean(),
    }


def concordance(outcome: pd.DataFrame, risk: Floats, among: NDArray[np.bool_] | bool = True) -> float:
    """Harrell's C: of the pairs where one patient is known to have died first, the share where that risk is higher."""
    time, died = outcome.time_days.to_numpy(), outcome.event.to_numpy(bool)
    first = died[:, None] & ((time[:, None] < time) | ((time[:, None] == time) & ~died))
    return float((np.sign(risk[:, None] - risk)[first & among].mean() + 1) / 2)


def tables(results: pd.DataFrame) -> str:
    first = results[results.repeat == 0]
    secure = first[first.arm == SECURE]
    by_fold = first.pivot(index="fold", columns="arm", values="concordance")
    first_table = table(
        ["Transform", *(f"Fold {fold + 1}" for fold in by_fold.index), "Mean"],
        ([arm, *(f"{c:.3f}" for c in [*by_fold[arm], by_fold[arm].mean()])] for arm in ARMS),
    )
    agreement = (
        f"The secure and pooled arms differ by at most {rounded(secure.to_pooled.max())} in any transformed value, "
        f"and by {rounded((by_fold[SECURE] - by_fold[POOLED]).abs().max())} in any fold's concordance."
    )
    return "\n\n".join([first_table, agreement, _repeats(results[results.arm != SECURE])])


def _repeats(results: pd.DataFrame) -> str:
    header = ["Transform", "Mean", "Range of split means", "Range of folds", "Minus pooled: mean ± SD of folds"]
    header += ["Folds above pooled", "Within centers", "Patients far out"]
    results = results.set_index(["repeat", "fold"])
    rows = []
    for arm, own in results.groupby("arm", sort=False):
        means, gain = (
            own.concordance.groupby("repeat").mean(),
            own.concordance - results[results.arm == POOLED].concordance,
        )
        rows.append(
            [
                arm,
                f"{means.mean():.3f}",
                f"{means.min():.3f} to {means.max():.3f}",
                f"{own.concordance.min():.2f} to {own.concordance.max():.2f}",
                "" if arm == POOLED else f"{gain.mean():+.3f} ± {gain.std():.3f}",
                "" if arm == POOLED else f"{(gain > 0).sum()} of {len(gain)}",
                f"{own.within.mean():.3f}",
                f"{own.far_out.mean():.1%}",
            ]
        )
    return table(header, rows)


def plot(results: pd.DataFrame) -> Figure:
    figure, axes = panels(1, 1, 3.0)
    for height, arm in enumerate(ARMS):
        own = results[results.arm == arm]
        first, later = own[own.repeat == 0], own[own.repeat > 0]
        for folds, offset, colour, label in ((first, -0.12, BLUE, "first split"), (later, 0.16, GREY, "other splits")):
            y = np.full(len(folds), height + offset)
            axes.plot(folds.concordance, y, "o", color=colour, alpha=0.55, markersize=4, label=f"folds of the {label}")
            axes.plot(folds.concordance.mean(), height + offset, "|", color=colour, markersize=12, markeredgewidth=2.5)
    axes.set(xlabel="held-out concordance (bars are means)", ylim=(len(ARMS) - 0.5, -0.5))
    axes.set_yticks(range(len(ARMS)), ARMS)
    figure.legend(*(items[:2] for items in axes.get_legend_handles_labels()), loc="outside lower center", ncols=2)
    return figure
