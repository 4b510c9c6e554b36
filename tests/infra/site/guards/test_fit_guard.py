"""The guards as a center's job runs them."""

import shutil

import numpy as np
import pandas as pd
import pytest

from securefedyj.infra.site.audit import AuditLog
from securefedyj.infra.site.center import Center
from securefedyj_core.errors import ContradictedFit, InputError, PolicyError, SuspectValues
from tests.infra.site.centers import DECLINED, Centers

pytestmark = pytest.mark.server  # no server, but many whole fits

RECIPE = {"numbers": {"transform": "none", "scale": "none", "impute": "median", "digits": 1}}
RECIPE_FILE = '# reviewed\n[numbers]\ndigits = 1\nimpute = "median"\nscale = "none"\ntransform = "none"\n'


def tables(rows=100):
    values = np.random.default_rng(0).lognormal(size=(3, 400))
    return {name: pd.DataFrame({"x": own[:rows]}) for name, own in zip("abc", values, strict=True)}


def test_a_recipe_runs_once_every_center_has_approved_it(tmp_path, approve):
    centers = Centers(tmp_path, approval="recipes")
    (tmp_path / "recipe.toml").write_text(RECIPE_FILE)
    centers.offer("a", "train", tables()["a"])
    shown, error = approve(centers, "a", tmp_path / "recipe.toml")
    assert error is None
    assert 'impute = "median"' in shown
    assert "the quantiles at 50%" in shown

    with pytest.raises(PolicyError, match='not approved at centers "b", "c"'):
        centers.fit(tables(), recipe=RECIPE)
    assert centers.events == {"a": [], "b": [], "c": []}
    for name in "bc":
        assert "the quantiles at 50%" in approve(centers, name)[0]
    assert centers.fit(tables(200), recipe=RECIPE).feature_names == ["x"]

    with pytest.raises(PolicyError, match='centers "a", "b", "c"'):
        centers.fit(tables(), "other", recipe=RECIPE)
    [entry] = AuditLog(tmp_path / "b/state").read()
    assert (entry["event"], entry["terms"]["recipe"]["numbers"]) == ("approved", RECIPE["numbers"])
    assert approve(centers, "b", "--withdraw", entry["id"])[1] is None
    with pytest.raises(PolicyError, match='not approved at center "b"'):
        centers.fit(tables(), recipe=RECIPE)


def test_of_several_refused_jobs_none_is_approved_unseen(tmp_path, approve, monkeypatch):
    centers = Centers(tmp_path, approval="all")
    for terms in [{}, {"exclude": ["\x1b[2K\nApproved"]}]:
        with pytest.raises(PolicyError, match="not approved"):
            centers.fit(tables(), **terms)
    shown, error = approve(centers, "a", "--yes")
    assert "--id" in error
    assert "\x1b" not in shown
    assert "\nApproved" not in shown
    assert "0 approved, 2 waiting" in approve(centers, "a", "--list")[0]
    assert approve(centers, "a", "--id", shown.split(",")[0])[1] is None
    assert "1 approved, 1 waiting" in approve(centers, "a", "--list")[0]

    answers = iter(["", "y"])
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("builtins.input", lambda prompt: next(answers))
    assert approve(centers, "b")[0].count("Approved for") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "No refused job"),
        (["--dataset", "tain"], 'no dataset "tain"'),
        (["absent.toml"], "Cannot read"),
        (["--withdraw", "../../center"], "no such terms"),
        (["--list", "--exclude", "x"], "take no recipe"),
    ],
)
def test_a_mistaken_approval_says_why(tmp_path, approve, arguments, message):
    centers = Centers(tmp_path)
    centers.offer("a", "train", tables()["a"])
    assert message in approve(centers, "a", *arguments)[1]


def approve_everywhere(approve, centers, *arguments, names="abc"):
    outcomes = [approve(centers, name, *arguments) for name in names]
    assert [error for _, error in outcomes] == [None] * len(names)
    return outcomes[-1][0]


def test_each_exact_result_is_approved_and_the_same_again_is_free(tmp_path, approve):
    centers = Centers(tmp_path)
    with pytest.raises(PolicyError, match='not approved at centers "a", "b", "c"'):
        centers.fit(tables(), exact=True)
    assert not any("opened" in events for events in centers.events.values())
    assert "exact, and not rounded" in approve_everywhere(approve, centers)
    first = centers.fit(tables(), exact=True).to_frame()
    assert centers.fit(tables(), exact=True).to_frame().equals(first)
    assert centers.left("a") == 12

    approve_everywhere(approve, centers, "--exact", names="ab")
    with pytest.raises(PolicyError, match='not approved at center "c"'):
        centers.fit(tables(200), exact=True)


def test_an_exact_recipe_takes_one_approval_and_then_one_for_each_result(tmp_path, approve):
    centers, recipe = Centers(tmp_path), RECIPE | {"exact": True}
    with pytest.raises(PolicyError, match="terms are not approved"):
        centers.fit(tables(), recipe=recipe)
    assert "exact, and not rounded" in approve_everywhere(approve, centers)
    assert centers.fit(tables(), recipe=recipe) != DECLINED
    with pytest.raises(PolicyError, match="result is not approved"):
        centers.fit(tables(200), recipe=recipe)


def test_a_center_with_fewer_rows_than_columns_approves_each_result_in_plain_words(tmp_path, approve):
    values = np.random.default_rng(0).normal(size=(3, 40, 15))

    def wide(*rows):
        return {name: pd.DataFrame(own[:n]).add_prefix("x") for name, own, n in zip("abc", values, rows, strict=True)}

    centers = Centers(tmp_path)
    with pytest.raises(PolicyError, match='not approved at center "b"'):
        centers.fit(wide(15, 14, 30))
    assert "shows who took part" in approve_everywhere(approve, centers, names="b")
    assert centers.fit(wide(15, 14, 30)) != DECLINED
    with pytest.raises(PolicyError, match='not approved at center "b"'):
        centers.fit(wide(15, 14, 40))
    assert centers.fit(wide(15, 14, 40), exclude=["x0"]) != DECLINED


def test_a_fit_between_two_centers_is_approved_once_for_that_partner(tmp_path, approve):
    centers = Centers(tmp_path)
    with pytest.raises(PolicyError, match='not approved at centers "a", "b"'):
        centers.fit(tables() | {"c": None})
    assert '"a" can subtract its own rows' in approve_everywhere(approve, centers, names="ab")
    assert centers.fit(tables() | {"c": None}) != DECLINED
    assert centers.fit(tables(200) | {"c": None}) != DECLINED
    with pytest.raises(PolicyError, match='not approved at centers "a", "d"'):
        centers.fit({"a": tables(200)["a"], "d": tables()["c"], "c": None})


def test_a_fit_that_fails_after_its_first_bits_counts(tmp_path, monkeypatch):
    def fail(center):
        raise OSError("the power went")

    centers = Centers(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(Center, "_record_opened", fail)
        with pytest.raises(OSError, match="power"):
            centers.fit(tables())
    assert centers.fit(tables(), candidates=64, columns=["x"]) != DECLINED
    assert centers.left("a") == 11
    assert centers.fit(tables(101)) == DECLINED


def test_nights_of_waiting_cost_one_fit_and_an_operator_can_allow_one_more(tmp_path, approve):
    centers = Centers(tmp_path, most_fits=2)
    assert [centers.fit(tables(rows)) == DECLINED for rows in (100, 103, 106, 110)] == [False, True, True, False]
    assert centers.fit(tables(200)) == DECLINED
    assert centers.waiting == dict.fromkeys("abc", "spent")
    assert "Approving allows one more" in approve_everywhere(approve, centers)
    assert centers.fit(tables(200)) != DECLINED
    assert centers.fit(tables(300)) == DECLINED


def test_a_damaged_sketch_stops_the_job_before_any_share(tmp_path):
    centers = Centers(tmp_path)
    centers.fit(tables())
    [path] = (tmp_path / "b/state/refit").glob("*.json")
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match=path.name):
        centers.fit(tables(200))
    assert not any("opened" in events for events in centers.events.values())
    assert len(list((tmp_path / "a/state/refit").glob("*.json"))) == 1


def test_a_new_recipe_marker_or_split_on_the_same_rows_passes_and_withholds_nothing(tmp_path):
    same = {name: table.assign(id=table.index, w=table.x[::-1].values) for name, table in tables().items()}
    centers = Centers(tmp_path, approval="none")
    assert centers.fit(same).feature_names == ["x", "w"]
    for recipe in [
        {"columns": {"x": {"valid": [0, same["b"].x.nlargest(2).mean()]}}},
        {"numbers": {"missing": [float(same["b"].x[0])]}},
        {"split": {"by": "id", "test": 0.05, "folds": 3}},
    ]:
        assert centers.fit(same, recipe=recipe).feature_names == ["x", "w"]
    centers.settings["b"] = {"read": {"missing": [str(same["b"].x[1])]}}
    assert centers.fit(same, exclude=["w"]).feature_names == ["x"]
    assert centers.left("b") == 7


def test_numbering_the_rows_afresh_does_not_hide_that_one_patient_was_added(tmp_path):
    def numbered(rows):
        return {name: table[::-1].assign(patient_id=range(rows)) for name, table in tables(rows).items()}

    centers = Centers(tmp_path)
    assert centers.fit(numbered(100)) != DECLINED
    assert centers.fit(numbered(101)) == DECLINED


def in_another_unit():
    weights = np.random.default_rng(0).normal(75, 10, (3, 200))
    found = {name: pd.DataFrame({"x": own}) for name, own in zip("abc", weights, strict=True)}
    return found | {"b": found["b"][:60] * 1000}


@pytest.mark.parametrize("remedy", ["factor", "accept", "export", "approval"])
def test_after_a_contradicted_fit_a_center_waits_for_its_own_table_options_or_operator(tmp_path, approve, remedy):
    centers, wrong = Centers(tmp_path), in_another_unit()
    with pytest.raises(ContradictedFit):
        centers.fit(wrong)
    assert centers.left("b") == 11
    wrong["a"] = wrong["a"][20:]
    with pytest.raises(PolicyError, match='no other is taken at center "b"'):
        centers.fit(wrong)

    if remedy == "approval":
        assert "contradicted an earlier fit" in approve_everywhere(approve, centers, names="b")
        with pytest.raises(ContradictedFit):
            centers.fit(wrong)
        return
    if remedy == "export":
        wrong["b"] = wrong["b"] / 1000
    else:
        centers.settings["b"] = {"read": {"factor": {"x": 0.001}} if remedy == "factor" else {"accept": ["x"]}}
    assert centers.fit(wrong) != DECLINED


def test_a_recipe_that_accepts_the_values_lifts_the_lock_with_its_approval(tmp_path, approve):
    recipe = {"columns": {"x": {"accept": True}}}
    for approval in ("recipes", "none"):
        centers = Centers(tmp_path / approval, approval=approval)
        with pytest.raises(ContradictedFit):
            centers.fit(in_another_unit())
        if approval == "recipes":
            with pytest.raises(PolicyError, match="terms are not approved"):
                centers.fit(in_another_unit(), recipe=recipe)
            approve_everywhere(approve, centers)
        assert centers.fit(in_another_unit(), recipe=recipe) != DECLINED


def test_a_stop_for_a_marker_counts_and_the_mended_table_passes(tmp_path):
    centers, marked = Centers(tmp_path), tables(200)
    marked["b"].loc[:5, "x"] = -999
    with pytest.raises(SuspectValues, match="marker"):
        centers.fit(marked)
    assert centers.left("b") == 11
    assert centers.fit(marked | {"b": marked["b"].replace(-999, np.nan)}) != DECLINED


@pytest.mark.parametrize("backup", ["older", "none"])
def test_a_center_whose_state_is_behind_stops_until_its_operator_confirms(tmp_path, approve, backup):
    centers = Centers(tmp_path)
    centers.fit(tables())
    shutil.copytree(centers.state("b"), tmp_path / "older")
    centers.fit(tables(200))
    shutil.rmtree(centers.state("b"))
    if backup == "older":
        shutil.copytree(tmp_path / "older", centers.state("b"))

    one_more = tables(200) | {"b": tables(201)["b"]}
    for _ in range(3):
        with pytest.raises(PolicyError, match='older than the other members remember at center "b"'):
            centers.fit(one_more)
    assert "as after a restore" in approve_everywhere(approve, centers, names="b")
    assert centers.fit(tables(300)) != DECLINED


PRIVATE = {"numbers": RECIPE["numbers"] | {"valid": [0, 30]}, "privacy": {"epsilon": 1.0, "delta": 1e-6}}


def test_a_private_fit_is_charged_and_leaves_no_sketch(tmp_path):
    pytest.importorskip("opendp")
    centers = Centers(tmp_path, approval="none", most_epsilon=2.5, require_privacy=True)
    assert centers.fit(tables(300), recipe=PRIVATE) != DECLINED
    shutil.copytree(centers.state("b"), tmp_path / "backup")
    assert centers.fit(tables(301), recipe=PRIVATE) != DECLINED
    assert centers.events["a"][:3] == ["summarised", "charged", "released"]
    assert centers.left("a") == 10
    assert not list(tmp_path.rglob("refit/*.json"))

    with pytest.raises(PolicyError, match=r"ε = 0\.5 and"):
        centers.fit(tables(300), "copy", recipe=PRIVATE)
    with pytest.raises(PolicyError, match="require_privacy"):
        centers.fit(tables(300))
    assert centers.events["a"] == []

    shutil.copytree(tmp_path / "backup", centers.state("b"), dirs_exist_ok=True)
    with pytest.raises(PolicyError, match='older than the other members remember at center "b"'):
        centers.fit(tables(300), recipe=PRIVATE | {"privacy": {"epsilon": 0.5}})


def test_approving_a_private_recipe_checks_the_table(tmp_path, approve):
    centers, table = Centers(tmp_path), tables(200)["a"]
    table.loc[:19, "x"] = -999
    (tmp_path / "private.toml").write_text("[privacy]\nepsilon = 1.0\n")
    centers.offer("a", "train", table)
    shown, error = approve(centers, "a", tmp_path / "private.toml")
    assert "-999" in shown and "Nothing is approved" in error
    assert "0 approved" in approve(centers, "a", "--list")[0]
    centers.offer("a", "train", table, read={"missing": ["-999"]})
    assert approve(centers, "a", tmp_path / "private.toml")[1] is None
