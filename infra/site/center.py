"""A center's side of one job, stage by stage, with its policy and its audit log. Prefect is not involved."""

import hashlib
import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version as installed
from pathlib import Path

import numpy as np
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from securefedyj.infra.data.cluster import ClusterDataset
from securefedyj.infra.data.dataset import Dataset
from securefedyj.infra.data.description import description_files
from securefedyj.infra.data.features import MANIFEST_FILE, REPORT_FILE, Manifest, Output, Staging
from securefedyj.infra.data.passes import faults
from securefedyj.infra.data.raw import HasMarkers
from securefedyj.infra.data.writing import report_page
from securefedyj.infra.gate.certificate import Statement, sha256
from securefedyj.infra.gate.failures import RedactedError, cleaning_up, redact
from securefedyj.infra.gate.mailbox import Mailbox
from securefedyj.infra.gate.notices import (
    Briefing,
    Outcome,
    Presence,
    Receipt,
    Settlement,
    Traffic,
    VersionToApply,
    Vote,
)
from securefedyj.infra.gate.phrases import Wording, texts_in
from securefedyj.infra.site.application import certified_parameters, own_copy, own_parameters
from securefedyj.infra.site.audit import AuditLog
from securefedyj.infra.site.commit import PreparedCommit, Turn, Write, writing
from securefedyj.infra.site.config import SPOOL, CenterConfig
from securefedyj.infra.site.erased import ErasedPatients
from securefedyj.infra.site.guards.fit_guard import FitGuard, approves_terms
from securefedyj.infra.site.guards.state import Counters
from securefedyj.infra.site.guards.upgrade import upgrade_state
from securefedyj.infra.site.history import History
from securefedyj.infra.site.probes import probe_output
from securefedyj.infra.site.rehearsal import rules_of
from securefedyj.infra.site.stored_outputs import BRIEF_PATIENCE, StoredOutputs
from securefedyj.infra.tables import LocalFile, ReadOptions, Source
from securefedyj_core.errors import InputError, PolicyError, ProtocolError, SecureFedYJError
from securefedyj_core.protocol.confirmation import Confirmation, Obstacle, in_words
from securefedyj_core.protocol.declaration import Rules
from securefedyj_core.protocol.identity import COORDINATOR, Roster
from securefedyj_core.protocol.job import Job
from securefedyj_core.protocol.participant import Participant
from securefedyj_core.protocol.stops import Checked
from securefedyj_core.recipe.fitted import FittedRecipe
from securefedyj_core.recipe.stored import PARAMETERS_FILE, decode, encode

log = logging.getLogger(__name__)


def admit(config: CenterConfig, signed_job: object) -> "Center":
    """Take on a job that the roster's coordinator signed for this very roster, and that has not been seen before."""
    try:
        roster, key = config.identity()
    except InputError as error:
        raise InputError("its key or roster is not in order. Run `securefedyj check` there.", str(error)) from None
    job = Job.verify(signed_job, roster.coordinator)
    if job.roster != roster.fingerprint:
        raise ProtocolError(
            f"its roster ({roster.fingerprint}) is not the coordinator's ({job.roster}). Give everyone the same one.",
            public=[roster.fingerprint, job.roster],
        )
    try:
        (config.state / "jobs" / job.id).mkdir(parents=True)
    except FileExistsError:
        raise ProtocolError("the job was seen before. Retry the coordinator's run, not a center's.") from None
    AuditLog(config.state).append(job.id, "job", terms=job.model_dump(mode="json"))
    return Center(config, roster, key, job)


def tidy(config: CenterConfig) -> None:
    """Remove what a killed worker left behind, but nothing that it promised. For the start of a worker."""
    shutil.rmtree(config.state / SPOOL, ignore_errors=True)
    with suppress(SecureFedYJError, OSError):  # `check`, and the next fit, say what is wrong
        upgrade_state(config)
    for name, dataset in config.datasets.items():
        with suppress(SecureFedYJError, OSError):
            promise = History(config.state).promise(name)
            output = Output(dataset.store("output", patience=0), name)
            output.clear_staging(sparing=promise.job if promise else None)


class Center:
    def __init__(self, config: CenterConfig, roster: Roster, key: Ed25519PrivateKey, job: Job) -> None:
        self.name, self.roster, self.job, self._config, self._key = config.name, roster, job, config, key
        self.history = History(config.state)
        self.protocol = Participant(roster, config.name, key, job)
        self.mailbox = Mailbox(config.mailbox.store(job.deadline), self.protocol.session, job, key)
        self._audit = AuditLog(config.state)
        self._dataset_name = job.dataset or ""  # only a check can lack one
        self._spool: Path = config.state / SPOOL / f"{job.id} {self._dataset_name}"
        self._outputs = StoredOutputs(config, self._dataset_name, job.deadline, self.mailbox.check)
        self._turn = Turn(config.state, self._dataset_name)
        self._has_turn = False
        self._has_voted = False
        self._sits_out = False  # it has joined since the fit whose parameters the others apply
        self._settlement: Settlement | None = None
        self._dataset: Dataset | None = None  # a helper has none
        self._guard: FitGuard | None = None  # of a fit on that dataset
        self._openings_logged = 0
        self._input_files: dict[str, str] = {}
        self._parameters: FittedRecipe | None = None
        self._parameters_file = b""
        self._new_statement: Statement | None = None  # of parameters that this center has not stored yet
        self._warnings: list[str] = []

    def interrupt(self, reason: SecureFedYJError) -> None:
        """From another thread. After its vote, only the coordinator can release a center."""
        if not self._has_voted:
            self.mailbox.interrupt(reason)

    def prepare(self) -> bool:
        """Join the job, and read the data. False if there will be no features to write."""
        briefing = self._join()
        if self.job.kind == "check":
            self._check()
            return False
        if briefing.application:
            self._prepare_to_apply(briefing.application)
            return True
        return self.prepare_to_fit()

    def prepare_to_fit(self) -> bool:
        """Declare the columns, read the data, and pass the guards. False if the fit waits for any center."""
        if not approves_terms(self._config, self.job):
            self.mailbox.run(self.protocol.declare(None, Rules(is_approved=False)))  # this raises at every party
        self._declare(self._open_dataset(self.job))
        if self._dataset is None:
            self.protocol.read()
        else:
            self._guard = FitGuard(self._config, self.protocol, self._dataset)
        if waiting := self._confirm(self._guard.assess(self._read) if self._guard else Confirmation()):
            event = "refused" if self.name in waiting else "declined"
            self._record(event, reason=in_words(waiting), centers=list(waiting))
            return False
        if self._guard and self._dataset and self.protocol.confirmed:
            self._guard.charge(self.protocol.confirmed.result)
            if privacy := self.job.privacy:
                population = self._dataset.config.population
                self._record("charged", epsilon=privacy.epsilon, delta=privacy.delta, population=population)
        return True

    def iterate(self) -> None:
        self.mailbox.run(self.protocol.iterate())
        self._record_opened()

    def finalise(self) -> None:
        self._parameters = self.protocol.fitted()
        self._parameters_file = encode(self._parameters)
        self._new_statement = Statement.of(self.job, self.protocol.plan_digest, self._parameters_file)
        self._record("fitted", version=self.job.id, sha256=sha256(self._parameters_file))

    def transform(self) -> None:
        """Write the features out of sight, vote, and publish them once the coordinator has committed."""
        if self._sits_out:
            self._vote()
            self.mailbox.hear_coordinator(Outcome)
            return
        promise = self.stage()
        self.history.make_promise(promise)
        self._vote()
        self._outputs.keep(promise, self.mailbox.hear_coordinator(Outcome))

    def stage(self) -> PreparedCommit:
        """Write the features out of sight. That stops if this center's rows contradict the fit."""
        version = self.job.version or self.job.id
        folder = None
        if self._dataset and self._parameters and (output := self._outputs.output):
            folder = output.new_folder(version)
            staging = Staging(output.store, self._dataset_name, self.job.id)
            try:
                self._write_features(self._dataset, self._parameters, staging)
            except BaseException as error:
                with cleaning_up("compare the rows with the fit"):
                    if self._guard and self._guard.lock_if_contradicted(error):
                        self._record("contradicted")
                raise
        return PreparedCommit(
            format_version=PreparedCommit.NEWEST_VERSION,
            job=self.job.id,
            dataset=self._dataset_name,
            version=version,
            statement=self._new_statement,
            parameters_file=self._parameters_file.decode() if self._new_statement else None,
            folder=folder,
        )

    def finish(self) -> None:
        receipt = Receipt(
            traffic=Traffic.of(self.protocol.session),
            served=self._outputs.served() if self._has_turn else None,
            settlement=self._settlement,
            warnings=self._warnings_to_tell(),
        )
        self._remove_working_copy()
        self._end_turn()
        self.mailbox.close()
        with writing(Write.RECEIPT):
            self.mailbox.tell_coordinator(receipt)
        self._record("finished")

    def redact(self, error: BaseException) -> RedactedError:
        return redact(error, self.name, self._public_names())

    def abandon(self, failure: RedactedError) -> None:
        """Never raises. The patients' rows go first, which also makes room on a full disk."""
        with cleaning_up("remove the working copy"):
            self._remove_working_copy()
        with cleaning_up("tell the others why the job stopped"):
            self.mailbox.close(failure.as_its_kind())
        if not self._has_voted:
            self._drop_own_work()
        with cleaning_up("write the audit log"):
            self._record_opened()
            is_refusal = issubclass(failure.kind, PolicyError | InputError)
            self._record("refused" if is_refusal else "failed", reason=failure.full_text)
        with cleaning_up("remove this center's messages"):
            self.mailbox.withdraw()
        if self._has_voted and self.mailbox.coordinator_gave_up:
            self._drop_own_work()
        self._end_turn()

    def _join(self) -> Briefing:
        """Meet the others, and put this dataset's state in order before any share is sent."""
        self.mailbox.open()
        self.mailbox.run(self.protocol.connect())
        lacks_version = self.job.version is not None and not self.history.has(self.job.version)
        presence = Presence(
            release=installed("securefedyj"),
            datasets=list(self._config.datasets),
            wants_parameters=lacks_version and self._config.policy.apply_certified,
        )
        self.mailbox.tell_coordinator(presence)
        briefing = self.mailbox.hear_coordinator(Briefing)
        if (briefing.application is not None) != (self.job.kind == "apply"):
            raise ProtocolError("its briefing is not for this kind of job.", party=COORDINATOR)
        if self.job.dataset is None:
            return briefing
        is_offered = self.job.dataset in self._config.datasets
        if self._config.datasets and not is_offered and not self._had_no_part_in(briefing.application):
            raise PolicyError(
                f'it offers no dataset "{self.job.dataset}". Check the name, or add it to its center.toml.'
            )
        if briefing.has_turn or self.job.kind != "check":
            self._turn.wait(self.mailbox.check)
            self._has_turn = True
            self._settlement = self._outputs.settle(briefing.last_outcome)
            self._outputs.inspect()
        return briefing

    def _check(self) -> None:
        if self.job.dataset is None:
            return
        self._declare(self._open_dataset(self.job))
        if self._outputs.output:
            probe_output(self._outputs.output.store, self.job.dataset)

    def _declare(self, dataset: Dataset | None) -> None:
        counters = Counters(self._config.state).load().others
        if dataset is None:
            self.mailbox.run(self.protocol.declare(None, counters=counters))
            return
        self._warn(dataset.table.warnings)
        offer, names = dataset.rows.offer, set(self._public_names())
        reasons = {reason: str(Wording.of(reason, names)) for reason in set(offer.reasons.values())}
        told = {column: reasons[reason] for column, reason in offer.reasons.items()}
        dataset.rows.offer = offer.model_copy(update={"reasons": told})
        self.mailbox.run(self.protocol.declare(dataset.rows, rules_of(self._config.policy), counters))

    def _read(self) -> Checked:
        assert self._dataset
        self.protocol.read()
        plan, first_pass = self.protocol.plan, self._dataset.rows.first_pass
        assert first_pass
        rules = {"least_count": plan.terms.least_count, "least_tail": plan.terms.least_tail}
        self._record("summarised", columns=plan.names, rows=first_pass.rows, **rules)
        return self._dataset.check(self.protocol, self._warn)

    def _confirm(self, confirmation: Confirmation) -> dict[str, Obstacle]:
        try:
            return self.mailbox.run(self.protocol.confirm(confirmation))
        finally:
            if confirmed := self.protocol.confirmed:
                others = {name: said.counter for name, said in confirmed.said.items() if name != self.name}
                Counters(self._config.state).remember(others)

    def _record_opened(self) -> None:
        """A fit opens either bits or noisy counts."""
        opened, released = self.protocol.opened, self.protocol.released
        for paths in opened[self._openings_logged :]:
            self._record("opened", searches=len(paths), depth=paths.shape[1], bits=np.packbits(paths).tobytes().hex())
        for counts in released[self._openings_logged :]:
            self._record("released", counts=counts)
        self._openings_logged = len(opened) + len(released)

    def _prepare_to_apply(self, application: VersionToApply) -> None:
        if not self._config.datasets:
            return
        version = str(self.job.version)
        if self.history.has(version):
            self._parameters_file = own_parameters(self._config, version, application)
        else:
            try:
                self._parameters_file = certified_parameters(self._config, self.roster, version, application)
            except PolicyError as refusal:
                # One that serves features already would be left with those of another fit.
                if self._outputs.served() or not self._had_no_part_in(application):
                    raise
                self._sits_out = True
                self._warn([f"no features are written here: {refusal}"])
                return
            self._new_statement = application.certificate.statement if application.certificate else None
        self._parameters = decode(self._parameters_file, f"Version {version}")
        if dataset := self._open_dataset(self._parameters):
            dataset.check_applicable(self._parameters)
            self._warn(dataset.table.warnings)

    def _had_no_part_in(self, application: VersionToApply | None) -> bool:
        if application is None or self.history.has(str(self.job.version)):
            return False
        return application.certificate is None or self.name not in application.certificate.signatures

    def _open_dataset(self, recipe: HasMarkers) -> Dataset | None:
        settings = self._config.datasets.get(self._dataset_name)
        if settings is None:
            return None
        self._spool.mkdir(mode=0o700, parents=True)
        source = settings.store("input", self.job.deadline).interruptible(self.mailbox.check)
        if scheduler := self._config.dask_scheduler:
            self._dataset = ClusterDataset(scheduler, settings, source, self._spool, self.mailbox.check, recipe)
        else:
            self._dataset = Dataset(settings, source, self._spool, self.mailbox.check, recipe)
        ErasedPatients(self._config, self._dataset_name).refuse_in(self._dataset.table)
        self._input_files = {source.name: _identify(source) for source in self._dataset.sources}
        self._record("read", input=settings.input, files=self._input_files)
        for fault in faults(self._dataset.table):
            log.info("%s: %s", self.job.dataset, fault)
        return self._dataset

    def _write_features(self, dataset: Dataset, parameters: FittedRecipe, staging: Staging) -> None:
        with writing(Write.STAGE_FEATURES):
            parameters = own_copy(self._config, dataset, parameters, staging, self._warn)
            written = dataset.transform(parameters, staging)
        self._warn(written.warnings)
        manifest = Manifest(
            format_version=Manifest.NEWEST_VERSION,
            job=self.job.id,
            files=staging.features,
            input=dataset.config.input,
            input_files=self._input_files,
            rows=written.rows,
        )
        files = {PARAMETERS_FILE: self._parameters_file, MANIFEST_FILE: manifest.model_dump_json().encode()}
        if written.measured is not None:
            files[REPORT_FILE] = report_page(
                self.name,
                parameters,
                written,
                dataset=self._dataset_name,
                version=str(parameters.version),
                warnings=self._warnings,
            )
        files |= description_files(parameters)
        for name, content in files.items():
            with writing(Write.STAGE_FILE):
                staging.put_beside(name, content)

    def _vote(self) -> None:
        vote = Vote(sits_out=self._sits_out)
        if self.job.kind == "fit" and self._new_statement:
            vote = Vote(signature=self._new_statement.sign(self._key))
        with writing(Write.VOTE):
            self._has_voted = True  # from here on the vote may have arrived, even if sending it fails
            self.mailbox.tell_coordinator(vote)

    def _drop_own_work(self) -> None:
        """If the job failed while it settled an earlier one, that one's promise must stay."""
        if not self._has_turn:
            return
        with cleaning_up("remove the staged features"):
            promise = self.history.promise(self._dataset_name)
            if promise is None or promise.job == self.job.id:
                StoredOutputs(self._config, self._dataset_name, BRIEF_PATIENCE).drop()

    def _warn(self, warnings: list[str]) -> None:
        for warning in warnings:
            log.warning("%s: %s", self.job.dataset, warning)
            self._record("warning", message=warning)
        self._warnings += warnings

    def _warnings_to_tell(self) -> tuple[Wording, ...]:
        """A warning follows from the rows with no noise, so none leaves a private job."""
        is_private = self.job.privacy or (self._parameters and self._parameters.privacy)
        if is_private or not self._config.policy.tell_warnings:
            return ()
        names = set(self._public_names())
        return tuple(dict.fromkeys(Wording.of(warning, names) for warning in self._warnings))

    def _public_names(self) -> Iterator[str]:
        """What a failure or a warning may name. A table's header is not among it until it has been declared."""
        yield from self.mailbox.public_names()
        yield from texts_in(json.loads(self._parameters_file or b"{}"))
        yield from texts_in(ReadOptions.model_json_schema())
        yield from self.history.versions()
        yield str(self._config.policy.least_rows)
        if settings := self._config.datasets.get(self._dataset_name):
            yield from [*settings.passthrough, *(settings.columns or ()), *settings.read.factor]

    def _record(self, event: str, **facts: object) -> None:
        self._audit.append(self.job.id, event, **facts)

    def _remove_working_copy(self) -> None:
        shutil.rmtree(self._spool, ignore_errors=True)
        if self._dataset:
            self._dataset.close()

    def _end_turn(self) -> None:
        self._has_turn = False
        self._turn.release()


def _identify(source: Source) -> str:
    """Which version of a file was read."""
    if isinstance(source, LocalFile):
        with source.path.open("rb") as file:
            return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()
    return f"etag:{getattr(source, 'etag', '')}"
