"""Whether a center takes part in one fit, by all that it remembers of earlier ones.

approves_terms -> [all declare] -> assess -> [all confirm] -> charge -> [the fit] -> lock_if_contradicted
"""

from collections.abc import Callable
from functools import partial

from securefedyj.infra.data.checking import stops_in
from securefedyj.infra.data.dataset import Dataset
from securefedyj.infra.gate import keys
from securefedyj.infra.site.config import CenterConfig
from securefedyj.infra.site.guards.allowance import Allowance
from securefedyj.infra.site.guards.approvals import Approvals, Concern, DatasetRequest, concerns_of_size
from securefedyj.infra.site.guards.ledger import Ledger
from securefedyj.infra.site.guards.refit import FittedTables, RefitGuard, SketchedTable
from securefedyj.infra.site.guards.state import Counters, keyed_hash
from securefedyj.infra.site.guards.upgrade import changed_by_older_hashes, upgrade_state
from securefedyj.infra.site.rehearsal import check_terms
from securefedyj_core.errors import ContradictedFit, InputError, PolicyError
from securefedyj_core.protocol.confirmation import Confirmation, Obstacle
from securefedyj_core.protocol.job import Job
from securefedyj_core.protocol.participant import Participant
from securefedyj_core.protocol.stops import Checked
from securefedyj_core.recipe.roles import is_an_id


def approves_terms(config: CenterConfig, job: Job) -> bool:
    """Before any data are read. Raises if the policy forbids the job, and asks the operator where it wants approval."""
    check_terms(config.policy, job)
    if job.dataset not in config.datasets:
        return True
    Ledger(config.state, config.datasets[job.dataset].population, config.policy).check(job.privacy)
    request, approvals = DatasetRequest.of(job.dataset, job), Approvals(config.state)
    if not request.needs_approval(config.policy) or approvals.find(request):
        return True
    approvals.ask(request, request.concerns)
    return False


class FitGuard:
    def __init__(self, config: CenterConfig, participant: Participant, dataset: Dataset) -> None:
        self._config, self._policy = config, config.policy
        self._participant, self._job = participant, participant.job
        self._dataset = dataset
        self._key = keys.load_key(config.key)
        self._request = DatasetRequest.of(str(self._job.dataset), self._job)
        self._approvals = Approvals(config.state)
        self._allowance = Allowance(config.state, self._request.dataset, self._policy.most_fits)
        self._is_approved = False  # this very result, which then does not count against `most_fits`
        self._refit: RefitGuard | None = None
        self._table = ""  # a hash of the table and its options. A private fit takes none
        self._mark = self._job.id  # as it stays in a private fit, whose noise is drawn afresh

        # All that decides the result, but for the rows. The job's id, deadline and `candidates` do not.
        plan, terms = participant.plan, participant.plan.terms
        rules = [terms.bounds.max_abs, terms.threshold, terms.least_count, terms.least_tail, terms.exact]
        self._terms = keyed_hash(self._key, "terms", sorted(plan.names), plan.recipe.as_dict(), rules)

    def assess(self, read: Callable[[], Checked]) -> Confirmation:
        """`read` takes the pass over the rows. Whatever this center then says of its values has been paid for."""
        counters = Counters(self._config.state)
        counter = counters.advance(self._participant.agreement.counters.get(self._participant.name, 0))
        approval = self._approvals.find(self._request)
        self._is_approved = approval is not None and approval.has_a_result_left

        obstacle: Obstacle | None = None
        if counters.missed and self._policy.has_memory:
            obstacle = "restored"
        elif not self._is_approved and self._allowance.is_spent(self._terms):
            obstacle = "spent"

        checked = self._read_in_silence(read) if obstacle else self._read(read)
        obstacle = obstacle or self._obstacle_in_the_rows()
        concerns, partner = self._concerns(), self._partner()
        if concerns and not (approval and approval.covers(concerns, partner)):
            obstacle = obstacle or "unapproved"
        if obstacle not in (None, "few changes"):
            self._approvals.ask(self._request, concerns, partner)

        repeats = self._allowance.results_with(self._mark) if obstacle not in (None, "restored") else ()
        return Confirmation(mark=self._mark, obstacle=obstacle, repeats=repeats, checked=checked, counter=counter)

    def charge(self, result: str) -> None:
        """All is on disk before the first share leaves, so that a kill forgets nothing."""
        if result in self._allowance.results_with(self._mark):
            self._approvals.stop_waiting(self._request)
        else:
            self._count_new(result)
        ledger = Ledger(self._config.state, self._dataset.config.population, self._policy)
        ledger.charge(self._job.id, self._job.dataset, self._job.privacy)

    def lock_if_contradicted(self, error: BaseException) -> bool:
        """After `error` has stopped the writing of the features. Whoever steered the fit could also have caused that.

        A center that makes up its table can steer a fit towards the others' values, but needs several for that.
        """
        is_own = isinstance(error, ContradictedFit) and error.party in (None, self._participant.name)
        if self._job.privacy or not (is_own or stops_in(self._dataset.table, self._participant.fitted())):
            return False
        if self._policy.most_fits:
            self._allowance.set_lock(self._table)
        if self._refit:
            self._refit.allow_mending()
        return True

    def _count_new(self, result: str) -> None:
        if self._refit:
            self._refit.record()
        self._allowance.count_result(self._terms, self._mark, result, self._is_approved)
        self._approvals.use(self._request)
        if self._table:
            self._allowance.set_lock(None)

    def _read(self, read: Callable[[], Checked]) -> Checked:
        if self._job.privacy:  # it says nothing of its values
            return read()
        try:
            return self._read_and_hash(read)
        finally:
            if not self._is_approved and not self._allowance.results_with(self._mark):
                self._allowance.count_question(self._terms)

    def _read_in_silence(self, read: Callable[[], Checked]) -> Checked:
        """All that the others can learn is whether these very values were fitted on these terms before."""
        if self._job.privacy:
            return read()
        try:
            self._read_and_hash(read)
        except (InputError, PolicyError) as error:
            if error.party not in (None, self._participant.name):
                raise
        if not self._allowance.results_with(self._mark):
            self._mark = self._terms
        return Checked()

    def _read_and_hash(self, read: Callable[[], Checked]) -> Checked:
        dataset, rows = self._dataset, self._dataset.rows
        # Ids are left out: an export that numbers its rows would change them all for one new patient.
        columns = [name for name, kind in dataset.kinds.items() if kind != "protected" and not is_an_id(name)]
        rows.sketched_columns = columns
        checked = read()

        assert rows.first_pass and rows.first_pass.sketch
        sketch = rows.first_pass.sketch
        self._mark = keyed_hash(self._key, "mark", self._terms, rows.first_pass.checksum % 2**64)
        options = dataset.config.model_dump(include={"read", "passthrough", "columns"}, exclude_defaults=True)
        if self._policy.approval == "none":  # any recipe then counts as approved, and one can mend a table
            options["recipe"] = self._job.recipe and self._job.recipe.as_dict()
        self._table = keyed_hash(self._key, "table", sketch.buckets.tobytes(), options)
        if least := self._policy.least_changed_rows:
            upgrade_state(self._config)
            earlier = FittedTables(self._config.state, self._key)
            table = SketchedTable(self._request.dataset, len(columns), sketch)
            self._refit = RefitGuard(earlier, table, least, partial(changed_by_older_hashes, dataset))
        return checked

    def _obstacle_in_the_rows(self) -> Obstacle | None:
        if self._policy.most_fits and self._table == self._allowance.contradicted_by:
            return "contradicted"
        return "few changes" if self._refit and self._refit.is_too_near() else None

    def _concerns(self) -> list[Concern]:
        """What this center's operator must have read of, and approved, for this result."""
        plan, first_pass = self._participant.plan, self._dataset.rows.first_pass
        has_noise = self._job.privacy is not None
        holds: dict[Concern, bool] = {
            "exact": self._job.is_exact and not has_noise,
            **(concerns_of_size(plan, first_pass.training_rows) if first_pass and not has_noise else {}),
            "two centers": self._partner() is not None,
        }
        return [concern for concern in holds if holds[concern] and self._policy.approval != "none"]

    def _partner(self) -> str | None:
        """The other center with data, if there is only one."""
        others = [name for name in self._participant.agreement.centers if name != self._participant.name]
        return others[0] if len(others) == 1 else None
