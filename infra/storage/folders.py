"""Where a center's input and output live: a folder on its disk, or a prefix in S3."""

import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, BinaryIO, Protocol, Self
from urllib.parse import unquote

from pydantic import AfterValidator, Field, ValidationInfo

from securefedyj.infra.storage.files import whole_file, write_whole
from securefedyj_core.errors import InputError

S3 = "s3://"
TABLE_SUFFIXES = {
    *("csv", "tsv", "tab", "txt", "data", "dat", "gct", "gz", "gzip"),
    *("parquet", "pq", "snappy", "xlsx", "xlsm"),
    *("sav", "zsav", "por", "dta", "sas7bdat", "xpt"),
}
# Hadoop and Spark keep their bookkeeping under "_" and "."; Excel marks an open workbook with "~$".
HIDDEN_PREFIXES = ("_", ".", "~$")
MARKER_SUFFIXES = ("/", ".crc", "_$folder$")
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class Source(Protocol):
    """One file of a table, on a disk or in a bucket."""

    @property
    def name(self) -> str:
        """The file's name, or its path below the dataset's prefix, such as `year=2020/part-0.parquet`."""

    def open(self) -> BinaryIO:
        """A fresh, seekable binary file."""


@dataclass(frozen=True)
class LocalFile:
    """A `Source` on this machine."""

    path: Path
    name: str

    def open(self) -> BinaryIO:
        try:
            return self.path.open("rb")
        except OSError as error:
            raise InputError("The file cannot be opened. Check its path and permissions.", str(error)) from None


def local_sources(path: Path) -> list[LocalFile]:
    """The file at `path`, or the data files below that folder in the order of their names."""
    if path.is_file():
        return [LocalFile(path, path.name)]
    if not path.is_dir():
        raise InputError("There is no such file or folder. Check the path.", str(path))
    names = sorted(file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file())
    files = [LocalFile(path / name, name) for name in names if is_data_file(name)]
    if not files:
        raise InputError("The folder holds no data file. Check the path.", str(path))
    return files


def is_data_file(relative_name: str) -> bool:
    """Whether a name below a dataset's folder or prefix is data, as opposed to bookkeeping."""
    if not relative_name or relative_name.endswith(MARKER_SUFFIXES):
        return False
    return not any(part.startswith(HIDDEN_PREFIXES) for part in relative_name.split("/"))


def table_stem(file_name: str) -> str:
    """The name without its table suffixes: `zurich.2024.CSV.gz` gives `zurich.2024`."""
    stem, _, suffix = file_name.rpartition(".")
    return table_stem(stem) if stem and suffix.lower() in TABLE_SUFFIXES else file_name


def partition_keys(relative_name: str) -> dict[str, str | None]:
    """The columns that Hive partitioning moves into folder names, such as `year=2020/`."""
    pairs = (folder.split("=", 1) for folder in relative_name.split("/")[:-1] if "=" in folder)
    return {unquote(key): None if value == HIVE_NULL else unquote(value) for key, value in pairs}


class Store(Protocol):
    """Objects under one root, by keys with slashes. Each write appears whole or not at all."""

    def interruptible(self, check: Callable[[], None]) -> Self:
        """The same store, which calls `check` while it waits for a fault to pass, and lets it raise."""

    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, data: bytes) -> None: ...

    def upload(self, key: str, path: Path) -> None: ...

    def move(self, key: str, new_key: str) -> None: ...

    def keys(self, folder: str) -> list[str]: ...

    def delete(self, keys: Sequence[str]) -> None: ...

    def clear(self, folder: str) -> None: ...

    def keeps_deleted(self, folder: str) -> bool:
        """Whether what is deleted in this folder lives on as an old version."""

    def old_keys(self, folder: str) -> list[str]:
        """The keys that have old versions, whether they were deleted or replaced. Raises if it cannot tell."""

    def delete_old_versions(self, folder: str) -> None:
        """Leave nothing in this folder but what `keys` lists, as it is now. Raises if any old version stays."""

    def sources(self, key: str = "") -> Sequence[Source]:
        """The file at the key, or the data files below it."""


@dataclass(frozen=True)
class LocalStore:
    root: Path

    def interruptible(self, check: Callable[[], None]) -> Self:
        return self  # a disk's faults are not waited for

    def get(self, key: str) -> bytes | None:
        try:
            return (self.root / key).read_bytes()
        except FileNotFoundError:
            return None

    def put(self, key: str, data: bytes) -> None:
        write_whole(self.root / key, data)

    def upload(self, key: str, path: Path) -> None:
        with path.open("rb") as source, whole_file(self.root / key) as target:
            shutil.copyfileobj(source, target)

    def move(self, key: str, new_key: str) -> None:
        os.renames(self.root / key, self.root / new_key)

    def keys(self, folder: str) -> list[str]:
        files = (self.root / folder).rglob("*")
        return sorted(file.relative_to(self.root).as_posix() for file in files if file.is_file())

    def delete(self, keys: Sequence[str]) -> None:
        for key in keys:
            (self.root / key).unlink(missing_ok=True)

    def clear(self, folder: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.root / folder)

    def keeps_deleted(self, folder: str) -> bool:
        return False

    def old_keys(self, folder: str) -> list[str]:
        return []

    def delete_old_versions(self, folder: str) -> None:
        pass

    def sources(self, key: str = "") -> Sequence[Source]:
        return local_sources(self.root / key)


def _beside(path: Path, info: ValidationInfo) -> Path:
    return Path(os.path.normpath(Path(info.context or "") / path.expanduser()))


def _locate(location: str, info: ValidationInfo) -> str:
    if location.startswith(S3) and location[len(S3) :].partition("/")[0]:
        return location
    if "://" in location or not location:
        raise ValueError("a location is a path, or s3://bucket/key")
    return str(_beside(Path(location), info))


# In a configuration, a path starts at the file's own folder.
LocalPath = Annotated[Path, AfterValidator(_beside), Field(validate_default=True)]
Location = Annotated[str, AfterValidator(_locate)]
