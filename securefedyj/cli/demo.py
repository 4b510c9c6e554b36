"""securefedyj demo: `run` on the Wisconsin breast cancer table (Wolberg, Street and Mangasarian), from scikit-learn.

That table is clean, so a recipe is then simulated on a few made-up columns of the same patients.
"""

import tempfile
import tomllib
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer

from securefedyj.cli.arguments import parser
from securefedyj.cli.console import print_table, say
from securefedyj.cli.run import run
from securefedyj.estimator import ExpYJ
from securefedyj.infra.data.overview import printed_parameters
from securefedyj.infra.storage.files import write_whole
from securefedyj.parameters import Parameters, fitted_recipe
from securefedyj.simulation import simulate
from securefedyj_core.recipe.stored import PARAMETERS_FILE

# Split by tumour size, so that no center is like another or like the whole.
SHARES = {"screening": 0.55, "regional": 0.30, "referral": 0.15}

RECIPE_FOLDER = "with-recipe"
RECIPE = """\
[columns]
crp = { unit = "mg/L", missing = [-1], valid = [0, 500], impute = "median", indicator = true }
smoker = { kind = "flag", impute = "most-frequent" }
side = { kind = "category", levels = ["left", "right"], unlisted = "missing" }
target = { kind = "passthrough" }
"""
NEW_PATIENT = {"crp": -1, "smoker": "Yes", "side": "LEFT"}


def demo(arguments: Namespace) -> None:
    centers = demo_centers()
    sizes = ", ".join(f"{name} {len(rows)} rows" for name, rows in centers.items())
    say(f"The breast cancer table, by tumour size: {sizes}")

    with tempfile.TemporaryDirectory(prefix="securefedyj-demo-") as folder:
        out = arguments.out or Path(folder, "out")

        def show(parameters: Parameters) -> None:
            show_beside_pooled(centers, parameters)
            show_a_recipe(centers, out / RECIPE_FOLDER)

        flags = ["--exclude=target", f"--out={out}", *(["--keep"] if arguments.keep else [])]
        run(parser().parse_args(["run", *_saved(centers, Path(folder)), *flags]), show)
    if not arguments.out:
        say("The outputs are removed again. To keep them and the reports, pass --out DIR.")


def demo_centers() -> dict[str, pd.DataFrame]:
    table = load_breast_cancer(as_frame=True).frame.sort_values("mean radius")
    ends = np.round(np.cumsum([0, *SHARES.values()]) * len(table)).astype(int)
    return {name: table.iloc[start:end] for name, start, end in zip(SHARES, ends[:-1], ends[1:], strict=True)}


def show_beside_pooled(centers: dict[str, pd.DataFrame], parameters: Parameters) -> None:
    """The default result, then an exact fit in one process, and what pooling the tables would give."""
    names, table = parameters.to_frame().index, pd.concat(centers.values())
    rounded = printed_parameters(fitted_recipe(parameters))
    exact = simulate(centers, columns=list(names), exact=True)
    exact_lambdas = exact.to_frame()["lambda"][names]
    pooled = ExpYJ().fit(table[names]).lambdas_
    alone = ExpYJ().fit(centers["referral"][names]).lambdas_
    rows = list(zip(names, rounded["lambda"], exact_lambdas, pooled, alone, rounded["status"], strict=True))
    print_table(["column", "secure lambda", "with --exact", "pooled lambda", "referral alone", "status"], rows)

    errors = ((parameters.transform(table)[names] - exact.transform(table)[names]) ** 2).mean() ** 0.5
    print("By default, results are rounded to about half a standard error, so that they give no patient away.")
    print(f"Largest difference that this makes to a feature, in standard deviations (RMS): {errors.max():.2g}")
    difference = np.abs(exact_lambdas - pooled).max()
    print(f"Largest difference between the exact secure and the pooled lambda: {difference:.1g}")


def show_a_recipe(centers: dict[str, pd.DataFrame], out: Path) -> None:
    generator = np.random.default_rng(0)
    exports = {name: _made_up_export(rows["target"], generator) for name, rows in centers.items()}
    print(f"\nA recipe prepares raw exports. This one is fitted on made-up columns, in one process:\n\n{RECIPE}")
    parameters = simulate(exports, recipe=tomllib.loads(RECIPE))
    write_whole(out / "recipe.toml", RECIPE.encode())
    parameters.save(out / PARAMETERS_FILE)
    _saved(exports, out)
    features = parameters.transform(NEW_PATIENT).iloc[0]
    print(f"A new patient with {NEW_PATIENT} then gets")
    print(", ".join(f"{name} = {value:g}" for name, value in features.items()), flush=True)


def _saved(centers: dict[str, pd.DataFrame], folder: Path) -> list[str]:
    for name, rows in centers.items():
        rows.to_csv(folder / f"{name}.csv", index=False)
    return [str(folder / f"{name}.csv") for name in centers]


def _made_up_export(target: pd.Series, generator: np.random.Generator) -> pd.DataFrame:
    """With a marker, a few impossible values, gaps and mixed spellings."""
    rows = len(target)
    crp = generator.lognormal(1, 1, rows).round(1)
    crp[generator.random(rows) < 0.1] = -1
    crp[generator.random(rows) < 0.01] = 9999
    smoker = generator.choice(["no", "No", "yes", ""], rows, p=[0.5, 0.2, 0.25, 0.05])
    side = generator.choice(["left", "Left", "right", "both"], rows, p=[0.3, 0.2, 0.49, 0.01])
    return pd.DataFrame({"crp": crp, "smoker": smoker, "side": side, "target": target})
