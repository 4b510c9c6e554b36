"""Measure `harmonize` on ABIDE's cortical thicknesses: print the table, and draw docs/images/harmonize.png."""

import argparse
import contextlib
import io
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from neuroCombat import neuroCombat
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import securefedyj
from benchmarks.paper.figures import BLUE, GREY, ORANGE, panels, save
from benchmarks.paper.markdown import rounded, table
from securefedyj.infra.data.passes import TableRows
from securefedyj.infra.gate.notices import Traffic
from securefedyj.infra.gate.policy import rehearsal_policy
from securefedyj.infra.site.rehearsal import begin_rehearsal
from securefedyj.infra.tables import open_frame
from securefedyj_core.bounds import DEFAULT_MAX_ABS
from securefedyj_core.recipe.request import Request

CHECKOUT = Path(__file__).resolve().parents[2]
FOLDS = 5
IN_MILLIMETRES = {"transform": "none", "scale": "none"}

Sites = Mapping[str, pd.DataFrame]


def recipe(**keys: Any) -> dict[str, Any]:
    return {
        "groups": {"cortex": {"match": "*_thickness", "harmonize": {"protect": ["age", "male"]}, **keys}},
        "columns": {"male": {"kind": "flag"}, "autism": {"kind": "passthrough"}},
    }


def thickness(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.filter(like="_thickness")


def site_of(rows: pd.DataFrame) -> pd.Index:
    return rows.index.get_level_values(0)


def harmonised(parameters: securefedyj.Parameters, sites: Sites) -> pd.DataFrame:
    return thickness(pd.concat({name: parameters.at(name).transform(rows) for name, rows in sites.items()}))


def by_neurocombat(rows: pd.DataFrame) -> pd.DataFrame:
    covariates = rows[["age", "male"]].assign(site=site_of(rows))
    with contextlib.redirect_stdout(io.StringIO()):
        result = neuroCombat(thickness(rows).to_numpy().T, covariates, "site", ["male"], ["age"])
    return pd.DataFrame(result["data"].T, rows.index, thickness(rows).columns)


def guessed_sites(sites: Sites) -> dict[str, np.ndarray]:
    """A linear model's guess at each row's site. The model, and all preprocessing, see only the other folds."""
    rows = pd.concat(sites)
    parameters = securefedyj.simulate(sites, recipe=recipe() | {"split": {"by": "subject", "folds": FOLDS}})
    places = parameters.split(rows).to_numpy()
    guesses = {name: np.empty(len(rows), object) for name in ("before", "after", "age and sex alone")}
    for fold in range(FOLDS):
        inputs = thickness(rows), harmonised(parameters.fold(fold), sites), rows[["age", "male"]]
        for own, x in zip(guesses.values(), inputs, strict=True):
            model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))
            model.fit(x[places != fold], site_of(rows)[places != fold])
            own[places == fold] = model.predict(x[places == fold])
    return guesses | {"always the largest site": np.full(len(rows), site_of(rows).value_counts().idxmax())}


def traffic_among_three(sites: Sites) -> list[Traffic]:
    """Of the default fit, with Yeo-Johnson before and scaling after, where three centers hold the sites as batches."""
    rows, asked = pd.concat(sites, names=["site", None]).reset_index("site"), recipe()
    asked["groups"]["cortex"]["harmonize"]["by"] = "site"
    tables = {f"c{at}": open_frame(rows[rows["site"].isin(list(sites)[at::3])]) for at in range(3)}
    own = {name: TableRows(opened, opened.kinds) for name, opened in tables.items()}
    request = Request.parse({"recipe": asked}, "The job")
    simulation = begin_rehearsal(own, request, DEFAULT_MAX_ABS, rehearsal_policy(None))
    simulation.finish()
    return [Traffic.of(party.session) for party in simulation.participants[:3]]


def draw(rows: pd.DataFrame, after: pd.DataFrame, named: Mapping[str, float], path: Path) -> None:
    figure, axes = panels(1, 2, 3.8, sharey=True)
    before = thickness(rows).mean(axis=1)
    order = before.groupby(level=0).median().sort_values().index
    for axis, when, values, colour in zip(axes, named, [before, after.mean(axis=1)], [ORANGE, BLUE], strict=False):
        boxes = axis.boxplot(
            [values[site] for site in order],
            patch_artist=True,
            medianprops={"color": "white"},
            flierprops={"markersize": 2, "markeredgecolor": GREY},
        )
        for box in boxes["boxes"]:
            box.set(facecolor=colour, linewidth=0)
        axis.set_xticks(range(1, len(order) + 1), order, rotation=90)
        axis.set_title(f"{when.capitalize()}: site named in {named[when]:.0%} (balanced accuracy)")
    axes[0].set_ylabel("Mean cortical thickness (mm)")
    figure.supxlabel(
        "ABIDE I. Age and sex are protected, so a site of adults stays thinner than one of children.", size=9
    )
    save(figure, path)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.harmonize", description=__doc__)
    parser.add_argument(
        "--data", type=Path, default=CHECKOUT.parent / "shared/data/abide", help="one CSV for each site"
    )
    parser.add_argument("--image", type=Path, default=CHECKOUT / "docs/images/harmonize.png")
    options = parser.parse_args()
    sites = {path.stem: pd.read_csv(path) for path in sorted(options.data.glob("*.csv"))}
    if not sites:
        sys.exit(f"{options.data} holds no CSV file. Name the folder with --data.")

    rows = pd.concat(sites)
    reference, results = by_neurocombat(rows), []
    for name, exact in {"exact": True, "default": False}.items():
        after = harmonised(securefedyj.simulate(sites, recipe=recipe(**IN_MILLIMETRES), exact=exact), sites)
        errors = ((after - reference) / thickness(rows).std()).to_numpy()
        results.append((f"Against neuroCombat, {name}: largest error in SD", rounded(np.abs(errors).max())))
        results.append((f"Against neuroCombat, {name}: RMS error in SD", rounded(np.sqrt(np.mean(errors**2)))))
    for when, values in {"before": thickness(rows), "after": after}.items():
        results.append((f"Correlation of age with thickness, {when}", rounded(values.mean(axis=1).corr(rows["age"]))))
    guesses, traffic = guessed_sites(sites), traffic_among_three(sites)
    named = {when: balanced_accuracy_score(site_of(rows), own) for when, own in guesses.items()}
    for when, own in guesses.items():
        shares = f"{named[when]:.1%} ({np.mean(own == site_of(rows)):.1%})"
        results.append((f"Site named, as a mean over the sites (and over the people): {when}", shares))
    results.append(("Among three centers: rounds", str(max(own.rounds for own in traffic))))
    results.append(("Among three centers: MB sent", rounded(max(own.bytes_sent for own in traffic) / 1e6)))
    results.append(("Among three centers: MB received", rounded(max(own.bytes_received for own in traffic) / 1e6)))
    print(table([f"{len(rows):,} people at {len(sites)} sites", "Measured"], results))
    draw(rows, after, named, options.image)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", 'column "subject"')
    with threadpool_limits(1):  # the matrices are small, and BLAS threads would only spin
        main()
