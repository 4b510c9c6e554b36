"""Raw counts through the flows, to harmonised components."""

import numpy as np
import pytest

import securefedyj
from tests.federation.hospitals import BRNO, CENTERS
from tests.public.test_counts import counts, in_three

KEYS = {"keep": {"at_least": 2, "share": 0.5}, "transform": "log1p", "harmonize": True, "top": 10, "components": 3}
RECIPE = {"groups": {"genes": {"match": "gene*", "normalize": "median-of-ratios", **KEYS}}}


@pytest.mark.filterwarnings("ignore:.*withheld")
def test_the_centers_get_the_components_of_a_simulation_and_a_negative_count_changes_nothing(hospitals):
    tables = hospitals.offer("reads", dict(zip(CENTERS, in_three(counts(150)), strict=True)))
    hospitals.complete("fit", dataset="reads", recipe=RECIPE)
    expected = securefedyj.simulate(tables, recipe=RECIPE)
    assert hospitals.latest("reads").left_out == expected.left_out
    for center, table in tables.items():
        features = hospitals.features(center, "reads")
        assert list(features) == ["genes_pc1", "genes_pc2", "genes_pc3"]
        np.testing.assert_allclose(features, expected.at(center).transform(table), atol=1e-9)

    written = hospitals.outputs("reads")
    hospitals.offer("reads", {BRNO: counts(50, seed=1).assign(gene3=-2.5)})
    message = hospitals.failure(hospitals.submit("fit", dataset="reads", recipe=RECIPE))
    assert BRNO in message and 'column "gene3": a value is negative' in message and "2.5" not in message
    assert hospitals.outputs("reads") == written
