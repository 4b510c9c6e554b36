"""What a site remembers of jobs, in its `state` folder.

versions/<version>/params.json, certificate.json   every fit that committed; the coordinator adds run.json
fits/<dataset>/latest.json                         the dataset's last fit
promises/<dataset>.json                            a job whose end this site has not carried out yet
outcomes/<dataset>.json                            at the coordinator: the last job that committed
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from securefedyj.infra.data.features import LATEST, LATEST_FILE, Pointer, is_version, read_record
from securefedyj.infra.gate.certificate import CERTIFICATE_FILE, Certificate
from securefedyj.infra.gate.notices import Outcome, Traffic
from securefedyj.infra.site.commit import PreparedCommit, Write, writing
from securefedyj.infra.storage.folders import LocalStore
from securefedyj_core.errors import InputError
from securefedyj_core.recipe.fitted import FittedRecipe
from securefedyj_core.recipe.stored import PARAMETERS_FILE, decode

RUN_FILE = "run.json"
RUN_VERSION = 1
MOST_VERSIONS_NAMED = 10

_COPY_IT = "Copy it from another member: all hold the same file."


def run_record(iterations: int, traffic: Mapping[str, Traffic]) -> bytes:
    """The content of run.json."""
    document = {
        "format_version": RUN_VERSION,
        "iterations": iterations,
        "rounds": max(party.rounds for party in traffic.values()),
        "parties": {name: party.model_dump(exclude={"rounds"}) for name, party in traffic.items()},
    }
    return json.dumps(document, indent=1).encode() + b"\n"


class History:
    def __init__(self, state: Path) -> None:
        self._store = LocalStore(state)

    # Versions

    def versions(self) -> list[str]:
        """Newest first."""
        files = (self._store.root / "versions").glob(f"*/{PARAMETERS_FILE}")
        return sorted((file.parent.name for file in files), reverse=True)

    def has(self, version: str) -> bool:
        return version in self.versions()

    def parameters(self, version: str) -> FittedRecipe:
        return self._checked_parameters(version)[1]

    def parameters_file(self, version: str) -> bytes:
        return self._checked_parameters(version)[0]

    def certificate(self, version: str) -> Certificate | None:
        """None for a fit of the first release."""
        key = f"versions/{version}/{CERTIFICATE_FILE}"
        return read_record(Certificate, self._store, key, f"state/{key}", _COPY_IT)

    def certificate_file(self, version: str) -> bytes:
        return (self._store.root / "versions" / version / CERTIFICATE_FILE).read_bytes()

    def run_record(self, version: str) -> bytes:
        return (self._store.root / "versions" / version / RUN_FILE).read_bytes()

    def add_run_record(self, version: str, record: bytes) -> None:
        with writing(Write.RUN_RECORD):
            self._store.put(f"versions/{version}/{RUN_FILE}", record)

    def _checked_parameters(self, version: str) -> tuple[bytes, FittedRecipe]:
        key = f"versions/{version}/{PARAMETERS_FILE}"
        stored = self._store.get(key) if is_version(version) else None
        if stored is None:
            raise InputError(f'no parameters of version "{version}" are stored here. {self._choices()}')
        try:
            fitted = decode(stored, f"state/{key}")
        except InputError as error:
            raise InputError(f"{error} {_COPY_IT}") from None
        if certificate := self.certificate(version):
            certificate.check_signatures(f"state/versions/{version}/{CERTIFICATE_FILE}")
            if certificate.statement.version != version or not certificate.covers(stored):
                raise InputError(f"state/{key} was changed after all members signed it. {_COPY_IT}")
        return stored, fitted

    def _choices(self) -> str:
        versions = self.versions()
        if not versions:
            return "Run a fit first."
        named = ", ".join(versions[:MOST_VERSIONS_NAMED])
        older = len(versions) - MOST_VERSIONS_NAMED
        return f"Name one of these: {named}" + (f", or one of {older:,} older ones." if older > 0 else ".")

    # Fits of a dataset

    def fitted_datasets(self) -> list[str]:
        return sorted(file.parent.name for file in (self._store.root / "fits").glob(f"*/{LATEST_FILE}"))

    def latest_fit(self, dataset: str) -> str | None:
        key = f"fits/{dataset}/{LATEST_FILE}"
        pointer = read_record(Pointer, self._store, key, f"state/{key}", "Delete it: the next fit writes it again.")
        return pointer.version if pointer else None

    def latest_fit_on_terms(self, dataset: str, terms: Mapping[str, Any]) -> str | None:
        for version in self.versions():
            certificate = self.certificate(version)
            if certificate and certificate.statement.dataset == dataset and certificate.statement.asked == terms:
                return version
        return None

    def resolve(self, dataset: str, version: str) -> str:
        """The latest version is the dataset's own last fit or, if it has none, that of the only fitted dataset."""
        if version != LATEST:
            return version
        fitted = self.fitted_datasets()
        if found := self.latest_fit(fitted[0] if len(fitted) == 1 else dataset):
            return found
        choices = ", ".join(f"{self.latest_fit(name)} (from {name})" for name in fitted)
        fix = f"Name one of these versions: {choices}." if fitted else "Run a fit first."
        raise InputError(f'There is no fit of "{dataset}" for "{LATEST}" to mean. {fix}')

    def inspect(self, dataset: str) -> None:
        """Raise if a file that a job on this dataset would read is damaged."""
        self.outcome(dataset)
        self.promise(dataset)
        version = self.latest_fit(dataset)
        if version and self.has(version):
            self.parameters(version)

    # The commit

    def committed_datasets(self) -> list[str]:
        return sorted(file.stem for file in (self._store.root / "outcomes").glob("*.json"))

    def promised_datasets(self) -> list[str]:
        return sorted(file.stem for file in (self._store.root / "promises").glob("*.json"))

    def outcome(self, dataset: str) -> Outcome | None:
        key = f"outcomes/{dataset}.json"
        remedy = "Restore it from a backup. Or delete it, and then fit or apply, which brings every center into line."
        return read_record(Outcome, self._store, key, f"state/{key}", remedy)

    def record_outcome(self, outcome: Outcome) -> None:
        self._store.put(f"outcomes/{outcome.dataset}.json", outcome.model_dump_json().encode())

    def promise(self, dataset: str) -> PreparedCommit | None:
        key = f"promises/{dataset}.json"
        return read_record(PreparedCommit, self._store, key, f"state/{key}", "Delete it, and then fit or apply again.")

    def make_promise(self, promise: PreparedCommit) -> None:
        with writing(Write.PROMISE):
            self._store.put(f"promises/{promise.dataset}.json", promise.model_dump_json().encode())

    def keep_version(self, promise: PreparedCommit, outcome: Outcome) -> None:
        """The certificate comes first, so that new parameters are never found without it."""
        folder = f"versions/{promise.version}"
        if promise.parameters_file is not None and outcome.certificate:
            with writing(Write.KEEP_CERTIFICATE):
                self._store.put(f"{folder}/{CERTIFICATE_FILE}", outcome.certificate.encode())
            with writing(Write.KEEP_PARAMETERS):
                self._store.put(f"{folder}/{PARAMETERS_FILE}", promise.parameters_file.encode())
        if promise.version == promise.job:
            with writing(Write.LATEST_FIT):
                self._store.put(f"fits/{promise.dataset}/{LATEST_FILE}", Pointer.to(promise.version).encode())

    def forget_promise(self, dataset: str) -> None:
        with writing(Write.FORGET_PROMISE):
            self._store.delete([f"promises/{dataset}.json"])
