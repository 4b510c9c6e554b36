"""A center's output.

<output>/<dataset>/<version>/features.parquet   the table, in several files if a cluster wrote it
                             split.parquet      under a [split]: each row's place, and fold0.parquet and so on
                             description.csv    under `describe`
                             params.json
                             params.own.json    under `harmonize`: the same with the center's own part
                             certificate.json
                             report.html
                             manifest.json      lists the features; written last, so its presence means "whole"
<output>/<dataset>/<version>.2/, .3/, ...       the same files, from each later job that applied this version
<output>/<dataset>/latest.json                  the version and the folder of the last job that committed
<output>/<dataset>/.staging/<job>/              a job's files, until it commits

No job changes a folder that another has written. Only `center erase` and `center purge` do.
"""

import re
from collections.abc import Iterable
from typing import Annotated, Self, TypeVar

from pydantic import Field

from securefedyj.infra.storage.folders import Store
from securefedyj_core.errors import InputError
from securefedyj_core.protocol.identity import Name
from securefedyj_core.records import JOB_ID, JobId, Record, Versioned

R = TypeVar("R", bound=Record)

LATEST = "latest"
LATEST_FILE = "latest.json"
REPORT_FILE = "report.html"
MANIFEST_FILE = "manifest.json"

_FOLDER = rf"({JOB_ID})(?:\.([1-9][0-9]*))?"
Folder = Annotated[str, Field(pattern=f"^{_FOLDER}$")]


class Manifest(Versioned):
    """Version 1 has only `job` and `files`, and version 2 has no `erased_rows`."""

    NEWEST_VERSION = 3

    job: JobId
    files: list[Name]
    input: str | None = None  # the dataset's location
    input_files: dict[str, str] | None = None  # each file that was read, with its SHA-256 or its ETag
    rows: int | None = None
    erased_rows: int = 0  # since the job wrote them. `rows` counts those that are left

    def files_of(self, product: str) -> list[str]:
        """One file is named <product>.<format>. A cluster's partitions are <product>-<job>-<number>.<format>."""
        return [name for name in self.files if name.startswith((f"{product}.", f"{product}-"))]


class Pointer(Versioned):
    version: JobId

    @classmethod
    def to(cls, version: str) -> Self:
        return cls(format_version=cls.NEWEST_VERSION, version=version)

    def encode(self) -> bytes:
        return self.model_dump_json().encode()


class Latest(Versioned):
    """Version 1 has no `folder`: the features were always in the version's own."""

    NEWEST_VERSION = 2

    version: JobId
    folder: Folder | None = None


def is_version(text: object) -> bool:
    """Text from a user is safe in a key only after this."""
    return isinstance(text, str) and re.fullmatch(JOB_ID, text) is not None


def version_of(folder: str) -> str:
    return folder.partition(".")[0]


def folders_among(keys: Iterable[str]) -> list[str]:
    """The folders of features that a dataset's keys lie in. Those of one version are in the order of their jobs."""
    names = {key.split("/")[1] for key in keys}
    folders = [name for name in names if re.fullmatch(_FOLDER, name)]
    return sorted(folders, key=lambda folder: (version_of(folder), _number_of(folder)))


def _number_of(folder: str) -> int:
    return int(folder.partition(".")[2] or 1)


def read_record(kind: type[R], store: Store, key: str, shown_as: str, remedy: str) -> R | None:
    """None if there is no such file. The error for a damaged one names it, and says what to do."""
    stored = store.get(key)
    if stored is None:
        return None
    try:
        return kind.parse(stored, shown_as)
    except InputError as error:
        raise InputError(f"{error} {remedy}") from None


def staging_folder(dataset: str) -> str:
    return f"{dataset}/.staging"


class Output:
    """One dataset's versions, as readers see them."""

    def __init__(self, store: Store, dataset: str) -> None:
        self.store = store
        self.dataset = dataset

    def latest_folder(self) -> str | None:
        key = f"{self.dataset}/{LATEST_FILE}"
        remedy = "Delete it, and then fit or apply, which writes it again."
        latest = read_record(Latest, self.store, key, f"{key} in the output", remedy)
        return (latest.folder or latest.version) if latest else None

    def set_latest(self, folder: str) -> None:
        latest = Latest(format_version=Latest.NEWEST_VERSION, version=version_of(folder), folder=folder)
        self.store.put(f"{self.dataset}/{LATEST_FILE}", latest.model_dump_json().encode())

    def manifest(self, folder: str) -> Manifest | None:
        key = f"{self.dataset}/{folder}/{MANIFEST_FILE}"
        return read_record(Manifest, self.store, key, f"{key} in the output", self.remedy_for(folder))

    def remedy_for(self, folder: str) -> str:
        command = f"securefedyj center purge DATASET --version {folder}"
        return f"Remove those features with `{command}`, and then apply their version again."

    def folders(self, version: str | None = None) -> list[str]:
        """Every folder that has a file here, whole or not; or those of one version."""
        folders = folders_among(self.store.keys(self.dataset))
        return [folder for folder in folders if version in (None, version_of(folder))]

    def new_folder(self, version: str) -> str:
        earlier = self.folders(version)
        return f"{version}.{_number_of(earlier[-1]) + 1}" if earlier else version

    def clear_staging(self, sparing: str | None = None) -> None:
        """Remove what jobs have staged, except the job `sparing`. A running `check` has its own folders there."""
        jobs = {key.split("/")[2] for key in self.store.keys(staging_folder(self.dataset))}
        for job in filter(is_version, jobs - {sparing}):
            self.store.clear(f"{staging_folder(self.dataset)}/{job}")


class Staging:
    """One job's files, kept out of sight until the job commits."""

    def __init__(self, store: Store, dataset: str, job: str) -> None:
        self.store = store
        self.job = job
        self.features: list[str] = []
        self._hidden = f"{staging_folder(dataset)}/{job}"

    def add(self, name: str) -> str:
        """The key to write a file of features to."""
        self.features.append(name)
        return f"{self._hidden}/{name}"

    def put_beside(self, name: str, data: bytes) -> None:
        self.store.put(f"{self._hidden}/{name}", data)

    def unpublished(self) -> list[str]:
        """The files that are still out of sight, the manifest last."""
        names = [key.removeprefix(f"{self._hidden}/") for key in self.store.keys(self._hidden)]
        return sorted(names, key=lambda name: name == MANIFEST_FILE)

    def publish(self, name: str, folder: str) -> None:
        self.store.move(f"{self._hidden}/{name}", f"{folder}/{name}")
