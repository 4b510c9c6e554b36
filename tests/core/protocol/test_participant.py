"""A coordinator that deviates gets nothing. Each guard is also taken out, to show that it is what stops it."""

import numpy as np
import pytest

from securefedyj_core.errors import PolicyError, ProtocolError
from securefedyj_core.exchange import Exchange, Purpose, together
from securefedyj_core.protocol import wire
from securefedyj_core.protocol.declaration import Rules
from securefedyj_core.protocol.job import Job
from securefedyj_core.protocol.participant import INSTRUCTION_BYTES, Participant
from securefedyj_core.protocol.session import _nonce
from tests.core.federation import Federation, spread

COLUMNS = {"x": [0.3, 1.1, 1.2, 2.0, 4.5, 19.0]}


@pytest.fixture
def federation():
    federation = Federation(spread(COLUMNS), candidates=63, standardize=False)
    federation.everyone(Participant.connect)
    federation.classify()
    return federation


def demand(federation, instruction):
    """The coordinator sends its own instruction, while the centers go on with their next iteration."""

    def deviating(coordinator):
        yield from together(
            [coordinator.instruct(instruction), coordinator._state.fit.iterate(coordinator._state.oracle)]
        )

    federation.everyone(lambda party: deviating(party) if party.is_coordinator else party.iterate())


@pytest.mark.parametrize("instruction", ["iteration 2, lambda 7", "iteration 3", "finalise", ""])
def test_a_coordinator_that_asks_for_another_lambda_or_step_has_nothing_opened(federation, instruction):
    with pytest.raises(ProtocolError, match=r'^coordinator: .*"iteration 2" is the only one'):
        demand(federation, instruction)
    assert [party.iterations for party in federation.participants] == [1, 1, 1, 1]


def test_without_that_check_centers_would_answer_but_still_their_own_question(federation, monkeypatch):
    honest = Federation(spread(COLUMNS), candidates=63, standardize=False)
    honest.fit()

    def unchecked(party, due):
        yield Exchange(Purpose.POOL, {federation.coordinator.session.me: INSTRUCTION_BYTES})

    for center in federation.centers:
        monkeypatch.setattr(center, "instruct", unchecked.__get__(center))
    demand(federation, "iteration 2, lambda 7")
    assert federation.centers[0].iterations == 2
    opened = federation.centers[0].opened
    np.testing.assert_equal(opened, honest.coordinator.opened[: len(opened)])


def test_a_finished_fit_sends_nothing_more_and_an_unfinished_one_has_no_result(federation):
    with pytest.raises(ProtocolError, match="still searching"):
        federation.centers[0].fitted()
    federation.search()
    sent = [center.session.bytes_sent for center in federation.centers]
    for center in federation.centers:
        with pytest.raises(ProtocolError, match="another iteration is refused"):
            next(center.iterate())
    assert [center.session.bytes_sent for center in federation.centers] == sent


def with_another_job_at_one_center():
    federation = Federation(spread(COLUMNS))
    odd = federation.centers[1]
    job = odd.job.model_copy(update={"max_abs": 1e6})
    federation.participants[1] = Participant(odd.session.roster, odd.name, odd.session._key, job)
    return federation


def test_different_jobs_at_different_centers_stop_at_the_handshake(monkeypatch):
    federation = with_another_job_at_one_center()
    with pytest.raises(ProtocolError, match=r'^c1: its message "0000-hello-00" .*another job'):
        federation.everyone(Participant.connect)
    monkeypatch.setattr(Job, "digest", bytes(32))
    assert len(with_another_job_at_one_center().everyone(Participant.connect)) == len(federation.participants)


def forge_opened_bits(federation):
    """The coordinator knows the broadcast keys. As the mailbox's owner it flips, for each party, one share of a bit."""
    ciphers = federation.coordinator.session._broadcasts

    def tap(session, receive):
        def receiving(exchange, messages):
            if exchange.purpose is Purpose.OPEN:
                sender, nonce = min(messages), _nonce(session._context.round)
                start, end = wire._HEADER.size + 1, -wire._SIGNATURE_BYTES
                message = messages[sender]
                first, *rest = ciphers[sender].decrypt(nonce, message[start:end], None)
                forged = ciphers[sender].encrypt(nonce, bytes([first ^ 0x80, *rest]), None)
                messages = {**messages, sender: message[:start] + forged + message[end:]}
            return receive(exchange, messages)

        session.receive = receiving

    for party in federation.participants:
        tap(party.session, party.session.receive)


def test_a_coordinator_that_forges_opened_bits_is_refused(federation):
    forge_opened_bits(federation)
    with pytest.raises(ProtocolError, match=r"open-00.*damaged"):
        federation.everyone(Participant.iterate)
    assert [center.iterations for center in federation.centers] == [1, 1, 1]


def test_without_signatures_the_history_would_still_stop_the_forgery(federation, monkeypatch):
    monkeypatch.setattr("securefedyj_core.protocol.identity.Member.has_signed", lambda *_: True)
    forge_opened_bits(federation)
    federation.everyone(Participant.iterate)
    with pytest.raises(ProtocolError, match="shown other bits"):
        federation.everyone(lambda party: party.tell_all(b"the next message"))


def test_without_either_the_coordinator_would_steer_the_search(federation, monkeypatch):
    honest = Federation(spread(COLUMNS), candidates=63, standardize=False).run()
    monkeypatch.setattr(wire, "_fault", lambda *_: None)
    forge_opened_bits(federation)
    federation.search()
    assert federation.coordinator.fitted().columns["x"].power != honest["x"]


def test_the_strictest_policy_binds_every_party():
    federation = Federation(spread(COLUMNS))
    federation.everyone(Participant.connect)

    def declare(**rules):
        mine = {"c1": rules}
        federation.everyone(lambda p: p.declare(federation.rows.get(p.name), Rules(**mine.get(p.name, {}))))

    declare(least_count=50, least_tail=3)
    terms = [party.plan.terms for party in federation.participants]
    assert {(each.least_count, each.least_tail) for each in terms} == {(50, 3)}
    with pytest.raises(PolicyError, match=r"^c1: its policy asks for 4 centers"):
        declare(least_centers=4)
