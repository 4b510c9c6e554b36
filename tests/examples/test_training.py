"""examples/training, as its README runs it."""

import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import securefedyj
from tests.shared import shared

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/training"


def example(folder):
    command = [sys.executable, EXAMPLE / "on_one_machine.py", folder]
    return subprocess.run(command, capture_output=True, text=True, timeout=900)


@pytest.mark.slow
def test_four_raw_exports_give_the_logistic_regression_of_the_pooled_rows():
    heart = shared("data/heart")
    done = example(heart)
    assert done.returncode == 0, done.stdout + done.stderr

    names = ["cleveland", "budapest", "zurich", "long_beach"]
    tables = {name: pd.read_csv(heart / f"{name}.csv", na_values="?") for name in names}
    with pytest.warns(UserWarning, match='"ca"'):
        parameters = securefedyj.simulate(tables, recipe=EXAMPLE / "heart.toml")
    pooled = pd.concat(tables.values(), ignore_index=True)
    places = pd.concat([parameters.at(name).split(table) for name, table in tables.items()], ignore_index=True)
    has_disease = pooled["num"] > 0

    def pooled_model(fit, held_out):
        x = fit.transform(pooled)[fit.feature_names]
        is_training = (places != -1) & (places != held_out)
        model = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(x[is_training], has_disease[is_training])
        return model, has_disease[places == held_out], model.decision_function(x[places == held_out])

    at_hospital = dict(re.findall(r"AUC at (\w+), .*: (\S+)", done.stdout))
    expected = [roc_auc_score(*pooled_model(parameters.fold(fold), fold)[1:]) for fold in range(4)]
    assert_allclose([float(at_hospital[name]) for name in names], expected, atol=1e-3)
    model, truth, scores = pooled_model(parameters, -1)
    assert f"({((scores > 0) == truth).sum()} of {len(truth)})" in done.stdout
    print(done.stdout)
    printed = dict(re.findall(r"^(\w+) +(-?\d+\.\d+)$", done.stdout, re.MULTILINE))
    assert list(printed) == ["intercept", *parameters.feature_names]
    assert_allclose([float(value) for value in printed.values()], [*model.intercept_, *model.coef_[0]], atol=1e-3)


def test_a_folder_without_the_exports_is_refused_before_anything_starts(tmp_path):
    done = example(tmp_path)
    assert done.returncode == 2
    assert "lacks processed.cleveland.data" in done.stderr
