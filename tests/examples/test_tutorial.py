"""docs/tutorial.md, followed word for word."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from numpy.testing import assert_allclose

CHECKOUT = Path(__file__).resolve().parents[2]
EXAMPLE = CHECKOUT / "examples/tutorial"
PAGE = (CHECKOUT / "docs/tutorial.md").read_text("utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.S)


def commands_and_outputs():
    return [typed.split("\n", 1) for typed in re.split(r"^\$ ", "".join(blocks("console")), flags=re.M)[1:]]


def type_in(folder, command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | {"PATH": path, "PYTHONUNBUFFERED": "1", "TMPDIR": str(folder)}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    return subprocess.run(["bash", "-c", command], cwd=folder, env=variables, timeout=300, **streams)


def is_shown_by(shown, printed):
    """On the page, "…" stands for what is left out."""
    return re.fullmatch(".*".join(map(re.escape, shown.split("…"))), printed, re.S)


@pytest.mark.parametrize(("language", "file"), [("toml", "recipe.toml"), ("python", "validate.py")])
def test_the_page_quotes_the_files_as_they_are(language, file):
    (quoted,) = blocks(language)
    assert (EXAMPLE / file).read_text("utf-8").endswith(quoted)


@pytest.mark.server
def test_each_command_prints_what_the_page_shows_and_the_query_gives_the_features(tmp_path):
    for file in [*EXAMPLE.glob("*.py"), EXAMPLE / "recipe.toml"]:
        shutil.copy(file, tmp_path)

    for command, shown in commands_and_outputs():
        done = type_in(tmp_path, command)
        assert is_shown_by(shown, done.stdout), f"$ {command}\n{done.stdout}"
        assert done.returncode == int(shown.startswith("error:")), command

    database = duckdb.connect()
    database.register("patients", pd.read_csv(tmp_path / "exports/lyon.csv"))
    served = database.sql((tmp_path / "lyon.sql").read_text("utf-8")).df()
    assert_allclose(served, pd.read_csv(tmp_path / "study/lyon.csv")[served.columns], atol=1e-6)
