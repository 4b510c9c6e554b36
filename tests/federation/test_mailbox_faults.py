"""A fit over an S3 service that fails, and with messages that are tampered with. Without Prefect."""

import itertools

import pytest

from securefedyj.infra.gate import keys
from securefedyj_core.protocol import wire
from tests.federation.hospitals import BRNO, MID_FIT, three_tables
from tests.s3_proxy import Response

pytestmark = pytest.mark.server


def test_the_fit_finishes_though_s3_fails_and_drops_connections_for_a_while(sites):
    tables = sites.offer("flaky", three_tables())
    count, faults = itertools.count(), itertools.cycle(["500", "503", "drop before", "drop after"])
    injected = []

    def handle(request, forward):
        if (number := next(count)) % 41 and not 300 < number < 316:
            return forward()
        injected.append(fault := next(faults))
        if fault == "drop after":  # the write lands, and its answer is lost
            forward()
        return Response(int(fault)) if fault.isdigit() else None

    with sites.through_proxy(handle):
        sites.fit("flaky")
    assert len(injected) > 30
    sites.assert_fitted("flaky", tables)
    assert not sites.mailbox.keys("")


def _resealed(sites, message, key=None, **changes):
    """The same body under another envelope."""
    _, _, _, job, round_name, history, _ = wire._HEADER.unpack_from(message)
    context = wire.Context(job, round_name.rstrip(b"\0").decode(), history)._replace(**changes)
    key = key or keys.load_key(sites.folders[BRNO] / "center.key")
    return wire.seal(key, context, message[wire._HEADER.size : -64])


TAMPERING = {
    "damaged": lambda _, m: m[:200] + bytes([m[200] ^ 1]) + m[201:],
    "cut short": lambda _, m: m[:-10],
    "oversized": lambda _, m: m * 50,
    "replayed": lambda h, m: _resealed(h, m, round="0001-pool-00"),
    "another job": lambda h, m: _resealed(h, m, job=bytes(32)),
    "outside the roster": lambda h, m: _resealed(h, m, keys.Ed25519PrivateKey.generate()),
    "incompatible": lambda _, m: m[:4] + b"\0\x63" + m[6:],
    "vanished": lambda _, m: None,
}


@pytest.mark.parametrize("fault", TAMPERING)
def test_a_bad_message_is_refused_by_name(sites, fault):
    sites.offer("tampered", three_tables())

    def handle(request, forward):
        response = forward()
        if (
            request.method == "GET"
            and response.status == 200
            and f"/{BRNO}/" in request.path
            and MID_FIT in request.path
        ):
            body = TAMPERING[fault](sites, response.body)
            return Response(200, body) if body else Response(404, b"<Error><Code>NoSuchKey</Code></Error>")
        return response

    with sites.through_proxy(handle):
        message = sites.refusal("tampered")
    assert message.startswith(f'{BRNO}: its message "{MID_FIT}" is refused') and fault in message
    assert not sites.outputs("tampered")
