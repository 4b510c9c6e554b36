"""securefedyj center serve, purge and erase"""

from argparse import Namespace

from threadpoolctl import threadpool_limits

from securefedyj.cli.console import say
from securefedyj.cli.process import act_as, only_worker
from securefedyj.infra.site import erasure
from securefedyj.infra.site.center import tidy
from securefedyj.infra.site.config import CenterConfig
from securefedyj_core.errors import listed


def serve(arguments: Namespace) -> None:
    config = CenterConfig.load(arguments.config)
    config.identity()
    act_as(config, serving=True)
    from securefedyj.flows import worker
    from securefedyj.flows.center import center_flow
    from securefedyj.flows.deployments import deployment_name

    with only_worker(config), threadpool_limits(1):  # the matrices are small, and BLAS threads would only spin
        tidy(config)
        worker.serve({deployment_name(config.name): center_flow(arguments.config.absolute())}, config.state)


def purge(arguments: Namespace) -> None:
    purged = erasure.purge(CenterConfig.load(arguments.config), arguments.dataset, arguments.versions)
    if purged.folders:
        say(f"Removed the features and reports of {listed('version', purged.folders)}, and any working copies.")
    else:
        say(f'"{arguments.dataset}" had no features. Any working copies are removed.')
    if purged.was_latest:
        say("This center now has no latest version. The next fit or apply writes one, from its present rows.")


def erase(arguments: Namespace) -> None:
    config = CenterConfig.load(arguments.config)
    if arguments.readmit:
        erasure.readmit(config, arguments.dataset, arguments.id)
        say("Later jobs take this patient again. What was erased stays erased.")
        return
    erased = erasure.erase(config, arguments.dataset, arguments.id, arguments.column, arguments.anyway)
    for folder, rows in erased.rows.items():
        say(f"{folder}: removed {rows:,} row{'s' * (rows > 1)}, and withdrew any report.")
    say(f'No stored features hold that id in the column "{erased.column}" now, and the log is emptied.')
    for note in erased.notes:
        say(f"warning: {note}")
    if others := [name for name in config.datasets if name != arguments.dataset]:
        say(f"note: the {listed('dataset', others)} may hold this patient too. Erase there as well.")
