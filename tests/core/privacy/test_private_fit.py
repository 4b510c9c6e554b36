"""A private fit gives the whole recipe, nearly right, and says nothing else that depends on the rows."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import securefedyj
from securefedyj_core.errors import InputError
from securefedyj_core.privacy.fit import PrivateFit
from securefedyj_core.protocol.confirmation import Confirmation
from securefedyj_core.protocol.participant import Participant
from securefedyj_core.recipe import stored, wording
from securefedyj_core.recipe.fitted import FittedRecipe
from securefedyj_core.recipe.problems import problems_of
from securefedyj_core.recipe.request import Request
from tests.core.federation import Federation
from tests.core.privacy.seeding import seed_noise

PRIVACY = {"epsilon": 1.0, "delta": 1e-6}
BOUNDS = {"skewed": [0, 1000], "lab": [0, 2000], "pressure": [40, 300], "stay": [0, 100], "change": [-100, 100]}
GUARDS = {"least_rows": 50, "least_count": 30, "least_tail": 5}


@pytest.fixture(autouse=True)
def _seeded(monkeypatch):
    seed_noise(monkeypatch)


def cohort(rows):
    random = np.random.default_rng(rows)
    columns = [random.lognormal(0, 1, rows), random.lognormal(3, 0.6, rows), random.normal(120, 15, rows)]
    columns += [random.gamma(2, 2, rows), random.normal(0, 1, rows)]
    return pd.DataFrame(dict(zip(BOUNDS, columns, strict=True)))


def centers(table):
    return [table.iloc[center::4] for center in range(4)]


def rms(difference):
    return np.sqrt((difference**2).mean())


@pytest.mark.parametrize("has_bounds", [True, False])
@pytest.mark.parametrize(
    ("rows", "most_error"), [(10_000, 0.03), pytest.param(100_000, 0.006, marks=pytest.mark.server)]
)
def test_the_output_is_near_the_exact_one(rows, most_error, has_bounds):
    table = cohort(rows)
    columns = {name: {"valid": ends} for name, ends in BOUNDS.items() if has_bounds}
    parameters = securefedyj.simulate(centers(table), recipe={"columns": columns, "privacy": PRIVACY})
    exact = table.apply(lambda values: stats.zscore(stats.yeojohnson(values)[0]))
    assert rms(parameters.transform(table) - exact).median() <= most_error


@pytest.mark.parametrize(("middle", "spread"), [(1.7e9, 1e6), (3e-5, 4e-6), (-5e4, 8e3), (7.4, 0.05), (0, 1e12)])
def test_without_bounds_values_are_found_at_any_size(middle, spread):
    table = pd.DataFrame({"x": np.random.default_rng(0).normal(middle, spread, 10_000)})
    parameters = securefedyj.simulate(centers(table), recipe={"privacy": PRIVACY})
    exact = securefedyj.ExpYJ().fit_transform(table.to_numpy())[:, 0]
    assert rms(parameters.transform(table)["x"] - exact) < 0.05


def test_with_bounds_a_fit_takes_at_most_ten_rounds_even_where_they_are_far_too_wide():
    federation = Federation(centers(cohort(8000) + 1e6), recipe={"numbers": {"valid": [0, 1e18]}, "privacy": PRIVACY})
    federation.begin(federation.rows)
    before = federation.centers[0].session.rounds
    federation.finish()
    assert federation.centers[0].session.rounds - before == 8


WHOLE_RECIPE = {
    "describe": True,
    "split": {"by": "id", "test": 0.2, "folds": 3},
    "numbers": {"impute": "median"},
    "columns": {
        "skewed": {"transform": "log1p", "winsorize": [0.05, 0.95], "impute": "mean"},
        "lab": {"transform": "box-cox", "scale": "robust", "indicator": True, "most_missing": 0.5},
        "pressure": {"transform": "none", "scale": "range", "valid": [40, 300]},
        "stay": {"most_missing": 0.5, "optional": True},
        "cp": {"kind": "category", "levels": [1, 2, 3, 4], "impute": "most-frequent"},
        "sex": {"kind": "flag"},
        "note": {"kind": "passthrough", "most_missing": 0.9},
    },
}


def whole_tables():
    table, random = cohort(30_000), np.random.default_rng(0)
    table["lab"] = table["lab"].mask(random.random(len(table)) < 0.2)
    table["cp"] = random.choice([1, 2, 3, np.nan], len(table), p=[0.2, 0.5, 0.2, 0.1])
    table = table.assign(sex=random.choice(["yes", "no"], len(table)), note="seen", id=np.arange(len(table)) // 8)
    first, *others = centers(table)
    return table, [first, *(other.drop(columns="stay") for other in others)]


@pytest.mark.filterwarnings("ignore:.*most_missing")
@pytest.mark.server  # for its length
def test_every_step_of_a_recipe_comes_out_near_its_exact_result(tmp_path):
    table, parts = whole_tables()
    privacy = {"epsilon": 8.0, "by": "id", "most_rows": 2}
    private = securefedyj.simulate(parts, recipe=WHOLE_RECIPE | {"privacy": privacy}, policy={"most_epsilon": 8})
    exact = securefedyj.simulate(parts, recipe=WHOLE_RECIPE, exact=True)

    assert private.feature_names == exact.feature_names
    assert "stay" not in private.feature_names
    for mine, theirs in [(private, exact), (private.fold(1), exact.fold(1))]:
        features = [each.transform(table)[exact.feature_names] for each in (mine, theirs)]
        assert rms(features[0] - features[1]).max() < 0.05
    assert private.fold(0).to_frame().loc["lab", "lambda"] != private.fold(1).to_frame().loc["lab", "lambda"]
    assert private.split(table).equals(exact.split(table))
    described = [each.describe().drop("stay").replace("rare", 0) for each in (private, exact)]
    mine, theirs = (each[["q1", "median", "q3", "missing", "share"]].to_numpy(float) for each in described)
    np.testing.assert_allclose(mine, theirs, rtol=0.05, atol=0.05)

    private.save(tmp_path / "params.json")
    assert json.loads((tmp_path / "params.json").read_text())["recipe"]["privacy"] == privacy | {"delta": 1e-6}
    assert securefedyj.Parameters.load(tmp_path / "params.json").transform(table).equals(private.transform(table))


FAR_OUT = pd.DataFrame({"skewed": [1e12], "lab": 1e12, "pressure": -1e6, "stay": 1e12, "change": 1e12})


def far_out(recipe, **options):
    parameters = securefedyj.simulate(centers(cohort(2000)), recipe=recipe | {"privacy": PRIVACY}, **options)
    return parameters.transform(FAR_OUT).iloc[0].abs()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_z_is_bounded_unless_the_recipe_says_otherwise():
    columns = {"lab": {"clip": False}, "stay": {"clip": 8}, "change": {"transform": "none", "scale": "none"}}
    features = far_out({"columns": columns})
    assert list(features[["pressure", "stay", "change"]]) == [5, 8, 1e12] and features["lab"] > 8
    assert far_out({"numbers": {"clip": False}})["pressure"] > 8

    features = far_out({"numbers": {"scale": "none", "transform": "none"}, "columns": {"lab": {"scale": "robust"}}})
    assert list(features[["lab", "stay"]]) == [5, 1e12]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_private_parameters_that_were_stored_without_a_bound_get_none(tmp_path):
    path = tmp_path / "params.json"
    securefedyj.simulate(centers(cohort(2000)), recipe={"privacy": PRIVACY}).save(path)
    assert securefedyj.Parameters.load(path).transform(FAR_OUT).loc[0, "pressure"] == -5
    document = json.loads(path.read_text())
    del document["recipe"]["numbers"]
    path.write_text(json.dumps(document))
    assert securefedyj.Parameters.load(path).transform(FAR_OUT).loc[0, "pressure"] < -8


@pytest.mark.parametrize(("keys", "options"), [({"exact": True}, {}), ({}, {"exact": True})])
def test_a_fit_cannot_be_both_exact_and_private(keys, options):
    with pytest.raises(InputError, match=r"`exact`.*\[privacy\]"):
        far_out(keys, **options)


def test_the_median_of_a_column_that_is_mostly_zero_is_zero():
    values = np.r_[np.zeros(7000), np.random.default_rng(0).exponential(5, 3000)]
    recipe = {"numbers": {"impute": "median"}, "privacy": PRIVACY}
    assert Federation(centers(pd.DataFrame({"x": values})), recipe=recipe).fit().columns["x"].quantiles == {0.5: 0}


def test_every_party_gets_the_same_bytes_and_they_follow_from_the_opened_sums():
    federation = Federation(centers(cohort(3000)), recipe={"describe": True, "privacy": PRIVACY})
    fitted = federation.fit()
    assert len({stored.encode(party.fitted()) for party in federation.participants}) == 1

    plan = federation.coordinator.plan
    replayed = PrivateFit(plan, parties=4)
    for sums in federation.coordinator.released:
        replayed.hear(sums)
    assert stored.encode(FittedRecipe.of(plan, replayed.findings)) == stored.encode(fitted)


USUAL = [str(value) for value in np.linspace(1, 9, 60)]
ODD_COLUMNS = {
    "no rows": [],
    "one row": ["3"],
    "empty": [None] * 60,
    "constant": ["5"] * 60,
    "zero and negative": [*USUAL, "0", "-7"],
    "infinite": [*USUAL, "inf", "-inf"],
    "past max_abs": [*USUAL, "1e300"],
    "a word": [*USUAL, "pending"],
    "an ambiguous mark": ["1,234"],
}


def statements_and_statuses(monkeypatch, cells):
    """All that the parties tell each other in the clear, and what the result says of each column."""
    said, tell_all = [], Participant.tell_all

    def overheard(party, statement):
        said.append(statement.replace(party.job.id.encode(), b""))
        return tell_all(party, statement)

    def frame(cells, patient):
        columns = dict.fromkeys(["named", "box", "log", "flag", "passing", "excluded"], cells)
        return pd.DataFrame(columns | {"id": [patient] * len(cells)}, dtype="string")

    columns = {"named": {}, "box": {"transform": "box-cox"}, "log": {"transform": "log1p", "scale": "robust"}}
    columns |= {"flag": {"kind": "flag", "impute": "most-frequent"}, "passing": {"kind": "passthrough"}}
    recipe = {"columns": columns, "split": {"by": "id", "folds": 2}, "privacy": PRIVACY | {"by": "id", "most_rows": 99}}
    frames = [frame(cells, None if "pending" in cells else "1")] * 3
    with monkeypatch.context() as patch:
        patch.setattr(Participant, "tell_all", overheard)
        parameters = securefedyj.simulate(frames, recipe=recipe, exclude=["excluded"], policy=GUARDS)
    served = frames[0].assign(flag="yes")  # `transform` runs at home, and there an unlisted value is refused
    assert len(parameters.transform(served)) == len(parameters.split(served)) == len(cells)
    return said, parameters.to_frame()["status"].to_dict()


@pytest.mark.filterwarnings("ignore::UserWarning")  # to the user, who holds these rows
def test_no_value_and_no_row_count_changes_a_statement_or_a_status_or_is_refused(monkeypatch):
    usual = statements_and_statuses(monkeypatch, USUAL)
    assert usual[1] == {"named": "optimum", "box": "optimum", "log": "kept", "flag": "kept"}
    for case, cells in ODD_COLUMNS.items():
        assert statements_and_statuses(monkeypatch, cells) == usual, case


def test_a_word_in_a_column_that_nobody_named_is_missing_and_text_passes_through():
    frame = pd.DataFrame({"x": [*USUAL, "pending"], "note": "seen"})
    with pytest.warns(UserWarning, match="count as missing"):
        parameters = securefedyj.simulate([frame] * 3, recipe={"privacy": PRIVACY})
        output = parameters.transform(frame)
    assert parameters.feature_names == ["x"]
    assert output["x"].isna().sum() == 1
    assert set(output["note"]) == {"seen"}


@pytest.mark.parametrize("obstacle", ["few changes", "contradicted"])
def test_a_center_can_neither_decline_nor_mark_its_values(obstacle):
    federation = Federation(centers(cohort(100)), recipe={"privacy": PRIVACY})
    federation.everyone(Participant.connect)
    federation.everyone(lambda party: party.declare(federation.rows.get(party.name)))
    declining = federation.everyone(lambda party: party.confirm(Confirmation(obstacle=obstacle, mark="of my rows")))
    assert declining == [{}] * 5
    assert {said.mark for said in federation.coordinator.confirmed.said.values()} == {federation.coordinator.job.id}


def test_columns_that_the_noise_swamps_are_named():
    table = cohort(8000).assign(lab=lambda table: table["lab"].head(40))
    fitted = Federation(centers(table), recipe={"privacy": PRIVACY}).fit()
    (sentence,) = wording.what_is_uncertain(stored.decode(stored.encode(fitted), "It"))
    assert sentence.startswith('column "lab": too few values')


def test_a_recipe_that_publishes_nothing_opens_nothing():
    recipe = {"numbers": {"transform": "log1p", "scale": "none"}, "privacy": PRIVACY}
    federation = Federation(centers(cohort(100)), recipe=recipe)
    assert federation.fit().feature_names == list(BOUNDS)
    assert federation.coordinator.released == []


def test_a_column_that_names_the_patient_must_be_there():
    with pytest.raises(InputError, match=r'"patient", which `by` of \[privacy\] names'):
        securefedyj.simulate(centers(cohort(100)), recipe={"privacy": PRIVACY | {"by": "patient", "most_rows": 1}})


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ({}, "it needs `epsilon`"),
        ({"epsilon": 0}, "`epsilon` must be"),
        ({"epsilon": True}, "`epsilon` must be"),
        ({"epsilon": float("inf")}, "`epsilon` must be"),
        ({"epsilon": 1, "delta": 0}, "`delta` must be"),
        ({"epsilon": 1, "delta": 1}, "`delta` must be"),
        ({"epsilon": 1, "by": "id"}, "`by` needs `most_rows`"),
        ({"epsilon": 1, "most_rows": 2}, "`most_rows` needs `by`"),
        ({"epsilon": 1, "seed": 2}, "there is no key `seed`"),
    ],
)
def test_a_faulty_privacy_table_is_refused_with_its_place(table, problem):
    (found,) = problems_of({"privacy": table})
    assert found.startswith(f"[privacy]: {problem}")


def test_whoever_approves_the_terms_reads_the_guarantee():
    words = " ".join(wording.what_is_published(Request(recipe={"privacy": PRIVACY | {"by": "id", "most_rows": 3}})))
    assert "ε = 1 and δ = 1e-06, for one patient" in words
    assert "3 rows at most" in words


def test_a_key_that_a_form_left_null_is_not_given_and_never_makes_a_fit_exact():
    sent = {"numbers": {"impute": "median", "unit": None}, "columns": None, "split": None, "privacy": None}
    assert securefedyj.Recipe.from_dict(sent) == securefedyj.Recipe.from_dict({"numbers": {"impute": "median"}})
    assert problems_of({"privacy": {"epsilon": None, "delta": 1e-6}}) == ["[privacy]: it needs `epsilon`, such as 1.0."]
