"""A covariance that a center's rows cannot hide needs its approval."""

import numpy as np
import pandas as pd
import pytest

from securefedyj.infra.site.guards.approvals import concerns_of_size
from securefedyj_core.errors import PolicyError
from securefedyj_core.recipe.document import RecipeDocument
from securefedyj_core.recipe.plan import Plan
from tests.infra.site.centers import Centers


@pytest.mark.parametrize(
    ("keys", "enough_rows"),
    [
        ({"components": 2}, 20 + 95),
        ({"impute": "regression"}, 20 + 95),
        ({"impute": "regression", "components": 2}, 20 + 190),
        ({"top": 5, "components": 2}, 20 + 5),
    ],
)
def test_each_pair_that_selection_can_leave_counts_as_half_a_column(keys, enough_rows):
    recipe = RecipeDocument.model_validate({"groups": {"genes": {"match": "g*", **keys}}})
    plan = Plan(recipe, tuple(f"g{number}" for number in range(20)))
    assert concerns_of_size(plan, enough_rows) == {"wide": False, "covariance": False}
    assert concerns_of_size(plan, enough_rows - 1) == {"wide": False, "covariance": True}


@pytest.mark.server
def test_only_the_center_with_too_few_rows_for_a_covariance_must_approve_it(tmp_path, approve):
    random, centers = np.random.default_rng(0), Centers(tmp_path, approval="recipes")
    sizes = {"a": 60, "b": 30, "c": 60}
    tables = {name: pd.DataFrame(random.normal(size=(rows, 10))).add_prefix("g") for name, rows in sizes.items()}
    recipe = {"groups": {"genes": {"match": "g*", "components": 2}}}
    (tmp_path / "recipe.toml").write_text('[groups.genes]\nmatch = "g*"\ncomponents = 2')
    for name, table in tables.items():
        centers.offer(name, "train", table)
        assert approve(centers, name, tmp_path / "recipe.toml")[1] is None
    with pytest.raises(PolicyError, match='not approved at center "b"'):
        centers.fit(tables, recipe=recipe)
    assert "can then tell whether that patient is in the data" in approve(centers, "b")[0]
    assert centers.fit(tables, recipe=recipe).feature_names == ["genes_pc1", "genes_pc2"]
