"""One dataset at a center, for the length of one job: what may be fitted, and the passes over it."""

import logging
import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import Field

from securefedyj.infra.data import checking, writing
from securefedyj.infra.data.features import Staging
from securefedyj.infra.data.inspection import Inspection
from securefedyj.infra.data.passes import Pass, PassResult, TableRows, adapted, run_pass
from securefedyj.infra.data.raw import HasMarkers, RawReader, open_with_markers
from securefedyj.infra.data.writing import WriteOptions
from securefedyj.infra.storage.folders import S3, LocalStore, Location, Store
from securefedyj.infra.storage.s3 import PATIENCE, S3Access, S3Object, StorageError, s3_store
from securefedyj.infra.tables import LocalFile, ReadOptions, Source, Table, open_table
from securefedyj_core.errors import InputError, PolicyError
from securefedyj_core.names import match
from securefedyj_core.protocol.columns import Kind
from securefedyj_core.protocol.identity import Name
from securefedyj_core.protocol.participant import Participant
from securefedyj_core.protocol.stops import Checked
from securefedyj_core.recipe.fitted import FittedRecipe
from securefedyj_core.recipe.layout import locate
from securefedyj_core.recipe.request import Request
from securefedyj_core.recipe.transformer import Transformer
from securefedyj_core.records import Record
from securefedyj_core.steps.settings import FEATURE_KINDS

# One dataset of center.toml.


class DatasetConfig(Record):
    input: Location
    output: Location
    passthrough: tuple[str, ...] = ()
    columns: tuple[str, ...] | None = None  # if given, no other column can be fitted
    format: Literal["csv", "parquet"] = "parquet"
    report: bool = True
    clip: float | None = Field(default=None, gt=0)
    population: Name = "default"  # datasets of one population share a privacy budget
    s3: S3Access = S3Access()
    read: ReadOptions = ReadOptions()

    @property
    def write_options(self) -> WriteOptions:
        return WriteOptions(self.format, self.clip, self.report, self.passthrough)

    def store(self, which: Literal["input", "output"], patience: float = PATIENCE) -> Store:
        location = getattr(self, which)
        if location.startswith(S3):
            return s3_store(location, self.s3, f"the dataset's {which}", patience)
        return LocalStore(Path(location))


log = logging.getLogger(__name__)

COPY_TRIES = 3
NO_RECIPE = Request()


def open_dataset(sources: Sequence[Source], config: DatasetConfig, recipe: HasMarkers = NO_RECIPE) -> Table:
    def permitted(table: Table) -> list[str]:
        return [name for name, kind in permitted_kinds(table, config).items() if kind != "protected"]

    return open_with_markers(partial(open_table, sources), config.read.set_in("center.toml"), recipe, permitted)


def permitted_kinds(table: Table, config: DatasetConfig) -> dict[str, Kind]:
    """Each column's kind, or "protected" where the center's policy keeps it out of every fit."""
    passing = match(config.passthrough, table.kinds)
    for name in config.passthrough:
        if name not in passing:  # after a typing mistake, the real column would be open to fitting
            raise InputError(f'its table has no column "{name}", which `passthrough` lists. Correct center.toml.')
    allowed = set(table.kinds if config.columns is None else match(config.columns, table.kinds).values())
    allowed -= set(passing.values())
    return {name: kind if name in allowed else "protected" for name, kind in table.kinds.items()}


def stamp(source: Source) -> object:
    """Something that changes when the file does. An S3 source holds its ETag."""
    if isinstance(source, LocalFile):
        status = source.path.stat()
        return source, status.st_ino, status.st_size, status.st_mtime_ns
    return source


class Dataset:
    """Works on a private copy, so that the fit and the transform see one version whatever happens to the input."""

    def __init__(
        self,
        config: DatasetConfig,
        source: Store,
        spool: Path,
        interrupt: Callable[[], None],
        recipe: HasMarkers = NO_RECIPE,
    ) -> None:
        """`recipe` is the job of a fit, or the parameters to apply."""
        self.config, self._input, self._spool, self._interrupt = config, source, spool, interrupt
        self.sources = self._pin()
        self.table = open_dataset(self.sources, config, recipe)
        if isinstance(recipe, Request):
            checking.refuse_wrong_way_round({"": self.table}, recipe)
        self.kinds = permitted_kinds(self.table, config)
        self.rows = TableRows(self.table, self.kinds, config.clip, self._run_pass)

    def check(self, party: Participant, warn: Callable[[list[str]], None]) -> Checked:
        """What to tell the others before the first share. In a private fit that is nothing, whatever the rows."""
        warn(checking.markers_not_stored(self.table, party))
        if party.job.privacy:
            return Checked()
        inspection = self._inspect(checking.inspection_for(self.table, party))
        mismatches = inspection.mismatches()
        for mismatch in mismatches:
            log.warning("%s: %s", party.job.dataset, mismatch)
        return inspection.checked(mismatches, party.job.id)

    def check_applicable(self, fitted: FittedRecipe) -> None:
        """Refuse, before anything is written, parameters that this dataset cannot or may not go through."""
        inputs = Transformer(fitted, lambda warning: None).inputs
        own_names = locate(fitted, inputs, self.table.kinds)
        RawReader(self.table, inputs, own_names)
        for name, column in fitted.applied_columns.items():
            own = own_names.get(name)
            if own and self.kinds[own] == "protected" and column.settings.kind in FEATURE_KINDS:
                raise PolicyError(f'column "{own}" must pass through, but this version transforms it. Fit without it.')

    def adapted(self, fitted: FittedRecipe, center: str) -> FittedRecipe:
        return adapted(fitted, self.table, center, self._run_pass)

    def transform(self, fitted: FittedRecipe, staging: Staging) -> writing.Written:
        """Stage every product of the fit, unless the rows contradict it. Returns what there is to tell."""
        features, *others = writing.products(fitted.recipe)
        written = self._write(fitted, features, staging)
        written.unheeded = checking.not_accepted(self.table, fitted, written.mismatches)
        if fitted.privacy is None:
            checking.refuse_unlike_the_fit({"": written.unheeded})
        for product in others:
            self._write(fitted, product, staging)
        return written

    def close(self) -> None:
        """Nothing is held open; the job removes the copy with its spool."""

    def _run_pass(self, table: Table, work: Pass) -> PassResult:
        return run_pass(table, work, self._interrupt)

    def _inspect(self, inspection: Inspection) -> Inspection:
        return inspection.run(self.table, self._interrupt)

    def _write(self, fitted: FittedRecipe, product: str, staging: Staging) -> writing.Written:
        path, options = self._spool / "product", self.config.write_options
        with path.open("wb") as sink:
            written = writing.write_product(self.table, fitted, product, sink, options, self._interrupt)
        staging.store.upload(staging.add(f"{product}.{options.format}"), path)
        return written

    def _pin(self) -> Sequence[Source]:
        for _ in range(COPY_TRIES):
            try:
                originals = self._input.sources()
                stamps = list(map(stamp, originals))
                copies = [self._copy(source, self._spool / str(number)) for number, source in enumerate(originals)]
                if stamps == list(map(stamp, self._input.sources())):
                    return copies
            except StorageError as error:
                if error.code not in ("NoSuchKey", "PreconditionFailed"):  # those two: it is being replaced
                    raise
        raise InputError("the dataset keeps changing while it is copied. Run the job when the export has finished.")

    def _copy(self, source: Source, path: Path) -> LocalFile:
        if isinstance(source, S3Object):
            source.download(path)
        else:
            with source.open() as original, path.open("wb") as copy:
                shutil.copyfileobj(original, copy)
        self._interrupt()
        return LocalFile(path, source.name)
