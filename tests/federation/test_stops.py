"""A center's suspect values stop a real job: nothing is served, and the others learn a column and a cause."""

import re

import numpy as np
import pandas as pd
import pytest

from securefedyj.infra.site.audit import AuditLog
from tests.federation.hospitals import CENTERS

pytestmark = pytest.mark.server

FIRST, SECOND, THIRD = CENTERS


def tables():
    random = np.random.default_rng(0)
    return {
        name: pd.DataFrame({"code": [f"{name}-{row}" for row in range(60)], "chol": random.normal(230, 30, 60).round()})
        for name in CENTERS
    }


def events(sites, name):
    return [entry["event"] for entry in AuditLog(sites.folders[name] / "state").read()]


def test_markers_at_two_centers_stop_the_job_before_any_share(sites):
    offered = tables()
    offered[FIRST].loc[:5, "chol"] = -777
    offered[THIRD].loc[:5, "chol"] = 8888
    sites.offer("study", offered)
    message = sites.refusal("study")
    assert message.startswith(f'{FIRST}, {THIRD}: column "chol": one repeated value') and not re.search(r"\d", message)
    assert not any("opened" in events(sites, name) for name in CENTERS)
    assert not any(sites.served("study").values())

    sites.offer("study", offered, read={"missing": ["-777", "8888"]})
    assert sites.fit("study").feature_names == ["chol"]


def test_another_unit_stops_the_job_before_the_commit_until_its_center_accepts(sites):
    offered = tables()
    offered[SECOND]["chol"] /= 38.67
    sites.offer("study", offered)
    message = sites.refusal("study")
    assert message.startswith(f'{SECOND}: column "chol": its values look unlike') and not re.search(r"\d", message)
    assert "opened" in events(sites, FIRST)
    assert not any(bucket.keys("output/") for bucket in sites.buckets.values())

    with sites.editing(SECOND) as document:
        document["datasets"]["study"]["read"] = {"accept": ["chol"]}
    sites.assert_all_serve("study", sites.fit("study"), offered)
