"""A recipe that cannot be carried out is refused before any job starts, with its place and the fix."""

import pandas as pd
import pytest

from securefedyj import Recipe, SecureFedYJError, simulate
from securefedyj_core.recipe.problems import problems_of


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("descibe = true", "At the top: there is no key `descibe`. The nearest is `describe`."),
        (
            "[columns.chol]\nwinsorise = [0.1, 0.9]",
            "[columns.chol]: there is no key `winsorise`. The nearest is `winsorize`",
        ),
        ('[columns."a b"]\nscale = "minmax"', '[columns."a b"]: `scale` must be "standard", "robust"'),
        ("[numbers]\nwinsorize = [0, 0.9]", "[numbers]: `winsorize` must be"),
        ("[numbers]\nwinsorize = [0.9, 0.1]", "0 < q1 < q2 < 1"),
        ("[numbers]\nvalid = [7, 7]", "low under high"),
        ("[numbers]\nvalid = [nan, 7]", "`valid` must be"),
        ("[numbers]\ndigits = 0", "`digits` must be"),
        ("[numbers]\nimpute = true", "`impute` must be"),
        ('[numbers]\nimpute = "most-frequent"', '`impute` must be "median"'),
        ('[numbers]\nscale = "range"', "takes its ends from `winsorize` or `valid`"),
        ('[columns.x]\nscale = "range"\nvalid = [0, inf]', "with two ends"),
        ('[columns.x]\nscale = "range"\nvalid = [0, 1]\ntransform = "box-cox"', "needs `valid` to start above 0"),
        ("[columns.x]\nvalid = [1, 2]\nimpute = 0", "`impute` lies outside `valid`"),
        ("[columns.x]\nlevels = [1, 2]", '`levels` does not apply to the kind "number"'),
        ('[columns.x]\nkind = "flag"\nwinsorize = [0.1, 0.9]', '`winsorize` does not apply to the kind "flag"'),
        ('[columns.x]\nkind = "flag"\nimpute = "median"', '`impute` must be "most-frequent"'),
        ('[columns.x]\nkind = "flag"\nlevels = [1, 2, 3]', "`levels` of a flag must be two"),
        ('[columns.x]\nkind = "category"\nunlisted = "refuse"', "every rare label is unlisted"),
        ('[columns.x]\nkind = "category"\nlevels = [1, "1.0"]', "one level twice"),
        ('[columns.x]\nkind = "category"\nlevels = [0, 1]\nmissing = [0]', "both a level and a marker"),
        ("[columns.x]\nindicator = true\n[columns.x_missing]", 'both give the feature "x_missing"'),
        ("[columns.x]\n[columns.X]", "but for case or spaces"),
        ('[split]\nby = "id"', "[split]: it needs `test`, `folds` or both"),
        ("[split]\nfolds = 1", "`folds` must be a whole number from 2"),
        ('[split]\nby = "id"\ntest = 0.2\n[columns.id]\noptional = true', "which is optional"),
        ("columns = 3", "one table per column"),
        ("format_version = 9", "Upgrade SecureFedYJ"),
        ("[numbers", "is not valid TOML"),
        ("", "is empty"),
        ("\ufeff# a draft\n\n", "is empty"),
        ('[columns.x]\nkind = "flag"\nunlisted = "other"', "a flag has no level"),
        ("exact = true\n[privacy]\nepsilon = 1.0", "Remove one of the two"),
        pytest.param("[numbers]\nimpute = " + "9" * 400, "more than 300 digits", id="400 digits"),
        pytest.param(f"[numbers]\nmissing = [-{'9' * 400}]", "more than 300 digits", id="a marker of 400 digits"),
        pytest.param("[numbers]\nclip = " + "9" * 400, "`clip` must be", id="a bound of 400 digits"),
        pytest.param("[numbers]\nimpute = " + "9" * 5000, "thousands of digits", id="5,000 digits"),
        pytest.param("format_version = 0x" + "f" * 5000, "is newer", id="a long version"),
        pytest.param("".join(f"[columns.c{i}]\n" for i in range(40_000)), "at most 500 kB", id="600 kB"),
        pytest.param("a." * 200_000 + "b = 1", "too many dots", id="a deep key"),
        pytest.param("x = {" + '"a" . ' * 80_000 + "b = 1}", "too many dots", id="a deep key in quotes"),
        pytest.param("".join(f"k{i} = 1\n" for i in range(40_000)), "And more.", id="many unknown keys"),
    ],
)
def test_a_faulty_recipe_is_refused_with_its_place(text, message, tmp_path):
    (tmp_path / "recipe.toml").write_text(text, encoding="utf-8")
    with pytest.raises(SecureFedYJError) as refusal:
        Recipe.load(tmp_path / "recipe.toml")
    assert message in str(refusal.value)


def test_comments_and_dots_in_quotes_count_toward_no_limit(tmp_path):
    name = "a." * 30
    (tmp_path / "recipe.toml").write_text(f"# {name}\n" * 10_000 + f'[columns."{name}"]  # {name}\n')
    assert list(Recipe.load(tmp_path / "recipe.toml").columns) == [name]


def test_all_problems_are_listed_at_once_and_each_once():
    document = {
        "numbers": {"imput": "mean", "winsorize": [0.9, 0.1]},
        "columns": {
            "a": {"clip": -1},
            "b": {"kind": "category", "unlisted": "refuse"},
            "c": {"kind": "flagg", "levels": [1, 2]},
        },
    }
    places = [problem.partition(":")[0] for problem in problems_of(document)]
    assert sorted(places) == ["[columns.a]", "[columns.b]", "[columns.c]", "[numbers]", "[numbers]"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipe": {"columns": {"agee": {}}}}, 'No center has a column "agee", which the recipe names'),
        ({"recipe": {"columns": {"note": {}}}}, 'column "note" holds text'),
        ({"recipe": {"columns": {"age": {"indicator": True}}}}, 'two columns named "age_missing"'),
        ({"recipe": {"split": {"by": "patient", "test": 0.2}}}, 'No center has a column "patient"'),
        ({"recipe": {"columns": {"age": {"transform": "box-cox"}}}}, '^center 1: column "age" .*positive'),
        ({"recipe": {}, "standardize": False}, 'scale = "none"'),
        ({"recipe": 3}, "must be a Recipe"),
    ],
)
def test_a_recipe_that_does_not_fit_the_tables_is_refused(options, message):
    table = pd.DataFrame({"age": [0, 61, 38], "age_missing": "no", "note": "seen"})
    with pytest.raises(SecureFedYJError, match=message):
        simulate([table] * 3, exact=True, **options)
