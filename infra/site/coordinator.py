"""The coordinator's side of one job. It holds no data and no share of any input. Prefect is not involved."""

import json
import logging
import threading
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

from securefedyj.infra.gate.certificate import Certificate, Statement, sha256
from securefedyj.infra.gate.failures import RedactedError, redact
from securefedyj.infra.gate.mailbox import Mailbox
from securefedyj.infra.gate.notices import Briefing, Outcome, Presence, Receipt, Served, VersionToApply, Vote
from securefedyj.infra.site.commit import PreparedCommit, Write, writing
from securefedyj.infra.site.config import CoordinatorConfig
from securefedyj.infra.site.history import History, run_record
from securefedyj.infra.site.recovery import settle_own_promise
from securefedyj_core.errors import Cancellation, InputError, ProtocolError, SecureFedYJError, listed
from securefedyj_core.privacy.noise import require_opendp
from securefedyj_core.protocol.confirmation import Obstacle
from securefedyj_core.protocol.job import Job
from securefedyj_core.protocol.participant import Participant
from securefedyj_core.protocol.session import MAX_NOTICE_BYTES
from securefedyj_core.recipe.fitted import FittedRecipe
from securefedyj_core.recipe.stored import encode

log = logging.getLogger(__name__)

MAX_JOB_BYTES = 500_000  # a Prefect server takes 512 KiB of parameters
MAX_SENT_PARAMETERS_BYTES = MAX_NOTICE_BYTES * 3 // 4  # quoting them in a briefing adds up to a quarter
NEWCOMER_NOTE = "it joined after the last fit, and has no features yet. Fit again."


class _Phase(Enum):
    UNDECIDED = auto()
    COMMITTING = auto()  # nothing interrupts this, so that the centers that are well hear the outcome
    ANNOUNCED = auto()


class Coordinator:
    def __init__(self, config: CoordinatorConfig, **terms: Any) -> None:
        roster, key = config.identity()
        defaults = {"deadline": config.deadline, "max_abs": config.max_abs, "candidates": config.candidates}
        job = Job.new(roster=roster.fingerprint, **(defaults | terms))
        if job.privacy and job.kind == "fit":
            require_opendp()
        self.name, self.roster, self.job, self._key = config.name, roster, job, key
        self.history = History(config.state)
        self.protocol = Participant(roster, config.name, key, job)
        self.mailbox = Mailbox(config.mailbox.store(job.deadline), self.protocol.session, job, key)
        self.signed_job = job.sign(key)
        if len(json.dumps(self.signed_job)) > MAX_JOB_BYTES:
            raise InputError(
                f"The job is larger than the {MAX_JOB_BYTES // 1000} kB that Prefect carries. Put keys that columns "
                "share under [numbers], and long lists of columns into center.toml."
            )
        self._dataset = job.dataset or ""  # only a check can lack one
        self._parameters_file = b""
        self._deciding = threading.Lock()
        self._phase = _Phase.UNDECIDED
        self.presences: dict[str, Presence] = {}
        self.receipts: dict[str, Receipt] = {}
        self._newcomers: list[str] = []  # they have joined since the fit, and have no features

    @property
    def summary(self) -> str:
        """Of a fit or an apply that has committed."""
        others = f" but {', '.join(self._newcomers)}" if self._newcomers else ""
        return f"Every center{others} has its features, as version {self.job.version or self.job.id}."

    @property
    def notes(self) -> list[str]:
        """What the coordinator's operator should be warned of, once the job has ended."""
        notes = [
            f"{center}: an earlier job had not ended there, and is now {receipt.settlement}."
            for center, receipt in self.receipts.items()
            if receipt.settlement
        ]
        return notes + [f"{center}: {NEWCOMER_NOTE}" for center in self._newcomers]

    def interrupt(self, reason: SecureFedYJError) -> None:
        """From another thread, again and again. After the commit, only a failure ends the wait for the receipts."""
        with self._deciding:
            is_failure = not isinstance(reason, Cancellation)
            if self._phase is _Phase.UNDECIDED or (self._phase is _Phase.ANNOUNCED and is_failure):
                self.mailbox.interrupt(reason)

    def brief(self, has_turn: bool = True, reused_terms: Mapping[str, Any] | None = None) -> None:
        """Meet the centers, and tell them how the dataset's last job ended and which parameters to apply."""
        self.mailbox.run(self.protocol.connect())
        self.presences = self.mailbox.hear_centers(Presence)
        self._check_dataset_exists()
        briefing = Briefing(
            has_turn=has_turn,
            last_outcome=self.history.outcome(self._dataset) if self.job.dataset and has_turn else None,
            application=self._application(self.job.version, reused_terms) if self.job.version else None,
        )
        self.mailbox.announce(briefing)

    def prepare(self) -> dict[str, Obstacle]:
        """Follow the centers as they agree on the fit. Returns those that it waits for, and why."""
        self.mailbox.run(self.protocol.declare(None))
        return self.mailbox.run(self.protocol.confirm())

    def finalise(self) -> FittedRecipe:
        fitted = self.protocol.fitted()
        self._parameters_file = encode(fitted)
        return fitted

    def await_votes(self) -> Outcome:
        """Wait until every center's features are ready. Returns what is then to be committed."""
        votes = self.mailbox.hear_centers(Vote)
        if self.job.version:
            certificate = self.history.certificate(self.job.version)
            self._newcomers = [name for name in self._holders() if votes[name].sits_out]
            if self._newcomers == self._holders():
                raise InputError(f"no center that offers the dataset had a part in {self.job.version}. Fit again.")
        else:
            certificate = self._certify(Statement.of(self.job, self.protocol.plan_digest, self._parameters_file), votes)
            self._promise(certificate.statement)
        return Outcome(
            format_version=Outcome.NEWEST_VERSION,
            job=self.job.id,
            dataset=self._dataset,
            version=self.job.version or self.job.id,
            parameters=sha256(self._parameters_file),
            certificate=certificate,
        )

    def commit(self, outcome: Outcome) -> None:
        """Record the outcome, and see that every center serves it."""
        with writing(Write.OUTCOME):
            with self._deciding:
                self.mailbox.check()
                self._phase = _Phase.COMMITTING
            self.history.record_outcome(outcome)
        with writing(Write.ANNOUNCE):
            self.mailbox.announce(outcome)
        self._phase = _Phase.ANNOUNCED
        settle_own_promise(self.history, self._dataset)
        self.finish()
        self._check_all_serve(Served.after(outcome))
        if self.job.kind == "fit":
            traffic = {name: receipt.traffic for name, receipt in self.receipts.items()}
            self.history.add_run_record(self.job.id, run_record(self.protocol.iterations, traffic))

    def check(self, has_turn: bool) -> None:
        """Go through the agreement on columns, and compare what the centers serve."""
        if self.job.dataset:
            self.mailbox.run(self.protocol.declare(None))
        self.finish()
        if not (self.job.dataset and has_turn):
            return
        expected = self._last_published()
        self._newcomers = self._joined_since(expected)
        self._check_all_serve(expected)

    def finish(self) -> None:
        """Wait for every center's last word."""
        self.receipts = self.mailbox.hear_centers(Receipt)

    def redact(self, error: BaseException) -> RedactedError:
        return redact(error, self.name)

    def abandon(self, failure: RedactedError) -> RedactedError:
        """Never raises. A last word tells the centers to drop their promises, so none follows a commit."""
        if not self._may_have_committed():
            self.mailbox.close(failure.as_its_kind())
            return failure
        self.mailbox.close()
        version = self.job.version or self.job.id
        sequel = f"Version {version} is committed: the next job, or `securefedyj check`, completes it at every center."
        kind = SecureFedYJError if failure.is_cancellation else failure.kind
        return RedactedError(kind(f"{failure.message} {sequel}", party=failure.party), failure.full_text)

    def _may_have_committed(self) -> bool:
        """The record decides, since a write can fail after it has landed."""
        if self._phase is _Phase.UNDECIDED:
            return False
        try:
            outcome = self.history.outcome(self._dataset)
        except (SecureFedYJError, OSError):
            return True
        return outcome is not None and outcome.job == self.job.id

    def _check_dataset_exists(self) -> None:
        offered = sorted({name for presence in self.presences.values() for name in presence.datasets})
        if self.job.dataset and self.job.dataset not in offered:
            fix = f"They offer the {listed('dataset', offered)}." if offered else "Add it to each center.toml."
            raise InputError(f'no center offers a dataset "{self.job.dataset}". {fix}')

    def _application(self, version: str, reused_terms: Mapping[str, Any] | None) -> VersionToApply:
        self._parameters_file = self.history.parameters_file(version)
        is_wanted = any(presence.wants_parameters for presence in self.presences.values())
        if is_wanted and len(self._parameters_file) > MAX_SENT_PARAMETERS_BYTES:
            raise InputError(
                f"the parameters are too large for the mailbox. Copy state/versions/{version} to the new centers."
            )
        return VersionToApply(
            parameters=sha256(self._parameters_file),
            certificate=self.history.certificate(version),
            parameters_file=self._parameters_file.decode() if is_wanted else None,
            reused_terms=None if reused_terms is None else dict(reused_terms),
        )

    def _certify(self, statement: Statement, votes: Mapping[str, Vote]) -> Certificate:
        signatures = {}
        for center in self.roster.centers:
            signature = votes[center.name].signature
            if signature is None or not statement.is_signed_by(center, signature):
                raise ProtocolError(
                    "it signed other parameters, or another plan, than the coordinator's. Nothing is published. "
                    "Install the same release of SecureFedYJ everywhere, and retry.",
                    party=center.name,
                )
            signatures[center.name] = signature
        signatures[self.name] = statement.sign(self._key)
        return Certificate(
            format_version=Certificate.NEWEST_VERSION, statement=statement, roster=self.roster, signatures=signatures
        )

    def _promise(self, statement: Statement) -> None:
        promise = PreparedCommit(
            format_version=PreparedCommit.NEWEST_VERSION,
            job=self.job.id,
            dataset=self._dataset,
            version=self.job.id,
            statement=statement,
            parameters_file=self._parameters_file.decode(),
        )
        self.history.make_promise(promise)

    def _holders(self) -> list[str]:
        """The centers that offer the dataset. A helper serves nothing."""
        return [name for name, presence in self.presences.items() if self._dataset in presence.datasets]

    def _served(self) -> dict[str, Served | None]:
        return {name: self.receipts[name].served for name in self._holders()}

    def _last_published(self) -> Served | None:
        """What every center should serve. The first release kept no outcome: there, the newest version known here."""
        if outcome := self.history.outcome(self._dataset):
            return Served.after(outcome)
        known = [served for served in self._served().values() if served and self.history.has(served.version)]
        if not known:
            return None
        newest = max(known, key=lambda served: (served.version, served.job))
        parameters = sha256(self.history.parameters_file(newest.version))
        return Served(version=newest.version, job=newest.job, parameters=parameters)

    def _joined_since(self, published: Served | None) -> list[str]:
        """The centers that have joined since that version was fitted, and have no features yet."""
        certificate = self.history.certificate(published.version) if published else None
        if certificate is None:
            return []
        return [name for name, served in self._served().items() if not served and name not in certificate.signatures]

    def _check_all_serve(self, expected: Served | None) -> None:
        compared = {name: served for name, served in self._served().items() if name not in self._newcomers}
        differing = {name: served for name, served in compared.items() if served != expected}
        if not differing:
            return
        first, *others = differing
        message = f"it serves {_difference(differing[first], expected)}."
        if others:
            message += f" The features differ at {', '.join(others)} too."
        raise InputError(f"{message} Fit or apply again, which brings every center into line.", party=first)


def _difference(served: Served | None, expected: Served | None) -> str:
    if expected is None:
        return "a version of which the coordinator has no record"
    if served is None:
        return f"no features, and should serve version {expected.version}"
    if served.version != expected.version:
        return f"version {served.version}, and should serve {expected.version}"
    if served.parameters != expected.parameters:
        return f"version {served.version} with another params.json than the coordinator's"
    return f"version {served.version} as the job {served.job} wrote it, and not the job {expected.job}"
