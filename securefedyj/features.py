"""Reading a center's features back."""

import os
from numbers import Integral
from typing import Literal, get_args

import pandas as pd

from securefedyj.infra.data.features import LATEST, Manifest, Output, version_of
from securefedyj.infra.data.stored_rows import column_names, has_rows
from securefedyj.infra.data.writing import FEATURES, SPLIT, fold_product
from securefedyj.infra.site.config import CenterConfig
from securefedyj.infra.tables import read_output
from securefedyj_core.errors import InputError, listed
from securefedyj_core.recipe.splitting import TEST

SplitPart = Literal["train", "validation", "test"]
FIT = "fit"


def load_features(
    config: str | os.PathLike[str],
    dataset: str,
    version: str = LATEST,
    part: SplitPart | None = None,
    fold: int | None = None,
    *,
    job: str = LATEST,
) -> pd.DataFrame:
    """The features of one dataset, at the center whose center.toml is `config`.

    Without `part`, all rows. With `fold`, the rows are under the parameters that were fitted without that fold:
    "validation" is the fold itself, and "train" the others. A part's rows keep their index in the whole table.

    Each job that applies a version again writes the center's rows of that day beside the earlier ones. `job` chooses
    among them: "latest", "fit" for the rows that the fit itself wrote, or a job's id, as a manifest.json names it.
    """
    if part not in (None, *get_args(SplitPart)):
        raise InputError(f'`part` must be "train", "validation" or "test", not {part!r}.')
    if part == "validation" and fold is None:
        raise InputError('The part "validation" is one fold\'s rows. Name that fold, as in fold=0.')
    stored = _StoredVersion(_output(config, dataset), version, job)
    if part is not None and not stored.has(SPLIT):
        raise InputError(f"Version {stored.version} has no parts. Fit with a [split] in the recipe, or omit `part`.")
    features = stored.read(FEATURES if fold is None else stored.product_of(fold))
    if part is None:
        return features

    places = stored.read(SPLIT)[SPLIT].to_numpy()
    if len(places) != len(features):
        raise InputError("A patient is being erased from these features. Let `center erase` end, or run it again.")
    if part == "test":
        return features[places == TEST]
    if part == "validation":
        return features[places == fold]
    return features[(places != TEST) & (places != fold)]


def _output(config: str | os.PathLike[str], dataset: str) -> Output:
    datasets = CenterConfig.load(config).datasets
    if dataset not in datasets:
        raise InputError(f'{config} has no dataset "{dataset}". It has: {", ".join(datasets) or "none"}.')
    return Output(datasets[dataset].store("output"), dataset)


def _find(output: Output, version: str, job: str) -> tuple[str, Manifest]:
    """A folder, and its manifest. Only names that the output itself holds go into a key."""
    latest = output.latest_folder() if version == LATEST else None
    wanted = version_of(latest) if latest else str(version)
    folders = [latest] if latest and job == LATEST else output.folders(wanted)
    jobs = []
    for folder in reversed(folders) if job == LATEST else folders:
        if manifest := output.manifest(folder):
            if job in (LATEST, manifest.job) or (job == FIT and manifest.job == version_of(folder)):
                return folder, manifest
            jobs.append(manifest.job)
    lacking = f'The dataset "{output.dataset}" has no features of version "{version}"'
    if jobs:
        writer = "the fit itself" if job == FIT else f'a job "{job}"'
        raise InputError(f"{lacking} that {writer} wrote. It has those of the {listed('job', jobs)}.")
    versions = sorted(set(map(version_of, output.folders())), reverse=True)
    fix = f"It has the {listed('version', versions)}." if versions else "Fit it, or apply a fit to it."
    raise InputError(f"{lacking}. {fix}")


class _StoredVersion:
    def __init__(self, output: Output, version: str, job: str) -> None:
        self._output = output
        self._folder, self._manifest = _find(output, version, job)
        self.version = version_of(self._folder)

    def has(self, product: str) -> bool:
        return bool(self._manifest.files_of(product))

    def product_of(self, fold: int) -> str:
        folds = 0
        while self.has(fold_product(folds)):
            folds += 1
        if folds == 0:
            raise InputError(f"Version {self.version} has no folds. Fit with `folds` in the recipe's [split].")
        if isinstance(fold, bool) or not isinstance(fold, Integral) or not 0 <= fold < folds:
            raise InputError(f"There is no fold {fold!r}. The folds are 0 to {folds - 1}.")
        return fold_product(fold)

    def read(self, product: str) -> pd.DataFrame:
        folder = f"{self._output.dataset}/{self._folder}"
        files = [self._output.store.sources(f"{folder}/{name}")[0] for name in self._manifest.files_of(product)]
        tables = [read_output(file) for file in files if not self._manifest.erased_rows or has_rows(file)]
        if not tables:
            return pd.DataFrame(columns=column_names(files[0]))
        if len(tables) == 1:
            return tables[0]
        return pd.concat(tables, ignore_index=isinstance(tables[0].index, pd.RangeIndex))
