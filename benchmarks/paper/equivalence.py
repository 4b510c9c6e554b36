"""The secure fit against the pooled one, beside a fit at each center and the average of the centers' λ."""

import warnings
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import securefedyj
from securefedyj_core.arrays import Floats

from .data import Data
from .errors import error
from .exact import ExactColumn
from .figures import BLUE, GREEN, ORANGE, legend_below, panels
from .markdown import rounded, table

CENTERS = (2, 3, 5, 10, 20)
SEED = 0
RANDOM, BY_VALUE, HOSPITALS = "random", "by value", "real hospitals"
SECURE, LOCAL, AVERAGE = "Secure", "Local", "Average λ"
COLOURS = {SECURE: BLUE, LOCAL: ORANGE, AVERAGE: GREEN}


def measure(data: Data, quick: bool) -> pd.DataFrame:
    """One row per split, number of centers, column and method."""
    columns = [column for column in data.uci().values() if column.status != "constant"][:: 20 if quick else 1]
    random = np.random.default_rng(SEED)
    rows = []
    for centers in CENTERS[:2] if quick else CENTERS:
        parts = {}
        for column in columns:
            parts[RANDOM, column.name] = np.array_split(random.permutation(column.values), centers)
            parts[BY_VALUE, column.name] = np.array_split(np.sort(column.values), centers)
        rows += list(_compare(parts))
    heart = data.heart()
    rows += _compare({(HOSPITALS, name): [own[name].dropna().to_numpy() for own in heart] for name in heart[0]})
    return pd.DataFrame(rows)


def _compare(parts: Mapping[tuple[str, str], list[Floats]]) -> Iterator[dict[str, object]]:
    """`parts` has each center's values, by split and column. Columns do not interact, so one fit takes them all."""
    names = [" / ".join(key) for key in parts]
    frames = [_frame(names, list(center)) for center in zip(*parts.values(), strict=True)]
    pooled_frame = _frame(names, [np.concatenate(own) for own in parts.values()])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*the fit")  # a center that holds only the extremes does look unlike it
        parameters = securefedyj.simulate(frames, exact=True, read={"accept": ["all"]})
    with warnings.catch_warnings(action="ignore"):  # of values far out, which these tables do have
        secure_lambdas, secure = parameters.to_frame()["lambda"], parameters.transform(pooled_frame)
        pooled_lambdas, pooled = _fit_in_one_place(pooled_frame)
        local = [_fit_in_one_place(frame) for frame in frames]
    for name, ((split, column), own) in zip(names, parts.items(), strict=True):
        values = np.concatenate(own)
        held = [(lambdas[name], z[name][: len(x)]) for (lambdas, z), x in zip(local, own, strict=True) if len(x)]
        average = float(np.mean([lam for lam, _ in held]))
        fits = {
            SECURE: ([secure_lambdas[name]], secure[name][: len(values)].to_numpy()),
            LOCAL: ([lam for lam, _ in held], np.concatenate([z for _, z in held])),
            AVERAGE: ([average], ExactColumn(values).standardised(average)),
        }
        for method, (lambdas, output) in fits.items():
            yield {
                "split": split,
                "centers": len(frames),
                "column": column,
                "method": method,
                "lambda_error": np.median([error(lam, pooled_lambdas[name]) for lam in lambdas]),
                "output_error": error(output, pooled[name][: len(values)].to_numpy()),
            }


def _frame(names: list[str], columns: list[Floats]) -> pd.DataFrame:
    """Shorter columns end in missing values."""
    return pd.DataFrame({name: pd.Series(values) for name, values in zip(names, columns, strict=True)})


def _fit_in_one_place(frame: pd.DataFrame) -> tuple[pd.Series, pd.DataFrame]:
    transformer = securefedyj.ExpYJ().set_output(transform="pandas").fit(frame)
    return pd.Series(transformer.lambdas_, frame.columns), transformer.transform(frame)


def tables(results: pd.DataFrame) -> str:
    header = ["Split", "Centers", "Secure: the same λ", "Secure: worst λ", "Secure: worst output"]
    header += [f"{method}: median {what}" for method in (LOCAL, AVERAGE) for what in ("λ", "output")]
    rows = []
    for split, all_sizes in results.groupby("split", sort=False):
        for centers, fits in all_sizes.groupby("centers"):
            secure = fits[fits.method == SECURE]
            errors = [secure.lambda_error.max(), secure.output_error.max()]
            for method in (LOCAL, AVERAGE):
                errors += list(fits.loc[fits.method == method, ["lambda_error", "output_error"]].median())
            rows.append([split, centers, f"{(secure.lambda_error == 0).sum()} of {len(secure)}", *map(rounded, errors)])
    return table(header, rows)


def plot(results: pd.DataFrame) -> Figure:
    figure, row = panels(1, 2, 3.4, sharey=True)
    for (split, title), axes in zip({RANDOM: "Random split", BY_VALUE: "Split by value"}.items(), row, strict=True):
        for method, fits in results[results.split == split].groupby("method", sort=False):
            spread = fits.groupby("centers").output_error.quantile([0.1, 0.5, 0.9]).unstack()
            axes.fill_between(spread.index, spread[0.1], spread[0.9], color=COLOURS[method], alpha=0.18, linewidth=0)
            axes.plot(spread[0.5], "o-", color=COLOURS[method], markersize=4, label=method)
        axes.set(xscale="log", yscale="log", xlabel="centers", title=title)
        axes.set_xticks(CENTERS, map(str, CENTERS))
        axes.minorticks_off()
    row[0].set_ylabel("output's distance to the pooled fit")
    legend_below(figure)
    return figure
