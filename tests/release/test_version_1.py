"""Files of format version 1, which every later release must open. Never regenerate them."""

import shutil
import tomllib
from pathlib import Path

import pytest

import securefedyj
from securefedyj.infra.gate import keys
from securefedyj.infra.site.audit import AuditLog
from securefedyj.infra.site.config import CenterConfig, CoordinatorConfig

STORED = Path(__file__).parent / "version_1"


def test_a_roster_keeps_its_fingerprint():
    roster = keys.load_roster(STORED / "roster.json")
    assert roster.fingerprint == "ca40-c2b3-901a-3181-9546-ea22-65b8-535e"
    assert keys.load_entry(STORED / "a.entry.json").key == roster.centers[0].key


def test_configurations_and_features_open():
    policy = CenterConfig.load(STORED / "center.toml").policy
    assert policy.model_dump(exclude_unset=True) == tomllib.loads((STORED / "center.toml").read_text())["policy"]
    assert CoordinatorConfig.load(STORED / "coordinator.toml").candidates == 64
    features = securefedyj.load_features(STORED / "center.toml", "train")
    assert features.to_dict("list") == {"id": ["007", "008"], "x": [-1.0, 1.0]}


def test_an_audit_log_reads_whole():
    assert [entry["event"] for entry in AuditLog(STORED).read()] == ["opened", "finished"]


def test_a_later_version_is_refused_with_advice(tmp_path):
    path = Path(shutil.copy(STORED / "center.toml", tmp_path))
    path.write_text("new_key = 1\n" + path.read_text().replace("format_version = 1", "format_version = 2"))
    with pytest.raises(securefedyj.SecureFedYJError, match="Upgrade SecureFedYJ"):
        CenterConfig.load(path)
