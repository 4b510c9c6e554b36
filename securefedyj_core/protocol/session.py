"""Turns the protocol's exchanges into encrypted, signed messages: one per sender and round."""

import hashlib
import secrets
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from securefedyj_core.errors import ProtocolError
from securefedyj_core.exchange import Exchange, Inbox, Payload, Purpose, Rounds, concatenated
from securefedyj_core.mpc.holder import ShareHolder
from securefedyj_core.mpc.randomness import KEY_BYTES, StreamName
from securefedyj_core.protocol import wire
from securefedyj_core.protocol.identity import Roster

# The two rounds that give an attempt its keys.
#
# Every party signs a one-time X25519 key, and each pair derives its AES-GCM keys from those. Under them
# travel each party's broadcast key and the keys of the random streams. All of these live in memory only,
# so a stolen roster key opens no recorded message.

CIPHER_KEY_BYTES = 32


class Ciphers:
    """One party's ciphers, by the other party's number. They are filled in as the handshake goes on."""

    def __init__(self, roster: Roster, me: int) -> None:
        self._roster = roster
        self._me = me
        self._others = [party for party in range(len(roster.members)) if party != me]
        self.to: dict[int, AESGCM] = {}
        self.from_: dict[int, AESGCM] = {}
        self.broadcasts: dict[int, AESGCM] = {}  # this party's own among them

    def agree_in_pairs(self, job_digest: bytes) -> Rounds[None]:
        secret = X25519PrivateKey.generate()
        public = secret.public_key().public_bytes_raw()
        hellos = yield Exchange(Purpose.HELLO, dict.fromkeys(self._others, len(public)), broadcast=public)
        publics = {**hellos, self._me: public}
        salt = hashlib.sha256(b"".join(publics[party] for party in sorted(publics))).digest()
        for other, hello in hellos.items():
            try:
                shared = secret.exchange(X25519PublicKey.from_public_bytes(bytes(hello)))
            except ValueError:
                raise wire.refusal(self._roster.names[other], "hello", "its one-time key is not valid.") from None
            self.to[other] = _pair_cipher(shared, salt, job_digest, sender=self._me, recipient=other)
            self.from_[other] = _pair_cipher(shared, salt, job_digest, sender=other, recipient=self._me)

    def hand_out_keys(self) -> Rounds[dict[StreamName, bytes]]:
        """Send each party the broadcast key and its streams' keys. Returns the keys of this party's own streams."""
        made_by: dict[int, list[StreamName]] = defaultdict(list)
        for name in self._roster.committee.streams():
            if self._me in name.holders:
                made_by[name.maker].append(name)
        keys = {name: secrets.token_bytes(KEY_BYTES) for name in made_by[self._me]}
        broadcast_key = secrets.token_bytes(CIPHER_KEY_BYTES)

        payloads = {}
        for other in self._others:
            payloads[other] = broadcast_key + b"".join(key for name, key in keys.items() if other in name.holders)
        expect = {other: CIPHER_KEY_BYTES + KEY_BYTES * len(made_by[other]) for other in self._others}
        received = yield Exchange.of_private(Purpose.KEYS, expect, payloads)

        self.broadcasts[self._me] = AESGCM(broadcast_key)
        for other, payload in received.items():
            self.broadcasts[other] = AESGCM(bytes(payload[:CIPHER_KEY_BYTES]))
            for index, name in enumerate(made_by[other]):
                start = CIPHER_KEY_BYTES + index * KEY_BYTES
                keys[name] = bytes(payload[start : start + KEY_BYTES])
        return keys


def _pair_cipher(shared: bytes, salt: bytes, job_digest: bytes, sender: int, recipient: int) -> AESGCM:
    """Each direction has its own key."""
    return AESGCM(HKDF(SHA256(), CIPHER_KEY_BYTES, salt, job_digest + bytes([sender, recipient])).derive(shared))


TAG_BYTES = 16
NONCE_BYTES = 12
MAX_NOTICE_BYTES = 1 << 25  # room for the names of MAX_COLUMNS columns
_PLAIN, _ENCRYPTED = b"\0", b"\1"  # the first byte of a last word


class Round(NamedTuple):
    """What to post, and whom to wait for."""

    name: str
    step: int  # how many openings came before it, the handshake's among them
    message: bytes | None
    senders: dict[int, int]  # sender -> the most bytes that its message can have


class Session:
    """One party's end of one attempt at a job. For each round, call `send` and then `receive`."""

    def __init__(self, roster: Roster, me: int, key: Ed25519PrivateKey, job_digest: bytes) -> None:
        self.roster = roster
        self.me = me
        self.others = [party for party in range(len(roster.members)) if party != me]
        self._key = key
        self._job = job_digest
        self._ciphers = Ciphers(roster, me)
        self._broadcasts = self._ciphers.broadcasts
        self._history = bytes(32)
        self._step = 0
        self._rounds_in_step: Counter[Purpose] = Counter()
        self.rounds = 0
        self.bytes_sent = 0
        self.bytes_received = 0

    def connect(self) -> Rounds[ShareHolder]:
        yield from self._ciphers.agree_in_pairs(self._job)
        stream_keys = yield from self._ciphers.hand_out_keys()
        return ShareHolder(self.roster.committee, self.me, stream_keys)

    def send(self, exchange: Exchange) -> Round:
        """Rounds are counted by purpose, so a party that sits some out still agrees on the names of the rest."""
        name = f"{self._step:04d}-{exchange.purpose}-{self._rounds_in_step[exchange.purpose]:02d}"
        self._rounds_in_step[exchange.purpose] += 1
        self._context = wire.Context(self._job, name, self._history)
        message = None
        if exchange.private or exchange.broadcast is not None:
            message = wire.seal(self._key, self._context, *self._encrypt(exchange))
            self.bytes_sent += len(message)
        self.rounds += 1
        return Round(name, self._step, message, {sender: _size_limit(exchange, sender) for sender in exchange.expect})

    def receive(self, exchange: Exchange, messages: Mapping[int, bytes]) -> Inbox:
        inbox = {}
        for sender in exchange.expect:
            body = wire.unseal(messages[sender], self.roster.members[sender], self._context)
            inbox[sender] = self._read(exchange, sender, body)
            self.bytes_received += len(messages[sender])
        if exchange.purpose in (Purpose.HELLO, Purpose.OPEN):
            self._end_step({**inbox, self.me: exchange.broadcast or b""})
        return inbox

    def bind(self, agreed: bytes) -> None:
        """All parties call this after the same round. Those that bind other bytes refuse each other's next message."""
        self._history = hashlib.sha256(self._history + agreed).digest()

    def conceal(self, last_word: bytes) -> bytes:
        """For all parties to read. Before the handshake there is no key, and no table has been read."""
        if self.me not in self._broadcasts:
            return _PLAIN + last_word
        nonce = secrets.token_bytes(NONCE_BYTES)
        return _ENCRYPTED + nonce + self._broadcasts[self.me].encrypt(nonce, last_word, None)

    def uncover(self, sender: int, concealed: bytes) -> bytes | None:
        """None if it cannot be read, as when this party's own handshake has not ended."""
        form, rest = concealed[:1], concealed[1:]
        if form == _PLAIN:
            return rest
        try:
            return self._broadcasts[sender].decrypt(rest[:NONCE_BYTES], rest[NONCE_BYTES:], None)
        except (KeyError, InvalidTag, ValueError):
            return None

    def _end_step(self, broadcasts: Inbox) -> None:
        """Parties that were shown different keys or bits refuse each other's next message."""
        self.bind(b"".join(broadcasts[party] for party in sorted(broadcasts)))
        self._step += 1
        self._rounds_in_step.clear()

    def _encrypt(self, exchange: Exchange) -> wire.Body:
        if exchange.purpose is Purpose.HELLO:
            return wire.Body(exchange.broadcast or b"", {})
        nonce = _nonce(self._context.round)
        private = {}
        for recipient, payload in exchange.private.items():
            private[recipient] = self._ciphers.to[recipient].encrypt(nonce, payload, None)
        if exchange.broadcast is None:
            return wire.Body(b"", private)
        return wire.Body(self._broadcasts[self.me].encrypt(nonce, exchange.broadcast, None), private)

    def _read(self, exchange: Exchange, sender: int, body: wire.Body) -> Payload:
        if self.me in body.private and not self._may_be_addressed(exchange, sender):
            raise self._refusal(sender, "it speaks to single parties in a round where all must hear the same.")
        broadcast = body.broadcast
        private: Payload = b""
        if broadcast and exchange.purpose is not Purpose.HELLO:
            broadcast = self._decrypt(self._broadcasts, sender, broadcast)
        if self.me in body.private:
            private = self._decrypt(self._ciphers.from_, sender, body.private[self.me])
        length = exchange.expect[sender]
        private_length = exchange.expect_private.get(sender, 0)
        if length is not None and (len(broadcast), len(private)) != (length - private_length, private_length):
            raise self._refusal(sender, "its length is not the one the protocol fixes.")
        return concatenated(broadcast, private)

    def _may_be_addressed(self, exchange: Exchange, sender: int) -> bool:
        """Otherwise an altered member could tell each center something else, such as other columns.

        A notice may be for the coordinator alone. It holds no data, and computes nothing from what it is told.
        """
        is_report = exchange.purpose is Purpose.NOTICE and self.me == self.roster.committee.coordinator
        return is_report or sender in exchange.expect_private

    def _decrypt(self, ciphers: Mapping[int, AESGCM], sender: int, ciphertext: Payload) -> memoryview:
        try:
            return memoryview(ciphers[sender].decrypt(_nonce(self._context.round), ciphertext, None))
        except (InvalidTag, KeyError):
            raise self._refusal(sender, f"it is damaged, and does not decrypt. {wire.RETRY}") from None

    def _refusal(self, sender: int, fault: str) -> ProtocolError:
        return wire.refusal(self.roster.names[sender], self._context.round, fault)


def _size_limit(exchange: Exchange, sender: int) -> int:
    length = exchange.expect[sender]
    if exchange.purpose in (Purpose.POOL, Purpose.SHARES):
        return wire.MAX_MESSAGE_BYTES  # it also holds parts for others, whose lengths this party does not know
    if length is None or exchange.purpose is not Purpose.OPEN:
        return MAX_NOTICE_BYTES  # a hello too: that of another release must be read, to be told apart
    return wire.ENVELOPE_BYTES + length + TAG_BYTES


def _nonce(round_name: str) -> bytes:
    """Each key belongs to one sender and one attempt, in which no round's name repeats."""
    return hashlib.sha256(round_name.encode()).digest()[:NONCE_BYTES]
