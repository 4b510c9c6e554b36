"""What a center's policy and its settings do to a job. Without Prefect."""

import pandas as pd
import pytest

from tests.federation.hospitals import ALBA, BRNO, CORDOBA, three_tables

pytestmark = pytest.mark.server


def test_apply_uses_a_stored_version_and_logs_values_that_land_far_out(sites):
    sites.offer("old", three_tables())
    sites.fit("old", columns=["base_excess"])
    parameters, new = sites.latest("old"), three_tables(30)
    new[ALBA].loc[0, "base_excess"] = -1e6
    sites.offer("new", new, clip=10, format="csv")
    sites.apply("new", parameters.version)
    with pytest.warns(UserWarning, match="base_excess"):
        expected = parameters.transform(new[ALBA], clip=10)
    pd.testing.assert_frame_equal(sites.features(ALBA, "new"), expected, check_dtype=False)
    assert 'column "base_excess": a value lands far' in str(sites.audit(ALBA))


def test_policy_withholds_a_sparse_column_and_protects_a_passthrough_one(sites):
    tables = three_tables()
    for table in tables.values():
        table["rare"], table["outcome"] = table["crp"].where(table.index < 3), table.index % 2
    sites.offer("guarded", tables)
    sites.offer("guarded", {CORDOBA: tables[CORDOBA]}, passthrough=["Outcome"], columns=["rare", "outcome", "crp"])
    sites.configure(BRNO, policy={"least_count": 10})
    sites.fit("guarded")
    assert sites.latest("guarded").to_frame()["status"].to_dict() == {"crp": "optimum", "rare": "withheld"}
    unchanged = ["base_excess", "rare", "outcome"]
    pd.testing.assert_frame_equal(sites.features(ALBA, "guarded")[unchanged], tables[ALBA][unchanged])
    message = sites.refusal("guarded", columns=["outcome"])
    assert message.startswith(f'{CORDOBA}: column "outcome" may not be fitted')


@pytest.mark.parametrize(
    ("policy", "dataset", "reason"),
    [
        ({"least_rows": 121}, "refused", "least_rows"),
        ({"least_centers": 4}, "refused", "least_centers"),
        ({"least_max_abs": 1e20}, "refused", "least_max_abs"),
        ({}, "elsewhere", 'offers no dataset "elsewhere"'),
    ],
)
def test_no_job_overrides_a_centers_policy(sites, policy, dataset, reason):
    sites.offer(
        "elsewhere", {name: table for name, table in sites.offer("refused", three_tables()).items() if name != BRNO}
    )
    sites.configure(BRNO, policy=policy)
    message = sites.refusal(dataset)
    assert message.startswith(f"{BRNO}: ") and reason in message
    last = sites.audit(BRNO)[-1]
    assert last["event"] == "refused" and reason in last["reason"]
    assert not sites.outputs(dataset)


def test_once_the_allowance_is_spent_the_last_fit_is_applied_and_the_run_says_where(sites):
    sites.configure(BRNO, policy={"most_fits": 1})
    sites.offer("spent", three_tables())
    first = sites.fit("spent", columns=["base_excess"])
    tables = sites.offer("spent", three_tables(30))
    again = sites.fit("spent", columns=["base_excess"])
    assert again.reused and again.version == first.version
    assert any(f"`most_fits` is spent at {BRNO}:" in line for line in sites.run.said)
    sites.assert_all_serve("spent", first, tables)
    assert "differs in `exact`" in sites.refusal("spent", columns=["base_excess"], exact=True)


def test_a_center_that_contradicts_a_fit_stops_it_and_takes_the_next_once_mended(sites):
    tables = three_tables()
    tables[BRNO]["base_excess"] = 1000 * tables[BRNO]["base_excess"].abs() + 50_000
    sites.configure(BRNO, policy={"most_fits": 12, "least_changed_rows": 10})
    sites.offer("wrong", tables)
    assert sites.refusal("wrong", columns=["base_excess"]).startswith(BRNO)
    assert f'no other is taken at center "{BRNO}"' in sites.refusal("wrong", columns=["crp"])
    sites.offer("wrong", three_tables())
    assert not sites.fit("wrong", columns=["base_excess"]).reused
