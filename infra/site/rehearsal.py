"""A fit with every center in this process, under a real policy as far as it needs no memory of earlier fits."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from securefedyj.infra.data.passes import TableRows
from securefedyj.infra.gate.policy import Policy
from securefedyj.infra.site.guards.ledger import check_privacy_terms
from securefedyj_core.errors import PolicyError, listed
from securefedyj_core.protocol.declaration import Rules
from securefedyj_core.protocol.job import Job
from securefedyj_core.protocol.simulation import Simulation
from securefedyj_core.recipe import planner
from securefedyj_core.recipe.fitted import FittedRecipe
from securefedyj_core.recipe.request import Request
from securefedyj_core.recipe.wording import fate_of_unfitted

EXACT_FITS_IT = "The tables are all yours, so `--exact` (in Python, exact=True) with no policy fits it."


def rules_of(policy: Policy) -> Rules:
    return Rules(**{name: value for name, value in policy if name in Rules.model_fields})


def check_terms(policy: Policy, job: Job) -> None:
    """Refuse what the policy forbids whatever the data, before any are read."""
    if job.max_abs < policy.least_max_abs:
        raise PolicyError("the job's `max_abs` is below its `least_max_abs`. Raise `max_abs`.")
    check_privacy_terms(policy, job.privacy)


def begin_rehearsal(rows: Mapping[str, TableRows], request: Request, max_abs: float, policy: Policy) -> Simulation:
    """Up to the first share: every center has read its table."""
    with refusals_explained(request):
        simulation = _simulation(rows, request, max_abs, policy)
        simulation.begin(rows, rules_of(policy))
    return simulation


@contextmanager
def refusals_explained(request: Request) -> Iterator[None]:
    """A center's refusal names its rule. Whoever holds all the tables also hears how to do without the rule."""
    try:
        yield
    except PolicyError as error:
        way_out = "To try more, give a policy that allows it." if request.privacy else EXACT_FITS_IT
        raise PolicyError(f"{error.message} {way_out}", error.detail, party=error.party) from None


def why_withheld(
    fitted: FittedRecipe, rows: Mapping[str, TableRows], request: Request, max_abs: float, policy: Policy
) -> list[str]:
    """One sentence for each rule that withheld columns. In a real federation, nobody learns which rule it was."""
    withheld = [name for name, column in fitted.columns.items() if column.status == "withheld"]
    if not withheld:
        return []
    if request.recipe is None:  # then no column depends on another, and a wide table need not be summarised again
        request = request.model_copy(update={"columns": tuple(withheld), "exclude": ()})
    *centers, coordinator = begin_rehearsal(rows, request, max_abs, policy).participants  # the fit frees its summaries
    summaries = [center.holding.summaries for center in centers]
    where = " in some fold" if fitted.recipe.folds else ""
    reasons = {
        "least_tail": f"`least_tail`: fewer than {policy.least_tail} values would lie beyond a quantile",
        "least_count": f"`least_count`: too few centers have {policy.least_count} values{where}, "
        "not counting a number's commonest value",
    }
    when_clamped = "`least_count`: `winsorize` leaves too few values beside the commonest"
    groups = defaultdict(list)
    for name in withheld:
        groups[reasons.get(planner.why_withheld(coordinator.plan, name, summaries) or "", when_clamped)].append(name)
    consequence = fate_of_unfitted(fitted)
    return [
        f"{listed('column', names)}: withheld by {reason}. {consequence}. {EXACT_FITS_IT}"
        for reason, names in groups.items()
    ]


def _simulation(centers: Collection[str], request: Request, max_abs: float, policy: Policy) -> Simulation:
    simulation = Simulation(centers, max_abs=max_abs, **dict(request))
    check_terms(policy, simulation.participants[0].job)
    return simulation
