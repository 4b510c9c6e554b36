"""A center's part in the fit itself: what it declares, what its policy refuses, and the record of what was opened.

check_terms -> declare -> begin -> iterate ... -> finalise -> checking_own_rows
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from securefedyj.infra.data.checking import stops_in
from securefedyj.infra.data.dataset import Dataset, DatasetConfig
from securefedyj.infra.gate.failures import cleaning_up
from securefedyj.infra.gate.mailbox import Mailbox
from securefedyj.infra.site.config import CenterConfig
from securefedyj.infra.site.guards.approvals import Approvals, DatasetRequest
from securefedyj.infra.site.guards.gate import Gate
from securefedyj.infra.site.guards.ledger import Ledger
from securefedyj.infra.site.guards.state import Counters
from securefedyj.infra.site.rehearsal import check_terms, rules_of
from securefedyj_core.errors import ContradictedFit
from securefedyj_core.protocol.confirmation import Confirmation, Obstacle, in_words
from securefedyj_core.protocol.declaration import Rules
from securefedyj_core.protocol.participant import Participant
from securefedyj_core.protocol.stops import Checked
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
        self._counters = Counters(config.state)
        self._dataset: Dataset | None = None  # a helper has none
        self._gate: Gate | None = None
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
        counters = self._counters.load().others
        if dataset is None:
            self._mailbox.run(self._protocol.declare(None, counters=counters))
            return
        self._warn(dataset.table.warnings)
        self._mailbox.run(self._protocol.declare(dataset.rows, rules_of(self._config.policy), counters))

    def begin(self) -> bool:
        """Read the data, and pass the guards. False if the fit waits for any center. No share is sent yet."""
        if self._dataset is None:
            self._protocol.read()
            confirmation = Confirmation()
        else:
            self._gate = Gate(self._config, self._protocol, self._dataset)
            confirmation = self._gate.assess(self._read)
        if waiting := self._confirm(confirmation):
            event = "refused" if self._protocol.name in waiting else "declined"
            self._record(event, reason=in_words(waiting), centers=list(waiting))
            return False
        self._charge()
        return True

    def iterate(self) -> None:
        self._mailbox.run(self._protocol.iterate())
        self.record_opened()

    def finalise(self) -> FittedRecipe:
        return self._protocol.fitted()

    @contextmanager
    def checking_own_rows(self) -> Iterator[None]:
        """Around the writing of the features, which stops if this center's rows contradict the fit.

        Whoever steered the fit could also end the job before that shows. The center then looks by itself.
        """
        try:
            yield
        except BaseException as error:
            if self._gate and self._dataset and not self._protocol.job.privacy:
                with cleaning_up("compare the rows with the fit"):
                    is_own = isinstance(error, ContradictedFit) and error.party in (None, self._protocol.name)
                    if is_own or stops_in(self._dataset.table, self._protocol.fitted()):
                        self._gate.lock()
                        self._record("contradicted")
            raise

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
        if not request.needs_approval(self._config.policy) or approvals.find(request):
            return
        approvals.ask(request, request.concerns)
        # This raises at every party, with the names of all centers that have not approved.
        self._mailbox.run(self._protocol.declare(None, Rules(is_approved=False)))

    def _read(self) -> Checked:
        assert self._dataset
        self._protocol.read()
        plan, first_pass = self._protocol.plan, self._dataset.rows.first_pass
        assert first_pass
        rules = {"least_count": plan.terms.least_count, "least_tail": plan.terms.least_tail}
        self._record("summarised", columns=plan.names, rows=first_pass.rows, **rules)
        return self._dataset.check(self._protocol, self._warn)

    def _confirm(self, confirmation: Confirmation) -> dict[str, Obstacle]:
        try:
            return self._mailbox.run(self._protocol.confirm(confirmation))
        finally:
            if confirmed := self._protocol.confirmed:
                others = {name: said.counter for name, said in confirmed.said.items() if name != self._protocol.name}
                self._counters.remember(others)

    def _charge(self) -> None:
        if not (self._gate and self._dataset and self._protocol.confirmed):
            return
        job = self._protocol.job
        self._gate.charge(self._protocol.confirmed.result)
        ledger = self._ledger(self._dataset.config)
        ledger.charge(job.id, job.dataset, job.privacy)
        if job.privacy:
            self._record("charged", epsilon=job.privacy.epsilon, delta=job.privacy.delta, population=ledger.population)

    def _ledger(self, settings: DatasetConfig) -> Ledger:
        return Ledger(self._config.state, settings.population, self._config.policy)
