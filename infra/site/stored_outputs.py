"""What a center holds of one dataset: its features, its parameters, and its promise. Rules 2 and 4 to 6 of `commit`."""

from collections.abc import Callable

from securefedyj.infra.data.dataset import open_dataset
from securefedyj.infra.data.features import Output, Staging, version_of
from securefedyj.infra.gate.certificate import CERTIFICATE_FILE, sha256
from securefedyj.infra.gate.notices import Outcome, Served, Settlement
from securefedyj.infra.site.application import own_copy_key
from securefedyj.infra.site.audit import AuditLog
from securefedyj.infra.site.commit import PreparedCommit, Write, writing
from securefedyj.infra.site.config import CenterConfig
from securefedyj.infra.site.erased import ErasedPatients
from securefedyj.infra.site.history import History
from securefedyj.infra.storage.folders import LocalStore
from securefedyj_core.errors import InputError, ProtocolError
from securefedyj_core.protocol.identity import COORDINATOR
from securefedyj_core.recipe.stored import OWN_PARAMETERS_FILE, PARAMETERS_FILE, decode

BRIEF_PATIENCE = 2.0  # seconds for which S3 is tried again, where someone is watching or a job has failed already


class StoredOutputs:
    """Change them only while holding the dataset's `Turn`."""

    def __init__(
        self, config: CenterConfig, dataset: str, patience: float, check: Callable[[], None] = lambda: None
    ) -> None:
        self._dataset = dataset
        self._history, self._state = History(config.state), LocalStore(config.state)
        self._audit = AuditLog(config.state)
        self._location = ""
        self.output: Output | None = None  # a helper has none
        if settings := config.datasets.get(dataset):
            self._location = settings.output.rstrip("/")
            self.output = Output(settings.store("output", patience).interruptible(check), dataset)

    def settle(self, last_outcome: Outcome | None) -> Settlement | None:
        """Finish what an earlier job left open, if anything."""
        promise = self._history.promise(self._dataset)
        if promise and last_outcome and last_outcome.job == promise.job:
            self.keep(promise, last_outcome)
            return "completed"
        self.drop()
        return "undone" if promise else None

    def keep(self, promise: PreparedCommit, outcome: Outcome) -> None:
        _check_outcome(promise, outcome)
        self._history.keep_version(promise, outcome)
        if self.output:
            self._publish(self.output, promise)
        self._history.forget_promise(self._dataset)

    def drop(self) -> None:
        """Undo a job that did not commit. Removing comes first, because it works on a full disk."""
        promise = self._history.promise(self._dataset)
        if self.output:
            self.output.clear_staging()
        if promise:
            self._history.forget_promise(self._dataset)
            self._audit.append(promise.job, "discarded", version=promise.version)

    def served(self) -> Served | None:
        """Read back from the output. Raises if a file there is damaged."""
        folder = self.output.latest_folder() if self.output else None
        if self.output is None or folder is None:
            return None
        manifest = self.output.manifest(folder)
        key = f"{self._dataset}/{folder}/{PARAMETERS_FILE}"
        parameters_file = self.output.store.get(key)
        if manifest is None or parameters_file is None:
            return None
        version, remedy = version_of(folder), self.output.remedy_for(folder)
        certificate = self._history.certificate(version)
        if certificate is None:
            _check_readable(parameters_file, f"{key} in the output", remedy)
        elif not certificate.covers(parameters_file):
            raise InputError(f"{key} in the output is damaged, or was changed after all members signed it. {remedy}")
        return Served(version=version, job=manifest.job, parameters=sha256(parameters_file))

    def inspect(self) -> Served | None:
        """Raise if a file that a job on this dataset would read is damaged."""
        self._history.inspect(self._dataset)
        return self.served()

    def _publish(self, output: Output, promise: PreparedCommit) -> None:
        own_folder = promise.folder or promise.version
        folder = f"{self._dataset}/{own_folder}"
        staging = Staging(output.store, self._dataset, promise.job)
        staged = staging.unpublished()
        certificate = self._history.certificate(promise.version)
        if staged and certificate:
            with writing(Write.PUBLISH_CERTIFICATE):
                output.store.put(f"{folder}/{CERTIFICATE_FILE}", certificate.encode())
        for name in staged:
            with writing(Write.PUBLISH_FILE):
                staging.publish(name, folder)

        manifest = output.manifest(own_folder)
        if manifest is None or manifest.job != promise.job:
            # Someone removed the staged files. The receipt shows it, and the next job writes new ones.
            self._audit.append(promise.job, "lost", version=promise.version)
            return
        if own_copy := output.store.get(f"{folder}/{OWN_PARAMETERS_FILE}"):  # for the jobs that apply this version
            self._state.put(own_copy_key(promise.version), own_copy)
        if promise.replaced_files:
            output.store.delete([f"{folder}/{name}" for name in promise.replaced_files])
        with writing(Write.LATEST):
            output.set_latest(own_folder)
        files = [key.removeprefix(f"{folder}/") for key in output.store.keys(folder)]
        with writing(Write.AUDIT):
            self._audit.append(promise.job, "wrote", folder=f"{self._location}/{folder}", files=files)


def inspect(config: CenterConfig, dataset: str) -> str:
    """For `securefedyj check` at a center: what it serves, in words. Raises if a job would be refused."""
    if (erased := ErasedPatients(config, dataset)).columns:
        settings = config.datasets[dataset]
        erased.refuse_in(open_dataset(settings.store("input", BRIEF_PATIENCE).sources(), settings))
    served = StoredOutputs(config, dataset, BRIEF_PATIENCE).inspect()
    words = f"serves version {served.version}" if served else "has no features yet"
    if promise := History(config.state).promise(dataset):
        words += f"; the job {promise.job} has not ended here, and `securefedyj check` at the coordinator settles it"
    return words


def _check_outcome(promise: PreparedCommit, outcome: Outcome) -> None:
    """New parameters are stored only with a certificate that all have signed."""
    refusal = ProtocolError("its outcome is not that of the job that this center voted for.", party=COORDINATOR)
    if (outcome.job, outcome.version) != (promise.job, promise.version):
        raise refusal
    if promise.parameters_file is None:
        return
    if outcome.certificate is None or outcome.certificate.statement != promise.statement:
        raise refusal
    outcome.certificate.check_signatures("the job's certificate")


def _check_readable(parameters_file: bytes, shown_as: str, remedy: str) -> None:
    try:
        decode(parameters_file, shown_as)
    except InputError as error:
        raise InputError(f"{error} {remedy}") from None
