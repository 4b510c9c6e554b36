"""`simulate` under a real center's defaults: what they let through, and what it says of the rest."""

import numpy as np
import pandas as pd
import pytest

import securefedyj
from securefedyj_core.errors import PolicyError
from tests.shared import shared

VALUES = np.random.default_rng(0).lognormal(size=(3, 40))


def test_a_tiny_table_is_refused_with_its_rule_and_exact_fits_it():
    tables = [pd.DataFrame({"x": own[:rows]}) for own, rows in zip(VALUES, (40, 9, 40), strict=True)]
    with pytest.raises(PolicyError, match=r"^center 2: .*`least_rows`.*`--exact`"):
        securefedyj.simulate(tables)
    assert securefedyj.simulate(tables, exact=True).feature_names == ["x"]


def test_each_withheld_column_is_told_with_its_own_rule():
    tables = [pd.DataFrame({"x": own, "rare": np.r_[own[:3], [np.nan] * 37], "tails": own}) for own in VALUES]
    recipe = {"columns": {"tails": {"winsorize": [0.01, 0.99]}}}
    with pytest.warns(UserWarning) as caught:
        assert securefedyj.simulate(tables, recipe=recipe).feature_names == ["x"]
    told = "\n".join(str(each.message) for each in caught)
    assert 'column "rare": withheld by `least_count`' in told
    assert 'column "tails": withheld by `least_tail`' in told
    assert "--exact" in told
    assert securefedyj.simulate(tables, recipe=recipe, exact=True).feature_names == ["x", "rare", "tails"]


@pytest.mark.server
def test_with_five_folds_hearts_oldpeak_is_fitted():
    tables = sorted(shared("data/heart").glob("*.csv"))
    recipe = {"numbers": {"missing": ["?"]}, "split": {"test": 0.2, "folds": 5}}
    assert securefedyj.simulate(tables, columns=["oldpeak"], recipe=recipe).feature_names == ["oldpeak"]


@pytest.mark.server
def test_abides_twenty_sites_are_accepted():
    tables = {path.stem: path for path in sorted(shared("data/abide").glob("*.csv"))}
    columns = ["lh_bankssts_thickness", "lh_cuneus_thickness"]
    assert len(tables) == 20
    assert securefedyj.simulate(tables, columns=columns).feature_names == columns
