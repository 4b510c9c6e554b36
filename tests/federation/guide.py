"""Follows docs/joining.md word for word, with the policies of infra/deploy."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import securefedyj
from tests.federation.hospitals import eventually, patients

CHECKOUT = Path(__file__).resolve().parents[2]


def statements(file, name):
    text = (CHECKOUT / "infra/deploy" / file).read_text()
    text = text.replace("MAILBOX_BUCKET", "mailbox").replace("MEMBER_NAME", name).replace("DATA_BUCKET", f"{name}-data")
    return json.loads(text)["Statement"]


class Reader:
    """Someone at each site who types what the guide says."""

    def __init__(self, folder, admin, variables_of):
        """`admin` is a client with all rights to S3. `variables_of(name)` gives what a site was told to set."""
        self.folder, self.admin, self.variables_of, self.fingerprint = folder, admin, variables_of, ""
        self.workers, self.tables = {}, {}
        sections = re.split(r"^## ", (CHECKOUT / "docs/joining.md").read_text(), flags=re.M)
        self.blocks = {s.split()[0].rstrip("."): re.findall(r"```sh\n(.*?)```", s, re.S) for s in sections}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers.values():
            os.killpg(worker.pid, signal.SIGKILL)
            worker.wait()

    def start(self, name, step, block=0, **streams):
        return self.type_in(name, self.blocks[step][block], stdin=subprocess.DEVNULL, **streams)

    def type_in(self, name, commands, **streams):
        (self.folder / name).mkdir(exist_ok=True)
        variables = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "MAILBOX": "s3://mailbox",
            "S3_URL": self.admin.meta.endpoint_url,
            "NAME": name,
            "DATA": f"s3://{name}-data",
            "FINGERPRINT": self.fingerprint,
        }
        command = ["bash", "-ec", commands]
        variables = os.environ | variables | self.variables_of(name)
        options = {"cwd": self.folder / name, "env": variables, "start_new_session": True}
        return subprocess.Popen(command, stderr=subprocess.STDOUT, text=True, **options, **streams)

    def follow(self, name, step, block=0, succeeds=True):
        process = self.start(name, step, block, stdout=subprocess.PIPE)
        printed = process.communicate(timeout=600)[0]
        assert (process.returncode == 0) == succeeds, printed
        return printed

    def join(self, name):
        table = patients(len(self.tables)).rename(columns={"code": "patient_id"}).assign(outcome=lambda t: t.index % 2)
        self.tables[name] = table
        self.admin.put_object(Bucket=f"{name}-data", Key="input/train.csv", Body=table.to_csv(index=False))
        self.follow(name, "3")

    def set_up(self, names):
        self.follow("coordinator", "2")
        for name in names:
            self.join(name)
        self.share_roster(names)

    def share_roster(self, names):
        for name in self.tables:
            shutil.copy(self.folder / name / f"{name}.entry.json", self.folder / "coordinator")
        self.fingerprint = re.search(r"Roster fingerprint: (\S+)", self.follow("coordinator", "4"))[1]
        for name in names:
            shutil.copy(self.folder / "coordinator/roster.json", self.folder / name)
            self.follow(name, "5")
            if name not in self.workers:
                with (self.folder / name / "serve.log").open("w") as log:
                    self.workers[name] = self.start(name, "5", 1, stdout=log)
        for name in names:
            eventually(lambda: "Waiting for jobs" in (self.folder / name / "serve.log").read_text())  # noqa: B023

    def assert_fits(self):
        version = re.search(r"as version (\S+)\.", self.follow("coordinator", "6"))[1]
        simulated = securefedyj.simulate(self.tables, columns=["crp", "base_excess"]).to_frame()
        for name in self.tables:
            stored = self.admin.get_object(Bucket=f"{name}-data", Key=f"features/train/{version}/params.json")["Body"]
            lambdas = [column["lambda"] for column in json.load(stored)["columns"].values()]
            assert lambdas == list(simulated["lambda"])
        assert self.admin.list_objects_v2(Bucket="mailbox")["KeyCount"] == 0
