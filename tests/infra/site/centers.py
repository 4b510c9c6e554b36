"""Centers with their real configuration, state and guards, over a mailbox in memory. Nothing is published."""

import threading
from concurrent.futures import ThreadPoolExecutor

import tomlkit
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from threadpoolctl import threadpool_limits

import securefedyj
from securefedyj.infra.gate import keys
from securefedyj.infra.gate.policy import Policy
from securefedyj.infra.site.center import Center
from securefedyj.infra.site.config import CenterConfig
from securefedyj.infra.site.guards.allowance import Allowance
from securefedyj.infra.site.templates import init_site
from securefedyj_core.protocol.identity import COORDINATOR, Member, Roster
from securefedyj_core.protocol.job import Job
from securefedyj_core.protocol.participant import Participant
from securefedyj_core.protocol.simulation import run_in_memory

DECLINED = "declined"
NO_POLICY = dict(Policy.off())


class _Meeting:
    """Runs one exchange when every party's thread has come to it."""

    def __init__(self, participants):
        self._sessions = [participant.session for participant in participants]
        self._steps = [None] * len(participants)
        self._results = None
        self.barrier = threading.Barrier(len(participants), self._exchange, timeout=120)

    def _exchange(self):
        self._results = run_in_memory(self._sessions, self._steps)

    def run(self, party, steps):
        self._steps[party], earlier = steps, self._results
        try:
            self.barrier.wait()
        except threading.BrokenBarrierError:
            if self._results is earlier:  # otherwise the exchange took place, and a quicker party has failed since
                raise
        return self._results[party]


class _Mailbox:
    def __init__(self, meeting, party):
        self._meeting, self._party = meeting, party

    def run(self, steps):
        return self._meeting.run(self._party, steps)

    def public_names(self):
        return ()

    def check(self):
        pass


class Centers:
    def __init__(self, folder, **policy):
        """Every center has this policy. The rules not given have their defaults."""
        self.folder, self._policy = folder, policy
        self.settings = {}  # of the datasets, by center
        self.opened = None  # the last parameters that were opened, even if the job then stopped
        self.waiting = {}  # the centers that the last fit waits for
        self.warnings, self.events = {}, {}  # of the last fit, by center

    def config(self, name):
        path = self.folder / name / "center.toml"
        if not path.exists():
            init_site(path.parent, name, "http://127.0.0.1:1/api", "s3://unused", None, **self._policy)
        return path

    def offer(self, name, dataset, table, **settings):
        path = self.config(name)
        table.to_parquet(path.parent / f"{dataset}.parquet")
        document = tomlkit.parse(path.read_text("utf-8"))
        entry = {"input": f"{dataset}.parquet", "output": "features"}
        document.setdefault("datasets", {})[dataset] = entry | settings
        path.write_text(document.as_string(), "utf-8")

    def fit(self, tables, dataset="train", **terms):
        """The roster is that of `tables`. Gives the parameters, or DECLINED."""
        for name, table in tables.items():
            if table is not None:  # a helper has none
                self.offer(name, dataset, table, **self.settings.get(name, {}))
        configs = {name: CenterConfig.load(self.config(name)) for name in tables}
        site_keys = {name: keys.load_key(config.key) for name, config in configs.items()}
        site_keys[COORDINATOR] = Ed25519PrivateKey.generate()
        *members, coordinator = (Member.of(name, key) for name, key in site_keys.items())
        roster = Roster.of(coordinator, members)
        job = Job.new(kind="fit", roster=roster.fingerprint, dataset=dataset, **terms)
        centers = {name: Center(config, roster, site_keys[name], job) for name, config in configs.items()}
        participants = [center.protocol for center in centers.values()]
        participants.append(Participant(roster, COORDINATOR, site_keys[COORDINATOR], job))
        meeting = _Meeting(participants)

        def take_part(party):
            participant, mailbox = participants[party], _Mailbox(meeting, party)
            try:
                mailbox.run(participant.connect())
                if participant.is_coordinator:
                    return self._coordinate(participant, mailbox)
                return self._contribute(centers[participant.name], mailbox)
            except threading.BrokenBarrierError:
                return None  # another party raises the cause
            except BaseException:
                meeting.barrier.abort()
                raise

        with threadpool_limits(1), ThreadPoolExecutor(len(participants)) as pool:
            return list(pool.map(take_part, range(len(participants))))[-1]

    def state(self, name):
        return self.folder / name / "state"

    def left(self, name, dataset="train"):
        return Allowance(self.state(name), dataset, CenterConfig.load(self.config(name)).policy.most_fits).left()

    def _coordinate(self, participant, mailbox):
        mailbox.run(participant.declare(None))
        self.waiting = mailbox.run(participant.confirm())
        if self.waiting:
            return DECLINED
        while participant.searching:
            mailbox.run(participant.iterate())
        return securefedyj.Parameters(participant.fitted())

    def _contribute(self, center, mailbox):
        def record(event, **_):
            if event not in ("read", "warning"):
                events.append(event)

        def write_features(*arguments):
            self.before_writing(center.name)
            Center._write_features(center, *arguments)

        events = self.events[center.name] = []
        self.warnings[center.name] = center._warnings
        center.mailbox, center._record, center._write_features = mailbox, record, write_features
        try:
            if center.prepare_to_fit():
                while center.protocol.searching:
                    center.iterate()
                center.finalise()
                self.opened = securefedyj.Parameters(center.protocol.fitted())
                center.stage()
        finally:
            center._remove_working_copy()

    def before_writing(self, name):
        pass
