"""Switch on the nightly fit that `prefect deploy --all` made, for the dataset named on the command line."""

import sys

from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import DeploymentUpdate


def switch_on(dataset: str) -> None:
    with get_client(sync_client=True) as client:
        deployment = client.read_deployment_by_name("securefedyj-fit/fit")
        parameters = deployment.parameters | {"dataset": dataset}  # an update replaces them all, the recipe too
        client.update_deployment(deployment.id, DeploymentUpdate(parameters=parameters))
        for schedule in deployment.schedules:
            client.update_deployment_schedule(deployment.id, schedule.id, active=True)


if __name__ == "__main__":
    switch_on(sys.argv[1])
