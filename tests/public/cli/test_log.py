"""A site's own log, as `center serve` sets it up."""

import os
import subprocess
import sys

import pytest

from securefedyj.infra.site.templates import init_site
from tests.command import securefedyj

PROGRAM = r"""
import logging
from securefedyj.cli.process import act_as
from securefedyj.infra.site.config import CenterConfig

act_as(CenterConfig.load("center.toml"), serving=True)
name = "age\n2030-01-01 00:00:00,000 INFO forged\r\x1b[2J\u2028"
logging.getLogger("securefedyj.flows").info("column %s", name)
logging.getLogger("prefect.flow_runs").error("failed on %s", name)
try:
    raise KeyError from ValueError(name)
except KeyError:
    logging.getLogger("securefedyj.flows").exception("stopped")
print("went on")
"""


def run_at_a_center(folder):
    init_site(folder, "alba", "http://127.0.0.1:1/api", "s3://mailbox", None)
    return subprocess.run([sys.executable, "-P", "-c", PROGRAM], cwd=folder, capture_output=True, timeout=120)


def test_a_columns_name_can_neither_forge_a_line_nor_steer_a_terminal(tmp_path):
    screen = run_at_a_center(tmp_path).stderr.decode()
    file = (tmp_path / "state/securefedyj.log").read_text()
    assert r"failed on age\n2030" in screen
    for log in (screen, file):
        assert r"column age\n2030-01-01 00:00:00,000 INFO forged\r\x1b[2J\u2028" in log and "Traceback" in log
        assert not [line for line in log.split("\n") if line.startswith("2030") or not line.isprintable()]


@pytest.mark.server
@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_a_log_on_a_full_disk_stops_nothing(tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/securefedyj.log").symlink_to("/dev/full")
    done = run_at_a_center(tmp_path)
    assert (done.returncode, done.stdout) == (0, b"went on\n")
    assert b"column age" in done.stderr and b"Logging error" not in done.stderr


def test_the_audit_log_prints_on_a_terminal_that_has_no_greek(tmp_path):
    securefedyj("center", "init", "a", cwd=tmp_path)
    with (tmp_path / "center.toml").open("a") as config:
        config.write('\n[datasets.train]\ninput = "train.csv"\noutput = "features"\n')
    printed = securefedyj("center", "audit", cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "cp1252"}).stdout
    assert "\\u03b5 = 0 " in printed
