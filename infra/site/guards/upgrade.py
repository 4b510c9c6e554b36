"""What earlier releases left in a center's `state` folder. All other migrations are in `securefedyj_core/upgrade.py`.

The refit guard's hashes had no key. Each dataset's last fit is kept, encrypted.

version 1   refit/<dataset>/begun.npz, completed.npz   sums of row hashes, by bucket
version 2   refit/<digest>.npz                         a histogram of row hashes, and one for each column

Both hashed the fitted columns alone, so a table is compared with them by a pass of its own, until its next fit.
"""

import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from securefedyj.infra.data.dataset import Dataset, open_dataset
from securefedyj.infra.data.sketch import hash_rows, hash_texts, histogram, rows_changed
from securefedyj.infra.gate import keys
from securefedyj.infra.site.audit import AuditLog
from securefedyj.infra.site.config import CenterConfig
from securefedyj.infra.site.guards.refit import IF_REMOVED, Arrays, FittedTable, FittedTables
from securefedyj.infra.site.guards.state import REFIT_FOLDER, damaged, locked
from securefedyj.infra.tables import Table
from securefedyj_core.arrays import Words, mixed
from securefedyj_core.errors import InputError
from securefedyj_core.names import folded
from securefedyj_core.protocol.job import Job

FIRST_RELEASE_TERMS = ("columns", "exclude", "standardize", "max_abs")
FIRST_BUCKET_BITS = 16  # in version 1, so many bits of a row's hash pick its bucket in each table
FIELDS = {1: ("columns", "rows", "buckets"), 2: ("columns", "dataset", "time", "row_buckets", "row_layout")}


def upgrade_state(config: CenterConfig) -> None:
    """Nothing is removed before all that replaces it is written."""
    state, folder = config.state, config.state / REFIT_FOLDER
    if not any(folder.rglob("*.npz")):
        return
    tables = FittedTables(state, keys.load_key(config.key))
    with locked(folder):
        first, second = sorted(folder.glob("*/*.npz")), sorted(folder.glob("*.npz"))
        for path in first:
            stored = _load(state, path, 1)
            tables.add(path.parent.name, stored, rows=int(stored["rows"]), hashed_as_in=1)

        oldest_first = sorted((_load(state, path, 2) for path in second), key=lambda stored: float(stored["time"]))
        logged = dict(_fits_in_audit_log(state))
        for dataset, stored in {str(stored["dataset"]): stored for stored in oldest_first}.items():
            rows, arrays = _from_second_version(stored, logged.get(dataset))
            tables.add(dataset, arrays, rows=rows, hashed_as_in=2)

        for path in first + second:
            path.unlink()


def terms_in_audit_log(state: Path, version: str) -> dict[str, Any] | None:
    """The first release kept a fit's terms nowhere else."""
    for entry in AuditLog(state).read():
        if entry["event"] == "job" and entry["job"] == version:
            asked = {term: entry["terms"][term] for term in FIRST_RELEASE_TERMS}
            return Job.new(kind="fit", roster=entry["terms"]["roster"], exact=True, **asked).terms
    return None


def changed_by_older_hashes(dataset: Dataset, stored: FittedTable, arrays: Arrays) -> int | None:
    """How many rows have changed since that fit. None if its columns cannot be read as they were then."""
    try:
        table = open_dataset(dataset.sources, dataset.config)  # with no recipe's markers
    except InputError:
        return None
    if stored.hashed_as_in == 1:
        return _changed_since_first_version(table, stored.rows, arrays)
    return _changed_since_second_version(table, arrays) if "buckets" in arrays else None


def _changed_since_first_version(table: Table, rows_then: int, arrays: Arrays) -> int | None:
    columns = arrays["columns"].tolist()
    if any(table.kinds.get(name) != "numeric" for name in columns):
        return None
    buckets, rows = np.zeros_like(arrays["buckets"]), 0
    for numbers in table.numbers(columns):
        hashes = mixed(hash_rows(numbers, hash_texts(columns))[~np.isnan(numbers).all(axis=0)])
        rows += len(hashes)
        for number, sums in enumerate(buckets):
            np.add.at(sums, (hashes >> np.uint64(number * FIRST_BUCKET_BITS)).astype(np.uint16), hashes)
    growth = abs(rows - rows_then)
    touched = int((buckets != arrays["buckets"]).sum(axis=1).max())
    return max(growth, (touched + growth + 1) // 2)


def _changed_since_second_version(table: Table, arrays: Arrays) -> int | None:
    numeric = [name for name, kind in table.kinds.items() if kind == "numeric"]
    was_fitted = np.isin(_column_hashes(numeric), arrays["columns"])
    columns = [name for name, is_wanted in zip(numeric, was_fitted, strict=True) if is_wanted]
    if len(columns) != len(arrays["columns"]):
        return None
    buckets = np.zeros_like(arrays["buckets"])
    for numbers in table.numbers(columns):
        buckets += histogram(hash_rows(numbers), len(buckets))
    return rows_changed(buckets, arrays["buckets"])


def _from_second_version(stored: Arrays, logged: dict[str, Any] | None) -> tuple[int, Arrays]:
    """The file leaves out withheld columns, and does not tell of a recipe, which chose the rows that were hashed."""
    columns = np.unique(_column_hashes(logged["columns"]) if logged else stored["columns"])
    rows = logged["rows"] if logged else int(stored["row_buckets"].sum())
    if (logged and logged["recipe"]) or np.bitwise_xor.reduce(columns) != stored["row_layout"]:
        return rows, {"columns": columns}
    return rows, {"columns": columns, "buckets": stored["row_buckets"]}


def _fits_in_audit_log(state: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """The dataset and the facts of each fit that opened bits, oldest first."""
    jobs: dict[str, dict[str, Any]] = {}
    for entry in AuditLog(state).read():
        job = jobs.get(entry.get("job", ""), {})
        if entry["event"] == "job":
            jobs[entry["job"]] = {"dataset": entry["terms"].get("dataset"), "recipe": entry["terms"].get("recipe")}
        elif entry["event"] == "summarised" and job:
            job.update(columns=entry["columns"], rows=entry["rows"])
        elif entry["event"] == "opened" and "rows" in job:
            yield job["dataset"], job


def _column_hashes(names: list[str]) -> Words:
    return hash_texts(map(folded, names))


def _load(state: Path, path: Path, version: int) -> Arrays:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
            if stored["format_version"] != version:
                raise ValueError("another version")
            return {name: stored[name] for name in FIELDS[version]}
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, KeyError, ValueError, RuntimeError):
        raise damaged(state, path, IF_REMOVED) from None
