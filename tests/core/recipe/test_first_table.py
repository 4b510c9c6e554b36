"""`describe` with `by` and `rows`."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest

from securefedyj import Parameters, Recipe, SecureFedYJError, simulate
from securefedyj.infra.data.description import description_files
from securefedyj_core.protocol.declaration import Rules
from securefedyj_core.recipe.course import Course
from securefedyj_core.recipe.request import Request
from securefedyj_core.recipe.stored import decode, encode
from securefedyj_core.recipe.wording import what_is_published
from securefedyj_core.statistics.fit import replay
from tests.command import securefedyj
from tests.core.federation import Federation
from tests.core.statistics.test_contract import noting_lengths

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RECIPE = {
    "describe": {"by": "outcome", "rows": "all"},
    "numbers": {"transform": "none", "scale": "none", "digits": 6},
    "columns": {"crp": {"unit": "mg|L"}, "stage": {"kind": "category", "levels": [1, 2, 3]}},
    "split": {"by": "id", "test": 0.25},
}
GROUPS = ["all", "outcome = 0", "outcome = 1"]
POLICY = {"least_count": 10, "least_tail": 5}


def patients(rows=603):
    random = np.random.default_rng(3)
    outcome = (random.random(rows) < 0.3).astype(int)
    table = pd.DataFrame({"id": range(rows), "crp": random.lognormal(1 + outcome / 2, 0.7).round(2)})
    table.loc[random.random(rows) < 0.1, "crp"] = np.nan
    return table.assign(stage=random.binomial(2, 0.3 + 0.2 * outcome) + 1, outcome=outcome)


def thirds(table):
    return [table[start::3] for start in range(3)]


def fit(table, exact=False, rules=POLICY, **changes):
    return Parameters(Federation(thirds(table), recipe=RECIPE | changes, exact=exact).fit(**rules))


def numbers(parameters):
    return parameters.describe().set_index(["statistic", "level"], append=True).drop(columns="unit")


@cache
def watched(exact, is_sorted=False):
    table = patients().sort_values("crp") if is_sorted else patients()
    federation, traffic = Federation([table[:200], table[200:400], table[400:]], recipe=RECIPE, exact=exact), []
    federation.begin(federation.rows, Rules() if exact else Rules(**POLICY))
    plan = federation.coordinator.plan
    for party in federation.participants:
        party.session.send = partial(noting_lengths, party.session.send, party.name, traffic)
    return federation.finish(), plan, [paths.tolist() for paths in federation.coordinator.opened], traffic


def pooled(rows):
    crp, quartiles = rows["crp"], np.nanquantile(rows["crp"], [0.25, 0.5, 0.75], method="inverted_cdf")
    shares = 100 * rows["stage"].value_counts(normalize=True).sort_index()
    return [len(rows), crp.mean(), crp.std(), *quartiles, 100 * crp.isna().mean(), *shares, 0]


def test_an_exact_table_is_that_of_the_pooled_rows_with_the_test_rows():
    table, found = patients(), numbers(Parameters(watched(True)[0]))
    groups = [rows for _, rows in table.groupby("outcome")]
    expected = np.array([pooled(rows) for rows in [table, *groups]]).T
    np.testing.assert_allclose(found[GROUPS][:6], expected[:6], rtol=1e-6)
    np.testing.assert_allclose(found[GROUPS][6:], expected[6:], atol=0.05)

    means, sds, shares = expected[1, 1:], expected[2, 1:], expected[7:9, 1:].T / 100
    covariance = sum(np.diag(own) - np.outer(own, own) for own in shares) / 2
    distance = np.sqrt((shares[0] - shares[1]) @ np.linalg.solve(covariance, shares[0] - shares[1]))
    assert found["smd"]["crp", "mean", ""] == pytest.approx(np.ptp(means) / np.sqrt(np.mean(sds**2)))
    assert found["smd"]["stage", "share", "1"] == pytest.approx(distance, abs=0.003)


def test_by_default_the_counts_are_round_and_all_is_within_a_standard_error():
    exact, rounded = (numbers(Parameters(watched(each)[0]))[GROUPS] for each in (True, False))
    assert list(rounded.iloc[0]) == [round(rows, -1) for rows in exact.iloc[0]] != list(exact.iloc[0])
    errors, roots = (rounded - exact).abs(), np.sqrt(exact.iloc[0])
    assert (errors[1:6] < exact.iloc[2] / roots).all(axis=None) and (errors[6:] < 50 / roots).all(axis=None)
    assert (errors[1:3] > 0).all(axis=None)


@pytest.mark.parametrize("exact", [True, False])
def test_the_stored_file_rebuilds_every_opened_bit(exact):
    fitted, plan, opened, _ = watched(exact)
    loaded, course = decode(encode(fitted), "params.json"), Course(plan)
    assert loaded == fitted
    assert [paths.tolist() for paths in replay(course.stages, course.findings(loaded))] == opened


def test_the_table_and_the_traffic_are_the_same_however_the_rows_are_split():
    one, other = watched(False), watched(False, is_sorted=True)
    assert one[0] == other[0] and one[2:] == other[2:]


def test_by_default_it_is_of_the_training_rows_and_the_groups_may_be_a_features_levels():
    parameters = fit(patients(), exact=True, rules={}, describe={"by": "Stage"})
    training = patients()[parameters.split(patients()) >= 0]
    assert list(numbers(parameters).iloc[0, :4]) == [len(training), *training["stage"].value_counts().sort_index()]
    assert set(parameters.describe().index) == {"", "crp"}


def with_a_small_group():
    table = patients()
    table.loc[:35:3, "outcome"] = 2  # all at one center, which is enough for a label and too few for a table
    return table


def test_a_small_group_is_withheld():
    found = numbers(fit(with_a_small_group()))
    assert found["outcome = 2"].isna().all() and found[GROUPS].notna().all(axis=None)


def with_one_unknown_outcome():
    return patients().assign(outcome=lambda table: table["outcome"].mask(table.index == 5))


@pytest.mark.parametrize("table", [with_a_small_group, with_one_unknown_outcome])
def test_exact_groups_are_withheld_where_the_total_less_them_would_show_a_few_patients(table):
    found = numbers(fit(table(), exact=True))
    assert found["all"].notna().all() and found.drop(columns="all").isna().all(axis=None)


def test_an_exact_table_of_all_rows_is_withheld_where_the_test_rows_are_few():
    assert numbers(fit(patients(), exact=True))[GROUPS].notna().all(axis=None)
    assert numbers(fit(patients(), exact=True, split={"by": "id", "test": 0.01})).isna().all(axis=None)


def test_groups_that_are_centers_are_withheld():
    found = numbers(fit(patients().assign(site=["a", "b", "c"] * 201), describe={"by": "site"}))
    assert found["all"].notna().all() and found[["site = a", "site = b", "site = c"]].isna().all(axis=None)


def test_a_table_needs_no_groups():
    found = numbers(fit(patients(), describe={"rows": "all"}))
    assert list(found) == ["all"] and found["all"].iloc[0] == 600


def test_the_markdown_is_a_table_in_which_the_users_text_stays_text():
    lines = description_files(watched(True)[0])["description.md"].decode().splitlines()
    crp, died = patients()["crp"], patients()["outcome"].sum()
    assert lines[0] == "|  | All | outcome = 0 | outcome = 1 | SMD |"
    assert lines[2] == f"| n | 603 | {603 - died} | {died} |  |" and lines[3].startswith(r"| **crp (mg\|L)** |")
    assert lines[4].startswith(f"| Mean (SD) | {crp.mean():.3f} ({crp.std():.3f}) |")


def test_the_command_writes_it(tmp_path):
    files = [tmp_path / f"{name}.csv" for name in "abc"]
    for file, table in zip(files, thirds(patients()), strict=True):
        table.to_csv(file, index=False)
    (tmp_path / "recipe.toml").write_text('describe = { by = "outcome", rows = "all" }')
    securefedyj("simulate", *files, "--recipe", tmp_path / "recipe.toml", "--out", tmp_path / "out")
    assert "| n | 600 |" in (tmp_path / "out/description.md").read_text()
    assert list(pd.read_csv(tmp_path / "out/description.csv"))[4:] == [*GROUPS, "smd"]


@pytest.mark.parametrize(
    ("by", "words"), [("outcom", '"outcom" is missing, which `by` of `describe` names'), ("id", "at most 20 groups")]
)
def test_a_wrong_by_is_refused(by, words):
    with pytest.raises(SecureFedYJError, match=words):
        simulate(thirds(patients(60)), recipe={"describe": {"by": by}}, exact=True)


def test_a_by_with_no_common_value_is_refused():
    with pytest.raises(SecureFedYJError, match='"crp" has no value that enough patients share'):
        fit(patients(), describe={"by": "crp"})


def test_with_privacy_it_is_refused():
    with pytest.raises(SecureFedYJError, match="`describe` with `by` or `rows` has no private form"):
        Recipe.from_dict(RECIPE | {"privacy": {"epsilon": 1.0}})


def test_an_approver_is_told():
    told = "\n".join(what_is_published(Request(recipe=RECIPE)))
    assert 'first table of all rows, the test rows too, and again for each level of "outcome"' in told
    assert "the number of rows, to the nearest" in told and 'column "outcome": each label' in told
