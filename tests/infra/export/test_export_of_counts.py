"""A row's total and its median ratio, in every target, and in a size that does not grow with a formula per column."""

from functools import cache

import numpy as np
import pytest

from securefedyj import SecureFedYJError, simulate
from tests.infra.export.test_export import assert_same, exported  # noqa: F401 (a fixture)
from tests.public.test_counts import METHODS, counts, in_three, recipe


@cache
def fitted(method):
    keys = {"keep": {"at_least": 2, "share": 0.6}, "transform": "log1p", "top": 8, "scale": "standard"}
    document = recipe(normalize=method, impute="median", **keys) | {"columns": {"gene20": {"missing": [-9]}}}
    return simulate(in_three(counts()), recipe=document, exact=True)


@pytest.mark.parametrize("method", METHODS)
def test_normalized_counts_are_exported(exported, method):  # noqa: F811
    table = counts(40, seed=1)
    table.iloc[0, 20], table.iloc[1, 12:17], table.iloc[2], table.iloc[3] = -9, np.nan, np.nan, table.iloc[30]
    assert_same(exported, fitted(method), table)


@pytest.mark.parametrize("method", METHODS)
def test_a_row_that_transform_refuses_gets_no_feature(exported, method):  # noqa: F811
    table = counts(4)
    table.iloc[0, 0], table.iloc[1, 0], table.iloc[2] = -1, np.inf, 0
    assert np.isnan(exported(fitted(method), table)).mean(axis=1).tolist() == [1, 1, 1, 0]


def test_a_dropped_column_adds_no_node_and_only_its_name_to_the_query():
    wide = simulate(in_three(counts(6, genes=1700)), recipe=recipe(normalize="cpm", top=2), exact=True)
    assert len(wide.to_onnx().graph.node) < 50
    assert len(wide.to_sql("counts", dialect="duckdb")) < 40 * 1700
    with pytest.raises(SecureFedYJError, match="PostgreSQL holds about 1,600 columns"):
        wide.to_sql("counts", dialect="postgresql")
    with pytest.warns(UserWarning, match="Only DuckDB"):
        wide.to_sql("counts")
