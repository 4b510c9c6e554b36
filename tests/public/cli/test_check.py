"""`check` at a center that is alone."""

import pytest

from securefedyj.infra.local.federation import LocalFederation
from securefedyj.infra.tables import LocalFile
from tests.command import securefedyj


@pytest.fixture
def federation_of_one(stack, tmp_path):
    federation = LocalFederation(stack, tmp_path, ["a", "b", "c"], least_count=30)
    (tmp_path / "table.csv").write_text("x\n1\n2\n")
    federation.add_dataset("a", "train", [LocalFile(tmp_path / "table.csv", "table.csv")])
    stack.await_prefect()
    return federation


def test_rules_that_are_off_are_notes_and_damaged_state_is_a_failure(federation_of_one):
    center = federation_of_one.folders["a"]
    printed = securefedyj("check", cwd=center).stdout
    assert "note  policy: `most_fits` is off" in printed and "`least_count` is off" not in printed
    assert "ok    WebSockets" in printed and "ok    privacy: Privacy budget" in printed

    (center / "state/refit/train").mkdir(parents=True)
    (center / "state/refit/train/completed.npz").write_bytes(b"PK")
    failures = [line for line in securefedyj("check", cwd=center, status=1).stdout.splitlines() if "FAIL" in line]
    assert len(failures) == 1 and "completed.npz" in failures[0]


def test_a_marker_is_a_failure_until_a_recipe_declares_it(federation_of_one):
    federation, folder = federation_of_one, federation_of_one.folders["a"]
    values = [-999] * 20 + [round(50 + number**0.5, 2) for number in range(200)]
    (folder / "table.csv").write_text("\n".join(["x", *map(str, values)]))
    federation.add_dataset("a", "train", [LocalFile(folder / "table.csv", "table.csv")])
    assert 'FAIL  values of train: column "x"' in securefedyj("check", cwd=folder, status=1).stdout
    (folder / "recipe.toml").write_text("[numbers]\nmissing = [-999]\n")
    assert "FAIL" not in securefedyj("check", "--recipe", "recipe.toml", cwd=folder).stdout
