"""Over a whole fit, one row or one patient moves a center's counts by no more than the noise is calibrated to."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from securefedyj.infra.data.passes import Pass, merge_results, run_pass
from securefedyj.infra.data.raw import open_with_markers
from securefedyj.infra.tables import ReadOptions, chunks, local_sources, open_frame, open_table
from securefedyj_core.expressions.operations import Power
from securefedyj_core.privacy.fit import PrivateFit
from securefedyj_core.privacy.noise import FULL_WEIGHT, Noise, multiplier
from securefedyj_core.recipe.fitted import FittedRecipe
from securefedyj_core.recipe.plan import Plan
from securefedyj_core.recipe.request import Request
from securefedyj_core.recipe.stored import decode, encode

OWN_NAMES = {name: name for name in ("x", "level", "id", "ward")}

numbers = st.floats() | st.floats(-5, 50) | st.sampled_from([0.0, -1.0, 1e18, 5e-324])
cells = numbers.map(repr) | st.sampled_from(["", "pending", "<5", "007"])
rows = st.fixed_dictionaries(
    {
        "x": cells,
        "level": st.sampled_from(["a", "B", "other", ""]),
        "id": st.sampled_from(["1", "2", "3", "p", ""]),
        "ward": st.sampled_from(["1", "2", "3", ""]),
    }
)
number_keys = st.fixed_dictionaries(
    {"transform": st.sampled_from(["yeo-johnson", "box-cox", "log1p", "none"])},
    optional={
        "valid": st.sampled_from([[0, 40], [-1e6, 1e30], [0.5, math.inf], [-math.inf, 3], [1e-9, 2e-9]]),
        "winsorize": st.just([0.1, 0.9]),
        "most_missing": st.just(0.5),
        "scale": st.just("robust"),
        "impute": st.sampled_from(["median", "mean"]),
    },
)
splits = st.sampled_from([None, {"folds": 3}, {"by": "id", "test": 0.3}, {"by": "ward", "test": 0.2, "folds": 2}])
seeded = settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


def request_for(keys, split, **privacy):
    columns = {"x": keys, "level": {"kind": "category", "levels": ["a", "b"]}}
    recipe = {"describe": True, "columns": columns, "split": split, "privacy": {"epsilon": 1.0, **privacy}}
    return Request(recipe=recipe)


def table_of(records, request):
    frame = pd.DataFrame(records, columns=list(OWN_NAMES), dtype="string")
    return open_with_markers(lambda options: open_frame(frame, options), ReadOptions(), request)


def counts_of(fit, table):
    reading = fit.reading()
    result = run_pass(table, Pass(reading, OWN_NAMES))
    return fit.own_counts(reading.by_statistic(result.summaries))


def squared_distance(request, records, neighbour, seed):
    """Between the two tables' counts, over a fit whose opened sums are anything from noise to a million such tables."""
    plan = Plan(request.recipe, ("x", "level"))
    fit, random = PrivateFit(plan, parties=3), np.random.default_rng(seed)
    tables = table_of(records, request), table_of(neighbour, request)
    total = 0
    while fit.searching:
        counts, other = (counts_of(fit, table) for table in tables)
        total += sum(difference**2 for difference in (counts - other).tolist())
        fit.hear(np.rint(counts * 10.0 ** (seed % 7) + random.normal(0, fit.noise.pooled_scale, len(counts))))
    fitted = decode(encode(FittedRecipe.of(plan, fit.findings)), "The parameters")
    if fitted.columns["x"].status != "dropped":
        scaling = next(each for each in fitted.definition.ends["x"].history() if isinstance(each, Power))
        assert 0 < fitted.known.value(scaling.parameters)["x"].std < math.inf
    return total


@seeded
@given(st.lists(rows, max_size=12), rows, st.integers(0, 12), number_keys, splits, st.integers(0, 99))
def test_one_row_moves_the_counts_by_at_most_the_sensitivity(records, added, place, keys, split, seed):
    neighbour = [*records[:place], added, *records[place:]]
    assert squared_distance(request_for(keys, split), records, neighbour, seed) <= 2 * FULL_WEIGHT**2


@seeded
@given(st.lists(rows, min_size=6, max_size=25), st.integers(1, 3), number_keys, splits, st.integers(0, 99))
def test_one_patient_moves_the_counts_by_at_most_the_sensitivity(records, most_rows, keys, split, seed):
    request = request_for(keys, split, by="id", most_rows=most_rows)
    without = [record for record in records if record["id"] != records[0]["id"]]
    with pytest.MonkeyPatch.context() as patch:  # a patient's rows then lie in several chunks
        patch.setattr(chunks, "CHUNK_CELLS", 1)
        patch.setattr(chunks, "LEAST_CHUNK_ROWS", 7)
        assert squared_distance(request, records, without, seed) <= 2 * (most_rows * FULL_WEIGHT) ** 2


def covered_by_the_noise(request):
    """The squared distance at which the noise of two parties among three gives just the stated ε and δ."""
    privacy = request.privacy
    noise = Noise.calibrated(privacy, columns=2, parties=3, threshold=1)
    return 2 * (noise.scale / multiplier(privacy.epsilon, privacy.delta)) ** 2


@seeded
@given(st.lists(rows, min_size=6, max_size=25), st.integers(1, 3), number_keys, splits, st.integers(0, 99))
def test_a_fit_by_patient_holds_for_one_row_too(records, most_rows, keys, split, seed):
    request = request_for(keys, split, by="id", most_rows=most_rows)
    assert squared_distance(request, records, records[1:], seed) <= covered_by_the_noise(request) * (1 + 1e-12)


def test_the_noise_just_covers_a_row_whose_removal_lets_the_next_one_count():
    request = request_for({"valid": [0, 40]}, None, by="id", most_rows=1)
    visits = [{"x": "", "level": "a", "id": "1", "ward": "1"}, {"x": "0", "level": "b", "id": "1", "ward": "1"}]
    assert squared_distance(request, visits, visits[1:], seed=0) == pytest.approx(covered_by_the_noise(request), 1e-5)


def test_the_bound_is_reached_so_no_budget_is_wasted():
    request = request_for({}, None, by="id", most_rows=2)
    patient = [{"x": "", "level": "a", "id": spelling, "ward": "1"} for spelling in ("1", "01", "1.0", " 1")]
    assert squared_distance(request, patient, [], seed=0) == pytest.approx(2 * (2 * FULL_WEIGHT) ** 2, rel=1e-5)


def test_a_patient_is_limited_across_files_and_partitions(tmp_path):
    for name in ("first", "second"):
        part = pd.DataFrame({"x": np.nan, "level": "a", "id": ["1", "1", "2", None], "ward": 1})
        part.to_parquet(tmp_path / f"{name}.parquet")
    table = open_table(local_sources(tmp_path), ReadOptions())
    fit = PrivateFit(Plan(request_for({}, None, by="id", most_rows=3).recipe, ("x", "level")), parties=3)

    work = Pass(fit.reading(), OWN_NAMES)
    result = merge_results([run_pass(part, work) for part in work.partitions(table)], work)
    assert (result.rows, result.training_rows) == (8, 3 + 2)
    with pytest.raises(RuntimeError, match="most_rows"):
        merge_results([run_pass(part, work) for part in table.partitions()], work)
