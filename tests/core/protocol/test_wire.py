"""The bytes on the wire. If a known answer here must change, raise PROTOCOL_VERSION."""

import hashlib

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from securefedyj_core.errors import ProtocolError
from securefedyj_core.protocol import wire
from securefedyj_core.protocol.identity import Member

KEY = Ed25519PrivateKey.from_private_bytes(bytes(range(32)))
SENDER = Member.of("brno", KEY)
PUBLIC_KEY = bytes.fromhex("03a107bff3ce10be1d70dd18e74bc09967e4d6309ba50d5f1ddc8664125531b8")

# Written by the first release, with KEY.
HELLO_OF_VERSION_1 = bytes.fromhex(
    "5346594a0001"
    + PUBLIC_KEY.hex()
    + "6a" * 32
    + "303030302d68656c6c6f2d3030"
    + "00" * 58
    + "20"
    + "6b" * 32
    + "d73da62be62dd1dbae0d0ad9d0128fa41f49d3197999e0fca294c3b1a68c5728"
    + "d5e4bf097361b8078a476876829e4c9f38732ec93b8faa7a4884e830ff612503"
)


def test_an_envelope_is_laid_out_as_documented():
    context = wire.Context(b"j" * 32, "0007-shares-01", b"h" * 32)
    header = b"SFYJ\0\3" + PUBLIC_KEY + b"j" * 32 + b"0007-shares-01".ljust(32, b"\0") + b"h" * 32 + (26).to_bytes(8)
    table = b"\2" + b"\1\0\0\0\3" + b"\4\0\0\0\4"
    signature = KEY.sign(b"securefedyj message\0" + hashlib.sha256(header + table + b"everyone").digest())
    message = header + table + b"one" + b"four" + b"everyone" + signature

    assert wire.seal(KEY, context, b"everyone", {1: b"one", 4: b"four"}) == message
    assert wire.unseal(message, SENDER, context) == (b"everyone", {1: b"one", 4: b"four"})


def test_a_member_of_the_first_release_is_named_at_its_first_message():
    with pytest.raises(ProtocolError, match=r"an older release, .* version 1, not 3\. Install the same") as refusal:
        wire.unseal(HELLO_OF_VERSION_1, SENDER, wire.Context(b"j" * 32, "0000-hello-00"))
    assert refusal.value.party == "brno"


def test_a_member_of_a_later_release_is_named_whatever_follows_the_version():
    with pytest.raises(ProtocolError, match=r"^brno: .*a newer release, .* version 4, not 3"):
        wire.unseal(b"SFYJ\0\4", SENDER, wire.Context(b"j" * 32, "0000-hello-00"))
