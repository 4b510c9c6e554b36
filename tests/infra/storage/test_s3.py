"""The S3 code against what AWS documents. Where moto is more lenient, a proxy answers as AWS does."""

import base64
import hashlib
import json
import os
import pickle
import ssl
import time
from dataclasses import replace
from pathlib import Path

import pytest

from securefedyj.infra.storage.s3 import Oversized, S3Access, StorageError
from securefedyj_core.errors import Cancellation
from tests.certificates import private_ca
from tests.s3_proxy import Response, S3Proxy
from tests.servers import s3_error as error

pytestmark = pytest.mark.server


@pytest.fixture
def over_tls(s3, store, tmp_path, monkeypatch):
    """The proxy, and the store through it, with its private CA named as boto3 wants it."""
    monkeypatch.setenv("AWS_CA_BUNDLE", str(private_ca(tmp_path)))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "public.crt", tmp_path / "private.key")
    with S3Proxy(s3.s3_url, tls=context) as proxy:
        yield proxy, replace(store, access=S3Access(endpoint_url=proxy.url), patience=1)


@pytest.fixture
def large_file(tmp_path):
    (tmp_path / "large").write_bytes(os.urandom(18 << 20))
    return tmp_path / "large"


def versions(store):
    listing = store.request("", lambda client: client.list_object_versions(Bucket=store.bucket))
    return [entry["Key"] for entry in listing.get("Versions", []) + listing.get("DeleteMarkers", [])]


def keep_versions(store):
    enabled = {"Status": "Enabled"}
    store.request("", lambda client: client.put_bucket_versioning(Bucket=store.bucket, VersioningConfiguration=enabled))


def test_listing_and_deleting_go_past_one_page(store, behind):
    for number in range(1003):
        store.put(f"folder/{number}", b"")
    store.put("folder-beside", b"")
    sizes = []
    counted = behind(lambda request, forward: sizes.append(request.body.count(b"<Key>")) or forward())
    assert len(counted.keys("folder")) == 1003
    counted.clear("folder")
    assert store.keys("") == ["folder-beside"] and max(sizes) == 1000


def test_a_missing_key_is_none_but_a_403_names_the_right_to_list(store, behind):
    assert store.get("absent") is None
    with pytest.raises(StorageError, match="s3:ListBucket"):
        behind(lambda request, forward: error(403, "AccessDenied")).get("absent")


def test_one_file_is_found_without_the_right_to_list(store, behind):
    store.put("table.csv", b"a\n1\n")
    unlisted = behind(lambda request, forward: error(403, "AccessDenied") if "list-type" in request.path else forward())
    assert [source.open().read() for source in unlisted.sources("table.csv")] == [b"a\n1\n"]


def test_a_conditional_write_keeps_the_first_and_survives_a_conflict(store, behind):
    answers = [error(409, "ConditionalRequestConflict")]
    assert behind(lambda request, forward: answers.pop() if answers else forward()).put_new("key", b"first")
    assert store.put_new("key", b"first") and not store.put_new("key", b"other") and not store.put_new("key", b"")
    assert store.get("key") == b"first"


def test_a_delete_that_fails_inside_a_200_is_noticed(behind):
    body = b"<DeleteResult><Error><Key>key</Key><Code>AccessDenied</Code></Error></DeleteResult>"
    denied = error(403, "AccessDenied")
    with pytest.raises(StorageError, match="s3:DeleteObject"):
        behind(lambda request, _: Response(200, body) if request.method == "POST" else denied).delete(["key"])


def test_a_large_file_goes_in_parts_and_a_failed_one_leaves_none(store, behind, large_file):
    store.upload("large", large_file)
    store.move("large", "moved")
    assert store.get("moved") == large_file.read_bytes()
    failing = behind(
        lambda request, forward: error(403, "AccessDenied") if "partNumber=2" in request.path else forward()
    )
    with pytest.raises(StorageError, match="denies access"):
        failing.upload("failed", large_file)
    assert store.keys("") == ["moved"]
    assert "Uploads" not in store.request("", lambda client: client.list_multipart_uploads(Bucket=store.bucket))


def test_a_source_never_mixes_two_versions(store):
    store.put("table.csv", b"old" * (1 << 20))
    with store.sources("table.csv")[0].open() as file:
        assert file.read(3) == b"old"
        store.put("table.csv", b"new" * (1 << 20))
        with pytest.raises(StorageError, match="replaced"):
            file.read()


def test_an_oversized_object_is_refused(store):
    store.put("key", bytes(100))
    assert store.get("key", 100) == bytes(100)
    with pytest.raises(Oversized):
        store.get("key", 99)


def test_an_outage_that_does_not_pass_names_no_path(store, behind):
    with pytest.raises(StorageError, match="does not answer") as raised:
        behind(lambda request, forward: error(503, "SlowDown")).put("patients/secret", b"")
    assert "secret" not in str(raised.value) and store.bucket not in str(raised.value)


def test_patience_starts_at_the_first_failure_and_not_before_a_long_transfer(store, behind):
    failures = []

    def slow_then_failing(request, forward):
        if failures:
            return forward()
        time.sleep(1.2)
        failures.append(request)
        return error(503, "SlowDown")

    behind(slow_then_failing).put("key", b"value")
    assert failures and store.get("key") == b"value"


def test_a_part_that_fails_is_sent_again_by_itself(store, behind, large_file):
    parts = []

    def failing_once(request, forward):
        if "partNumber=" in request.path:
            parts.append(number := request.path.partition("partNumber=")[2][0])
            if number == "2" and parts.count("2") == 1:
                return error(503, "SlowDown")
        return forward()

    behind(failing_once).upload("large", large_file)
    assert sorted(parts) == ["1", "2", "2", "3"] and store.get("large") == large_file.read_bytes()


def test_a_download_goes_on_from_each_tls_error_inside_its_body(store, over_tls, large_file, tmp_path):
    proxy, secure = over_tls
    store.upload("large", large_file)
    (source,) = secure.sources("large")
    ranges = []

    def breaking(request, forward):
        ranges.append(request.headers["Range"])
        response = forward()
        return response._replace(breaks_after=5 << 20) if len(response.body) > 5 << 20 else response

    proxy.handle = breaking
    source.download(tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == large_file.read_bytes() and len(set(ranges)) == len(ranges) >= 4


def test_a_message_is_fetched_again_after_a_tls_error_inside_it(store, over_tls):
    proxy, secure = over_tls
    store.put("key", b"message")
    cuts = [None, 3]
    proxy.handle = lambda request, forward: forward()._replace(breaks_after=cuts.pop())
    assert secure.get("key") == b"message" and not cuts


def test_no_checksum_trailer_is_sent_over_tls(store, over_tls, large_file):
    proxy, secure = over_tls
    headers = set()
    proxy.handle = lambda request, forward: headers.update(map(str.lower, request.headers)) or forward()
    secure.put("small", b"value")
    secure.upload("large", large_file)
    assert "x-amz-content-sha256" in headers
    assert not [name for name in headers if "checksum" in name or "trailer" in name]


def test_every_write_has_the_checksum_that_object_lock_asks_for(store, behind, large_file):
    def locked(request, forward):
        is_write = request.method == "PUT" and not any("copy-source" in name.lower() for name in request.headers)
        md5 = base64.b64encode(hashlib.md5(request.body).digest()).decode()
        return error(400, "InvalidRequest") if is_write and request.headers.get("Content-MD5") != md5 else forward()

    ours = behind(locked)
    large_file.with_name("small").write_text("value")
    ours.put("empty", b"")
    ours.put_new("new", b"value")
    ours.upload("small", large_file.with_name("small"))
    ours.upload("staged", large_file)
    ours.move("staged", "large")
    assert store.get("large") == large_file.read_bytes() and store.get("small") == store.get("new") == b"value"


@pytest.mark.parametrize("bundle", [None, "absent.pem"])
def test_an_unknown_ca_is_named_at_once(over_tls, monkeypatch, bundle):
    monkeypatch.setenv("AWS_CA_BUNDLE", bundle) if bundle else monkeypatch.delenv("AWS_CA_BUNDLE")
    with pytest.raises(StorageError, match=r"not trusted.*AWS_CA_BUNDLE"):
        replace(over_tls[1], patience=3600).get("key")


def test_rotated_credentials_are_read_again(store, behind, tmp_path, monkeypatch):
    def issue(key):
        (tmp_path / "credentials").write_text(f"[default]\naws_access_key_id={key}\naws_secret_access_key=secret\n")

    def only_the_valid_key(request, forward):
        return forward() if f"Credential={valid}/" in request.headers["Authorization"] else error(400, "ExpiredToken")

    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    guarded = behind(only_the_valid_key)
    issue(valid := "monday")
    guarded.put("key", b"value")
    valid = "tuesday"
    with pytest.raises(StorageError, match="expired"):
        guarded.sources("key")
    issue("tuesday")
    assert guarded.get("key") == b"value"


@pytest.mark.parametrize(
    ("answer", "advice"),
    [
        (error(400, "ExpiredToken"), "expired"),
        (error(403, "InvalidAccessKeyId"), "Check the access key"),
        (error(403, "RequestTimeTooSkewed"), "clock"),
        (error(403, "AccessDenied", "User: x is not authorized to perform: kms:GenerateDataKey"), "kms:Decrypt"),
        (error(400, "KMS.DisabledException"), "key is enabled"),
        (error(507, "XMinioStorageFull"), "full"),
        (error(400, "XMinioAdminBucketQuotaExceeded"), "quota"),
        (error(403, "QuotaExceeded"), "quota"),
    ],
)
def test_each_refusal_gets_its_own_advice(behind, tmp_path, answer, advice):
    refusing = behind(lambda request, forward: answer)
    (tmp_path / "file").write_text("value")
    with pytest.raises(StorageError, match=advice):
        refusing.put("key", b"value")
    with pytest.raises(StorageError, match=advice):
        refusing.upload("key", tmp_path / "file")


@pytest.mark.parametrize("refusal", [error(400, "MissingContentMD5"), error(501, "NotImplemented")])
def test_a_service_without_batch_deletes_can_still_publish(store, behind, refusal):
    store.put("staged", b"value")
    behind(lambda request, forward: refusal if request.method == "POST" else forward()).move("staged", "published")
    assert store.keys("") == ["published"]


@pytest.mark.parametrize("has_batches", [True, False])
def test_a_versioned_bucket_keeps_nothing_that_was_deleted(store, behind, has_batches):
    keep_versions(store)
    for key in ("job/status", "job/status", "job/staged", "kept"):
        store.put(key, b"value")
    ours = behind(lambda request, forward: forward() if has_batches or request.method != "POST" else error(501, ""))
    ours.move("job/staged", "published")
    ours.clear("job")
    assert not ours.keeps_deleted("probe")
    assert sorted(versions(store)) == ["kept", "published"]


def test_versions_that_may_not_be_deleted_are_told_of(store, behind, caplog):
    limited = behind(lambda request, forward: error(403, "AccessDenied") if "versions" in request.path else forward())
    assert not limited.keeps_deleted("probe")
    keep_versions(store)
    assert limited.keeps_deleted("probe") and not store.keys("")
    limited.put("key", b"value")
    limited.delete(["key"])
    assert "s3:DeleteObjectVersion" in caplog.text


def test_the_expiry_rule_covers_the_mailbox_alone_and_keeps_other_rules(store):
    theirs = {"ID": "logs", "Status": "Enabled", "Filter": {"Prefix": "logs/"}, "Expiration": {"Days": 90}}
    where = {"Bucket": store.bucket}
    store.request(
        "", lambda s3: s3.put_bucket_lifecycle_configuration(**where, LifecycleConfiguration={"Rules": [theirs]})
    )
    mailbox = replace(store, root="MAILBOX_PREFIX")
    assert mailbox.add_expiry_rules() == mailbox.add_expiry_rules() == 1
    shipped = json.loads((Path(__file__).parents[3] / "infra/deploy/mailbox-expiry.json").read_text())["Rules"]
    rules = store.request("", lambda client: client.get_bucket_lifecycle_configuration(**where))["Rules"]
    assert rules == [theirs, *shipped]


def test_a_store_that_is_retrying_or_uploading_hears_a_cancel(store, behind, large_file):
    def cancelled():
        raise Cancellation("cancelled")

    failing = replace(behind(lambda request, forward: error(503, "SlowDown")), patience=3600).interruptible(cancelled)
    with pytest.raises(Cancellation):
        failing.get("key")
    with pytest.raises(Cancellation):
        store.interruptible(cancelled).upload("large", large_file)
    pickle.loads(pickle.dumps(store.interruptible(cancelled))).upload("copy", large_file)
    assert store.keys("") == ["copy"]
