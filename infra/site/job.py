"""What a center and the coordinator do alike in a job."""

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from securefedyj.infra.gate.certificate import Statement
from securefedyj.infra.gate.mailbox import Mailbox
from securefedyj.infra.site.config import CenterConfig, CoordinatorConfig
from securefedyj.infra.site.history import History
from securefedyj_core.protocol.identity import Roster
from securefedyj_core.protocol.job import Job
from securefedyj_core.protocol.participant import Participant


class SiteJob:
    def __init__(
        self, config: CenterConfig | CoordinatorConfig, roster: Roster, key: Ed25519PrivateKey, job: Job
    ) -> None:
        self.name = config.name
        self.roster = roster
        self.job = job
        self.history = History(config.state)
        self.protocol = Participant(roster, config.name, key, job)
        self.mailbox = Mailbox(config.mailbox.store(job.deadline), self.protocol.session, job, key)
        self._key = key

    @property
    def searching(self) -> bool:
        return self.protocol.searching

    @property
    def iteration(self) -> int:
        """The number of the next one."""
        return self.protocol.iterations + 1

    def _statement(self, parameters_file: bytes) -> Statement:
        return Statement.of(self.job, self.protocol.plan_digest, parameters_file)
