"""test_every_step.py has the exports, the stored file and the private form."""

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import KBinsDiscretizer

from securefedyj import simulate


@pytest.mark.filterwarnings("ignore:Bins whose width")
@pytest.mark.parametrize("exact", [True, False])
def test_the_bins_are_those_of_scikit_learn_on_the_pooled_rows(exact):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"crp": random.lognormal(1, 1, 900).round(2), "age": random.normal(60, 12, 900).round()})
    table["packs"] = random.gamma(2, 10, 900).round() * (random.random(900) < 0.55)  # ties leave fewer bins
    recipe = {"numbers": {"bins": 10, "digits": 5}}
    parameters = simulate([table[:200], table[200:500], table[500:]], recipe=recipe, exact=exact)

    expected = KBinsDiscretizer(10, encode="ordinal", quantile_method="inverted_cdf").fit_transform(table)
    errors = np.abs(parameters.transform(table).to_numpy() - expected)
    assert errors.max() <= 1 and errors.mean() <= (0 if exact else 0.01)
    assert parameters.to_frame()[["lambda", "mean", "std"]].isna().all(axis=None)  # nothing else is published
