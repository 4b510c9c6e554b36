"""What a coalition of centers and the coordinator sees, and a test of whether that is noise.

Its view is every payload that a member decrypts, and every stream key that a member holds. To let the
test use those keys, each stream whose key the coalition has seen is made to give zeros: secrecy must hold
for any value of the randomness that the coalition knows. What still hides a value is the honest parties' alone.

Then the claim is exact: the shares received are independent and uniform, and the honest parties' broadcasts are
independent uniform bits, except that those of an `OPEN` round add up to what is opened. `told_apart` tests that
claim. It counts bits, so it finds a missing mask, but it is no proof.
"""

import math
from contextlib import contextmanager
from itertools import combinations

import numpy as np
import pytest

from securefedyj_core.exchange import Purpose
from securefedyj_core.mpc import randomness
from securefedyj_core.mpc.holder import ShareHolder
from securefedyj_core.mpc.randomness import Stream

FALSE_ALARM = 1e-9  # per call of `told_apart`
WINDOWS = [2**5, 2**7, 2**10, 2**13]  # bytes
RESIDUE_BIAS = 0.011  # of a bit: the worst prime is 251, five short of 2^8


class Zeros:
    """In place of a stream's cipher."""

    def update_into(self, source, target):
        target[:] = source


class View:
    """Taps these sessions, before their handshake. The coordinator's is the last, and is in the coalition."""

    def __init__(self, sessions, centers):
        self.coordinator = sessions[-1].me
        self.coalition = {*centers, self.coordinator}
        self.traffic, self.sent, self.received, self.keys = [], {}, {}, {}
        for session in sessions:
            self._tap(session)

    @contextmanager
    def handshake(self, removed=None, cancel_known_streams=True):
        """`removed` names a use of random streams that is taken out of the protocol."""
        streams = []

        def stream(key):
            streams.append((key, Stream(key)))
            return streams[-1][1]

        def holder(committee, me, keys):
            self.keys[me] = keys
            return ShareHolder(committee, me, keys)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(randomness, "Stream", stream)
            patch.setattr("securefedyj_core.protocol.session.ShareHolder", holder)
            yield
        seen = b"".join([*self.received.values(), *(key for me in self.coalition for key in self.keys[me].values())])
        dropped = {key for keys in self.keys.values() for name, key in keys.items() if name.use == removed}
        for key, made in streams:
            if key in dropped or (cancel_known_streams and key in seen):
                made._cipher = Zeros()

    def _tap(self, session):
        send, receive, me = session.send, session.receive, session.me

        def sending(exchange):
            posted = send(exchange)
            self.traffic.append((posted.name, me, len(posted.message or b"")))
            self.sent[posted.name, me] = exchange
            return posted

        def receiving(exchange, messages):
            name, payloads = session._context.round, receive(exchange, messages)
            if me in self.coalition:
                self.received |= {(name, sender, me): bytes(payload) for sender, payload in payloads.items()}
            return payloads

        session.send, session.receive = sending, receiving

    @property
    def notices(self):
        return {place: payload for place, payload in self.received.items() if Purpose.NOTICE in place[0]}

    @property
    def values(self):
        """Each share from an honest party, and each sum of honest broadcasts, with and without the coalition's own."""
        values, broadcasts = {}, {}
        for (name, sender), exchange in self.sent.items():
            if exchange.purpose not in (Purpose.POOL, Purpose.SHARES, Purpose.OPEN) or sender == self.coordinator:
                continue
            if exchange.broadcast:
                broadcasts.setdefault(name, {})[sender] = exchange.broadcast
            if sender not in self.coalition:
                for me in self.coalition & exchange.private.keys():
                    values[name, sender, me] = np.frombuffer(exchange.private[me], np.uint8)
        for name, heard in broadcasts.items():
            honest = sorted(heard.keys() - self.coalition)
            own = [heard[me] for me in heard.keys() & self.coalition]
            most = len(honest) - (Purpose.OPEN in name)
            for senders in (chosen for size in range(most) for chosen in combinations(honest, size + 1)):
                values[name, senders] = added([heard[sender] for sender in senders])
                values[name, senders, "own"] = added([heard[sender] for sender in senders] + own)
        return values


def added(payloads):
    length = min(map(len, payloads))
    return np.bitwise_xor.reduce([np.frombuffer(payload, np.uint8, length) for payload in payloads])


def is_noise(values):
    """Whether someone who knows only the outputs could have made this view up."""
    rng = np.random.default_rng(0)
    noise = {place: rng.integers(256, size=len(value), dtype=np.uint8) for place, value in values.items()}
    return not told_apart(values, noise)


def told_apart(first, second):
    """Whether two views differ, in any window, by more ones than chance allows.

    For two strings of m independent fair bits, Hoeffding's inequality bounds the chance that their
    counts of ones differ by s or more by 2·exp(-s²/m). A union bound covers all the windows.
    """
    assert first.keys() == second.keys()
    scores = []
    for place, value in first.items():
        running = np.append(0, np.cumsum(np.bitwise_count(value).astype(int) - np.bitwise_count(second[place])))
        for window in WINDOWS:
            bits = 8 * window
            scores.append((np.abs(np.diff(running[::window])) - RESIDUE_BIAS * bits) / math.sqrt(bits))
    scores = np.concatenate(scores)
    return scores.max() >= math.sqrt(math.log(2 * len(scores) / FALSE_ALARM))
