"""Members whose workers run from environments of their own: a center's small install, and the oldest allowed one."""

import os
import re
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from tests.federation.hospitals import ALBA, BRNO, CENTERS, three_tables

CHECKOUT = Path(__file__).resolve().parents[2]
REQUIREMENTS = CHECKOUT / "infra/deploy/center-requirements.txt"
NOT_FOR_A_CENTER = {"flask", "flask-cors", "moto", "scikit-learn"}
OLD_CPU = {
    "NPY_DISABLE_CPU_FEATURES": "AVX2 FMA3 AVX512F AVX512CD AVX512_SKX AVX512_CLX AVX512_CNL AVX512_ICL",
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-FMA,-AVX512F",
}


def call(*command, status=0, **options):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def venv(tmp_path):
    """The programs of a new environment, beside a clone of the checkout."""
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this is not a git checkout")
    call("git", "clone", "--quiet", CHECKOUT, tmp_path / "clone")
    call(sys.executable, "-m", "venv", tmp_path / "venv")
    return tmp_path / "venv/bin"


@contextmanager
def served_from(venv, hospitals, name, **environment):
    hospitals.kill(name)
    with (
        mock.patch.object(sys, "executable", str(venv / "python")),
        mock.patch.dict(hospitals.stack.environment, environment),
    ):
        hospitals.start([name])
    try:
        yield
    finally:
        hospitals.kill(name)


def test_a_center_requires_all_but_what_only_the_demo_and_the_estimator_use():
    declared = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
    listed = set(re.findall(r"(?m)^[a-z].*", REQUIREMENTS.read_text()))
    assert listed == {re.match(r"[\w-]+", each)[0] for each in declared} - NOT_FOR_A_CENTER


@pytest.mark.slow
def test_a_centers_own_install_approves_serves_checks_loads_and_erases(hospitals, venv, tmp_path):
    call(venv / "pip", "install", "--no-compile", "-r", REQUIREMENTS.relative_to(CHECKOUT), cwd=tmp_path / "clone")
    call(venv / "pip", "install", "--no-deps", ".", cwd=tmp_path / "clone")
    installed = set(call(venv / "pip", "freeze", "--exclude", "securefedyj").lower().replace("_", "-").split())
    pinned = set((CHECKOUT / "constraints.txt").read_text().split())
    assert {each.replace("ruamel.", "ruamel-") for each in installed} <= pinned
    assert not {each.partition("==")[0] for each in installed} & {*NOT_FOR_A_CENTER, "scipy"}

    def at_the_center(program, *arguments, **options):
        return call(venv / program, *arguments, cwd=hospitals.folders[BRNO], **options)

    hospitals.offer("small", three_tables(), passthrough=["code"])
    hospitals.configure(BRNO, policy={"approval": "all", "least_changed_rows": 10, "most_fits": 5})
    (tmp_path / "recipe.toml").write_text("describe = true\n[numbers]\nimpute = 'median'\n")
    at_the_center("securefedyj", "center", "approve", tmp_path / "recipe.toml", "--dataset", "small")
    with served_from(venv, hospitals, BRNO):
        hospitals.complete("fit", dataset="small", recipe=tomllib.loads((tmp_path / "recipe.toml").read_text()))
    version = hospitals.latest("small").version
    assert f"serves version {version}" in at_the_center("securefedyj", "check", "small")
    parameters = f"state/versions/{version}/params.json"
    assert "Verified" in at_the_center("securefedyj", "verify", parameters, "--roster", "roster.json")
    at_the_center("securefedyj", "center", "erase", "small", "--id", "000007")
    assert "no break" in at_the_center("securefedyj", "center", "audit")
    program = "import securefedyj; print(securefedyj.load_features('center.toml', 'small').shape)"
    assert at_the_center("python", "-c", program).strip() == "(119, 3)"
    assert "Run `pip install .`" in at_the_center("securefedyj", "demo", status=1)


def many_kinds(seed, rows=300):
    random = np.random.default_rng(seed)
    columns = {f"skewed {n}": random.lognormal(n - 8, 0.2 + n / 16, rows) for n in range(16)}
    columns |= {f"signed é{n}": random.gumbel(n - 4, 3.0**n, rows) for n in range(8)}
    return pd.DataFrame({"code": [f"p{seed}-{n}" for n in range(rows)], **columns})


@pytest.mark.slow
def test_the_oldest_allowed_install_on_an_older_cpu_signs_the_same_fits_as_the_pinned_one(hospitals, venv, tmp_path):
    call(venv / "pip", "install", "-c", CHECKOUT / "constraints.txt", "uv")
    oldest = ["--system-certs", "--python", venv / "python", "--resolution", "lowest-direct"]
    call(venv / "uv", "pip", "install", *oldest, "-r", "pyproject.toml", "--extra", "privacy", cwd=tmp_path / "clone")
    call(venv / "uv", "pip", "install", *oldest[:3], "--no-deps", tmp_path / "clone")
    installed = call(venv / "pip", "freeze")
    assert "pydantic==2.10." in installed and "gmpy2==2.2." in installed and "numpy==2.0." in installed

    tables = hospitals.offer("mixed", {name: many_kinds(seed) for seed, name in enumerate(CENTERS)})
    recipe = {
        "describe": True,
        "numbers": {"winsorize": [0.05, 0.95], "impute": "median", "valid": [-1e16, 1e17], "missing": [1e-7]},
        "columns": {"skewed 9": {"transform": "box-cox"}, "skewed 8": {"transform": "none"}},
        "split": {"test": 0.2, "folds": 2, "by": "code"},
    }
    private = {"numbers": {"valid": [-1e5, 1e5]}, "privacy": {"epsilon": 50.0}}
    every_terms = [{}, {"exact": True}, {"recipe": recipe}, {"recipe": recipe, "exact": True}, {"recipe": private}]
    with served_from(venv, hospitals, ALBA, **OLD_CPU):
        for terms in every_terms:
            hospitals.complete("fit", dataset="mixed", **terms)  # so all members wrote one params.json, and signed it
            parameters = hospitals.latest("mixed")
            found, expected = hospitals.features(ALBA, "mixed"), parameters.transform(tables[ALBA])
            names = parameters.feature_names
            np.testing.assert_allclose(found[names], expected[names], rtol=1e-9, atol=1e-9)
        hospitals.complete("apply", dataset="mixed")
