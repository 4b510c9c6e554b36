"""The envelope around every message. Integers are big-endian.

    header      "SFYJ", version (2 bytes), the sender's key, job, round, history (32 each), body length (8)
    body        the number of private parts (1), and for each its recipient (1) and length (4)
                the private parts
                the broadcast, to the end of the body
    signature   Ed25519, over the SHA-256 of all the above but the private parts

A private part needs no signature: it is sealed with AES-GCM under a key that only its sender and its recipient
hold. So nobody has to hash what was addressed to others. The magic and the version stay in place in every release.
"""

import hashlib
import struct
from collections.abc import Mapping
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from securefedyj_core.errors import ProtocolError
from securefedyj_core.exchange import Payload
from securefedyj_core.protocol.identity import Member

PROTOCOL_VERSION = 3
MAX_MESSAGE_BYTES = 1 << 30  # the widest round of MAX_COLUMNS columns at t = 4 takes 650 MB
RETRY = "Check who can write to the mailbox, and run the job again."

_MAGIC = b"SFYJ"
_PREAMBLE = struct.Struct(">4sH")
_HEADER = struct.Struct(">4sH32s32s32s32sQ")
_PART = struct.Struct(">BI")
_SIGNATURE_BYTES = 64
_DOMAIN = b"securefedyj message\0"
ENVELOPE_BYTES = _HEADER.size + 1 + _SIGNATURE_BYTES  # around a broadcast


class Context(NamedTuple):
    """Where a message belongs. It is valid nowhere else."""

    job: bytes  # the job's digest, which covers the roster
    round: str
    history: bytes = bytes(32)  # a digest of the one-time keys, of what was agreed, and of all that was opened


class Body(NamedTuple):
    broadcast: Payload
    private: Mapping[int, Payload]  # by recipient


def refusal(sender: str, round_name: str, fault: str) -> ProtocolError:
    return ProtocolError(f'its message "{round_name}" is refused: {fault}', party=sender, public=[round_name])


def release_mismatch(theirs: int, ours: int, whose: str = "it") -> str:
    """What to say when two members speak different versions of the protocol."""
    return (
        f"{whose} runs {'an older' if theirs < ours else 'a newer'} release, with the incompatible protocol version "
        f"{theirs}, not {ours}. Install the same release of SecureFedYJ everywhere."
    )


def seal(
    key: Ed25519PrivateKey, context: Context, broadcast: Payload, private: Mapping[int, Payload] | None = None
) -> bytes:
    private = private or {}
    table = bytes([len(private)]) + b"".join(_PART.pack(recipient, len(part)) for recipient, part in private.items())
    length = len(table) + sum(map(len, private.values())) + len(broadcast)
    public = key.public_key().public_bytes_raw()
    header = _HEADER.pack(
        _MAGIC, PROTOCOL_VERSION, public, context.job, context.round.encode(), context.history, length
    )
    signature = key.sign(_signed(header + table, broadcast))
    return b"".join([header, table, *private.values(), broadcast, signature])


def unseal(message: Payload, sender: Member, context: Context) -> Body:
    """The body, if the message is whole, is from `sender`, and was made for this very context."""
    view = memoryview(message)
    if fault := _fault(view, sender, context):
        raise refusal(sender.name, context.round, fault)
    return _parts(view)[1]


def _signed(header_and_table: Payload, broadcast: Payload) -> bytes:
    digest = hashlib.sha256(header_and_table)
    digest.update(broadcast)
    return _DOMAIN + digest.digest()


def _parts(message: memoryview) -> tuple[memoryview, Body]:
    """The header with the table of private parts, and the body. Raises struct.error if there is no room for them."""
    unsigned = message[:-_SIGNATURE_BYTES]
    count = unsigned[_HEADER.size]
    table_end = _HEADER.size + 1 + count * _PART.size
    private = {}
    at = table_end
    for index in range(count):
        recipient, length = _PART.unpack_from(unsigned, _HEADER.size + 1 + index * _PART.size)
        private[recipient] = unsigned[at : at + length]
        at += length
    return unsigned[:table_end], Body(unsigned[at:], private)


def _fault(message: memoryview, sender: Member, context: Context) -> str | None:
    if len(message) >= _PREAMBLE.size:  # first, because another version may lay out the rest differently
        magic, version = _PREAMBLE.unpack_from(message)
        if magic != _MAGIC:
            return f"it is damaged. {RETRY}"
        if version != PROTOCOL_VERSION:
            return release_mismatch(version, PROTOCOL_VERSION, "its sender")
    if len(message) < ENVELOPE_BYTES:
        return f"it is cut short. {RETRY}"
    _, _, key, job, round_name, history, length = _HEADER.unpack_from(message)
    whole = _HEADER.size + length + _SIGNATURE_BYTES
    if len(message) != whole:
        return f"it is {'cut short' if len(message) < whole else 'oversized'}. {RETRY}"
    if key != sender.raw_key:
        return "it is signed by a key outside the roster. Compare roster fingerprints with `securefedyj roster show`."
    if not _is_signed(message, sender):
        return f"it is damaged. {RETRY}"
    if job != context.job:
        return f"it belongs to another job. {RETRY}"
    if round_name.rstrip(b"\0") != context.round.encode():
        return f"it is replayed from another round. {RETRY}"
    if history != context.history:
        return f"it is replayed from another attempt, or its sender was shown other bits. {RETRY}"
    return None


def _is_signed(message: memoryview, sender: Member) -> bool:
    try:
        header_and_table, body = _parts(message)
    except struct.error:
        return False
    return sender.has_signed(bytes(message[-_SIGNATURE_BYTES:]), _signed(header_and_table, body.broadcast))
