"""state/erased/<dataset>.json: enough to know an erased patient again in the input, and not enough to name one.

It holds hashes of their ids, keyed by the center's private key, which is not in `state`.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import Literal

import pyarrow as pa
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from securefedyj.infra.data.features import read_record
from securefedyj.infra.gate.keys import load_key
from securefedyj.infra.site.config import CenterConfig
from securefedyj.infra.site.guards.state import keyed_hash
from securefedyj.infra.storage.folders import LocalStore
from securefedyj.infra.tables import Table
from securefedyj_core.errors import InputError, PolicyError
from securefedyj_core.levels import canonical
from securefedyj_core.names import match
from securefedyj_core.records import Versioned

# "007", "7" and "7.0" name one patient, as they do in a split, unless one table tells them apart.
Spelling = Literal["any", "exact"]


class _Stored(Versioned):
    key_check: str  # the hash of a fixed text, which shows whether the key is still the same
    hashes: dict[str, list[str]]  # by the column of the ids


def spelled(patient: str, spelling: Spelling) -> str:
    return canonical(patient) if spelling == "any" else patient.strip()


def distinct_cells(table: Table, column: str) -> set[str]:
    cells: set[str] = set()
    for chunk in table.chunks([], {column: pa.string()}):
        cells.update(chunk.others[0].drop_null().unique().to_pylist())
    return cells


class ErasedPatients:
    """Change it only while holding the dataset's `Turn`."""

    def __init__(self, config: CenterConfig, dataset: str) -> None:
        self._store = LocalStore(config.state)
        self._path = f"erased/{dataset}.json"
        self._key_path = config.key
        remedy = "Or delete that file, and repeat each `securefedyj center erase` with --anyway."
        stored = read_record(_Stored, self._store, self._path, f"state/{self._path}", f"Restore it. {remedy}")
        if stored and stored.key_check != self._hash("key"):
            raise InputError(f"state/{self._path} was made with another key. Put that key back. {remedy}")
        self._hashes = {column: set(hashes) for column, hashes in stored.hashes.items()} if stored else {}

    @property
    def columns(self) -> list[str]:
        return list(self._hashes)

    def has(self, column: str, patient: str, spelling: Spelling) -> bool:
        return self._hash(spelling, spelled(patient, spelling)) in self._hashes.get(column, ())

    def add(self, column: str, patient: str, spelling: Spelling) -> None:
        self._hashes.setdefault(column, set()).add(self._hash(spelling, spelled(patient, spelling)))
        self._save()

    def remove(self, patient: str) -> bool:
        """False if no such patient was erased."""
        own = {self._hash("any", spelled(patient, "any")), self._hash("exact", spelled(patient, "exact"))}
        was_erased = any(own & hashes for hashes in self._hashes.values())
        self._hashes = {column: hashes - own for column, hashes in self._hashes.items() if hashes - own}
        self._save()
        return was_erased

    def refuse_in(self, table: Table) -> None:
        """Raise if the input would bring an erased patient back."""
        own_names = match(self._hashes, table.kinds)
        for column in self._hashes:
            if column not in own_names:
                raise InputError(
                    f'its input has no column "{column}", so it cannot tell whether an erased patient is back. '
                    "Export that column again, and list it under `passthrough`."
                )
            if self._is_any_among(column, distinct_cells(table, own_names[column])):
                raise PolicyError(
                    "its input still holds a patient who was erased there. Remove those rows from its export."
                )

    @cached_property
    def _key(self) -> Ed25519PrivateKey:
        return load_key(self._key_path)

    def _is_any_among(self, column: str, cells: Iterable[str]) -> bool:
        return any(self.has(column, cell, "any") or self.has(column, cell, "exact") for cell in cells)

    def _hash(self, *parts: str) -> str:
        return keyed_hash(self._key, "erased", *parts)

    def _save(self) -> None:
        if not self._hashes:
            self._store.delete([self._path])
            return
        hashes = {column: sorted(hashes) for column, hashes in self._hashes.items()}
        stored = _Stored(format_version=_Stored.NEWEST_VERSION, key_check=self._hash("key"), hashes=hashes)
        self._store.put(self._path, stored.model_dump_json(indent=1).encode())
