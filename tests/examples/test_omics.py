"""examples/omics, as its README runs it."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.shared import shared

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/omics"


def example(folder):
    return subprocess.run(
        [sys.executable, EXAMPLE / "survival.py", folder], capture_output=True, text=True, timeout=900
    )


@pytest.mark.slow
def test_raw_counts_give_the_concordance_of_the_pooled_pipeline_and_harmonize_hides_the_hospital():
    done = example(shared("data/tcga"))
    assert done.returncode == 0, done.stdout + done.stderr
    harmonized, as_they_are = ([float(word) for word in line.split()[-3:]] for line in done.stdout.splitlines()[-2:])
    for secure, pooled, _ in (harmonized, as_they_are):
        assert secure > 0.6 and abs(secure - pooled) <= 0.01
    assert abs(harmonized[2] - 0.5) < 0.03 and harmonized[2] < as_they_are[2]


def test_a_folder_without_the_counts_is_refused(tmp_path):
    done = example(tmp_path)
    assert done.returncode == 2 and "There is no file" in done.stderr
