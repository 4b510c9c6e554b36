"""A center's tasks. They run in the center's own process."""

from securefedyj.infra.gate.prefect_runs import redacted_task
from securefedyj.infra.site.center import Center


@redacted_task("prepare ({site})")
def prepare(center: Center) -> bool:
    """Agree on keys and columns, and read this center's data. False if there is nothing to fit or transform."""
    return center.prepare()


@redacted_task("contribute {iteration} ({site})")
def contribute(center: Center) -> None:
    """One expYJ iteration: share this center's sums, and compute on the shares."""
    center.iterate()


@redacted_task("finalise ({site})")
def finalise(center: Center) -> None:
    """Work out the parameters from the bits that this center saw opened."""
    center.finalise()


@redacted_task("transform ({site})")
def transform(center: Center) -> None:
    """Write the features and the report to this center's own output, and publish them when all centers do."""
    center.transform()
