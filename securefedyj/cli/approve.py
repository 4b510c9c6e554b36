"""securefedyj center approve"""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from securefedyj.cli.console import print_line, say
from securefedyj.cli.terms import request_of
from securefedyj.infra.data.checking import table_problems
from securefedyj.infra.data.dataset import open_dataset, permitted_kinds
from securefedyj.infra.site.audit import AuditLog
from securefedyj.infra.site.config import CenterConfig
from securefedyj.infra.site.guards.allowance import Allowance
from securefedyj.infra.site.guards.approvals import LASTING, Approvals, Concern, DatasetRequest, StoredRequest
from securefedyj.infra.site.guards.state import Counters
from securefedyj_core.errors import InputError
from securefedyj_core.recipe.request import Request
from securefedyj_core.recipe.wording import what_is_published

CONCERNS: dict[Concern, str] = {
    "exact": "The result is exact, and not rounded. From its digits, another member can work out how many patients "
    "have each value of a score, and the value of a patient by whom two fits differ. Each exact result needs approval.",
    "wide": "The fit has more columns than this center has rows. Such a fit shows who took part: whoever holds a "
    "patient's values can tell from the result whether that patient is in the data. Each such result needs approval.",
    "covariance": "The fit publishes the covariance of each pair of columns, for `components` or for imputing by "
    "regression, and this center has too few rows for so many pairs. Whoever holds a patient's values can then tell "
    "whether that patient is in the data: almost surely with 70 columns and 300 rows at all centers together, or 200 "
    "columns and 1,000 rows. Fewer columns (`top`) show less. Each such result needs approval.",
    "two centers": "Only two centers bring data. {partner} can subtract its own rows from the result, and then has "
    "this center's statistics.",
}
CONTRADICTED = (
    "This center's rows contradicted an earlier fit of {dataset}. If its own table is right, another center's is "
    "wrong, or was made up to steer the fit towards this center's values, which takes several fits. Ask the other "
    "centers first. Approving lets this center take new fits again."
)
SPENT = "{dataset} has had all the results that `most_fits` allows for now. Approving allows one more."
RESTORED = (
    "This `state` folder has missed {missed} of the jobs that other members remember, as after a restore. "
    "It has forgotten the tables that they fitted, and what they spent of `most_fits` and of the privacy budget. "
    "Restore the newest copy if there is one. Approving goes on with this one."
)


def approve(arguments: Namespace) -> None:
    config = CenterConfig.load(arguments.config)
    approvals = Approvals(config.state)
    datasets = _datasets(config, arguments.datasets)
    given = _given_terms(arguments)
    if arguments.list:
        _list(approvals)
    elif arguments.withdraw:
        _withdraw(config, arguments.withdraw)
    elif given:
        requests = [DatasetRequest.of(dataset, given) for dataset in datasets]
        _decide(config, [StoredRequest.new(request, request.concerns) for request in requests], arguments.yes)
    else:
        for refused in _refused(approvals, datasets, arguments):
            _decide(config, [refused], arguments.yes)


def _datasets(config: CenterConfig, named: Sequence[str] | None) -> list[str]:
    if not config.datasets:
        raise InputError("This center offers no dataset, so it has nothing to approve. Add one to center.toml.")
    for name in named or []:
        if name not in config.datasets:
            raise InputError(f'There is no dataset "{name}" here. There is: {", ".join(config.datasets)}.')
    return list(dict.fromkeys(named or config.datasets))


def _given_terms(arguments: Namespace) -> Request | None:
    if arguments.file and arguments.recipe:
        raise InputError("Name one recipe at a time.")
    arguments.recipe = arguments.file or arguments.recipe
    request = request_of(arguments)
    if request == Request():
        return None
    if arguments.id or arguments.list or arguments.withdraw:
        raise InputError("--id, --list and --withdraw take no recipe and no other terms. Leave one or the other out.")
    return request


def _refused(approvals: Approvals, datasets: list[str], arguments: Namespace) -> list[StoredRequest]:
    """Anyone who can start a job can add to these, so several are never approved unseen."""
    waiting = [stored for stored in approvals.waiting() if stored.request.dataset in datasets]
    if arguments.id:
        return [_with_id(arguments.id, waiting)]
    if not waiting:
        raise InputError("No refused job waits for approval here. To approve a recipe before any job, name its file.")
    if len(waiting) > 1 and not _will_ask(arguments.yes):
        _show_stored("waits since", waiting)
        raise InputError(f"{len(waiting)} refused jobs wait. Name the one to approve with --id.")
    return waiting[::-1]


def _decide(config: CenterConfig, asked: list[StoredRequest], is_yes: bool) -> None:
    """The requests differ in their dataset only."""
    datasets = [stored.request.dataset for stored in asked]
    _show(f"For {', '.join(map(_quoted, datasets))}:", asked[0], _state_in_words(config, datasets))
    for stored in asked:
        _check_table(config, stored.request)
    if _will_ask(is_yes) and not _agrees():
        say("Not approved.")
        return
    missed = Counters(config.state).missed
    for stored in asked:
        request = stored.request
        Approvals(config.state).approve(request, stored.concerns, stored.partner)
        Allowance(config.state, request.dataset, config.policy.most_fits).set_lock(None)
        facts = {"terms": request.model_dump(mode="json"), "concerns": stored.concerns, "partner": stored.partner}
        AuditLog(config.state).append(None, "approved", id=request.id, **facts)
        is_once = any(concern != LASTING for concern in stored.concerns)
        sequel = "That covers the next result." if is_once else "Jobs with these terms now run unattended here."
        print_line(f'Approved for "{request.dataset}", as {request.id}. {sequel}')
    if missed:
        Counters(config.state).catch_up()
        AuditLog(config.state).append(None, "older state confirmed", missed=missed)


def _state_in_words(config: CenterConfig, datasets: Sequence[str]) -> list[str]:
    """What else an approval lifts."""
    missed = Counters(config.state).missed
    lines = [RESTORED.format(missed=missed)] if missed else []
    for dataset in datasets:
        allowance = Allowance(config.state, dataset, config.policy.most_fits)
        if allowance.contradicted_by:
            lines.append(CONTRADICTED.format(dataset=_quoted(dataset)))
        if config.policy.most_fits and not allowance.left():
            lines.append(SPENT.format(dataset=_quoted(dataset)))
    return lines


def _check_table(config: CenterConfig, request: DatasetRequest) -> None:
    """A private fit does not stop for a value, so this is the moment to."""
    if request.privacy is None:
        return
    settings = config.datasets[request.dataset]
    table = open_dataset(settings.store("input").sources(), settings, request)
    if problems := table_problems(table, request, permitted_kinds(table, settings)):
        for problem in problems:
            print_line(problem)
        raise InputError(
            f'Nothing is approved: "{request.dataset}" would give wrong features, and a private fit would not stop for '
            "that. Mend what is listed above or, if the values are as they should be, say so with `accept`."
        )


def _will_ask(is_yes: bool) -> bool:
    return not is_yes and sys.stdin.isatty()


def _agrees() -> bool:
    try:
        return input("Approve? [y/N] ").strip().casefold() in ("y", "yes")
    except EOFError:
        return False


def _withdraw(config: CenterConfig, wanted: str) -> None:
    approvals = Approvals(config.state)
    request = _with_id(wanted, approvals.approved() + approvals.waiting()).request
    approvals.withdraw(request)
    AuditLog(config.state).append(None, "approval withdrawn", id=request.id, dataset=request.dataset)
    print_line(f"Withdrawn: {request.id}. What was published under it stays.")


def _with_id(wanted: str, stored: list[StoredRequest]) -> StoredRequest:
    for each in stored:
        if each.request.id == wanted:
            return each
    raise InputError(f'There are no such terms with the id "{wanted}". `center approve --list` shows the ids.')


def _list(approvals: Approvals) -> None:
    approved, waiting = approvals.approved(), approvals.waiting()
    _show_stored("approved", approved)
    _show_stored("waits since", waiting)
    print_line(f"{len(approved)} approved, {len(waiting)} waiting.")


def _show_stored(state: str, stored: list[StoredRequest]) -> None:
    for each in stored:
        request = each.request
        _show(f"{request.id}, for {_quoted(request.dataset)}, {state} {each.time:%Y-%m-%d %H:%M} UTC:", each)


def _show(heading: str, stored: StoredRequest, of_the_state: Sequence[str] = ()) -> None:
    request = stored.request
    print_line(heading)
    print_line("The terms")
    if request.recipe is None:
        print_line(f"  No recipe: Yeo-Johnson, {'with' if request.standardize else 'without'} standard scaling.")
    else:
        for line in _recipe_lines(request.recipe.as_dict()):
            print_line(f"  {line}")
    print_line("A fit publishes, to every member and to whoever can open Prefect")
    for line in what_is_published(request):
        print_line(f"  - {line}")
    partner = _quoted(stored.partner) if stored.partner else "The other"
    if warnings := [*(CONCERNS[concern].format(partner=partner) for concern in stored.concerns), *of_the_state]:
        print_line("Before you approve")
        for line in warnings:
            print_line(f"  - {line}")
    print_line("This center's [policy], `passthrough` and `columns` hold whatever is approved.")
    print_line("")


def _recipe_lines(recipe: Mapping[str, Any]) -> Iterator[str]:
    for key, value in recipe.items():
        if key == "columns":
            for name, column in value.items():
                yield f"column {_quoted(name)}: {_settings(column)}"
        elif isinstance(value, dict):
            yield f"{key}: {_settings(value)}"
        else:
            yield _settings({key: value})


def _settings(table: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {_quoted(value)}" for key, value in table.items()) or "the defaults"


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
