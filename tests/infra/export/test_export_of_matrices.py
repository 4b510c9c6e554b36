"""Components and regression in ONNX and SQL."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from securefedyj import SecureFedYJError
from tests.infra.export.test_export import assert_same, exported  # noqa: F401
from tests.public.test_components import fit, patients

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@cache
def regressed(columns, **keys):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(300, 1)) + random.normal(size=(300, columns))).add_prefix("g")
    table = table.mask(random.random(table.shape) < 0.3)
    return fit(table, exact=False, match="g*", impute="regression", **keys), table[:30]


def test_the_components_of_filled_and_clipped_columns_are_exported(exported):  # noqa: F811
    assert_same(exported, *regressed(6, components=3, clip=1.0))


def test_the_largest_regression_is_exported(exported):  # noqa: F811
    assert_same(exported, *regressed(20, transform="none"))


def test_a_gap_that_transform_refuses_gives_missing_components(exported):  # noqa: F811
    found = exported(fit(patients(), components=2), patients(1).assign(g1=np.nan))
    assert np.isnan(found).tolist() == [[True, True, False]]


def test_a_larger_regression_is_refused_by_name():
    parameters, _ = regressed(21, transform="none")
    for export in (parameters.to_onnx, lambda: parameters.to_sql("rows")):
        with pytest.raises(SecureFedYJError, match=r'impute = "regression" .* at most 20 columns'):
            export()
