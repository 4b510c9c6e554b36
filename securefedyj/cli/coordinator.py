"""securefedyj coordinator serve, and securefedyj fit"""

import os
from argparse import Namespace
from pathlib import Path

from securefedyj.cli.console import say
from securefedyj.cli.local_files import print_parameters
from securefedyj.cli.process import act_as, only_worker
from securefedyj.infra.site.config import COORDINATOR_VARIABLE, CoordinatorConfig, coordinator_path
from securefedyj.infra.site.probes import probe_prefect
from securefedyj.infra.site.recovery import recover
from securefedyj.parameters import Parameters
from securefedyj.recipe import Recipe


def become_coordinator(path: Path | None, serving: bool = False, quiet: bool = False) -> CoordinatorConfig:
    path = (path or coordinator_path()).absolute()
    config = CoordinatorConfig.load(path)
    config.identity()
    os.environ[COORDINATOR_VARIABLE] = str(path)
    act_as(config, serving, quiet)
    return config


def serve(arguments: Namespace) -> None:
    config = become_coordinator(arguments.config, serving=True)
    from securefedyj import flows
    from securefedyj.flows import deployments, worker

    with only_worker(config):
        recover(config)
        worker.serve({"fit": flows.fit, "apply": flows.apply}, config.state, deployments.ensure_work_pool)


def start_fit(config: Path | None, dataset: str, arguments: Namespace, quiet: bool = False) -> Parameters:
    recipe = Recipe.load(arguments.recipe) if arguments.recipe else None
    probe_prefect(become_coordinator(config, quiet=quiet).prefect_api_url)
    from securefedyj import flows
    from securefedyj.flows.watch import flush

    try:
        return flows.fit(dataset, arguments.columns, arguments.exclude, arguments.standardize, recipe, arguments.exact)
    finally:
        flush()


def fit(arguments: Namespace) -> None:
    parameters = start_fit(arguments.config, arguments.dataset, arguments)
    say(f"Every center has its features, as version {parameters.version}.")
    print_parameters(parameters)
