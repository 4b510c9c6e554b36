"""Old versions and Object Lock on SeaweedFS, which enforces rights as moto does not."""

import json
import secrets
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import boto3
import pytest
from botocore.exceptions import BotoCoreError, ClientError

from securefedyj import SecureFedYJError, load_features
from securefedyj.infra.local.stack import free_port
from securefedyj.infra.site import erasure
from securefedyj.infra.site.audit import AuditLog
from securefedyj.infra.site.config import CenterConfig
from securefedyj.infra.site.templates import init_site
from tests.federation.hospitals import eventually

pytestmark = pytest.mark.server

CHECKOUT = Path(__file__).parents[3]
RELEASED = CHECKOUT / "tests/release/ae0b68b/center/features"
VERSION = json.loads((RELEASED / "train/latest.json").read_text())["version"]
# AWS counts these as s3:PutObject, and SeaweedFS does not.
MULTIPART_RIGHTS = ["s3:CreateMultipartUpload", "s3:UploadPart", "s3:CompleteMultipartUpload"]
VERSION_RIGHTS = ["s3:ListBucketVersions", "s3:DeleteObjectVersion"]


@pytest.fixture(scope="module")
def admin(tmp_path_factory):
    if not (weed := shutil.which("weed")):
        pytest.skip("SeaweedFS's `weed` is not on PATH")
    folder = tmp_path_factory.mktemp("seaweed")
    identities = [{"name": name, "credentials": [{"accessKey": name, "secretKey": name}]} for name in ("admin", "a")]
    identities[0]["actions"] = ["Admin"]
    (folder / "identities.json").write_text(json.dumps({"identities": identities}))
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    flags = ["-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0", "-dir=."]
    flags += ["-s3.config=identities.json", "-master.volumeSizeLimitMB=64", "-volume.max=100"]
    flags += [f"-{flag}={port}" for flag, port in ports.items()]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen([weed, "server", *flags], cwd=folder, stdout=log, stderr=log)
    url = f"http://127.0.0.1:{ports['s3.port']}"
    admin = boto3.client("s3", "us-east-1", endpoint_url=url, aws_access_key_id="admin", aws_secret_access_key="admin")

    def is_up():
        try:
            return admin.list_buckets()
        except (BotoCoreError, ClientError):
            assert server.poll() is None, (folder / "log").read_text()

    try:
        eventually(is_up)
        yield admin
    finally:
        server.kill()
        server.wait()


class Site:
    """A center whose bucket holds the features that the first release wrote, twice."""

    def __init__(self, admin, folder, is_versioned=True, **options):
        self.admin, self.bucket, url = admin, f"data-{secrets.token_hex(4)}", admin.meta.endpoint_url
        admin.create_bucket(Bucket=self.bucket, **options)
        if is_versioned:
            admin.put_bucket_versioning(Bucket=self.bucket, VersioningConfiguration={"Status": "Enabled"})
        for path in [*RELEASED.rglob("*.*")] * 2:
            admin.put_object(Bucket=self.bucket, Key=f"features/{path.relative_to(RELEASED)}", Body=path.read_bytes())
        init_site(folder, "a", "http://127.0.0.1:1/api", "s3://unused", url)
        self.path = folder / "center.toml"
        with self.path.open("a") as file:
            file.write(f'[datasets.train]\ninput = "absent.csv"\noutput = "s3://{self.bucket}/features"\n')
            file.write(f's3 = {{ endpoint_url = "{url}", region = "us-east-1" }}\n')
        self.config = CenterConfig.load(self.path)
        self.config.state.mkdir(exist_ok=True)

    def grant(self, but_for=()):
        text = (CHECKOUT / "infra/deploy/data-policy.json").read_text().replace("DATA_BUCKET", self.bucket)
        policy = json.loads(text)
        for statement in policy["Statement"]:
            statement["Principal"] = ["arn:aws:iam::000000000000:user/a"]
            statement["Action"] = [action for action in statement["Action"] if action not in but_for]
        policy["Statement"][1]["Action"] += MULTIPART_RIGHTS
        self.admin.put_bucket_policy(Bucket=self.bucket, Policy=json.dumps(policy))

    def versions(self):
        listing = self.admin.list_object_versions(Bucket=self.bucket)
        return [entry["Key"] for entry in listing.get("Versions", []) if not entry["Key"].endswith("/")]

    def events(self):
        return [entry["event"] for entry in AuditLog(self.config.state).read()]


@pytest.fixture(autouse=True)
def as_the_center(monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "a")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.mark.parametrize("versions", [None, [VERSION]])
@pytest.mark.parametrize("lacking", [VERSION_RIGHTS, VERSION_RIGHTS[1:]])
def test_a_purge_without_the_rights_fails_and_one_with_them_finds_what_was_left(admin, tmp_path, lacking, versions):
    site = Site(admin, tmp_path)
    site.grant(but_for=lacking)
    with pytest.raises(SecureFedYJError, match=r"s3:DeleteObjectVersion.*rows may be left"):
        erasure.purge(site.config, "train", versions)
    assert site.events() == ["failed"] and f"features/train/{VERSION}/features.parquet" in site.versions()

    site.grant()
    assert erasure.purge(site.config, "train", versions).folders == [VERSION]
    assert not [key for key in site.versions() if VERSION in key] and site.events()[-1] == "purged"


def test_a_bucket_without_versions_needs_no_rights_to_them(admin, tmp_path):
    site = Site(admin, tmp_path, is_versioned=False)
    site.grant(but_for=VERSION_RIGHTS)
    assert erasure.purge(site.config, "train").folders == [VERSION]
    assert site.versions() == []


def test_an_erasure_succeeds_only_when_the_old_versions_are_gone(admin, tmp_path):
    site = Site(admin, tmp_path)
    site.grant(but_for=VERSION_RIGHTS)
    patient, *others = load_features(site.path, "train")["code"]
    with pytest.raises(SecureFedYJError, match="s3:DeleteObjectVersion"):
        erasure.erase(site.config, "train", patient, "code")
    assert site.events() == ["failed"]

    site.grant()
    erasure.erase(site.config, "train", patient)
    assert list(load_features(site.path, "train")["code"]) == others
    assert sorted(site.versions()) == sorted(f"features/{path.relative_to(RELEASED)}" for path in RELEASED.rglob("*.*"))


def test_a_bucket_with_object_lock_takes_writes_and_a_purge_says_what_it_keeps(admin, tmp_path):
    site = Site(admin, tmp_path, ObjectLockEnabledForBucket=True)
    site.grant()
    store = site.config.datasets["train"].store("output")
    (tmp_path / "large").write_bytes(secrets.token_bytes(9 << 20))
    store.upload("large", tmp_path / "large")
    assert store.get("large") == (tmp_path / "large").read_bytes()

    retention = {"Mode": "GOVERNANCE", "RetainUntilDate": datetime.now(UTC) + timedelta(days=1)}
    key = f"features/train/{VERSION}/features.parquet"
    admin.put_object_retention(Bucket=site.bucket, Key=key, Retention=retention)
    with pytest.raises(SecureFedYJError, match="Object Lock"):
        erasure.purge(site.config, "train")
    assert key in site.versions() and site.events() == ["failed"]
