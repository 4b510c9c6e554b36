"""securefedyj check"""

import logging
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from importlib.metadata import version as installed
from pathlib import Path

from securefedyj.cli.console import print_line
from securefedyj.cli.coordinator import become_coordinator
from securefedyj.cli.process import act_as
from securefedyj.infra.data import cluster
from securefedyj.infra.data.checking import table_problems
from securefedyj.infra.data.dataset import open_dataset, permitted_kinds
from securefedyj.infra.data.features import staging_folder
from securefedyj.infra.data.raw import why_not_numeric
from securefedyj.infra.gate import keys
from securefedyj.infra.site import recovery, stored_outputs
from securefedyj.infra.site.config import CENTER_FILE, CenterConfig, CoordinatorConfig, coordinator_path, read_toml
from securefedyj.infra.site.guards.allowance import Allowance
from securefedyj.infra.site.guards.approvals import Approvals
from securefedyj.infra.site.guards.ledger import Ledger, budgets_in_words
from securefedyj.infra.site.guards.refit import FittedTables
from securefedyj.infra.site.guards.state import RESULTS_FOLDER, Counters, locked
from securefedyj.infra.site.guards.upgrade import upgrade_state
from securefedyj.infra.site.probes import probe_events, probe_folder, probe_mailbox, probe_output, probe_prefect
from securefedyj.infra.storage.s3 import VERSION_RIGHTS
from securefedyj.recipe import Recipe, as_document
from securefedyj_core.errors import InputError, SecureFedYJError
from securefedyj_core.privacy.noise import require_opendp
from securefedyj_core.protocol.columns import text_fault
from securefedyj_core.protocol.identity import COORDINATOR
from securefedyj_core.recipe.request import Request
from securefedyj_core.upgrade import RETIRED_RULES

PATIENCE = 2.0  # seconds: someone is watching
DEADLINE = 20.0
OR_A_RECIPE = "If the study's recipe settles this, name it with --recipe."
KEEPS_VERSIONS = f"its bucket keeps what is deleted, as old versions. Grant {VERSION_RIGHTS}"


class _Checklist:
    """One line for each thing tried. The details stay on this screen, at the site that they are about."""

    def __init__(self) -> None:
        self.all_passed = True

    def try_out(self, what: str, test: Callable[[], str]) -> bool:
        try:
            finding = test()
        except SecureFedYJError as error:
            self.fail(what, f"{error} ({error.detail})" if error.detail else str(error))
            return False
        print_line(f"ok    {what}: {finding}")
        return True

    def fail(self, what: str, reason: str) -> None:
        self.all_passed = False
        print_line(f"FAIL  {what}: {reason}")

    def note(self, what: str, remark: str) -> None:
        print_line(f"note  {what}: {remark}")


def check(arguments: Namespace) -> int:
    path = arguments.config or (Path(CENTER_FILE) if Path(CENTER_FILE).exists() else coordinator_path())
    is_center = read_toml(path).get("name", COORDINATOR) != COORDINATOR
    config = CenterConfig.load(path) if is_center else CoordinatorConfig.load(path)
    recipe = Recipe.load(arguments.recipe) if arguments.recipe else None
    act_as(config)
    logging.getLogger("securefedyj.infra.storage").setLevel(logging.ERROR)  # the notes say the same

    checklist = _Checklist()
    checklist.try_out("key and roster", lambda: f"listed in the roster {config.identity()[0].fingerprint}")
    checklist.try_out("mailbox", partial(_mailbox, checklist, config))
    has_prefect = checklist.try_out("Prefect", partial(probe_prefect, config.prefect_api_url))
    can_run_a_job = checklist.all_passed
    if has_prefect:
        checklist.try_out("WebSockets", probe_events)
    if isinstance(config, CenterConfig):
        for rule in sorted(set(RETIRED_RULES).intersection(read_toml(path).get("policy", ()))):
            checklist.note("policy", f"`{rule}` no longer has any effect, since results are rounded. Delete its line.")
        _check_center(checklist, config, arguments.datasets or list(config.datasets), recipe)
    elif checklist.try_out("state", partial(recovery.inspect, config)) and can_run_a_job:
        _check_federation(checklist, path, arguments.datasets, recipe)
    return 0 if checklist.all_passed else 1


def _mailbox(checklist: _Checklist, config: CenterConfig | CoordinatorConfig) -> str:
    store = config.mailbox.store(PATIENCE)
    finding = probe_mailbox(store, config.name)
    if store.keeps_deleted(probe_folder(config.name)):
        checklist.note("mailbox", f"{KEEPS_VERSIONS}, or run `securefedyj coordinator set-expiry`.")
    return finding


def _check_center(checklist: _Checklist, config: CenterConfig, datasets: list[str], recipe: Recipe | None) -> None:
    for name in datasets:
        if checklist.try_out(f"dataset {name}", partial(_dataset, checklist, config, name, recipe)):
            checklist.try_out(f"features of {name}", partial(stored_outputs.inspect, config, name))
    if config.dask_scheduler:
        checklist.try_out("Dask", partial(_cluster, config.dask_scheduler))
    for damage in damaged_guard_state(config):
        checklist.fail("state", damage)
    if config.datasets:  # a helper has nothing to guard
        for rule in config.policy.rules_off():
            checklist.note("policy", rule)
        checklist.try_out("guards", partial(_guards, config, [name for name in datasets if name in config.datasets]))
        checklist.try_out("privacy", partial(_privacy, checklist, config))


def _guards(config: CenterConfig, datasets: list[str]) -> str:
    if config.policy.has_memory and Counters(config.state).missed:
        raise InputError(
            "the `state` folder is older than other members remember. Restore the newest copy, "
            "or go on with this one by `securefedyj center approve`."
        )
    if not config.policy.most_fits:
        return "no limit on fits is set"
    findings = []
    for name in datasets:
        allowance = Allowance(config.state, name, config.policy.most_fits)
        lock = ", and its rows contradicted a fit: mend the table, or approve" if allowance.contradicted_by else ""
        findings.append(f"{name} has {allowance.left()} of {config.policy.most_fits} fits left{lock}")
    return "; ".join(findings)


def _privacy(checklist: _Checklist, config: CenterConfig) -> str:
    if config.policy.require_privacy:
        require_opendp()
    elif config.policy.most_epsilon:
        try:
            require_opendp()
        except InputError as error:
            checklist.note("privacy", str(error))
    return " ".join(budgets_in_words(config))


def _dataset(checklist: _Checklist, config: CenterConfig, name: str, recipe: Recipe | None) -> str:
    if name not in config.datasets:
        raise InputError("center.toml does not list it. Check the name.")
    dataset = config.datasets[name]
    request = Request(recipe=as_document(recipe)) if recipe else _last_approved(config, name)
    table = open_dataset(dataset.store("input", PATIENCE).sources(), dataset, request)
    for warning in table.warnings:
        checklist.note(f"dataset {name}", warning)
    kinds = permitted_kinds(table, dataset)
    for column in [*request.asked_as_numbers(kinds), *request.left_to_their_kind(kinds)]:
        if (kind := kinds[column]) == "mixed":
            raise InputError(text_fault(column, kind, reason=why_not_numeric(table, column)), table.fault(column))
    for problem in table_problems(table, request, kinds):
        checklist.fail(f"values of {name}", problem if request.recipe else f"{problem} {OR_A_RECIPE}")
    output = dataset.store("output", PATIENCE)
    probe_output(output, name)
    if output.keeps_deleted(probe_folder(staging_folder(name))):
        checklist.note(f"output of {name}", f"{KEEPS_VERSIONS}: without them `center purge` erases nothing for good.")
    counts = ", ".join(f"{count:,} {kind}" for kind, count in Counter(kinds.values()).items())
    return f"input readable, output writable; columns: {counts}"


def _last_approved(config: CenterConfig, dataset: str) -> Request:
    """The terms that the next job is likeliest to have."""
    approved = [stored.request for stored in Approvals(config.state).approved() if stored.request.dataset == dataset]
    return approved[-1] if approved else Request()


def _cluster(scheduler: str) -> str:
    with cluster.connect(scheduler) as client:
        return f"{len(client.nthreads())} workers"


def _check_federation(checklist: _Checklist, path: Path, datasets: list[str], recipe: Recipe | None) -> None:
    deadline = min(become_coordinator(path).deadline, DEADLINE)
    logging.getLogger("securefedyj").setLevel(logging.WARNING)
    from securefedyj.flows.coordinator import check as check_flow

    offered: set[str] = set()

    def everyone() -> str:
        answers = check_flow(None, deadline)
        ours = installed("securefedyj")
        for name, answer in answers.items():
            if answer.release != ours:
                checklist.note(name, f"it runs SecureFedYJ {answer.release}, not {ours}. The protocol is the same.")
            offered.update(answer.datasets)
        return f"{', '.join(answers)} are online, with the same roster and protocol version"

    def agreement(dataset: str) -> str:
        check_flow(dataset, deadline, recipe)
        return "every center can read and write it, the columns' names and types agree, and no center's version differs"

    if checklist.try_out("centers", everyone):
        for name in datasets or sorted(offered):
            checklist.try_out(f"dataset {name}", partial(agreement, name))


def damaged_guard_state(config: CenterConfig) -> list[str]:
    """One message for each file that cannot be read, with its remedy."""
    state = config.state
    if not state.is_dir():
        return []
    approvals = Approvals(state)
    readers: list[Callable[[], object]] = [partial(upgrade_state, config), partial(_read_sketches, config)]
    readers += [Allowance(state, path.stem, 0).load for path in sorted((state / RESULTS_FOLDER).glob("*.json"))]
    readers += [partial(approvals.load, path) for path in approvals.paths()]
    readers += [ledger.entries for ledger in Ledger.all_in(state)]
    return _faults([*readers, Counters(state).load])


def _read_sketches(config: CenterConfig) -> None:
    tables = FittedTables(config.state, keys.load_key(config.key))
    with locked(tables.folder):  # or a running job could remove a file that was just listed
        if faults := _faults(partial(tables.load, path) for path in tables.paths()):
            raise InputError(" ".join(faults))


def _faults(readers: Iterable[Callable[[], object]]) -> list[str]:
    messages = []
    for read in readers:
        try:
            read()
        except InputError as error:
            messages.append(str(error))
    return messages
