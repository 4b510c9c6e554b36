"""A recipe through the flows, and its parts and folds read back."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import securefedyj
from securefedyj.flows.recipes import find_recipe
from tests.federation.hospitals import ALBA, BRNO, three_tables
from tests.federation.threads import labelled

RECIPE = """
describe = true

[numbers]
impute = "median"

[columns.crp]
missing = ["n.d."]

[columns.base_excess]
optional = true
transform = "none"

[columns.ward]
kind = "category"
levels = ["*a*", "b"]

[split]
by = "code"
test = 0.2
folds = 2
"""


def raw_tables():
    tables = three_tables()
    for table in tables.values():
        table["ward"] = np.where(table.index % 3, "*a*", "b")
        table["never"] = np.nan
        table["crp"] = table["crp"].round(3).astype(object).mask(table.index % 10 == 0, "n.d.")
    return tables | {BRNO: tables[BRNO].drop(columns="base_excess")}


def test_a_recipe_named_in_the_ui_gives_folds_a_first_table_and_word_of_what_was_left_out(hospitals):
    tables = hospitals.offer("study", raw_tables())
    folder = hospitals.folders["coordinator"] / "recipes"
    folder.mkdir(exist_ok=True)
    (folder / "study.toml").write_text(RECIPE)
    run = hospitals.complete("fit", dataset="study", recipe="study")
    parameters = hospitals.latest("study")
    assert parameters.feature_names == ["crp", "base_excess", "ward_*a*", "ward_b"]

    for name in (ALBA, BRNO):
        table, places = tables[name], parameters.split(tables[name])
        parts = {
            (None, None): places.notna(),
            ("train", None): places >= 0,
            ("test", None): places == -1,
            ("train", 1): places == 0,
            ("validation", 1): places == 1,
            ("test", 0): places == -1,
        }
        for (part, fold), rows in parts.items():
            loaded = securefedyj.load_features(hospitals.config(name), "study", parameters.version, part, fold)
            expected = (parameters if fold is None else parameters.fold(fold)).transform(table[rows])
            assert list(loaded["code"]) == list(expected["code"]) and len(loaded) > 10
            np.testing.assert_allclose(loaded[parameters.feature_names], expected[parameters.feature_names], atol=1e-9)
    for arguments, words in [
        ({"fold": 2}, "0 to 1"),
        ({"part": "validation"}, "Name that fold"),
        ({"part": "x"}, "must"),
    ]:
        with pytest.raises(securefedyj.SecureFedYJError, match=words):
            securefedyj.load_features(hospitals.config(ALBA), "study", **arguments)

    stored = hospitals.buckets[ALBA].get(f"output/study/{parameters.version}/description.csv").decode()
    assert stored.startswith("column,kind,") and "ward,category" in stored
    artifacts = hospitals.api.post("/artifacts/filter", json={"flow_runs": {"id": {"any_": [run]}}}).json()
    (description,) = [json.loads(each["data"]) for each in artifacts if each["key"] == "securefedyj-description"]
    assert description[0]["median"] == parameters.describe().loc["crp", "median"]
    assert r"\*a\*" in [row["level"] for row in description]
    log = "\n".join(hospitals.logs(run))
    assert 'column "never": no center has a value' in log and parameters.version in log

    outside = hospitals.submit("fit", dataset="study", recipe=str(folder / "study.toml"))
    assert 'no such recipe in the folder "recipes"' in hospitals.failure(outside)


CALLER = """
import pathlib, securefedyj, securefedyj.flows
recipe = {"numbers": {"transform": "none", "scale": "none", "indicator": True}}
pathlib.Path("own.toml").write_text('[numbers]\\ntransform = "none"\\nscale = "none"\\nindicator = true')
for source in (recipe, securefedyj.Recipe.from_dict(recipe), pathlib.Path("own.toml")):
    parameters = securefedyj.flows.fit("called", recipe=source)
    print(parameters.feature_names, parameters.reused)
try:
    securefedyj.flows.fit("called", recipe={"numbers": {"imput": "median"}})
except securefedyj.SecureFedYJError as error:
    print(error)
"""


@pytest.mark.slow
def test_a_caller_gives_a_recipe_as_a_dict_an_object_or_a_path(hospitals, tmp_path):
    hospitals.offer("called", labelled(3))
    environment = os.environ | {"SECUREFEDYJ_COORDINATOR": str(hospitals.config("coordinator"))}
    done = subprocess.run([sys.executable, "-c", CALLER], cwd=tmp_path, env=environment, capture_output=True, text=True)
    *results, refusal = done.stdout.splitlines() or [done.stderr]
    assert results == ["['x', 'x_missing'] False"] * 3, done.stderr
    assert "The nearest is `impute`" in refusal


@pytest.mark.server
def test_a_recipe_is_checked_and_applied_with_its_markers_and_a_plain_fit_has_no_parts(sites):
    recipe = {"numbers": {"transform": "none", "scale": "none", "missing": ["n.d."], "impute": 1.5}}
    tables = {name: table.assign(x=[2, "n.d.", 4]) for name, table in labelled(3).items()}
    sites.offer("train", tables)
    sites.offer("test", tables)
    sites.fit("train", recipe=recipe)
    sites.check("train")
    sites.apply("test")
    pd.testing.assert_series_equal(sites.features(BRNO, "test")["x"], pd.Series([2, 1.5, 4], name="x"))
    for arguments, words in [({"part": "train"}, "has no parts"), ({"fold": 0}, "has no folds")]:
        with pytest.raises(securefedyj.SecureFedYJError, match=words):
            securefedyj.load_features(sites.config(ALBA), "test", **arguments)


def test_a_name_from_the_ui_reaches_no_file_outside_the_recipes_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "recipes").mkdir()
    for path in ("recipes/study.toml", "other.toml"):
        (tmp_path / path).write_text("describe = true")
    for name in ("study", "study.toml", " study "):
        assert find_recipe(name, tmp_path, allow_paths=False).describe
    assert find_recipe("other.toml", tmp_path, allow_paths=True).describe
    assert find_recipe("", tmp_path, allow_paths=False) is None
    for name in ("other.toml", "../other", str(tmp_path / "other.toml"), "*"):
        with pytest.raises(securefedyj.SecureFedYJError, match=r'no such recipe .* It has the recipe "study"'):
            find_recipe(name, tmp_path, allow_paths=False)
