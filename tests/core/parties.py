"""Connected parties in one process, below the level of a job."""

import secrets

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from securefedyj_core.mpc.holder import ShareHolder
from securefedyj_core.mpc.randomness import KEY_BYTES
from securefedyj_core.mpc.residues import primes_for
from securefedyj_core.mpc.reveal import reveal
from securefedyj_core.protocol.identity import COORDINATOR, Member, Roster
from securefedyj_core.protocol.session import Session
from securefedyj_core.protocol.simulation import run_in_memory


def signs_of(holder, me, values, bits):
    """Everyone learns which of center 0's values are positive."""
    count, answers = len(values), None
    if me != holder.committee.coordinator:
        x = yield from holder.pool([value * (me == 0) for value in values], primes_for(bits))
    if holder.computes:
        answers = yield from holder.is_positive(x, [bits] * count, [False] * count, bits)
    paths = yield from reveal(holder, answers, [0] * count, range(count), 1)
    return paths[:, 0].tolist()


def new_sessions(centers=3, threshold=None, job_digest=b"j" * 32):
    """Those of the centers c0, c1, ... and of the coordinator, before the handshake."""
    keys = {name: Ed25519PrivateKey.generate() for name in [*(f"c{n}" for n in range(centers)), COORDINATOR]}
    *members, coordinator = (Member.of(name, key) for name, key in keys.items())
    roster = Roster.of(coordinator, members, threshold)
    return [Session(roster, me, key, job_digest) for me, key in enumerate(keys.values())]


class Parties:
    def __init__(self, centers=3, threshold=None):
        self.sessions = new_sessions(centers, threshold)
        self.holders = run_in_memory(self.sessions, [session.connect() for session in self.sessions])
        self.coordinator = centers

    def run(self, computation):
        """Each party's result of `computation(holder, number)`. Sets `rounds`, as a computing party counts them."""
        before = self.sessions[0].rounds
        results = run_in_memory(self.sessions, [computation(holder, me) for me, holder in enumerate(self.holders)])
        self.rounds = self.sessions[0].rounds - before
        return results

    def signs(self, values, bits):
        return self.run(lambda holder, me: signs_of(holder, me, values, bits))


def computing_parties(committee):
    """Parties with their stream keys, and no encryption between them."""
    keys = {name: secrets.token_bytes(KEY_BYTES) for name in committee.streams()}
    return [
        ShareHolder(committee, me, {name: key for name, key in keys.items() if me in name.holders})
        for me in committee.computing
    ]


def in_step(steps, watch=lambda exchanges: None):
    """Run one generator per computing party, and return their results. `watch` is shown each round."""
    inboxes, results = [None] * len(steps), []
    while True:
        sent = []
        for step, inbox in zip(steps, inboxes, strict=True):
            try:
                sent.append(step.send(inbox))
            except StopIteration as stop:
                results.append(stop.value)
        if results:
            assert not sent, "the parties take different numbers of rounds"
            return results
        watch(sent)
        inboxes = [
            {sender: (sent[sender].broadcast or b"") + sent[sender].private.get(me, b"") for sender in exchange.expect}
            for me, exchange in enumerate(sent)
        ]
