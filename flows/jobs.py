"""The course of each kind of job at the coordinator. A `Dispatcher` is its only way to Prefect, beside the tasks."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from securefedyj.flows.dispatch import Dispatcher
from securefedyj.infra.gate.notices import Presence
from securefedyj.infra.progress import progress
from securefedyj.infra.site.application import check_same_terms
from securefedyj.infra.site.commit import Turn
from securefedyj.infra.site.coordinator import Coordinator
from securefedyj.infra.site.history import History
from securefedyj.infra.site.recovery import marked_as_running, recover, taking_turn
from securefedyj.parameters import Parameters
from securefedyj.tasks.coordinator import agree, await_features, combine, publish
from securefedyj_core.errors import InputError, PolicyError
from securefedyj_core.protocol.confirmation import in_words
from securefedyj_core.recipe.document import RecipeDocument


class Published(NamedTuple):
    parameters: Parameters
    message: str  # what happened, in a sentence


def fit(dispatcher: Dispatcher, dataset: str, **terms: Any) -> Published:
    with _turn(dispatcher, dataset):
        with _job(dispatcher, kind="fit", dataset=dataset, **terms) as coordinator:
            coordinator.brief()
            waiting = agree(coordinator)
            if not waiting:
                return _search_and_commit(dispatcher, coordinator)
            coordinator.finish()
        return _reuse(dispatcher, dataset, coordinator.job.terms, in_words(waiting))


def _search_and_commit(dispatcher: Dispatcher, coordinator: Coordinator) -> Published:
    version = coordinator.job.id
    columns, parties = len(coordinator.protocol.plan.names), len(coordinator.roster.centers)
    dispatcher.say(f"Fitting {columns:,} columns with {parties} parties, as version {version}.")
    with progress(dispatcher.say) as show:
        while coordinator.protocol.searching:
            combine(coordinator)
            show(coordinator.protocol.progress, f"Iteration {coordinator.protocol.iterations}")
        fitted = publish(coordinator)
        show(1.0, "The centers are writing their features")
        await_features(coordinator, dispatcher.look_now)
    return Published(Parameters(fitted), coordinator.summary)


def apply(dispatcher: Dispatcher, dataset: str, version: str) -> Published:
    if not isinstance(version, str):
        raise InputError('`version` must be text: the version that a fit returned, or "latest".')
    with _turn(dispatcher, dataset):
        history = History(dispatcher.config.state)
        version = history.resolve(dataset, version)
        parameters = Parameters(history.parameters(version))
        return Published(parameters, _apply(dispatcher, dataset, version))


def check(
    dispatcher: Dispatcher, dataset: str | None, deadline: float, recipe: RecipeDocument | None = None
) -> dict[str, Presence]:
    """It does not wait for a job that is running on the dataset, and then leaves the features alone."""
    recover(dispatcher.config)
    if dataset is None:
        return _check(dispatcher, has_turn=False, deadline=deadline)
    with taking_turn(dispatcher.config, dataset, wait=lambda turn: False) as has_turn:
        if not has_turn:
            dispatcher.say(f'A job is running on "{dataset}", so its features are not compared.', logging.WARNING)
        recipe_to_check = recipe or _last_recipe(dispatcher, dataset)
        return _check(dispatcher, has_turn, dataset=dataset, deadline=deadline, recipe=recipe_to_check)


def _last_recipe(dispatcher: Dispatcher, dataset: str) -> dict[str, Any] | None:
    """Tables that agree only under a recipe, with an optional column say, are checked under the one last used."""
    outcome = History(dispatcher.config.state).outcome(dataset)
    return outcome.certificate.statement.terms.get("recipe") if outcome and outcome.certificate else None


def _check(dispatcher: Dispatcher, has_turn: bool, **terms: Any) -> dict[str, Presence]:
    with _job(dispatcher, kind="check", **terms) as coordinator:
        coordinator.brief(has_turn)
        coordinator.check(has_turn)
    return coordinator.presences


def _apply(dispatcher: Dispatcher, dataset: str, version: str, reused_terms: Mapping[str, Any] | None = None) -> str:
    with _job(dispatcher, kind="apply", dataset=dataset, version=version) as coordinator:
        coordinator.brief(reused_terms=reused_terms)
        dispatcher.say(f"The centers are writing their features, with version {version}.")
        await_features(coordinator, dispatcher.look_now)
    return coordinator.summary


def _reuse(dispatcher: Dispatcher, dataset: str, terms: Mapping[str, Any], why: str) -> Published:
    """An earlier fit stands in only if it was asked the same. Of a fit with no certificate, the centers know that."""
    history = History(dispatcher.config.state)
    version = history.latest_fit_on_terms(dataset, terms) or history.latest_fit(dataset)
    if version is None:
        raise PolicyError(
            f'{why} And "{dataset}" has no earlier fit to stand in. '
            "Restore the rows of the earlier fit, apply that fit by its version, or wait."
        )
    if certificate := history.certificate(version):
        check_same_terms(version, certificate.statement.terms, terms, why)
    parameters = Parameters(history.parameters(version), reused=True)
    message = f"{why} So version {version} is applied."
    dispatcher.say(message)
    summary = _apply(dispatcher, dataset, version, reused_terms=terms)
    return Published(parameters, f"{message} {summary}")


@contextmanager
def _turn(dispatcher: Dispatcher, dataset: str) -> Iterator[None]:
    def wait(turn: Turn) -> bool:
        dispatcher.say(f'Waiting for another job on "{dataset}" to end.')
        turn.wait(dispatcher.check)
        return True

    recover(dispatcher.config)
    with taking_turn(dispatcher.config, dataset, wait):
        yield


@contextmanager
def _job(dispatcher: Dispatcher, **terms: Any) -> Iterator[Coordinator]:
    """A new job, running at every center. It leaves no open run and no message behind."""
    coordinator = Coordinator(dispatcher.config, **terms)
    with marked_as_running(dispatcher.config, coordinator.job.id):
        try:
            coordinator.mailbox.open()
            dispatcher.start(coordinator)
            yield coordinator
        except BaseException as error:
            failure = coordinator.abandon(coordinator.redact(error))
            dispatcher.close(failure)
            if isinstance(error, Exception):
                raise failure from None
            raise
        coordinator.mailbox.close()
        dispatcher.close(None)
    _pass_on_news(dispatcher, coordinator)


def _pass_on_news(dispatcher: Dispatcher, coordinator: Coordinator) -> None:
    for note in coordinator.notes:
        dispatcher.say(note, logging.WARNING)
    for center, receipt in coordinator.receipts.items():
        for warning in receipt.warnings:
            dispatcher.say_on_page(f"{center}: {warning}", logging.WARNING)
