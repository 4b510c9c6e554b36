"""securefedyj run: a real federation on this machine, for the length of one fit."""

import os
import shlex
import shutil
import time
from argparse import Namespace
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from securefedyj.cli.console import say
from securefedyj.cli.coordinator import become_coordinator, start_fit
from securefedyj.cli.local_files import (
    LocalCenter,
    begin_checked,
    keep_log,
    open_centers,
    print_parameters,
    rows_of,
    say_by_center,
    whole_folder,
    with_flags,
)
from securefedyj.cli.terms import request_of
from securefedyj.infra.data.description import description_files
from securefedyj.infra.data.features import REPORT_FILE
from securefedyj.infra.data.writing import products
from securefedyj.infra.gate.certificate import CERTIFICATE_FILE
from securefedyj.infra.gate.failures import SEE_ITS_LOG
from securefedyj.infra.gate.policy import Policy, rehearsal_policy
from securefedyj.infra.local.federation import LocalFederation
from securefedyj.infra.local.stack import LocalStack, temporary_stack
from securefedyj.infra.site.audit import AuditLog
from securefedyj.infra.site.config import CENTER_FILE, COORDINATOR_FILE, CenterConfig, CoordinatorConfig
from securefedyj.infra.site.guards.approvals import approve_in_advance
from securefedyj.infra.site.history import RUN_FILE, History
from securefedyj.infra.site.rehearsal import refusals_explained, why_withheld
from securefedyj.infra.storage.files import write_whole
from securefedyj.parameters import Parameters, fitted_recipe
from securefedyj_core.errors import InputError, SecureFedYJError
from securefedyj_core.protocol.identity import COORDINATOR
from securefedyj_core.protocol.simulation import party_names
from securefedyj_core.recipe.request import Request
from securefedyj_core.recipe.stored import OWN_PARAMETERS_FILE, PARAMETERS_FILE

DATASET = "data"


def run(arguments: Namespace, show: Callable[[Parameters], None] | None = None) -> None:
    """`show` takes the place of the table of parameters."""
    request = request_of(arguments)
    policy = rehearsal_policy(arguments.policy, request.is_exact)
    centers = open_centers(arguments)
    begin_checked(centers, arguments)  # before any server starts
    if (arguments.out / CENTER_FILE).exists() or (arguments.out / COORDINATOR_FILE).exists():
        raise InputError(f"{arguments.out} is a site's folder, whose roster would be replaced. Choose another --out.")
    with temporary_stack(with_ui=arguments.keep) as stack:
        with whole_folder(arguments.out) as scratch:
            federation = _set_up(stack, centers, policy, arguments)
            if policy.approval != "none":
                _approve(federation, centers, request, policy)
            _bring_online(federation, with_coordinator=arguments.keep)
            say("Fitting on secret shares.")
            try:
                with refusals_explained(request):
                    parameters = start_fit(federation.config(COORDINATOR), DATASET, arguments, quiet=True)
            except SecureFedYJError as error:
                raise _with_log(with_flags(_in_full(error, federation)), federation) from None
            for center in centers:
                _fetch_features(federation, center, parameters, scratch, arguments.report)
            _fetch_records(federation, parameters, scratch)
        say_by_center("warning", {center.name: _new_warnings(federation, center) for center in centers})
        say(f"Wrote {arguments.out}.")
        if show:
            show(parameters)
        else:
            withheld = why_withheld(fitted_recipe(parameters), rows_of(centers), request, arguments.max_abs, policy)
            print_parameters(parameters, withheld)
        if arguments.keep:
            _keep(stack, federation, centers, arguments)


def _set_up(stack: LocalStack, centers: list[LocalCenter], policy: Policy, arguments: Namespace) -> LocalFederation:
    say("Starting a Prefect server and an S3 server on 127.0.0.1.")
    os.environ.clear()
    os.environ.update(stack.environment)
    stack.start()

    parties = party_names([center.name for center in centers])
    federation = LocalFederation(stack, stack.folder / "sites", parties, **dict(policy))
    with federation.editing(COORDINATOR) as document:
        document["max_abs"] = arguments.max_abs

    settings = {"report": arguments.report}
    if arguments.clip:
        settings["clip"] = arguments.clip
    for center in centers:
        read = center.table.options.model_dump(exclude_defaults=True)
        federation.add_dataset(center.name, DATASET, center.files, format=center.format, read=read, **settings)
    return federation


def _approve(federation: LocalFederation, centers: list[LocalCenter], request: Request, policy: Policy) -> None:
    for center in centers:
        approve_in_advance(CenterConfig.load(federation.config(center.name)).state, DATASET, request)
    say(
        f'note: the policy has approval = "{policy.approval}". The tables are yours, so this fit is approved at every '
        "center. Any other needs `securefedyj center approve`, as the policy asks."
    )


def _bring_online(federation: LocalFederation, with_coordinator: bool) -> None:
    """This process runs the first fit itself. The coordinator's worker is for those that the UI starts."""
    parties = [name for name in federation.folders if name != COORDINATOR]
    say(f"Starting a worker for each of {', '.join(parties)}.")
    federation.launch([*parties, COORDINATOR] if with_coordinator else parties)
    become_coordinator(federation.config(COORDINATOR))
    import_module("securefedyj.flows")  # while the server starts
    federation.await_workers()


def _fetch_features(
    federation: LocalFederation, center: LocalCenter, parameters: Parameters, out: Path, report: bool
) -> None:
    recipe = fitted_recipe(parameters).recipe
    local_names = {f"{product}.{center.format}": center.file_of(product) for product in products(recipe)}
    if fitted_recipe(parameters).differs_by_center:
        local_names[OWN_PARAMETERS_FILE] = center.parameters_file
    if report:
        local_names[REPORT_FILE] = center.report_file
    for name, local_name in local_names.items():
        (source,) = federation.buckets[center.name].sources(f"output/{DATASET}/{parameters.version}/{name}")
        source.download(out / local_name)


def _new_warnings(federation: LocalFederation, center: LocalCenter) -> list[str]:
    """The reader's were printed when the table was opened."""
    entries = AuditLog(CenterConfig.load(federation.config(center.name)).state).read()
    warnings = [entry["message"] for entry in entries if entry["event"] == "warning"]
    return [warning for warning in warnings if warning not in center.table.warnings]


def _fetch_records(federation: LocalFederation, parameters: Parameters, out: Path) -> None:
    config = CoordinatorConfig.load(federation.config(COORDINATOR))
    history = History(config.state)
    version = str(parameters.version)
    (out / RUN_FILE).write_bytes(history.run_record(version))
    (out / CERTIFICATE_FILE).write_bytes(history.certificate_file(version))
    shutil.copy(config.roster, out)  # for `verify`
    for name, content in description_files(fitted_recipe(parameters)).items():
        (out / name).write_bytes(content)
    parameters.save(out / PARAMETERS_FILE)


def _keep(stack: LocalStack, federation: LocalFederation, centers: list[LocalCenter], arguments: Namespace) -> None:
    """A fit from the UI, or by the nightly schedule, has this run's terms unless someone changes them."""
    from securefedyj import flows
    from securefedyj.flows.deployments import prefill
    from securefedyj.flows.recipes import RECIPES_FOLDER, SUFFIX

    terms = {"dataset": DATASET, "standardize": arguments.standardize, "exact": arguments.exact}
    terms |= {name: getattr(arguments, name) for name in ("columns", "exclude") if getattr(arguments, name)}
    if arguments.recipe:
        terms["recipe"] = Path(arguments.recipe).stem
        copy = federation.folders[COORDINATOR] / RECIPES_FOLDER / f"{terms['recipe']}{SUFFIX}"
        write_whole(copy, Path(arguments.recipe).read_bytes())
    prefill(flows.fit, "fit", terms)
    prefill(flows.apply, "apply", {"dataset": DATASET})
    sites = federation.folders[COORDINATOR].parent
    say(f"Each site has a folder in {sites}, with its configuration, audit log and worker.log, until this stops.")
    say(f"For example: securefedyj center audit --config {shlex.quote(str(federation.config(centers[0].name)))}")
    try:
        print(f'The Prefect UI is at {stack.ui_url} (the dataset is "{DATASET}"). Ctrl-C stops it all.', flush=True)
        while True:
            time.sleep(1)
    except KeyboardInterrupt:
        say("Stopping.")


def _in_full(error: SecureFedYJError, federation: LocalFederation) -> SecureFedYJError:
    """A center tells the coordinator only part of a failure. The tables are the caller's, who may read it all."""
    if error.party not in federation.workers or SEE_ITS_LOG not in error.message:
        return error
    state = CenterConfig.load(federation.config(error.party)).state
    reasons = [entry["reason"] for entry in AuditLog(state).read() if entry["event"] in ("refused", "failed")]
    if not reasons:
        return error
    sequel = error.message.partition(SEE_ITS_LOG)[2]
    return type(error)(reasons[-1].removeprefix(f"{error.party}: ") + sequel, party=error.party)


def _with_log(error: SecureFedYJError, federation: LocalFederation) -> SecureFedYJError:
    """The stack's folder is about to go, so save the log of the center at fault."""
    if error.party is None or error.party not in federation.workers:
        return error
    try:
        log = keep_log([federation.workers[error.party].output])
    except OSError:  # a full disk must not hide the error
        return error
    return SecureFedYJError(f"{error.message} The center's own log: {log}", party=error.party)
