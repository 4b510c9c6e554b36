"""Erases what a center holds of a dataset's rows: whole versions, or one patient in all of them.

The input, the parameters and the guards' records stay. Either command can be run again after it was interrupted.
"""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from securefedyj.infra.data import stored_rows
from securefedyj.infra.data.dataset import open_dataset
from securefedyj.infra.data.features import (
    LATEST_FILE,
    MANIFEST_FILE,
    REPORT_FILE,
    Manifest,
    Output,
    folders_among,
    staging_folder,
    version_of,
)
from securefedyj.infra.data.writing import FEATURES
from securefedyj.infra.site.audit import AuditLog
from securefedyj.infra.site.commit import Turn
from securefedyj.infra.site.config import OWN_LOG, SPOOL, CenterConfig
from securefedyj.infra.site.erased import ErasedPatients, Spelling, distinct_cells, spelled
from securefedyj.infra.site.guards.upgrade import upgrade_state
from securefedyj.infra.site.history import History
from securefedyj.infra.tables import Source, Table
from securefedyj_core.errors import InputError, SecureFedYJError, listed
from securefedyj_core.names import match
from securefedyj_core.recipe.roles import patient_column
from securefedyj_core.recipe.stored import PARAMETERS_FILE, decode

REWRITTEN = ".erasing"  # beside the versions: their new files, until all of one folder are written
WITHDRAWN_REPORT = (
    b"<!doctype html><meta charset=utf-8><title>Report withdrawn</title>"
    b"<p>This report showed the rows of a patient who has since been erased. Apply the version again for a new one.\n"
)


class Purged(NamedTuple):
    folders: list[str]
    was_latest: bool  # the center then serves nothing until the next fit or apply


class Erased(NamedTuple):
    column: str
    rows: dict[str, int]  # by folder
    notes: list[str]  # what is left for the operator to do


def purge(config: CenterConfig, dataset: str, versions: Sequence[str] | None = None) -> Purged:
    """Remove these versions or single folders, or all of them, and the dataset's working copies."""
    with _changing(config, dataset, "purge") as output:
        store = output.store
        present = folders_among([*store.keys(dataset), *store.old_keys(dataset)])
        promise = History(config.state).promise(dataset) if versions else None
        if promise and (promised := promise.folder or promise.version) not in present:
            present.append(promised)
        if unknown := sorted(set(versions or ()) - {*present, *map(version_of, present)}):
            choices = f"It has {listed('version', present)}." if present else "It has none."
            raise InputError(
                f'"{dataset}" has no features of {listed("version", unknown)}. {choices} Nothing was removed.'
            )
        folders = [folder for folder in present if versions is None or {folder, version_of(folder)} & set(versions)]

        was_latest = bool(folders) if versions is None else output.latest_folder() in folders
        if versions is None or was_latest:
            store.delete([f"{dataset}/{LATEST_FILE}"])
        for folder in folders:
            store.delete([f"{dataset}/{folder}/{MANIFEST_FILE}"])  # first, so that no reader takes a part as whole
            store.clear(f"{dataset}/{folder}")
            store.clear(f"{dataset}/{REWRITTEN}/{folder}")
        is_spared = promise and promised not in folders
        _remove_working_copies(config, output, sparing=promise.job if promise and is_spared else None)
        for folder in [*folders, REWRITTEN]:
            store.delete_old_versions(f"{dataset}/{folder}")
        store.delete_old_versions(staging_folder(dataset) if versions else dataset)

        AuditLog(config.state).append(None, "purged", dataset=dataset, versions=folders)
        return Purged(folders, was_latest)


def erase(config: CenterConfig, dataset: str, patient: str, column: str | None = None, anyway: bool = False) -> Erased:
    """Remove one patient's rows from every version. `anyway` goes on where no row has that id."""
    if not patient.strip():
        raise InputError("The id is empty. Give the patient's id with --id.")
    with _changing(config, dataset, "erase") as output:
        if promise := History(config.state).promise(dataset):
            raise InputError(
                f"The job {promise.job} has not ended here, and its files may hold the patient. "
                "Have `securefedyj check` run at the coordinator, which settles it, and then erase again."
            )
        erased = ErasedPatients(config, dataset)
        _move_rewritten_files(output)
        folders = [_Folder(output, name, manifest) for name in output.folders() if (manifest := output.manifest(name))]
        notes: list[str] = []
        table = _open_input(config, dataset, notes)
        column = _id_column(column, erased, config.datasets[dataset].passthrough, folders, table)

        # By table, the cells that may name the patient.
        found = {folder.name: _spellings(patient, folder.distinct(column)) for folder in folders}
        own_column = match([column], table.kinds).get(column) if table else None
        in_input = _spellings(patient, distinct_cells(table, own_column)) if table and own_column else set()
        spelling: Spelling = "any"
        if erased.has(column, patient, "exact") or any(len(cells) > 1 for cells in [*found.values(), in_input]):
            spelling = "exact"
            notes.append("Ids that differ from this one only in case or zeros were taken for other patients, and stay.")
            found = {name: cells & {patient.strip()} for name, cells in found.items()}
            in_input &= {patient.strip()}
        without_ids = [folder.name for folder in folders if folder.id_column(column) is None]
        if not (any(found.values()) or in_input or without_ids or anyway or erased.has(column, patient, spelling)):
            raise InputError(
                f'No row of "{dataset}" has that id in the column "{column}". Nothing was changed. Check both. With '
                "--anyway, the log and a bucket's old versions are cleared all the same, and the id is kept out."
            )

        erased.add(column, patient, spelling)
        _remove_working_copies(config, output)
        naming = _pattern_of(patient)
        scratch = config.state / SPOOL / f"erase {dataset}"
        scratch.mkdir(mode=0o700, parents=True)
        rows = {
            folder.name: folder.rewrite(column, found[folder.name], naming, scratch / "file")
            for folder in folders
            if found[folder.name]
        }
        shutil.rmtree(scratch)
        for name in set(output.folders()) - set(found):  # never finished, so no reader takes them
            output.store.clear(f"{dataset}/{name}")
        for log in config.state.glob(f"{OWN_LOG}*"):  # it quotes cells, and does not say whose
            os.truncate(log, 0)
        audit = AuditLog(config.state)
        audit.redact(naming)
        output.store.delete_old_versions(dataset)
        if without_ids:
            flags = " ".join(f"--version {name}" for name in without_ids)
            raise InputError(
                f'The features of {listed("version", without_ids)} do not hold the column "{column}" as it was read, '
                "so the patient's rows cannot be found there. They are gone from all others. Run `securefedyj center "
                f"purge {dataset} {flags}`, and erase again. To keep the ids in future, list them under `passthrough`."
            )
        audit.append(None, "erased", dataset=dataset, column=column, rows=rows)
        if in_input:
            notes.append("The input still holds this patient. Remove the rows there: until then, every job is refused.")
        return Erased(column, rows, notes)


def readmit(config: CenterConfig, dataset: str, patient: str) -> None:
    """Let later jobs take an erased patient again."""
    with _changing(config, dataset, "readmit"):
        if not ErasedPatients(config, dataset).remove(patient):
            raise InputError(f'No patient with that id was erased from "{dataset}". Check the id.')
        AuditLog(config.state).append(None, "readmitted", dataset=dataset)


@contextmanager
def _changing(config: CenterConfig, dataset: str, command: str) -> Iterator[Output]:
    """No job runs meanwhile, and a failure goes on record."""
    if dataset not in config.datasets:
        raise InputError(f'There is no dataset "{dataset}" here. There is: {", ".join(config.datasets) or "none"}.')
    turn = Turn(config.state, dataset)
    if not turn.take_if_free():
        raise InputError(f'A job is running on "{dataset}". Cancel it, or wait for its end.')
    try:
        yield Output(config.datasets[dataset].store("output"), dataset)
        upgrade_state(config)  # earlier releases kept hashes of rows that needed no key
    except SecureFedYJError as error:
        AuditLog(config.state).append(None, "failed", command=command, dataset=dataset, reason=str(error))
        if not isinstance(error, InputError):
            error.message += f" Patients' rows may be left: {command} again when that is mended."
        raise
    finally:
        turn.release()


def _remove_working_copies(config: CenterConfig, output: Output, sparing: str | None = None) -> None:
    if sparing:
        output.clear_staging(sparing)
    else:
        output.store.clear(staging_folder(output.dataset))
    for working_copy in (config.state / SPOOL).glob("*"):
        _, _, of_dataset = working_copy.name.partition(" ")
        if of_dataset in (output.dataset, ""):  # the first release did not name the dataset
            shutil.rmtree(working_copy)


class _Folder:
    """What one job wrote. Its products have the same rows in the same order, and in the same partitions."""

    def __init__(self, output: Output, name: str, manifest: Manifest) -> None:
        self.name = name
        self._store = output.store
        self._manifest = manifest
        self._output = output
        self._path = f"{output.dataset}/{name}"
        self._features = manifest.files_of(FEATURES)
        with self._reading():
            self._fitted = decode(self._store.get(f"{self._path}/{PARAMETERS_FILE}") or b"", PARAMETERS_FILE)
            self.columns = stored_rows.column_names(self._source(self._features[0]))

    def id_column(self, column: str) -> str | None:
        """Its name here. None if it was dropped or transformed."""
        numbers = [name for name, each in self._fitted.columns.items() if each.is_fitted and each.settings.is_number]
        return None if match([column], numbers) else match([column], self.columns).get(column)

    def distinct(self, column: str) -> set[str]:
        if (own := self.id_column(column)) is None:
            return set()
        with self._reading():
            parts = (stored_rows.cells_of(self._source(name), own) for name in self._features)
            return {cell for cells in parts for cell in cells.drop_null().unique().to_pylist()}

    @property
    def rows(self) -> int:
        """The first release's manifests do not say."""
        return self._manifest.rows or len(stored_rows.cells_of(self._source(self._features[0]), self.columns[0]))

    def rewrite(self, column: str, ids: set[str], naming: re.Pattern[str], scratch: Path) -> int:
        """Returns how many rows went. The new files are all written aside before the first takes its place."""
        aside = f"{self._output.dataset}/{REWRITTEN}/{self.name}"
        kept = gone = 0
        with self._reading():
            for features in self._features:
                cells = stored_rows.cells_of(self._source(features), str(self.id_column(column)))
                is_gone = pc.is_in(pc.utf8_trim_whitespace(cells), pa.array(ids, pa.string())).to_numpy()
                kept, gone = kept + int((~is_gone).sum()), gone + int(is_gone.sum())
                for name in self._beside(features) if is_gone.any() else ():
                    with scratch.open("wb") as sink:
                        stored_rows.copy_rows(self._source(name), ~is_gone, sink)
                    self._store.upload(f"{aside}/{name}", scratch)
        if self._store.get(f"{self._path}/{REPORT_FILE}") is not None:
            self._store.put(f"{aside}/{REPORT_FILE}", WITHDRAWN_REPORT)
        changes = {
            "format_version": Manifest.NEWEST_VERSION,
            "rows": kept,
            "erased_rows": self._manifest.erased_rows + gone,
            "input_files": _without_names(self._manifest.input_files, naming),
        }
        self._store.put(
            f"{aside}/{MANIFEST_FILE}", self._manifest.model_copy(update=changes).model_dump_json().encode()
        )
        _move_rewritten_files(self._output)
        return gone

    def _beside(self, features: str) -> list[str]:
        """This file of features, and those of the split and the folds that have its rows."""
        ending = features.removeprefix(FEATURES)
        return [name for name in self._manifest.files if name.endswith(ending)]

    def _source(self, name: str) -> Source:
        return self._store.sources(f"{self._path}/{name}")[0]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, StopIteration, pa.ArrowException) as error:
            remedy = self._output.remedy_for(self.name)
            raise InputError(f"A file in {self._path} is missing or damaged. {remedy}", str(error)) from None


def _move_rewritten_files(output: Output) -> None:
    """A folder's manifest is written aside last and moved last. Where it is absent, nothing has been moved yet."""
    aside = f"{output.dataset}/{REWRITTEN}"
    names = [key.removeprefix(f"{aside}/") for key in output.store.keys(aside)]
    for name in sorted(names, key=lambda name: name.endswith(MANIFEST_FILE)):
        if f"{name.partition('/')[0]}/{MANIFEST_FILE}" in names:
            output.store.move(f"{aside}/{name}", f"{output.dataset}/{name}")
    output.store.clear(aside)


def _open_input(config: CenterConfig, dataset: str, notes: list[str]) -> Table | None:
    """A study that has ended may have no input any more."""
    settings = config.datasets[dataset]
    try:
        return open_dataset(settings.store("input").sources(), settings)
    except SecureFedYJError as error:
        notes.append(f"The input was not searched for this patient, so see to that yourself: {error}")
        return None


def _id_column(
    asked: str | None, erased: ErasedPatients, passthrough: Sequence[str], folders: list[_Folder], table: Table | None
) -> str:
    """A wrong guess would erase other patients, so it is guessed only where one column stands out."""
    names = list(dict.fromkeys([*(table.kinds if table else ()), *(n for each in folders for n in each.columns)]))
    if asked is not None:
        if names and not match([asked], names):
            raise InputError(f'There is no column "{asked}". There are the {listed("column", names)}.')
        return match([asked], erased.columns).get(asked) or match([asked], names).get(asked, asked)
    guesses = erased.columns or _id_like_columns(names, passthrough, folders)
    if len(guesses) != 1:
        choices = f" It may be one of the {listed('column', guesses)}." if guesses else ""
        raise InputError(f"Name the column that holds the patients' ids with --column.{choices}")
    return guesses[0]


def _id_like_columns(names: list[str], passthrough: Sequence[str], folders: list[_Folder]) -> list[str]:
    """By their names or, failing that, those that pass through and differ in most rows, as no site's id does."""
    if named := [name for name in names if patient_column([name])]:
        return named
    return [name for name in passthrough if folders and 2 * len(folders[-1].distinct(name)) > folders[-1].rows]


def _spellings(patient: str, cells: set[str]) -> set[str]:
    wanted = spelled(patient, "any")
    return {cell.strip() for cell in cells if spelled(cell, "any") == wanted}


def _pattern_of(patient: str) -> re.Pattern[str]:
    """The id as a word of its own, as in the name of a file that holds one patient."""
    return re.compile(rf"(?<![^\W_]){re.escape(patient.strip())}(?![^\W_])", re.IGNORECASE)


def _without_names(files: Mapping[str, str] | None, naming: re.Pattern[str]) -> dict[str, str] | None:
    return None if files is None else {name: digest for name, digest in files.items() if not naming.search(name)}
