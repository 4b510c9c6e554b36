"""A site's own files: configuration, key, roster, audit log and history."""

import pytest

from securefedyj.infra.data.dataset import Dataset
from securefedyj.infra.data.features import Pointer
from securefedyj.infra.gate import keys
from securefedyj.infra.site.audit import AuditLog
from securefedyj.infra.site.config import CenterConfig
from securefedyj.infra.site.history import History
from securefedyj.infra.site.templates import init_site
from securefedyj.infra.storage.folders import LocalStore
from securefedyj_core.errors import InputError
from tests.command import securefedyj as command

SERVICES = "http://127.0.0.1:4200/api", "s3://mailbox", None
OLD, NEW = "20250101T000000Z-0123456789ab", "20260101T000000Z-0123456789ab"


def configured(folder, addition, name="zurich"):
    init_site(folder, name, *SERVICES)
    with (folder / "center.toml").open("a") as file:
        file.write(addition)
    return CenterConfig.load(folder / "center.toml")


def test_a_new_center_is_careful_and_keeps_its_key(tmp_path):
    config = configured(tmp_path, "", name='St. "Mary\'s" $name')
    assert config.name == 'St. "Mary\'s" $name' and config.policy.rules_off() == []
    key = config.key.read_bytes()
    with pytest.raises(InputError, match="exists already"):
        init_site(tmp_path, "zurich", *SERVICES)
    assert config.key.read_bytes() == key and keys.load_key(config.key)
    config.key.chmod(0o644)
    with pytest.raises(InputError, match="chmod 600"):
        keys.load_key(config.key)


def test_the_templates_commented_examples_are_valid(tmp_path):
    configured(tmp_path, "")
    head, marker, example = (tmp_path / "center.toml").read_text().partition("# [datasets.train]")
    (tmp_path / "center.toml").write_text(head + "\n".join(line[2:] for line in (marker + example).splitlines()))
    assert CenterConfig.load(tmp_path / "center.toml").datasets["train"].read.column_missing == {"chol": ["0"]}


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        ("least_row = 3", "policy.least_row"),
        ("[datasets", "not valid TOML"),
        ('[datasets.a]\ninput = "data"\noutput = "data/out"', "among inputs"),
        ('[datasets.a]\ninput = "s3://b/a/t.csv"\noutput = "s3://b"', "among inputs"),
        ('[datasets."../a"]\ninput = "a.csv"\noutput = "out"', "no slash"),
        ('[datasets.a]\ninput = "ftp://a"\noutput = "out"', "s3://bucket/key"),
    ],
)
def test_a_faulty_configuration_is_refused_by_key(tmp_path, addition, message):
    with pytest.raises(InputError, match=message):
        configured(tmp_path, addition)


def test_a_misspelt_passthrough_column_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text("patient,x\n1,2\n2,3\n")
    config = configured(tmp_path, '[datasets.a]\ninput = "a.csv"\noutput = "out"\npassthrough = ["pateint"]').datasets[
        "a"
    ]
    with pytest.raises(InputError, match='no column "pateint"'):
        Dataset(config, config.store("input"), tmp_path, lambda: None)


def test_latest_means_the_datasets_own_fit_or_the_only_one(tmp_path):
    def fitted(dataset, version):
        LocalStore(tmp_path).put(f"fits/{dataset}/latest.json", Pointer.to(version).encode())

    history = History(tmp_path)
    with pytest.raises(InputError, match="Run a fit first"):
        history.resolve("test", "latest")
    fitted("train", OLD)
    assert history.resolve("test", "latest") == OLD
    fitted("other", NEW)
    assert history.resolve("train", "latest") == OLD
    with pytest.raises(InputError, match=f"{OLD} .from train"):
        history.resolve("test", "latest")


@pytest.mark.parametrize("damage", [lambda a, b, c: a + c, lambda a, b, c: a + b.upper() + c, lambda a, b, c: b + c])
def test_a_changed_audit_log_shows_it(tmp_path, damage):
    audit = AuditLog(tmp_path)
    for event in "abc":
        audit.append(OLD, event, padding="-" * 10_000)
    assert [entry["event"] for entry in audit.read()] == ["a", "b", "c"]
    path = tmp_path / "audit.jsonl"
    path.write_text(damage(*path.read_text().splitlines(keepends=True)))
    assert "damaged" in [entry["event"] for entry in audit.read()]


def test_an_audit_log_goes_on_after_a_torn_line(tmp_path):
    (tmp_path / "audit.jsonl").write_text('{"format_version": 1, "ti')
    AuditLog(tmp_path).append(None, "after")
    assert [entry["event"] for entry in AuditLog(tmp_path).read()] == ["damaged", "after"]


def test_a_large_roster_is_told_that_prefect_needs_postgresql(tmp_path):
    entries = [init_site(tmp_path / str(name), name, *SERVICES)[1] for name in (None, *(f"c{n}" for n in range(31)))]
    printed = command("roster", "build", *entries, "--out", tmp_path / "roster.json").stderr
    assert "With 31 centers, the Prefect server must run on PostgreSQL" in printed


def test_a_roster_is_built_shown_and_checked(tmp_path):
    entries = [init_site(tmp_path / (name or "x"), name, *SERVICES)[1] for name in ("a", "b", "c", None)]
    roster = tmp_path / "roster.json"
    assert "need a helper" in command("roster", "build", *entries[1:], "--out", roster, status=1).stderr
    assert "same name" in command("roster", "build", *entries, entries[0], "--out", roster, status=1).stderr
    command("roster", "build", *entries, "--out", roster)
    assert keys.load_roster(roster).fingerprint in command("roster", "show", roster).stdout
    assert "Do not use it" in command("roster", "check", roster, "--fingerprint", "0000", status=1).stderr
    stranger = init_site(tmp_path / "stranger", "a", *SERVICES)[1]
    assert "does not list" in command("roster", "check", roster, "--entry", stranger, status=1).stderr
