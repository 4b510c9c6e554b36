"""The mailbox over S3 and nothing else: each party is a thread."""

import secrets
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from securefedyj.infra.gate import mailbox as mailbox_module
from securefedyj.infra.gate.mailbox import Mailbox, sweep_job
from securefedyj.infra.local.stack import LocalStack
from securefedyj.infra.storage.s3 import S3Access
from securefedyj_core.errors import Cancellation, PolicyError, ProtocolError, SecureFedYJError
from securefedyj_core.protocol import relay
from securefedyj_core.protocol.job import Job
from tests.core.parties import new_sessions, signs_of
from tests.s3_proxy import Response, S3Proxy

pytestmark = pytest.mark.server

VALUES, SIGNS = [5, -5, 0], [True, False, False]
MISSING = Response(404, b"<Error><Code>NoSuchKey</Code></Error>")


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with LocalStack(tmp_path_factory.mktemp("s3")) as stack, pytest.MonkeyPatch.context() as patch:
        for name, value in stack.environment.items():
            if name.startswith("AWS_"):
                patch.setenv(name, value)
        stack.start_s3()
        yield stack


@pytest.fixture
def proxy(s3):
    with S3Proxy(s3.s3_url) as proxy:
        yield proxy


@pytest.fixture
def bucket(s3):
    return s3.bucket(f"mailbox-{secrets.token_hex(4)}")


@pytest.fixture
def mailboxes(bucket, proxy):
    """Makes those of the centers and of the coordinator, behind the proxy."""
    store, made = replace(bucket, access=S3Access(endpoint_url=proxy.url)), []

    def make(centers=3, deadline=30):
        job = Job.new(kind="check", roster="any", columns=["hiv"], deadline=deadline)
        boxes = [Mailbox(store, session, job, session._key) for session in new_sessions(centers, None, job.digest)]
        made.extend(boxes)
        return boxes

    yield make
    for box in made:
        box.close()


def take_part(box, before_computing=lambda me: None):
    """The signs, or the error that stopped this party."""
    me = box._session.me
    try:
        box.open()
        holder = box.run(box._session.connect())
        before_computing(me)
        return box.run(signs_of(holder, me, VALUES, 40))
    except SecureFedYJError as error:
        box.close(error)
        return error


def everyone(boxes, **options):
    with ThreadPoolExecutor(len(boxes)) as threads:
        return list(threads.map(lambda box: take_part(box, **options), boxes))


def beating():
    return [thread for thread in threading.enumerate() if thread.name == "heartbeat"]


def test_a_computation_goes_through_and_the_sweep_leaves_nothing(mailboxes, bucket):
    boxes, before = mailboxes(4), beating()
    assert everyone(boxes) == [SIGNS] * 5
    for box in boxes[:-1]:
        box.close()
    boxes[-1].sweep(boxes[-1]._names)
    assert bucket.keys("") == [] and beating() == before
    assert not any(box.coordinator_gave_up for box in boxes)


def test_spent_shares_are_deleted_while_the_job_runs(mailboxes, bucket, monkeypatch):
    monkeypatch.setattr(mailbox_module, "PRUNE_BYTES", 0)
    assert everyone(mailboxes(4)) == [SIGNS] * 5
    assert {key.split("-")[-2] for key in bucket.keys("") if "status" not in key} == {"hello", "keys", "open"}


def test_a_crowd_fetches_bundles_but_reads_large_messages_from_their_senders(mailboxes, proxy, monkeypatch):
    def fetched():
        answers = Counter()

        def count(request, forward):
            response = forward()
            answers[request.method, response.status] += "status" not in request.path
            return response

        proxy.handle = count
        assert everyone(mailboxes(8)) == [SIGNS] * 9
        return answers["GET", 200]

    with_bundles = fetched()
    monkeypatch.setattr(relay, "LARGEST_BUNDLED", 200)
    assert with_bundles < fetched() / 2


@pytest.mark.parametrize(("kind", "heard_as"), [(PolicyError, ProtocolError), (Cancellation, Cancellation)])
def test_everyone_hears_who_stopped_and_why_but_the_mailbox_does_not(mailboxes, bucket, kind, heard_as):
    def refuse(me):
        if me == 1:
            raise kind('column "hiv" holds "Zebediah".', "row 17")

    boxes = mailboxes()
    first, _, third, coordinator = everyone(boxes, before_computing=refuse)
    for error in (first, third, coordinator):
        assert (type(error), error.party, error.message) == (heard_as, "c1", 'column "hiv" holds "…".')
    stored = b"".join(bucket.get(key) for key in bucket.keys(""))
    assert b"hiv" not in stored and b"hiv".hex().encode() not in stored

    boxes[1].withdraw()
    assert boxes[1].coordinator_gave_up and bucket.keys("c1") == []


def test_every_absent_center_is_named(mailboxes):
    present, _, _, coordinator = mailboxes(deadline=1)
    for error in everyone([present, coordinator]):
        assert error.party == "c1" and error.message.startswith("no sign of life for 1 s, nor from c2.")


def test_a_slow_center_is_waited_for_beyond_the_deadline(mailboxes):
    assert everyone(mailboxes(deadline=3), before_computing=lambda me: time.sleep(5 * (me == 2))) == [SIGNS] * 4


def test_a_message_that_was_posted_and_is_gone_is_reported(mailboxes, proxy):
    def hide(request, forward):
        return MISSING if request.method == "GET" and "/c1/" in request.path and "keys" in request.path else forward()

    proxy.handle = hide
    error = everyone(mailboxes(deadline=4))[0]
    assert error.party == "c1" and ("has vanished" in error.message or "stopped the job" in error.message)


def test_a_member_of_another_release_is_named_before_any_share_is_sent(mailboxes, proxy, bucket):
    def as_version_1(request, forward):
        response = forward()
        if request.method == "GET" and response.status == 200 and "/c2/" in request.path:
            return Response(200, response.body[:4] + b"\0\1" + response.body[6:])
        return response

    proxy.handle = as_version_1
    for error in everyone(mailboxes()):
        assert error.party == "c2" and "an older release" in error.message
    assert not [key for key in bucket.keys("") if "pool" in key]


def test_a_cancel_is_heard_and_the_heartbeat_stops_while_s3_is_being_retried(mailboxes, proxy):
    box, before = mailboxes(deadline=1)[0], beating()
    box.open()
    retried = {"status": threading.Event(), "hello-00": threading.Event()}

    def unavailable(request, _):
        next(event for name, event in retried.items() if request.path.endswith(name)).set()
        if all(event.is_set() for event in retried.values()):
            box.interrupt(Cancellation("cancelled."))
        return Response(503)

    proxy.handle = unavailable
    with pytest.raises(Cancellation):  # not the StorageError that ends the retries
        box.run(box._session.connect())
    box.close()
    assert beating() == before


def test_a_mailbox_that_was_never_opened_can_be_closed_and_withdrawn(mailboxes, bucket):
    box = mailboxes()[0]
    box.close(PolicyError("no."))
    assert len(bucket.keys("")) == 1
    box.withdraw()
    assert bucket.keys("") == []


def test_a_later_contact_sweeps_a_dead_job_and_no_other(mailboxes, bucket):
    dead, live = mailboxes(), mailboxes()
    for box in dead + live:
        box.open()
        box.close()
    sweep_job(bucket, dead[0]._job.id, dead[0]._names)
    assert [key.split("/")[1] for key in bucket.keys("")] == [live[0]._job.id] * 4
