"""A center's output.

<output>/<dataset>/<version>/features.parquet   the table, in several files if a cluster wrote it
                             split.parquet      under a [split]: each row's place, and fold0.parquet and so on
                             description.csv    under `describe`
                             params.json
                             certificate.json
                             report.html
                             manifest.json      lists the features; written last, so its presence means "whole"
<output>/<dataset>/latest.json                  the version of the last job that committed
<output>/<dataset>/.staging/<job>/              a job's files, until it commits
"""

from typing import Self, TypeVar

from pydantic import TypeAdapter, ValidationError

from securefedyj.infra.storage.folders import Store
from securefedyj_core.channel.identity import Name
from securefedyj_core.errors import InputError
from securefedyj_core.records import JobId, Record, Versioned

R = TypeVar("R", bound=Record)

LATEST = "latest"
LATEST_FILE = "latest.json"
REPORT_FILE = "report.html"
MANIFEST_FILE = "manifest.json"

_JOB_ID: TypeAdapter[str] = TypeAdapter(JobId)


class Manifest(Versioned):
    """Version 1 has only `job` and `files`."""

    NEWEST_VERSION = 2

    job: JobId
    files: list[Name]
    input: str | None = None  # the dataset's location
    input_files: dict[str, str] | None = None  # each file that was read, with its SHA-256 or its ETag
    rows: int | None = None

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


def is_version(text: object) -> bool:
    """Text from a user is safe in a key only after this."""
    try:
        _JOB_ID.validate_python(text)
    except ValidationError:
        return False
    return True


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

    def latest(self) -> str | None:
        key = f"{self.dataset}/{LATEST_FILE}"
        remedy = "Delete it, and then fit or apply, which writes it again."
        pointer = read_record(Pointer, self.store, key, f"{key} in the output", remedy)
        return pointer.version if pointer else None

    def set_latest(self, version: str) -> None:
        self.store.put(f"{self.dataset}/{LATEST_FILE}", Pointer.to(version).encode())

    def manifest(self, version: str) -> Manifest | None:
        key = f"{self.dataset}/{version}/{MANIFEST_FILE}"
        return read_record(Manifest, self.store, key, f"{key} in the output", self.remedy_for(version))

    def remedy_for(self, version: str) -> str:
        return f"Remove that version with `securefedyj center purge --version {version}`, and then apply it again."

    def versions(self) -> list[str]:
        """Every version that has a file here, whole or not. Newest first."""
        folders = {key.split("/")[1] for key in self.store.keys(self.dataset)}
        return sorted(filter(is_version, folders), reverse=True)

    def clear_staging(self, sparing: str | None = None) -> None:
        """Remove what jobs have staged, except the job `sparing`. A running `check` has its own folders there."""
        jobs = {key.split("/")[2] for key in self.store.keys(staging_folder(self.dataset))}
        for job in filter(is_version, jobs - {sparing}):
            self.store.clear(f"{staging_folder(self.dataset)}/{job}")


class Staging:
    """One job's files, kept out of sight until the job commits."""

    def __init__(self, store: Store, dataset: str, version: str, job: str) -> None:
        self.store = store
        self.job = job
        self.features: list[str] = []
        self._hidden = f"{staging_folder(dataset)}/{job}"
        self._shown = f"{dataset}/{version}"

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

    def publish(self, name: str) -> None:
        self.store.move(f"{self._hidden}/{name}", f"{self._shown}/{name}")
