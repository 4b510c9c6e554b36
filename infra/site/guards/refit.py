"""`least_changed_rows`: a table must differ from each one that was fitted here by no rows, or by enough.

It compares tables, and not terms, so another recipe, marker or split on the same rows passes. The sketches are stored
encrypted under the center's key: without it, nobody can test whether a patient's row is in one.
"""

import base64
import io
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from numpy.typing import NDArray

from securefedyj.infra.data.sketch import RowSketch, rows_changed
from securefedyj.infra.site.guards.state import REFIT_FOLDER, damaged, keyed_hash, locked
from securefedyj.infra.storage.files import write_whole
from securefedyj_core.errors import InputError, PolicyError
from securefedyj_core.records import Versioned

NONCE_BYTES = 12
IF_REMOVED = "the center then no longer guards against refits of that table"

Arrays = Mapping[str, NDArray[Any]]


class FittedTable(Versioned):
    """A file in state/refit. Versions 1 and 2 had no key: `upgrade` turns them into this."""

    NEWEST_VERSION = 3

    dataset: str
    rows: int
    columns: int = 0  # how many were sketched
    hashed_as_in: Literal[1, 2, 3] = 3  # the version whose hashes the sketch holds
    key: str  # names the key. Once that is replaced, only `rows` can be compared
    sketch: str
    is_contradicted: bool = False  # by its own rows, so the fit was never served, and the table may be mended


class SketchedTable(NamedTuple):
    dataset: str
    columns: int
    sketch: RowSketch


class FittedTables:
    """The folder state/refit. Whoever writes holds its lock."""

    def __init__(self, state: Path, key: Ed25519PrivateKey) -> None:
        self._state, self._key = state, key
        self.folder = state / REFIT_FOLDER
        self._cipher = AESGCM(bytes.fromhex(keyed_hash(key, "sketch key")))
        self._key_name = keyed_hash(key, "sketch key's name")[:16]

    def paths(self) -> list[Path]:
        return sorted(self.folder.glob("*.json"))

    def path_of(self, dataset: str, arrays: Arrays) -> Path:
        """Named by its contents, so that a table takes its room once."""
        contents = {name: array.tobytes() for name, array in arrays.items()}
        return self.folder / f"{keyed_hash(self._key, 'sketch', dataset, contents)[:32]}.json"

    def add(self, dataset: str, arrays: Arrays, **facts: Any) -> None:
        packed = io.BytesIO()
        np.savez_compressed(packed, allow_pickle=False, **arrays)
        nonce = os.urandom(NONCE_BYTES)
        sketch = base64.b64encode(nonce + self._cipher.encrypt(nonce, packed.getvalue(), None)).decode()
        version = FittedTable.NEWEST_VERSION
        stored = FittedTable(format_version=version, dataset=dataset, key=self._key_name, sketch=sketch, **facts)
        write_whole(self.path_of(dataset, arrays), stored.model_dump_json(indent=1).encode(), 0o600)

    def load(self, path: Path) -> tuple[FittedTable, Arrays]:
        """No arrays, if the sketch was made under an earlier key."""
        try:
            stored = FittedTable.parse(path.read_bytes(), path.name)
            if stored.key != self._key_name:
                return stored, {}
            sealed = base64.b64decode(stored.sketch)
            packed = self._cipher.decrypt(sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], None)
        except (InputError, OSError, ValueError, InvalidTag):
            raise damaged(self._state, path, IF_REMOVED) from None
        return stored, dict(np.load(io.BytesIO(packed), allow_pickle=False))


class RefitGuard:
    """For one job: `is_too_near` after the pass, and `record` before any share is sent."""

    def __init__(
        self,
        earlier: FittedTables,
        table: SketchedTable,
        least: int,
        changed_by_older_hashes: Callable[[FittedTable, Arrays], int | None],
    ) -> None:
        self._earlier, self._table, self._least = earlier, table, least
        self._changed_by_older_hashes = changed_by_older_hashes
        self._arrays = {"buckets": table.sketch.buckets}
        self._path = earlier.path_of(table.dataset, self._arrays)
        self._compared: set[Path] = set()

    def is_too_near(self) -> bool:
        with locked(self._earlier.folder):
            return self._is_near_another()

    def record(self) -> None:
        """The table counts from here, since a fit may open bits even if it fails."""
        with locked(self._earlier.folder):
            if self._is_near_another():
                raise PolicyError("another job has just fitted nearly the same rows. Run this one again.")
            self._save(is_contradicted=False)
            for path in self._earlier.paths():
                stored, _ = self._earlier.load(path)
                if stored.dataset == self._table.dataset and stored.hashed_as_in < FittedTable.NEWEST_VERSION:
                    path.unlink()

    def allow_mending(self) -> None:
        with locked(self._earlier.folder):
            self._save(is_contradicted=True)

    def _save(self, is_contradicted: bool) -> None:
        dataset, columns, sketch = self._table
        self._earlier.add(dataset, self._arrays, rows=sketch.rows, columns=columns, is_contradicted=is_contradicted)

    def _is_near_another(self) -> bool:
        """Of those that were not compared yet. A table that was fitted as it is has passed before."""
        paths = set(self._earlier.paths()) - self._compared
        self._compared |= paths
        return not self._path.exists() and any(self._is_near(*self._earlier.load(path)) for path in paths)

    def _is_near(self, stored: FittedTable, arrays: Arrays) -> bool:
        dataset, columns, sketch = self._table
        growth = sketch.rows - stored.rows
        if stored.is_contradicted and growth <= 0:
            return False

        changes: list[int] = []
        if arrays and stored.hashed_as_in < FittedTable.NEWEST_VERSION:
            changed = self._changed_by_older_hashes(stored, arrays)
            changes = [] if changed is None else [changed]
        elif arrays and stored.columns == columns:
            changes = list(map(rows_changed, sketch.buckets, arrays["buckets"]))

        if stored.dataset != dataset:  # unless most rows are the same, these are other patients
            return any(0 < changed < min(self._least, stored.rows / 2) for changed in changes)
        # With other columns every row has another hash, and only the number of rows can be compared.
        return any(0 < changed < self._least for changed in changes or [abs(growth)])
