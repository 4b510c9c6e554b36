import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from securefedyj_core.summaries.counts import Tallies
from securefedyj_core.summaries.merging import MergeTree
from securefedyj_core.summaries.ranks import (
    COMMON,
    MOST_CELLS,
    DecimalGrid,
    RoundedRanks,
    ValueRanks,
    keys_of,
    values_of,
)

seeded = settings(max_examples=150, derandomize=True, database=None, deadline=None)
TIES = [0.125, 0.135, 2.5, 3.5, 1235.0, 1245.0, 999.5, 9.995, 1e23, 1e-5, 1e60, 1e-300, np.nextafter(1000, 0)]


@seeded
@given(
    st.lists(st.floats(1e-300, 1e60) | st.integers(1, 10**7).map(lambda n: n / 1000), max_size=30), st.integers(1, 6)
)
def test_a_value_s_cell_is_the_number_that_python_prints_for_it(magnitudes, digits):
    values, grid = np.array([*magnitudes, *TIES, 0.0]), DecimalGrid(digits)
    values = np.sort(np.append(values, -values))
    cells = grid.cells(values)
    assert [grid.value(cell) for cell in cells.tolist()] == [float(f"{value:.{digits - 1}e}") for value in values]
    assert (np.diff(cells) >= 0).all()


def test_the_ranks_of_many_rows_take_the_room_of_few():
    statistic, tree, random = RoundedRanks(DecimalGrid(3)), MergeTree(), np.random.default_rng(0)
    for _ in range(20):
        tree.add(statistic.summarise(random.uniform(10, 1000, (1, 20_000))))
    (ranks,) = tree.total()
    assert ranks.count == 400_000
    assert len(ranks.cells) <= 2 * 900 + 1


@seeded
@given(st.lists(st.integers(0, 15).map(float) | st.just(np.nan), max_size=200), st.integers(1, 40))
def test_a_tally_counts_the_same_however_the_rows_are_cut(values, parts):
    statistic, tree = Tallies(most_listed=10), MergeTree()
    for part in np.array_split(np.array(values, float), parts):
        tree.add(statistic.summarise(part[None]))
    (tally,) = tree.total()
    _, counts = np.unique([value for value in values if value == value], return_counts=True)
    assert (tally.rows, tally.count) == (len(values), counts.sum())
    assert tally.distinct == min(len(counts), 11)
    assert min(tally.beside_commonest, 10) == min(counts.sum() - counts.max(initial=0), 10)


def test_keys_keep_the_order_of_the_floats_and_give_them_back():
    values = np.array([-1e60, -5, -4.999, -1e-60, 0, 1e-60, 0.1, 2016, 1e60])
    assert (np.diff(keys_of(values)) > 0).all()
    assert values_of(keys_of(values)).tolist() == values.tolist()
    assert keys_of(np.array([-0.0, 1e-300, -1e-300])).tolist() == [0, 0, 0]


@pytest.mark.parametrize("origin", [0, 1.7e9])
def test_the_ranks_of_many_floats_stay_small_and_exact_at_any_step_that_a_fit_takes(origin):
    values, tree = origin + np.random.default_rng(0).normal(0, 1024, (12, 50_000)), MergeTree()
    values[:, :2000] = origin + 0.7
    for chunk in values:
        tree.add(ValueRanks().summarise(chunk[None]))
    (ranks,) = tree.total()
    assert len(ranks.cells) <= MOST_CELLS + COMMON
    probes = origin + np.array([0.7, 1, 701, 2047])
    below = [np.count_nonzero(values < probe) for probe in probes]
    assert ranks.below(keys_of(probes))[1:].tolist() == below[1:]
    assert np.diff(ranks.below(keys_of(probes[0:1]) + np.arange(2))) >= 12 * 2000
