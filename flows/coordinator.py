"""The coordinator's flows: fit, apply and check. `jobs` has the course of each."""

import json
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Flow
from prefect.client.schemas.objects import State
from prefect.context import FlowRunContext
from prefect.states import Completed

from securefedyj.flows import jobs
from securefedyj.flows.artifacts import show_result
from securefedyj.flows.dispatch import Dispatcher
from securefedyj.flows.recipes import RecipeParameter, find_recipe
from securefedyj.infra.gate.failures import RedactedError, run_redacted
from securefedyj.infra.gate.notices import Presence
from securefedyj.infra.gate.prefect_runs import end_in, on_cancellation, state_after
from securefedyj.infra.site.config import CoordinatorConfig, coordinator_path
from securefedyj.infra.site.coordinator import MAX_JOB_BYTES
from securefedyj.parameters import Parameters
from securefedyj.recipe import RecipeSource
from securefedyj_core.errors import InputError
from securefedyj_core.protocol.identity import COORDINATOR
from securefedyj_core.recipe.document import RecipeDocument

P = ParamSpec("P")
T = TypeVar("T")


class _JobFlow(Flow[P, T]):
    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """What Prefect records of a call. It would spell out every key of every column, and refuse the run."""
        given = {name: value for name, value in parameters.items() if value is not None}
        if isinstance(given.get("recipe"), RecipeDocument):
            given["recipe"] = given["recipe"].as_dict()
        recorded = super().serialize_parameters(given)
        if (size := len(json.dumps(recorded, separators=(",", ":")))) > MAX_JOB_BYTES:
            raise InputError(
                f"The job's recipe and columns take {size // 1000:,} kB, and Prefect carries {MAX_JOB_BYTES // 1000}. "
                "Put keys that columns share under [numbers], and long lists of columns into center.toml."
            )
        return recorded


def _flow(name: str, run_name: Callable[[], str] | None = None) -> Callable[[Callable[P, T]], Flow[P, T]]:
    return lambda function: _JobFlow(function, name=name, flow_run_name=run_name, on_cancellation=[on_cancellation])


def _named(action: str) -> Callable[[], str]:
    """A run is named after its dataset, unless someone had the chance to type a name."""

    def run_name() -> str:
        context: Any = FlowRunContext.get()
        run = context.flow_run
        name = f"{action} {context.parameters.get('dataset') or 'no dataset'}"
        if run.auto_scheduled:
            return f"{name}, {run.expected_start_time:%Y-%m-%d %H:%M}"
        return run.name if run.deployment_id else name

    return run_name


@_flow("securefedyj-fit", _named("fit"))
def fit(
    dataset: str,
    columns: list[str] | None = None,
    exclude: list[str] | None = None,
    standardize: bool = True,
    recipe: RecipeParameter = None,
    exact: bool = False,
) -> Parameters:
    """Find the Yeo-Johnson parameters that pooling would give, and write the transformed features at every center.

    Args:
        dataset: The dataset's name, as every center lists it in its center.toml.
        columns: The columns to fit. By default, all numeric columns that every center allows.
        exclude: Columns to leave as they are.
        standardize: Scale each column to mean 0 and standard deviation 1 over all centers.
        recipe: Imputation, categories, splits and more: the name of a recipe in the coordinator's folder `recipes`,
            its TOML, or the recipe as a form. By default, Yeo-Johnson and standard scaling for every number.
        exact: Publish every digit, and not only those that the data support. Each center must approve each such result.
    """

    def work(dispatcher: Dispatcher) -> State[Any]:
        terms = {"columns": columns, "exclude": exclude or (), "standardize": standardize, "exact": exact}
        return _shown(jobs.fit(dispatcher, dataset, recipe=_recipe_of_this_run(recipe), **terms))

    return _run(work)


@_flow("securefedyj-apply", _named("apply to"))
def apply(dataset: str, version: str = "latest") -> Parameters:
    """Transform a dataset at every center with the parameters of an earlier fit.

    Args:
        dataset: The dataset's name, as every center lists it in its center.toml.
        version: The version that a fit returned, or "latest".
    """
    return _run(lambda dispatcher: _shown(jobs.apply(dispatcher, dataset, version)))


@_flow("securefedyj-check")
def check(dataset: str | None, deadline: float, recipe: RecipeParameter = None) -> dict[str, Presence]:
    """Go through a job up to its first share, settle any job that has not ended, and compare the centers' features."""
    return _run(
        lambda dispatcher: Completed(data=jobs.check(dispatcher, dataset, deadline, _recipe_of_this_run(recipe)))
    )


def _recipe_of_this_run(source: RecipeSource) -> RecipeDocument | None:
    """A deployment's parameters come from whoever can reach Prefect, so they never name a path."""
    context: Any = FlowRunContext.get()
    is_from_this_machine = context.flow_run.deployment_id is None
    return find_recipe(source, coordinator_path().parent, allow_paths=is_from_this_machine)


def _run(work: Callable[[Dispatcher], State[Any]]) -> Any:
    """The run's final state. From it, Prefect gives a caller the result, or the error with no traceback."""

    def dispatched() -> State[Any]:
        with Dispatcher(CoordinatorConfig.load(coordinator_path())) as dispatcher:
            return work(dispatcher)

    try:
        return end_in(run_redacted(dispatched, COORDINATOR))
    except RedactedError as failure:
        return end_in(state_after(failure))


def _shown(published: jobs.Published) -> State[Any]:
    show_result(published.parameters)
    name = "Reused" if published.parameters.reused else "Completed"
    return Completed(name=name, message=published.message, data=published.parameters)
