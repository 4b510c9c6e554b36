"""The coordinator's tasks. They see the revealed bits, and nothing else."""

from collections.abc import Callable

from securefedyj.infra.gate.prefect_runs import redacted_task
from securefedyj.infra.site.coordinator import Coordinator
from securefedyj_core.protocol.confirmation import Obstacle
from securefedyj_core.recipe.fitted import FittedRecipe


@redacted_task("agree on columns")
def agree(coordinator: Coordinator) -> dict[str, Obstacle]:
    """Wait for the centers to read their data. Returns those that a new fit waits for."""
    return coordinator.prepare()


@redacted_task("combine {iteration}")
def combine(coordinator: Coordinator) -> None:
    """Dispatch one expYJ iteration, and reveal its signs from the parties' shares."""
    coordinator.mailbox.run(coordinator.protocol.iterate())


@redacted_task("publish parameters")
def publish(coordinator: Coordinator) -> FittedRecipe:
    """Work out each column's parameters from the revealed bits."""
    return coordinator.finalise()


@redacted_task("await features")
def await_features(coordinator: Coordinator, last_look: Callable[[], None]) -> None:
    """Wait until every center has written its features, and then commit: all make this version their latest."""
    outcome = coordinator.await_votes()
    last_look()
    coordinator.commit(outcome)
