"""A relay saves requests, and gains no power by it."""

import pytest

from securefedyj_core.errors import ProtocolError
from securefedyj_core.exchange import Exchange, Purpose
from securefedyj_core.mpc.randomness import Committee
from securefedyj_core.protocol import relay, wire
from securefedyj_core.protocol.session import Round
from tests.core.parties import Parties

SECRET = b"a share that only its recipient may read"
EXPECT = Exchange.of_private(Purpose.SHARES, {0: len(SECRET)}, {})


@pytest.fixture
def sessions():
    return Parties().sessions


def through(relaying, messages, name):
    bundle = relay.bundled(messages, relaying._key, relaying._job, name)
    return relay.unbundled(bundle, relaying.roster.members[relaying.me], relaying._job, name)


def test_a_relay_can_neither_alter_a_message_nor_write_one_for_its_sender(sessions):
    sender, recipient, relaying, _ = sessions
    message = sender.send(Exchange(Purpose.SHARES, {}, {1: SECRET})).message
    name = recipient.send(EXPECT).name
    assert recipient.receive(EXPECT, through(relaying, {0: message}, name)) == {0: SECRET}

    altered = message[:-70] + bytes([message[-70] ^ 1]) + message[-69:]
    its_own = relaying.send(Exchange(Purpose.SHARES, {}, {1: SECRET})).message
    for forged, fault in ((altered, "does not decrypt"), (its_own, "key outside the roster")):
        with pytest.raises(ProtocolError, match=fault):
            recipient.receive(EXPECT, through(relaying, {0: forged}, name))


def test_a_large_message_is_left_out_and_the_bundle_stays_within_its_limit(sessions):
    messages = {sender: bytes(relay.LARGEST_BUNDLED + sender) for sender in range(2)}
    assert list(through(sessions[2], messages, "0001-shares-00")) == [0]
    largest = wire.seal(sessions[0]._key, sessions[0]._context, b"", dict.fromkeys(range(3), messages[0]))
    assert len(largest) <= relay.largest_bundle(4)


def relays(committee, purpose, senders, name="0001-open-00"):
    """Each member's relay, in a round where all read these senders."""
    exchanges = [Exchange(purpose, dict.fromkeys(set(senders) - {me}, 8)) for me in range(committee.parties + 1)]
    found = [relay.relay_for(each, Round(name, 1, b"", {}), committee, me) for me, each in enumerate(exchanges)]
    return [each and each.party for each in found]


def test_all_agree_on_the_relay_and_the_computing_parties_take_turns():
    committee = Committee(10, 4)
    turns = [set(relays(committee, Purpose.OPEN, range(9), f"{step:04d}-open-00")) for step in range(100)]
    assert all(len(turn) == 1 for turn in turns)
    assert set.union(*turns) == set(range(9))


def test_three_computing_parties_need_no_relay_but_the_notices_of_fifty_centers_do():
    committee = Committee(50, 1)
    assert set(relays(committee, Purpose.OPEN, range(3))) == {None}
    *centers, coordinator = relays(committee, Purpose.NOTICE, range(50))
    assert set(centers) == {centers[0]} != {None} and coordinator is None


def test_a_relay_gathers_dealt_shares_that_are_not_for_itself_unless_they_are_large():
    committee, dealing = Committee(9, 4), Exchange(Purpose.POOL, {}, committee_sends=True)

    def relays_at(size):
        return [relay.relay_for(dealing, Round("0001-pool-00", 1, bytes(size), {}), committee, me) for me in range(9)]

    small = relays_at(100)
    assert small == [small[0]] * 9 and len(small[0].gathers) == 8
    assert list(filter(None, relays_at(relay.LARGEST_BUNDLED + 1))) == [(small[0].party, [])]
