"""Small studies, run as a new user would: each gives the right features, or a refusal that names the cause."""

import json
import signal
import tempfile

import numpy as np
import pandas as pd
import pytest

from securefedyj.cli import main
from tests.shared import SHARED, shared

CASES = sorted(path.parent.name for path in SHARED.glob("cases/defaults/*/case.json"))
CENTERS = "abc"


@pytest.fixture
def simulate(monkeypatch, tmp_path):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def simulate(files, flags, out):
        """The error, or None."""
        named = [f"{center}={file}" for center, file in zip(CENTERS, files, strict=True)]
        with pytest.raises(SystemExit) as ended:
            main(["simulate", *named, *flags, "--no-report", "--out", str(tmp_path / out)])
        return ended.value.code

    return simulate


def read(file):
    if file.suffix == ".xpt":
        return pd.read_sas(file, encoding="utf-8")
    return pd.read_parquet(file) if file.suffix == ".parquet" else pd.read_csv(file)


def output(folder, center):
    (file,) = [file for file in folder.glob(f"{center}.*") if file.stem == center]
    return read(file)


def test_all_the_cases_are_found():
    shared("cases/defaults")
    assert len(CASES) >= 27


@pytest.mark.parametrize("name", CASES)
def test_the_defaults_do_the_right_thing_or_stop(name, simulate, tmp_path):
    folder = shared(f"cases/defaults/{name}")
    case = json.loads((folder / "case.json").read_text())
    files = [next(folder.glob(f"{center}.*")) for center in CENTERS]
    flags = case["args"] + ["--recipe", str(folder / "recipe.toml")] * (folder / "recipe.toml").exists()

    error = simulate(files, flags, "out")
    if error or case["expect"] == "refusal":
        assert error and any(word in error.replace(str(folder), "") for word in case.get("words", ())), error
        assert not (tmp_path / "out").exists()
        return

    outputs = [output(tmp_path / "out", center) for center in CENTERS]
    if case["expect"] == "same":
        assert simulate([folder / file for file in case["clean"]], flags, "clean") is None
        for center, found in zip(CENTERS, outputs, strict=True):
            expected = output(tmp_path / "clean", center)
            assert list(found) == list(expected)
            features = list(expected.select_dtypes("number"))
            np.testing.assert_allclose(found[features].astype(float), expected[features], atol=1e-5)
    for column in case.get("columns", ()):
        for file, found in zip(files, outputs, strict=True):
            if case["expect"] == "varies":
                assert found[column].nunique() > 1
            else:
                assert found[column].astype(float).tolist() == read(file)[column].astype(float).tolist()
