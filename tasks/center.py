"""A center's tasks. They run in the center's own process."""

from securefedyj.infra.site.center import Center
from securefedyj.tasks.redacted import redacted_task


@redacted_task("prepare ({party.name})")
def prepare(center: Center) -> bool:
    """Agree on keys and columns, and read this center's data. False if there is nothing to fit or transform."""
    return center.prepare()


@redacted_task("contribute {party.iteration} ({party.name})")
def contribute(center: Center) -> None:
    """One expYJ iteration: share this center's sums, and compute on the shares."""
    center.iterate()


@redacted_task("finalise ({party.name})")
def finalise(center: Center) -> None:
    """Work out the parameters from the bits that this center saw opened."""
    center.finalise()


@redacted_task("transform ({party.name})")
def transform(center: Center) -> None:
    """Write the features and the report to this center's own output, and publish them when all centers do."""
    center.transform()
