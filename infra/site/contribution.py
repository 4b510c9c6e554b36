"""A center's part in the fit itself: what it declares, what its policy refuses, and the record of what was opened.

check_terms -> declare -> begin -> iterate ... -> finalise -> complete
"""

from collections.abc import Callable

import numpy as np

from securefedyj.infra.data.config import DatasetConfig
from securefedyj.infra.data.dataset import Dataset
from securefedyj.infra.data.misfits import misfits
from securefedyj.infra.site.config import CenterConfig
from securefedyj.infra.site.guards.approvals import Approvals, DatasetRequest
from securefedyj.infra.site.guards.exact_fit import Assessment, ExactFitGuards
from securefedyj.infra.site.guards.ledger import Ledger
from securefedyj.infra.site.guards.results import FitBudget
from securefedyj.infra.site.rehearsal import check_terms, rules_of
from securefedyj.infra.storage.mailbox import Mailbox
from securefedyj_core.job.confirmation import Confirmation
from securefedyj_core.job.declaration import Rules
from securefedyj_core.job.participant import Participant
from securefedyj_core.recipe.fitted import FittedRecipe


class Contribution:
    def __init__(
        self,
        config: CenterConfig,
        protocol: Participant,
        mailbox: Mailbox,
        record: Callable[..., None],
        warn: Callable[[list[str]], None],
    ) -> None:
        self._config = config
        self._protocol = protocol
        self._mailbox = mailbox
        self._record = record
        self._warn = warn
        self._dataset: Dataset | None = None  # a helper has none
        self._guards: ExactFitGuards | None = None
        self._fit_budget = FitBudget(config.state, str(protocol.job.dataset), config.policy.most_fits)
        self._batches_logged = 0
        self._releases_logged = 0

    def check_terms(self) -> None:
        """Refuse what the policy forbids whatever the data, before any are read."""
        job = self._protocol.job
        check_terms(self._config.policy, job)
        if job.dataset in self._config.datasets:
            self._ledger(self._config.datasets[job.dataset]).check(job.privacy)
            self._check_approval(DatasetRequest.of(job.dataset, job))

    def declare(self, dataset: Dataset | None) -> None:
        self._dataset = dataset
        if dataset is None:
            self._mailbox.run(self._protocol.declare(None))
            return
        self._warn(dataset.table.warnings)
        self._mailbox.run(self._protocol.declare(dataset.rows, rules_of(self._config.policy)))

    def begin(self) -> bool:
        """Read the data, and pass the guards. False if any center declines the fit. No share is sent yet."""
        if self._dataset is None:
            self._protocol.read()
            confirmation = Confirmation()
        else:
            confirmation = self._read(self._dataset)
        declining = self._mailbox.run(self._protocol.confirm(confirmation))
        if declining:
            reason = "the values differ from an earlier fit's in fewer rows than `least_changed_rows` allows"
            self._record("declined" if confirmation.is_willing else "refused", reason=reason, centers=declining)
            return False
        if self._dataset:
            self._charge(self._dataset, confirmation.mark)
        return True

    def iterate(self) -> None:
        self._mailbox.run(self._protocol.iterate())
        self.record_opened()

    def finalise(self) -> FittedRecipe:
        return self._protocol.fitted()

    def complete(self) -> None:
        """The fit has ended, and every party knows its result."""
        if self._guards:
            self._guards.complete()

    def record_opened(self) -> None:
        opened = self._protocol.opened
        for paths in opened[self._batches_logged :]:
            self._record("opened", searches=len(paths), depth=paths.shape[1], bits=np.packbits(paths).tobytes().hex())
        self._batches_logged = len(opened)

        released = self._protocol.released
        for counts in released[self._releases_logged :]:
            self._record("released", counts=counts)
        self._releases_logged = len(released)

    def _check_approval(self, request: DatasetRequest) -> None:
        approvals = Approvals(self._config.state)
        if not request.needs_approval(self._config.policy) or approvals.has(request):
            return
        approvals.ask(request)
        # This raises at every party, with the names of all centers that have not approved.
        self._mailbox.run(self._protocol.declare(None, Rules(is_approved=False)))

    def _read(self, dataset: Dataset) -> Confirmation:
        job = self._protocol.job
        if job.privacy is None:
            self._guards = ExactFitGuards(self._config, self._protocol, dataset.rows)
            self._guards.ask_for_sketches()
        self._protocol.read()

        plan = self._protocol.plan
        assert dataset.rows.first_pass
        _, harvest = dataset.rows.first_pass
        rules = {rule: getattr(plan.terms, rule) for rule in ("least_count", "least_tail")}
        self._record("summarised", columns=plan.names, rows=harvest.rows, **rules)
        self._warn(misfits(dataset.table, self._protocol))

        always_new = Assessment(is_willing=True, held_back=[], mark=job.id)  # noise is drawn afresh
        is_willing, held_back, mark = self._guards.assess() if self._guards else always_new
        is_willing = is_willing and not held_back
        only_results = self._fit_budget.only_results(mark)
        return Confirmation(is_willing=is_willing, mark=mark, only_results=only_results)

    def _charge(self, dataset: Dataset, mark: str) -> None:
        """All is on disk before the first share leaves, so that a kill forgets nothing."""
        job = self._protocol.job
        if self._guards:
            self._guards.begin()
        self._fit_budget.charge(mark, self._protocol.result)
        ledger = self._ledger(dataset.config)
        ledger.charge(job.id, job.dataset, job.privacy)
        if job.privacy:
            self._record("charged", epsilon=job.privacy.epsilon, delta=job.privacy.delta, population=ledger.population)

    def _ledger(self, settings: DatasetConfig) -> Ledger:
        return Ledger(self._config.state, settings.population, self._config.policy)
