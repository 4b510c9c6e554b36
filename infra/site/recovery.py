"""What the coordinator puts in order before a job: its own promise, and the messages of jobs that were killed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from securefedyj.infra.data.features import is_version
from securefedyj.infra.gate.failures import cleaning_up
from securefedyj.infra.gate.mailbox import sweep_job
from securefedyj.infra.site.commit import Turn
from securefedyj.infra.site.config import CoordinatorConfig
from securefedyj.infra.site.history import History
from securefedyj.infra.site.stored_outputs import BRIEF_PATIENCE
from securefedyj_core.errors import InputError
from securefedyj_core.protocol.identity import Name

RUNNING = "running"  # a file for each job that may have messages, beside a lock that is held while the job lives


def check_dataset_name(dataset: object) -> None:
    if dataset is None or dataset == "":
        raise InputError("no dataset was named. Give the run, or its schedule, the parameter `dataset`.")
    try:
        TypeAdapter(Name).validate_python(dataset, strict=True)
    except ValidationError:
        raise InputError("`dataset` must be a name as in center.toml: text with no slash or leading dot.") from None


@contextmanager
def taking_turn(config: CoordinatorConfig, dataset: str, wait: Callable[[Turn], bool]) -> Iterator[bool]:
    """Hold the dataset, with its state in order. If another job has it, `wait` gets it or returns False."""
    check_dataset_name(dataset)
    turn = Turn(config.state, dataset)
    if not (turn.take_if_free() or wait(turn)):
        yield False
        return
    history = History(config.state)
    try:
        settle_own_promise(history, dataset)
        history.inspect(dataset)
        yield True
    finally:
        with cleaning_up("settle the coordinator's promise"):
            settle_own_promise(history, dataset)
        turn.release()


def settle_own_promise(history: History, dataset: str) -> None:
    promise = history.promise(dataset)
    if promise is None:
        return
    outcome = history.outcome(dataset)
    if outcome and outcome.job == promise.job:
        history.keep_version(promise, outcome)
    history.forget_promise(dataset)


def recover(config: CoordinatorConfig) -> None:
    """Finish what a killed coordinator left, on every dataset. Jobs that are running are left alone."""
    history = History(config.state)
    for dataset in history.promised_datasets():
        turn = Turn(config.state, dataset)
        if turn.take_if_free():
            with cleaning_up(f'settle the last job on "{dataset}"'):
                settle_own_promise(history, dataset)
            turn.release()
    for marker in (config.state / RUNNING).glob("*"):
        if is_version(marker.name):
            with cleaning_up(f"remove the messages of the job {marker.name}"):
                _sweep_if_ended(config, marker.name)


@contextmanager
def marked_as_running(config: CoordinatorConfig, job: str) -> Iterator[None]:
    """The mark outlives a job that cannot remove its messages, so that a later one does."""
    lock = _lock_of(config, job)
    lock.acquire()
    try:
        (config.state / RUNNING / job).touch()
        yield
    finally:
        lock.release()
        with cleaning_up(f"remove the messages of the job {job}"):
            _sweep_if_ended(config, job)


def inspect(config: CoordinatorConfig) -> str:
    """For `securefedyj check` at the coordinator. Raises if its state is damaged."""
    history = History(config.state)
    for dataset in {*history.fitted_datasets(), *history.committed_datasets(), *history.promised_datasets()}:
        history.inspect(dataset)
    return f"in order; versions stored: {len(history.versions()):,}"


def _lock_of(config: CoordinatorConfig, job: str) -> FileLock:
    return FileLock(config.state / RUNNING / f"{job}.lock", timeout=0)


def _sweep_if_ended(config: CoordinatorConfig, job: str) -> None:
    roster, _ = config.identity()
    try:
        with _lock_of(config, job):
            sweep_job(config.mailbox.store(BRIEF_PATIENCE), job, roster.names)
            (config.state / RUNNING / job).unlink(missing_ok=True)
    except Timeout:
        return
    (config.state / RUNNING / f"{job}.lock").unlink(missing_ok=True)
