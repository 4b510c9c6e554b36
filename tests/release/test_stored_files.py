"""What commit ae0b68b wrote in a real fit, and its pickles. Every later release opens them. Never regenerate them.

`center/` and `coordinator/` are two sites after one fit of the dataset "train"; b.csv and c.csv are the other
centers' rows. The keys were made for this test, and protect nothing.
"""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import securefedyj
from securefedyj.infra.gate import keys
from securefedyj.infra.gate.notices import Outcome
from securefedyj.infra.site.config import CenterConfig, CoordinatorConfig
from securefedyj.infra.site.history import History
from securefedyj.infra.site.stored_outputs import StoredOutputs
from securefedyj_core.protocol.job import Job
from tests.command import securefedyj as command

RELEASED = Path(__file__).parent / "ae0b68b"
CERTIFIED = Path(__file__).parent / "d60ed46/versions"

pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")


def read_csv(name, **options):
    return pd.read_csv(RELEASED / name, float_precision="round_trip", **options)


def unpickled(name):
    return pickle.loads((RELEASED / f"{name}.pickle").read_bytes())


@pytest.fixture
def sites(tmp_path):
    """A copy, because git keeps neither a key's permissions nor an empty folder."""
    copy = Path(shutil.copytree(RELEASED, tmp_path / "sites"))
    for key in copy.glob("*/*.key"):
        key.chmod(0o600)
    return copy


@pytest.fixture
def version():
    return json.loads((RELEASED / "center/features/train/latest.json").read_text())["version"]


@pytest.mark.parametrize("source", ["file", "parameters", "federated", "pooled"])
def test_stored_parameters_and_pickles_transform_as_they_did(source):
    fitted = securefedyj.Parameters.load(RELEASED / "params.json") if source == "file" else unpickled(source)
    np.testing.assert_allclose(fitted.transform(read_csv("rows.csv")), read_csv("transformed.csv"), atol=1e-6)


@pytest.mark.parametrize("name", ["params.json", "unscaled.params.json"])
def test_parameters_are_saved_again_byte_for_byte(name, tmp_path):
    securefedyj.Parameters.load(RELEASED / name).save(tmp_path / name)
    assert (tmp_path / name).read_bytes() == (RELEASED / name).read_bytes()


def test_pickled_estimators_keep_their_options_and_their_way_of_refitting():
    rows = read_csv("rows.csv")
    assert unpickled("pooled").get_params()["clip"] == 10
    assert list(unpickled("pooled").statuses_) == ["optimum", "limit", "constant", "empty", "limit"]
    np.testing.assert_array_equal(clone(unpickled("federated")).fit(rows[:3]).lambdas_, unpickled("federated").lambdas_)
    np.testing.assert_allclose(unpickled("unfitted").fit(rows).lambdas_, unpickled("pooled").lambdas_, atol=2e-9)


def test_keys_entries_rosters_and_configurations_open(sites):
    roster, _ = CenterConfig.load(sites / "center/center.toml").identity()
    assert CoordinatorConfig.load(sites / "coordinator/coordinator.toml").identity()[0] == roster
    assert roster.lists(keys.load_entry(sites / "center/a.entry.json"))
    assert roster.names == ["a", "b", "c", "coordinator"]


def test_features_open_and_are_the_rows_under_their_parameters(sites, version):
    parameters = securefedyj.Parameters.load(sites / f"center/features/train/{version}/params.json")
    expected = parameters.transform(read_csv("center/train.csv", dtype={"code": str}))
    assert parameters.version == version
    for asked in ("latest", version):
        features = securefedyj.load_features(sites / "center/center.toml", "train", asked)
        assert features["code"].tolist() == expected["code"].tolist()
        np.testing.assert_allclose(features[["crp", "base_excess"]], expected[["crp", "base_excess"]], rtol=1e-12)


def test_a_site_still_knows_its_earlier_fits(sites, version):
    coordinator = History(sites / "coordinator/state")
    assert coordinator.latest_fit("train") == version
    assert json.loads(coordinator.run_record(version))["parties"].keys() == {"a", "b", "c"}
    assert History(sites / "center/state").parameters(version) == coordinator.parameters(version)


def test_the_audit_log_reads_whole(sites):
    done = command("center", "audit", "--json", "--config", sites / "center/center.toml")
    assert done.stdout == (RELEASED / "center/state/audit.jsonl").read_text()


def test_a_certificate_of_d60ed46_verifies_also_after_an_editor_has_changed_the_line_ends(tmp_path):
    (folder,) = (CERTIFIED / "state/versions").iterdir()
    shutil.copy(folder / "certificate.json", tmp_path)
    (tmp_path / "params.json").write_bytes((folder / "params.json").read_bytes().replace(b"\n", b"\r\n"))
    for parameters in (folder / "params.json", tmp_path / "params.json"):
        assert "Verified" in command("verify", parameters, "--roster", CERTIFIED / "roster.json").stdout
    history = History(CERTIFIED / "state")
    terms = history.certificate(folder.name).statement.terms
    job = Job.new(kind="fit", roster="", recipe=terms["recipe"], exact=True)
    assert history.latest_fit_on_terms("train", job.terms) == folder.name


@pytest.mark.parametrize("is_committed", [False, True])
def test_a_job_that_d60ed46_left_open_is_settled(sites, is_committed):
    """It had applied a fit of 30 rows to 35, as CSV, when the center was killed."""
    for ours, theirs in [("state", "state"), ("features", "output")]:
        shutil.rmtree(sites / "center" / ours)
        shutil.copytree(CERTIFIED / theirs, sites / "center" / ours)
    (sites / "center/features/train/staging").rename(sites / "center/features/train/.staging")
    config = CenterConfig.load(sites / "center/center.toml")
    outcome = Outcome.parse((CERTIFIED / "outcome.json").read_bytes(), "The outcome")
    if is_committed:
        outcome = outcome.model_copy(update={"job": History(config.state).promise("train").job})

    holdings = StoredOutputs(config, "train", 0)
    holdings.settle(outcome)
    assert holdings.served().job == outcome.job
    parts = [securefedyj.load_features(sites / "center/center.toml", "train", part=part) for part in ("train", "test")]
    assert sum(map(len, parts)) == (35 if is_committed else 30)
    assert len(list(sites.glob("center/features/train/*/features.*"))) == 1
