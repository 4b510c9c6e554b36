"""Prepares this process to act as a center or the coordinator. Prefect reads its settings when it is imported."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from securefedyj.cli.console import PlainFormatter
from securefedyj.infra.local.stack import NO_TELEMETRY
from securefedyj.infra.site.config import OWN_LOG, CenterConfig, CoordinatorConfig
from securefedyj_core.errors import InputError

LOG_FORMAT = "%(asctime)s %(levelname)s %(message)s"
LOG_BATCH_SECONDS = 12  # Prefect's own 2 would be 30 requests a minute from every member of a job


def act_as(config: CenterConfig | CoordinatorConfig, serving: bool = False, quiet: bool = False) -> None:
    """If `quiet`, only warnings reach the screen."""
    prefect_home = config.state / "prefect"
    config.state.mkdir(mode=0o700, parents=True, exist_ok=True)
    prefect_home.mkdir(exist_ok=True)
    os.environ.update(
        NO_TELEMETRY,
        PREFECT_API_URL=config.prefect_api_url,
        PREFECT_HOME=str(prefect_home),
        PREFECT_LOGGING_EXTRA_LOGGERS="",
        PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="ERROR" if serving else "CRITICAL",
    )
    os.environ.setdefault("PREFECT_LOGGING_TO_API_BATCH_INTERVAL", str(LOG_BATCH_SECONDS))
    import prefect.main  # noqa: F401 (its import configures logging, so it comes first)

    _set_up_logging(config, serving, quiet)


def _set_up_logging(config: CenterConfig | CoordinatorConfig, serving: bool, quiet: bool) -> None:
    """Our own log goes to the site's file and standard error, and never to Prefect."""
    logging.raiseExceptions = False  # on a full disk a line is lost, and nothing else happens
    for prefects_handler in logging.getLogger().handlers:
        prefects_handler.setFormatter(PlainFormatter(LOG_FORMAT))

    to_file = logging.FileHandler(config.state / OWN_LOG, encoding="utf-8")
    to_file.setFormatter(PlainFormatter(LOG_FORMAT))
    to_screen = logging.StreamHandler()
    to_screen.setFormatter(PlainFormatter(LOG_FORMAT if serving else None))
    to_screen.setLevel(logging.WARNING if quiet else logging.INFO)
    if not serving:
        to_screen.addFilter(lambda record: record.name != "securefedyj.infra.gate.failures")  # the command says those

    own = logging.getLogger("securefedyj")
    for earlier in own.handlers:
        earlier.close()
    own.handlers = [to_file, to_screen]
    own.propagate = False
    own.setLevel(logging.INFO)


@contextmanager
def only_worker(config: CenterConfig | CoordinatorConfig) -> Iterator[None]:
    """A worker's start clears what its predecessor left, so two must never share a site."""
    lock = FileLock(config.state / "worker.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"A worker is already running on {config.state}. Stop it first.") from None
    try:
        yield
    except KeyboardInterrupt:
        logging.getLogger("securefedyj").info("Stopped.")
    finally:
        lock.release()
