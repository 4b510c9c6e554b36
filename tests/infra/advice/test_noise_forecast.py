"""The estimate of a private fit's error, from one local table."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import securefedyj
from securefedyj.infra.advice.noise_forecast import foresee
from securefedyj.infra.tables import open_frame
from securefedyj_core.errors import InputError
from securefedyj_core.recipe.request import Request
from tests.core.privacy.seeding import seed_noise

POOLED = pd.DataFrame(np.random.default_rng(0).lognormal(3, 0.5, (20_000, 4)), columns=list("abcd"))
RECIPE = {"numbers": {"valid": [0, 1000]}, "privacy": {"epsilon": 1.0}}


def estimate(table, recipe=RECIPE, **options):
    return foresee(open_frame(table), Request(recipe=recipe), **options)


@pytest.mark.server  # for its length
def test_a_tenth_of_the_rows_foretell_the_error_of_a_real_fit(monkeypatch):
    seed_noise(monkeypatch)
    exact = POOLED.apply(lambda values: stats.zscore(stats.yeojohnson(values)[0]))
    fits = [securefedyj.simulate([POOLED[center::4] for center in range(4)], recipe=RECIPE) for _ in range(3)]
    real = np.median([np.sqrt(((fit.transform(POOLED) - exact) ** 2).mean()) for fit in fits])

    foreseen = estimate(POOLED[:2000], rows=20_000)
    assert real / 3 < foreseen.typical_error < real * 3
    assert foreseen.is_of_use
    assert "too small" not in " ".join(foreseen.in_words())


def test_it_says_when_epsilon_is_too_small(monkeypatch):
    seed_noise(monkeypatch)
    foreseen = estimate(POOLED[["a"]][:500], RECIPE | {"privacy": {"epsilon": 0.01}})
    assert (foreseen.rows, foreseen.is_of_use) == (2000, False)
    assert "ε is too small to be of use" in foreseen.in_words()[-1]


def test_rows_past_a_patients_limit_do_not_count():
    table = pd.DataFrame({"id": np.arange(400) // 4, "sex": [0, 1] * 200})
    recipe = {"columns": {"sex": {"kind": "flag", "impute": "most-frequent"}}}
    foreseen = estimate(table, recipe | {"privacy": {"epsilon": 1.0, "by": "id", "most_rows": 2}}, rows=4000)
    assert foreseen.counted_rows == 2000
    assert foreseen.deviation == pytest.approx(2 * 4.531 * np.sqrt(4 / 3), rel=1e-3)


@pytest.mark.parametrize("options", [{"rows": 0}, {"centers": 1}, {"recipe": {}}])
def test_what_cannot_be_estimated_is_refused(options):
    with pytest.raises(InputError):
        estimate(POOLED[:10], **options)
