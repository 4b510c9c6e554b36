"""Box-Cox is as exact as Yeo-Johnson, wherever its values lie."""

import numpy as np
import pytest

from securefedyj_core.errors import InputError
from securefedyj_core.summaries.power.pooled import fit_pooled
from securefedyj_core.summaries.power.summary import Summary, summarise
from securefedyj_core.summaries.power.transform import NamedTransform, Transform
from tests import cases, reference
from tests.core.summaries.power.columns import BOX_COX_COLUMNS, SKEWED, row

COLUMNS = BOX_COX_COLUMNS | {"empty": np.full(3, np.nan)}


def fitted(values, chunks=1):
    summary = summarise((chunk[None] for chunk in np.array_split(values, chunks)), 1, "box-cox")
    return fit_pooled(["x"], summary)[0]


@pytest.mark.parametrize("name", COLUMNS)
def test_the_fit_its_output_and_the_inverse_meet_the_reference(name):
    values = COLUMNS[name]
    expected = reference.fit(values, "box-cox")
    for column in (fitted(values), fitted(values, chunks=3)):
        cases.assert_agrees(row(column), expected)
        z = Transform([column]).forward(values[None])
        cases.assert_close(z[0], expected["standardized"])
        assert Transform([column]).inverse(z)[0] == pytest.approx(values, rel=1e-9, abs=0, nan_ok=True)


@pytest.mark.parametrize("factor", [1e-50, 1, 1e50])
def test_a_tall_column_meets_the_reference(factor):
    values = factor * np.repeat([1e-4, 0.02, 0.5, 1, 2.5, 800], [9, 30_000, 700, 50_000, 4000, 11])
    cases.assert_agrees(row(fitted(values)), reference.fit(values, "box-cox"))


def test_columns_of_both_methods_are_fitted_and_transformed_side_by_side():
    methods = ["box-cox", "yeo-johnson"]
    columns = fit_pooled(methods, [Summary().merge(Summary.of(SKEWED, method)) for method in methods])
    for z, method in zip(Transform(columns).forward(np.array([SKEWED, SKEWED])), methods, strict=True):
        cases.assert_close(z, reference.fit(SKEWED, method)["standardized"])


@pytest.mark.parametrize(("value", "cause"), [(0, "strictly positive"), (-1, "strictly positive"), (1e-61, "1e-60")])
def test_a_value_that_it_cannot_take_is_refused_by_column(value, cause):
    with pytest.raises(InputError, match=f'column "x".*{cause}'):
        fitted(np.array([1, 2, value, 3, 4, 5.0]), chunks=3)


def test_the_transform_refuses_zero_by_column():
    with pytest.raises(InputError, match=r'column "crp".*strictly positive'):
        NamedTransform({"crp": fitted(SKEWED)}).forward(np.array([[1, 0.0]]))


@pytest.mark.parametrize("shape", [(0, 3), (0, 0), (1, 0)])
def test_no_columns_and_no_rows_are_transformed_to_none(shape):
    transform = NamedTransform({"crp": fitted(SKEWED)} if shape[0] else {})
    assert transform.inverse(transform.clipped(np.empty(shape), 3)).shape == shape
