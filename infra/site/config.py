"""center.toml and coordinator.toml. Relative paths start at the file's own folder."""

import os
from pathlib import Path
from typing import Any, Literal, Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import Field, model_validator

from securefedyj.infra.data.dataset import DatasetConfig
from securefedyj.infra.gate import keys
from securefedyj.infra.gate.policy import Policy
from securefedyj.infra.storage.files import load_toml
from securefedyj.infra.storage.folders import LocalPath
from securefedyj.infra.storage.s3 import PATIENCE, S3Access, S3Store, s3_store
from securefedyj_core.bounds import DEFAULT_MAX_ABS
from securefedyj_core.errors import InputError
from securefedyj_core.protocol.identity import COORDINATOR, Member, Name, Roster
from securefedyj_core.protocol.job import DEFAULT_DEADLINE, CandidateCount, Deadline, MaxAbs
from securefedyj_core.records import Versioned
from securefedyj_core.statistics.statistic import DEFAULT_CANDIDATES

CENTER_FILE = "center.toml"
COORDINATOR_FILE = "coordinator.toml"
COORDINATOR_VARIABLE = "SECUREFEDYJ_COORDINATOR"
OWN_LOG = "securefedyj.log"  # in `state`
SPOOL = "spool"  # in `state`: a center's working copies, in folders named "<job> <dataset>"
READY = "Waiting for jobs."  # what a site's worker logs when it is online


class MailboxConfig(S3Access):
    location: str = Field(pattern=r"^s3://[^/]+")

    def store(self, patience: float = PATIENCE) -> S3Store:
        return s3_store(self.location, self, "the mailbox", patience)


class _Site(Versioned):
    """What centers and the coordinator have in common."""

    name: Name
    key: LocalPath
    roster: LocalPath = Path("roster.json")
    state: LocalPath = Path("state")
    prefect_api_url: str = Field(pattern=r"^https?://")
    mailbox: MailboxConfig

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return cls.parse(read_toml(Path(path)), str(path), Path(path).absolute().parent)

    def identity(self) -> tuple[Roster, Ed25519PrivateKey]:
        """This site's own copy of the roster, and its key, which must be listed there."""
        roster = keys.load_roster(self.roster)
        key = keys.load_key(self.key)
        if not roster.lists(Member.of(self.name, key)):
            raise InputError(
                f'The roster does not list "{self.name}" with this key. Rebuild it with the present entry.'
            )
        return roster, key


class CenterConfig(_Site):
    key: LocalPath = Path("center.key")
    dask_scheduler: str | None = None
    policy: Policy = Policy()
    datasets: dict[Name, DatasetConfig] = Field(default_factory=dict)  # none at a helper

    @model_validator(mode="after")
    def _check_name(self) -> Self:
        if self.name.casefold() == COORDINATOR:
            raise ValueError(f'a center cannot be named "{COORDINATOR}"')
        return self

    @model_validator(mode="after")
    def _keep_features_apart_from_inputs(self) -> Self:
        """Or a later job would read features as raw data."""
        for name, writer in self.datasets.items():
            written = f"{writer.output.rstrip('/')}/{name}/"
            for reader in self.datasets.values():
                read = reader.input.rstrip("/") + "/"
                writes_into_an_input = written.startswith(read)
                reads_its_own_features = reader is writer and read.startswith(written)
                if writes_into_an_input or reads_its_own_features:
                    raise ValueError(f'the features of "{name}" would go to {written}, among inputs. Move its output')
        return self


class CoordinatorConfig(_Site):
    name: Literal["coordinator"] = "coordinator"
    key: LocalPath = Path("coordinator.key")
    deadline: Deadline = DEFAULT_DEADLINE
    max_abs: MaxAbs = DEFAULT_MAX_ABS
    candidates: CandidateCount = DEFAULT_CANDIDATES


def coordinator_path() -> Path:
    return Path(os.environ.get(COORDINATOR_VARIABLE, COORDINATOR_FILE))


def read_toml(path: Path) -> dict[str, Any]:
    fix = f"Make it with the `init` command, or name it with --config (for flows, {COORDINATOR_VARIABLE})."
    return load_toml(path, fix)
