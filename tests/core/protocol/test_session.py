"""Messages between parties: what the mailbox's owner sees, and what happens when it changes them."""

import struct
from contextlib import suppress
from itertools import cycle
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from securefedyj_core.errors import ProtocolError
from securefedyj_core.exchange import Exchange, Purpose
from securefedyj_core.protocol import session as handshake
from securefedyj_core.protocol import session as session_module
from securefedyj_core.protocol import wire
from securefedyj_core.protocol.session import Session
from securefedyj_core.protocol.simulation import run_in_memory
from tests.core.parties import Parties
from tests.core.test_fuzz import ROUNDS, mutated_bytes, refusals

SECRET = b"a share that only its recipient may read"
SEND = Exchange(Purpose.SHARES, {}, {1: SECRET})
EXPECT = Exchange.of_private(Purpose.SHARES, {0: len(SECRET)}, {})


def resealed(message, session, key=None, **changes):
    _, body = wire._parts(memoryview(message))
    return wire.seal(key or session._key, session._context._replace(**changes), *body)


def flipped(message, at):
    return message[:at] + bytes([message[at] ^ 1]) + message[at:][1:]


def from_a_later_release(message, session):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(wire, "PROTOCOL_VERSION", 4)
        return resealed(message, session)


FORGERIES = {
    "damaged": lambda message, _: flipped(message, -1),
    "cut short": lambda message, _: message[:-1],
    "oversized": lambda message, _: message + b"\0",
    "replayed from another round": lambda message, session: resealed(message, session, round="0001-shares-07"),
    "replayed from another attempt": lambda message, session: resealed(message, session, history=bytes(32)),
    "another job": lambda message, session: resealed(message, session, job=bytes(32)),
    "key outside the roster": lambda message, session: resealed(message, session, Ed25519PrivateKey.generate()),
    "protocol version 4": from_a_later_release,
}


@pytest.fixture
def sessions():
    return Parties().sessions


@pytest.mark.parametrize("fault", FORGERIES)
def test_a_wrong_message_is_refused_by_sender_round_and_fault(sessions, fault, monkeypatch):
    sender, recipient, *_ = sessions
    message, name = sender.send(SEND).message, recipient.send(EXPECT).name
    forged = FORGERIES[fault](message, sender)
    assert recipient.receive(EXPECT, {0: message}) == {0: SECRET}
    with pytest.raises(ProtocolError, match=f'^c0: its message "{name}" is refused: .*{fault}'):
        recipient.receive(EXPECT, {0: forged})
    monkeypatch.setattr(wire, "_fault", lambda *_: None)
    if fault in ("cut short", "oversized"):  # a ciphertext has lost or gained a byte: the cipher is a second guard
        with pytest.raises(ProtocolError, match="does not decrypt"):
            recipient.receive(EXPECT, {0: forged})
    else:
        assert recipient.receive(EXPECT, {0: forged}) == {0: SECRET}


def test_a_change_to_any_byte_and_a_cut_at_any_length_are_refused(sessions):
    sender, recipient, *_ = sessions
    message = sender.send(SEND).message
    recipient.send(EXPECT)
    for at in range(len(message)):
        for forged in (flipped(message, at), message[:at]):
            with pytest.raises(ProtocolError, match=r"^c0: "):
                recipient.receive(EXPECT, {0: forged})


@pytest.mark.parametrize("signed", [False, True], ids=["by the mailbox", "by its sender"])
@pytest.mark.parametrize("is_private", [False, True], ids=["broadcast", "private"])
def test_a_mangled_message_is_read_right_or_refused(sessions, is_private, signed):
    sender, recipient, *_ = sessions
    expect = EXPECT if is_private else Exchange(Purpose.SHARES, EXPECT.expect)
    message = sender.send(SEND if is_private else Exchange(Purpose.SHARES, {}, broadcast=SECRET)).message
    recipient.send(expect)

    def with_body(body):
        """Whatever of a malformed body a signature could cover, its sender signs."""
        unsigned = message[: wire._HEADER.size - 8] + len(body).to_bytes(8) + body
        with suppress(struct.error, IndexError):
            header_and_table, parts = wire._parts(memoryview(unsigned + bytes(64)))
            return unsigned + sender._key.sign(wire._signed(header_and_table, parts.broadcast))
        return unsigned + bytes(64)

    def parse(data):
        assert recipient.receive(expect, {0: with_body(data) if signed else data}) == {0: SECRET}

    valid = message[wire._HEADER.size : -64] if signed else message
    assert refusals(parse, valid, mutated_bytes) > ROUNDS / 2


def test_a_payload_of_another_length_is_refused(sessions):
    sender, recipient, *_ = sessions
    message = sender.send(Exchange(Purpose.SHARES, {}, {1: SECRET + b"!"})).message
    recipient.send(EXPECT)
    with pytest.raises(ProtocolError, match="its length"):
        recipient.receive(EXPECT, {0: message})


def test_a_share_opens_for_its_recipient_alone(sessions):
    sender, _, *outsiders = sessions
    message = sender.send(SEND).message
    for outsider in outsiders:
        outsider.send(EXPECT)
        outsider.me = 1  # so that it reads the recipient's part, with its own keys
        with pytest.raises(ProtocolError, match="does not decrypt"):
            outsider.receive(EXPECT, {0: message})


def test_without_a_key_for_each_pair_the_coordinator_would_read_that_share(monkeypatch):
    monkeypatch.setattr(handshake, "HKDF", lambda _, length, *__: SimpleNamespace(derive=lambda _: bytes(length)))
    sender, *_, coordinator = Parties().sessions
    message = sender.send(SEND).message
    coordinator.send(EXPECT)
    coordinator.me = 1
    assert coordinator.receive(EXPECT, {0: message}) == {0: SECRET}


@pytest.mark.parametrize(
    "exchange", [SEND, Exchange(Purpose.NOTICE, {}, broadcast=SECRET)], ids=["private", "broadcast"]
)
def test_the_mailbox_sees_no_payload_unless_the_cipher_is_removed(sessions, exchange, monkeypatch):
    class Plain:
        def __init__(self, key): ...

        encrypt = decrypt = staticmethod(lambda nonce, data, _: bytes(data))

    assert SECRET not in sessions[0].send(exchange).message
    monkeypatch.setattr(handshake, "AESGCM", Plain)
    assert SECRET in Parties().sessions[0].send(exchange).message


@pytest.mark.parametrize("removed", [None, "a nonce per round", "keys per attempt"])
def test_no_key_stream_is_used_twice_unless_a_guard_is_removed(monkeypatch, removed):
    """Neither within a fit, nor by a second attempt at the very same job."""
    used, cipher, one_time_key = [], handshake.AESGCM, handshake.X25519PrivateKey
    if removed == "a nonce per round":
        monkeypatch.setattr(session_module, "_nonce", lambda _: bytes(session_module.NONCE_BYTES))
    if removed == "keys per attempt":
        per_party = cycle([one_time_key.generate() for _ in range(5)])
        monkeypatch.setattr(handshake, "X25519PrivateKey", SimpleNamespace(generate=lambda: next(per_party)))

    class Watched:
        def __init__(self, key):
            self.key, self.decrypt = key, cipher(key).decrypt

        def encrypt(self, nonce, data, associated):
            used.append((self.key, nonce))
            return cipher(self.key).encrypt(nonce, data, associated)

    monkeypatch.setattr(handshake, "AESGCM", Watched)
    parties = Parties(4)
    for _ in range(8):
        parties.signs([3, -1], bits=10)
    again = [Session(old.roster, old.me, old._key, old._job) for old in parties.sessions]
    run_in_memory(again, [session.connect() for session in again])
    assert len(used) > 100
    assert (len(set(used)) == len(used)) == (removed is None)


def test_a_last_word_reaches_the_parties_and_not_the_mailbox(sessions):
    concealed = sessions[0].conceal(b'column "hiv" is missing')
    assert b"hiv" not in concealed
    assert sessions[-1].uncover(0, concealed) == b'column "hiv" is missing'
    assert sessions[-1].uncover(0, concealed[:-1]) is None


def declare_with_a_two_faced_helper(sessions):
    """The columns that each of two centers hears from c2. Nothing is bound afterwards: that is a second guard."""

    def declare(me):
        others = dict.fromkeys({0, 1, 2} - {me})
        if me == 2:
            return (yield Exchange(Purpose.NOTICE, others, private={0: b'["x"]', 1: b'["y"]'}))
        return (yield Exchange(Purpose.NOTICE, others, broadcast=b'["x", "y"]'))

    heard = run_in_memory(sessions[:3], [declare(me) for me in range(3)])
    return [bytes(inbox[2]) for inbox in heard[:2]]


def test_a_helper_cannot_declare_different_columns_to_different_centers(sessions):
    with pytest.raises(ProtocolError, match="all must hear the same") as refusal:
        declare_with_a_two_faced_helper(sessions)
    assert refusal.value.party == "c2"


def test_without_that_guard_it_can(sessions, monkeypatch):
    monkeypatch.setattr(Session, "_may_be_addressed", lambda *_: True)
    assert declare_with_a_two_faced_helper(sessions) == [b'["x"]', b'["y"]']


@pytest.mark.parametrize("purpose", [Purpose.SHARES, Purpose.OPEN])
def test_shares_that_all_must_see_alike_cannot_be_addressed_to_one(sessions, purpose):
    sender, recipient, *_ = sessions
    message = sender.send(Exchange(purpose, {}, {1: SECRET})).message
    recipient.send(expect := Exchange(purpose, {0: len(SECRET)}))
    with pytest.raises(ProtocolError, match="all must hear the same"):
        recipient.receive(expect, {0: message})


def test_a_center_may_report_to_the_coordinator_alone(sessions):
    sender, *_, coordinator = sessions
    message = sender.send(Exchange(Purpose.NOTICE, {}, {coordinator.me: b"done"})).message
    coordinator.send(expect := Exchange(Purpose.NOTICE, {0: None}))
    assert coordinator.receive(expect, {0: message}) == {0: b"done"}
