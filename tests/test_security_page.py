"""An officer follows docs/security.md into the code, so what it names must be there."""

import re
from pathlib import Path

from securefedyj.infra.gate.policy import Policy

ROOT = Path(__file__).resolve().parents[1]
NAMED = set(re.findall(r"`([^`]+)`", (ROOT / "docs/security.md").read_text("utf-8")))
FOLDERS = [ROOT, ROOT / "securefedyj_core", ROOT / "tests/core"]


def test_every_source_file_that_it_names_exists():
    files = {name for name in NAMED if name.endswith(".py")}
    assert len(files) > 20
    assert {name for name in files if not any((folder / name).is_file() for folder in FOLDERS)} == set()


def test_it_speaks_of_every_rule():
    assert set(Policy.model_fields) - {name.partition(" ")[0] for name in NAMED} == set()
