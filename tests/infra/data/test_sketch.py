import pickle

import numpy as np
import pandas as pd
import pytest

from securefedyj.infra.data.raw import open_with_markers
from securefedyj.infra.data.sketch import rows_changed, sketch_rows
from securefedyj.infra.tables import ReadOptions, local_sources, open_frame, open_table
from securefedyj_core.recipe.request import Request

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "x": RANDOM.normal(size=3000).round(3),
        "score": RANDOM.integers(0, 5, 3000),
        "sex": RANDOM.choice(["f", "m"], 3000),
    }
)


def sketched(table):
    table = open_frame(table) if isinstance(table, pd.DataFrame) else table
    return sketch_rows(table, list(table.kinds), lambda: None)


def changed(now, then):
    """In the numbers, and in whole rows."""
    return list(map(rows_changed, sketched(now).buckets, sketched(then).buckets))


def test_order_names_and_partitions_make_no_difference():
    assert changed(TABLE[::-1][["sex", "score", "x"]].add_prefix("new_"), TABLE) == [0, 0]
    merged = sketched(TABLE[:1000])
    merged.merge(pickle.loads(pickle.dumps(sketched(TABLE[1000:]))))
    assert merged.rows == 3000
    assert merged.buckets.tolist() == sketched(TABLE).buckets.tolist()


def test_added_removed_and_edited_rows_are_counted():
    assert changed(TABLE[:207], TABLE[:200]) == changed(TABLE[:200], TABLE[:207]) == [7, 7]
    assert changed(TABLE[3:205], TABLE[:200]) == [5, 5]
    assert changed(TABLE.assign(x=TABLE.x.mask(TABLE.index < 2)), TABLE) == [2, 2]
    assert changed(TABLE.assign(sex=TABLE.sex.mask(TABLE.index == 0, "x")), TABLE) == [0, 1]
    assert 900 < changed(TABLE[1000:], TABLE[:2000])[1] <= 1000


def test_a_new_date_in_every_row_leaves_the_numbers_comparable():
    assert changed(TABLE[:201].assign(day="2026-02-02"), TABLE[:200].assign(day="2026-02-01")) == [
        1,
        pytest.approx(201, abs=5),
    ]


def test_single_precision_a_negative_zero_and_empty_rows_change_nothing():
    assert changed(TABLE.astype({"x": np.float32}), TABLE) == [0, 0]
    assert changed(pd.DataFrame({"x": [1, -0.0, np.nan]}), pd.DataFrame({"x": [1, 0.0]})) == [0, 0]
    assert changed(pd.DataFrame({"x": [1, 0.0]}), pd.DataFrame({"x": [1.0]})) == [1, 1]


@pytest.mark.parametrize(
    ("read", "recipe"),
    [
        ({"missing": ["?", "-999", "unknown"]}, None),
        ({"column_missing": {"x": ["?"], "y": ["-999"]}, "factor": {"y": 10}}, None),
        ({}, {"numbers": {"missing": ["?", -999]}}),
        ({}, {"columns": {"region": {"kind": "category", "levels": ["EU", "NA"], "missing": ["unknown"]}}}),
    ],
)
def test_markers_factors_and_levels_make_no_difference(tmp_path, read, recipe):
    lines = [f"{n}.5,{n},EU" for n in range(40)] + ["?,3,NA", "7.25,-999,unknown"]
    (tmp_path / "table.csv").write_text("\n".join(["x,y,region", *lines]))

    def opener(options):
        return open_table(local_sources(tmp_path / "table.csv"), options)

    marked = open_with_markers(opener, ReadOptions(**read), Request(recipe=recipe))
    assert changed(marked, opener(ReadOptions())) == [0, 0]


def test_the_hashes_are_those_of_the_stored_sketches():
    sketch = sketched(pd.DataFrame({"x": [0, 1.5], "y": [-3e30, 2], "sex": ["f", "m"]}))
    assert np.argwhere(sketch.buckets).tolist() == [[0, 2581], [0, 11322], [1, 12956], [1, 14650]]
