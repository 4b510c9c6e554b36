"""When many parties all send in one round, one of them posts everyone's messages again as one bundle.

A round of n parties then takes about 3n requests in place of n². The relay only concatenates: each message
is still checked against its sender's signature, and holds nothing that the relay could not have fetched.
"""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from securefedyj_core.exchange import Exchange, Purpose
from securefedyj_core.mpc.randomness import Committee
from securefedyj_core.protocol import wire
from securefedyj_core.protocol.identity import Member
from securefedyj_core.protocol.session import Round

SMALLEST_CROWD = 7  # with fewer, the second hop costs more time than the requests that it saves
LARGEST_BUNDLED = 1 << 17  # bytes; a larger message is read from its sender, since bytes then outweigh requests


class Relay(NamedTuple):
    party: int
    gathers: Sequence[int]  # whose messages it fetches for the bundle, whether or not it needs them itself


def relay_for(exchange: Exchange, this_round: Round, committee: Committee, me: int) -> Relay | None:
    """Whose bundle this party reads, or makes. Parties take turns.

    They may judge the size differently. So a relay always posts a bundle, and what is not in it is fetched directly.
    """
    among_committee = exchange.purpose in (Purpose.POOL, Purpose.SHARES, Purpose.OPEN)
    crowd = committee.computing if among_committee else range(committee.parties)
    all_send = exchange.committee_sends or all(party in exchange.expect for party in crowd if party != me)
    if len(crowd) < SMALLEST_CROWD or not all_send:
        return None
    if me == committee.coordinator and not among_committee:
        return None  # it reads each center's notice itself, so that it can name all who are missing
    party = int.from_bytes(hashlib.sha256(this_round.name.encode()).digest()) % len(crowd)
    if len(this_round.message or b"") > LARGEST_BUNDLED:  # the others' are about as large
        return Relay(party, []) if party == me else None
    return Relay(party, [other for other in crowd if other != party])


def bundle_name(round_name: str) -> str:
    return f"{round_name}-all"


def largest_bundle(members: int) -> int:
    return members * (LARGEST_BUNDLED + wire.ENVELOPE_BYTES)


def bundled(messages: Mapping[int, bytes], key: Ed25519PrivateKey, job_digest: bytes, round_name: str) -> bytes:
    """An envelope whose parts are whole messages, filed under their senders."""
    small = {sender: message for sender, message in messages.items() if len(message) <= LARGEST_BUNDLED}
    return wire.seal(key, wire.Context(job_digest, bundle_name(round_name)), b"", small)


def unbundled(bundle: bytes, relay: Member, job_digest: bytes, round_name: str) -> dict[int, bytes]:
    """The messages, by sender. They are not checked yet."""
    body = wire.unseal(bundle, relay, wire.Context(job_digest, bundle_name(round_name)))
    return {sender: bytes(message) for sender, message in body.private.items()}
