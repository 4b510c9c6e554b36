"""`recipe init` and `recipe check`."""

import tomllib
import warnings

import numpy as np
import pandas as pd
import pytest

import securefedyj
from securefedyj.cli.arguments import parser
from securefedyj.cli.recipe import check, init
from securefedyj_core.errors import InputError
from tests.shared import shared


@pytest.fixture
def recipe(capsys):
    def call(*words):
        arguments = parser().parse_args(["recipe", *map(str, words)])
        {"init": init, "check": check}[words[0]](arguments)
        return capsys.readouterr()

    return call


@pytest.fixture
def drafted(recipe, tmp_path):
    """The text of the draft for a table, once it has passed `recipe check`."""

    def call(table, *flags):
        if isinstance(table, pd.DataFrame):
            table.to_csv(tmp_path / "table.csv", index=False)
            table = tmp_path / "table.csv"
        text = recipe("init", table, *flags).out
        (tmp_path / "draft.toml").write_text(text, "utf-8")
        assert "is valid" in recipe("check", tmp_path / "draft.toml", table, *flags).out
        return text

    return call


def export(rows=120):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "patient_id": [f"P{number:04}" for number in range(rows)],
            "surname": rng.choice(["Meier", "Novak"], rows),
            "sodium": np.where(np.arange(rows) % 9, rng.normal(140, 3, rows).round(1), -999),
            "crp": rng.lognormal(size=rows).round(2),
            "smoker": rng.choice(["Yes", "no"], rows),
            "sex": rng.choice(["F", "M"], rows),
            "ward": ["leprosy", *rng.choice(["icu", "ICU ", "surgery", "medicine"], rows - 1)],
            "outcome": rng.integers(0, 2, rows),
        }
    )


def test_a_draft_guesses_each_kind_and_fits(drafted):
    table = export()
    document = tomllib.loads(drafted(table))
    levels = document["columns"]["ward"].pop("levels")
    assert [level.casefold() for level in levels] == ["icu", "medicine", "surgery"]
    assert document["columns"] == {
        "patient_id": {"kind": "passthrough"},
        "surname": {"kind": "drop"},
        "sodium": {"missing": [-999]},
        "smoker": {"kind": "flag", "impute": "most-frequent"},
        "sex": {"kind": "flag", "levels": ["F", "M"], "impute": "most-frequent"},
        "ward": {"kind": "category", "unlisted": "other"},
        "outcome": {"kind": "passthrough"},
    }
    document["columns"]["ward"]["levels"] = levels
    parameters = securefedyj.simulate([table[:60], table[60:]], recipe=document)
    assert parameters.transform(table)[parameters.feature_names].notna().all(axis=None)


def test_a_draft_names_no_rare_label_even_where_one_patient_has_many_rows(drafted):
    table = export()
    visits = pd.concat([table, *[table[:1]] * 10])
    text = drafted(visits)
    for private in ("leprosy", "P0000", "Meier", str(table["crp"].max())):
        assert private not in text


def test_a_draft_is_valid_whatever_names_and_levels_hold(drafted):
    odd = ['a"b\\', "x]\ny = 1", "\x1b[31m", "血压 #1", "a.b", "'''"]
    table = pd.DataFrame({name: np.resize(odd, 60) for name in odd})
    table = table.assign(cp=np.resize([1, 2, 3], 60), cp_1=np.sqrt(np.arange(60)))
    text = drafted(table)
    columns = tomllib.loads(text)["columns"]
    assert "\x1b" not in text
    assert sorted(columns["血压 #1"]["levels"]) == sorted(odd)
    assert columns["cp"]["encode"] == "ordinal"


def test_a_draft_of_a_raw_heart_export_fits_all_four(drafted):
    names = pd.read_csv(shared("data/heart/zurich.csv"), nrows=0).columns
    text = drafted(shared("data/heart/processed.va.data"), "--header=none", f"--names={','.join(names)}")
    columns = tomllib.loads(text)["columns"]
    assert columns["chol"] == {"missing": [0]}
    assert [columns[name]["kind"] for name in ("sex", "cp", "num")] == ["flag", "category", "passthrough"]
    files = [shared(f"data/heart/{name}.csv") for name in ("cleveland", "budapest", "zurich", "long_beach")]
    with warnings.catch_warnings(action="ignore"):
        assert "cp_4" in securefedyj.simulate(files, recipe=tomllib.loads(text)).feature_names


def test_check_lists_the_problems_of_the_recipe_and_of_the_table_at_once(recipe, tmp_path, capsys):
    export().to_csv(tmp_path / "table.csv", index=False)
    (tmp_path / "recipe.toml").write_text(
        """[columns]
        crp = { imput = "median" }
        sodium = { transform = "box-cox" }
        smokr = { kind = "flag" }
        sex = { unit = "kg" }
        ward = { kind = "category", levels = ["icu", "surgery"] }
        [split]
        by = "patient"
        test = 0.2"""
    )
    with pytest.raises(InputError, match="7 problems"):
        recipe("check", tmp_path / "recipe.toml", tmp_path / "table.csv")
    said = capsys.readouterr().err
    for words in ("`impute`", "above 0", 'nearest is "smoker"', '"sex" holds text', "[split]", '"medicine"', "-999"):
        assert words in said


def test_check_finds_what_only_the_start_of_a_job_would(recipe, tmp_path, capsys):
    pd.DataFrame({"id": ["a", None, "c"], "x": [1.5, 2, 3]}).to_csv(tmp_path / "table.csv", index=False)
    (tmp_path / "recipe.toml").write_text('split = { by = "id", test = 0.2 }')
    with pytest.raises(InputError, match="1 problem"):
        recipe("check", tmp_path / "recipe.toml", tmp_path / "table.csv")
    assert "places the rows" in capsys.readouterr().err


def test_check_says_what_a_fit_would_publish_without_a_table(recipe, tmp_path):
    (tmp_path / "recipe.toml").write_text('columns.chol = { impute = "median", valid = [50, 700] }')
    assert 'Of "chol", using only values from 50 to 700' in recipe("check", tmp_path / "recipe.toml").out


def test_check_estimates_the_error_of_a_private_fit_for_a_number_of_rows(recipe, tmp_path):
    export()[["crp"]].to_csv(tmp_path / "table.csv", index=False)
    (tmp_path / "recipe.toml").write_text("privacy.epsilon = 1.0")
    printed = recipe("check", tmp_path / "recipe.toml", tmp_path / "table.csv", "--rows", 20_000).out
    assert "ε = 1" in printed
    assert "20,000" in printed
