"""What the centers and the coordinator tell each other before and after the work. None of it is about rows."""

from typing import Literal, Self

from securefedyj.infra.gate.certificate import Certificate, Sha256, Signature
from securefedyj.infra.gate.phrases import Wording
from securefedyj_core.protocol.identity import Name
from securefedyj_core.protocol.session import Session
from securefedyj_core.records import JobId, Record, Versioned

RECEIPT_BYTES = 512  # a center's notices are padded to this, so that a receipt's length does not follow its counts

Settlement = Literal["completed", "undone"]


class Outcome(Versioned):
    """The last job that committed on a dataset. A job that it never named has failed."""

    job: JobId
    dataset: Name
    version: JobId  # the job's own id, if it was a fit
    parameters: Sha256
    certificate: Certificate | None  # of the version; fits of the first release have none


class Traffic(Record):
    rounds: int
    bytes_sent: int
    bytes_received: int

    @classmethod
    def of(cls, session: Session) -> Self:
        return cls(rounds=session.rounds, bytes_sent=session.bytes_sent, bytes_received=session.bytes_received)


class Presence(Record):
    """A center's first word."""

    release: str
    datasets: list[str]
    wants_parameters: bool = False  # it lacks the version to apply, and its policy lets it take one that is certified


class VersionToApply(Record):
    """The version to apply, as the coordinator holds it."""

    parameters: Sha256
    certificate: Certificate | None
    parameters_file: str | None = None  # if a center wants it
    reused_terms: dict[str, object] | None = None  # if this stands in for a fit: what that fit asked for


class Briefing(Record):
    """The coordinator's first word."""

    has_turn: bool  # False only in a check, which does not wait for a running job, and then settles nothing
    last_outcome: Outcome | None = None
    application: VersionToApply | None = None


class Vote(Record):
    """A center's features are ready."""

    signature: Signature | None = None  # in a fit
    sits_out: bool = False  # it joined after the fit to apply, may not take its parameters, and writes nothing


class Served(Record):
    """What `load_features` gives at a center."""

    version: JobId
    job: JobId  # the one that wrote the features
    parameters: Sha256

    @classmethod
    def after(cls, outcome: Outcome) -> Self:
        return cls(version=outcome.version, job=outcome.job, parameters=outcome.parameters)


class Receipt(Record):
    """A center's last word."""

    traffic: Traffic
    served: Served | None = None
    settlement: Settlement | None = None  # of an earlier job's promise
    warnings: tuple[Wording, ...] = ()  # only under the policy's `tell_warnings`
