"""The joining guide as a hospital would run it.

MinIO over HTTPS with a private CA and versioned buckets, temporary credentials that hold only the shipped rights,
and Prefect with a password behind nginx, with the shipped configuration.
"""

import json
import os
import re
import shutil
import subprocess
import time
from collections import Counter
from contextlib import contextmanager
from functools import cache

import boto3
import httpx
import numpy as np
import pandas as pd
import pytest
from botocore.exceptions import BotoCoreError, ClientError

from securefedyj.infra.local.stack import LocalStack, free_port
from securefedyj.infra.site.config import READY
from tests.certificates import private_ca
from tests.federation.guide import CHECKOUT, Reader, statements
from tests.federation.hospitals import eventually
from tests.servers import environment_of

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (shutil.which("minio") and shutil.which("nginx")), reason="no minio and nginx on PATH"),
]

CENTERS = ["aarau", "basel", "chur"]
BUCKETS = ["mailbox", *(f"{name}-data" for name in CENTERS)]
PASSWORD = "consortium:correct horse"
ROOT = {"aws_access_key_id": "administrator", "aws_secret_access_key": "administrator-secret"}
# A pause before each of the coordinator's messages makes the fit outlast a minute on any machine.
SLOW_FIT = """python -P - <<END
import time
from securefedyj.cli import main
from securefedyj.infra.storage.s3 import S3Store
put_new = S3Store.put_new
S3Store.put_new = lambda *arguments: time.sleep(3) or put_new(*arguments)
main(["fit", "train"])
END"""
NGINX = """
daemon off;
user root root;  # ignored unless the tests run as root, where its default may not exist
master_process off;
pid {folder}/nginx.pid;
events {{}}
http {{
    log_format short "$request_method $uri";
    access_log {folder}/requests.log short;
    client_body_temp_path {folder}; proxy_temp_path {folder};
    fastcgi_temp_path {folder}; uwsgi_temp_path {folder}; scgi_temp_path {folder};
    {site}
}}
"""


@contextmanager
def running(folder, name, *arguments, **variables):
    with (folder / f"{name}.log").open("w") as log:
        server = subprocess.Popen([name, *map(str, arguments)], env=os.environ | variables, stdout=log, stderr=log)
    try:
        yield server
    finally:
        server.kill()
        server.wait()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("servers")
    private_ca(folder)
    return folder


@pytest.fixture(scope="module")
def prefect(folder):
    with LocalStack(folder) as stack, environment_of(stack):
        stack.environment["PREFECT_SERVER_API_AUTH_STRING"] = PASSWORD
        stack.start_prefect()
        yield stack


@pytest.fixture(scope="module")
def api_url(folder, prefect):
    port = free_port()
    site = (CHECKOUT / "infra/deploy/prefect-nginx.conf").read_text()
    for placeholder, value in {
        "listen 443": f"listen 127.0.0.1:{port}",
        "PREFECT_HOST": "127.0.0.1",
        "CERTIFICATE_FILE": folder / "public.crt",
        "CERTIFICATE_KEY_FILE": folder / "private.key",
        "http://127.0.0.1:4200": prefect.ui_url,
    }.items():
        site = site.replace(placeholder, str(value))
    (folder / "nginx.conf").write_text(NGINX.format(folder=folder, site=site))
    with running(folder, "nginx", "-e", "stderr", "-c", folder / "nginx.conf") as server:
        prefect.await_prefect()
        assert server.poll() is None, (folder / "nginx.log").read_text()
        yield f"https://127.0.0.1:{port}/api"


@pytest.fixture(scope="module")
def admin(folder, prefect):
    address = f"127.0.0.1:{free_port()}"
    settings = {"MINIO_ROOT_USER": ROOT["aws_access_key_id"], "MINIO_ROOT_PASSWORD": ROOT["aws_secret_access_key"]}
    settings |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    flags = ["--address", address, "--certs-dir", folder]
    with running(folder, "minio", "server", folder / "objects", *flags, **settings) as server:
        admin = boto3.client("s3", endpoint_url=f"https://{address}", verify=str(folder / "ca.crt"), **ROOT)

        def is_up():
            try:
                return admin.list_buckets()
            except (BotoCoreError, ClientError):
                assert server.poll() is None, (folder / "minio.log").read_text()

        eventually(is_up)
        for bucket in BUCKETS:
            admin.create_bucket(Bucket=bucket)
            admin.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
        yield admin


@pytest.fixture(scope="module")
def reader(folder, admin, api_url, tmp_path_factory):
    sts = boto3.client("sts", endpoint_url=admin.meta.endpoint_url, verify=str(folder / "ca.crt"), **ROOT)

    @cache
    def variables_of(name):
        own = "mailbox-sweep-policy.json" if name == "coordinator" else "data-policy.json"
        rights = statements("mailbox-policy.json", name) + statements(own, name)
        for statement in rights:
            del statement["Principal"]
        policy = json.dumps({"Version": "2012-10-17", "Statement": rights})
        issued = sts.assume_role(RoleArn="arn:minio:iam:::role/member", RoleSessionName=name, Policy=policy)
        return {
            "AWS_ACCESS_KEY_ID": issued["Credentials"]["AccessKeyId"],
            "AWS_SECRET_ACCESS_KEY": issued["Credentials"]["SecretAccessKey"],
            "AWS_SESSION_TOKEN": issued["Credentials"]["SessionToken"],
            "AWS_CA_BUNDLE": str(folder / "ca.crt"),
            "PREFECT_API_URL": api_url,
            "PREFECT_API_AUTH_STRING": PASSWORD,
            "PREFECT_API_SSL_CERT_FILE": str(folder / "ca.crt"),
        }

    with Reader(tmp_path_factory.mktemp("guide"), admin, variables_of) as reader:
        reader.set_up(CENTERS)
        yield reader


def printed(reader, name, commands):
    return reader.type_in(name, commands, stdout=subprocess.PIPE).communicate(timeout=600)[0]


def old_versions(admin, bucket):
    listing = admin.list_object_versions(Bucket=bucket)
    old = [version for version in listing.get("Versions", []) if not version["IsLatest"]]
    return [entry["Key"] for entry in old + listing.get("DeleteMarkers", [])]


def test_the_guide_leads_to_a_fit_that_shows_its_tasks_and_leaves_no_old_versions(reader, prefect):
    reader.assert_fits()
    assert {bucket: old_versions(reader.admin, bucket) for bucket in BUCKETS} == {bucket: [] for bucket in BUCKETS}
    count = f"{prefect.api_url}/task_runs/count"
    eventually(lambda: httpx.post(count, json={}, auth=tuple(PASSWORD.split(":")), trust_env=False).json() > 10)


def test_check_names_a_wrong_password_and_a_missing_ca(reader):
    wrong = printed(reader, "aarau", "PREFECT_API_AUTH_STRING=a:b AWS_SECRET_ACCESS_KEY=c securefedyj check")
    assert "refuses the password" in wrong and "does not accept the credentials" in wrong
    untrusted = printed(reader, "aarau", "unset PREFECT_API_SSL_CERT_FILE AWS_CA_BUNDLE; securefedyj check")
    assert re.search("FAIL  Prefect: .* PREFECT_API_SSL_CERT_FILE", untrusted)
    assert re.search("FAIL  mailbox: .* AWS_CA_BUNDLE", untrusted)


def test_the_expiry_rule_is_accepted(reader):
    as_root = "AWS_ACCESS_KEY_ID={aws_access_key_id} AWS_SECRET_ACCESS_KEY={aws_secret_access_key}".format(**ROOT)
    assert "now expire" in printed(
        reader, "coordinator", f"AWS_SESSION_TOKEN= {as_root} securefedyj coordinator set-expiry"
    )
    assert len(reader.admin.get_bucket_lifecycle_configuration(Bucket="mailbox")["Rules"]) == 2


def test_a_long_fit_makes_under_100_requests_a_minute_to_prefect(reader, folder):
    for number, name in enumerate(CENTERS):
        values = np.random.default_rng(number).gamma(2, 3, (400, 300))
        table = pd.DataFrame(values).add_prefix("x").assign(patient_id=range(400), outcome=0)
        reader.admin.put_object(Bucket=f"{name}-data", Key="input/train.csv", Body=table.to_csv(index=False))
    log = reader.folder / "coordinator/serve.log"
    with log.open("w") as file:
        reader.workers["coordinator"] = reader.type_in("coordinator", "securefedyj coordinator serve", stdout=file)
    eventually(lambda: READY in log.read_text())

    def requests():
        return (folder / "requests.log").read_text().splitlines()

    fit = reader.type_in("coordinator", SLOW_FIT, stdout=subprocess.PIPE)
    reader.workers["fit"] = fit
    while "Iteration" not in (line := fit.stdout.readline()):
        assert line
    before = len(requests())
    time.sleep(60)
    made = Counter(re.sub(r"[0-9a-f-]{36}", "ID", request) for request in requests()[before:])
    print(made.total(), made)
    assert fit.poll() is None and 20 < made.total() < 100, made
