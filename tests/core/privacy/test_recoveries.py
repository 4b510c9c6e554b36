"""What a center works out after an exact fit, it no longer can. No guard is on in either."""

import itertools
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import securefedyj
from tests import recoveries
from tests.core.privacy.seeding import seed_noise
from tests.recoveries import Published

OWN, SECOND, THIRD = np.random.default_rng(0).lognormal(3, 0.5, (3, 200)).round(2)
EXACT = {"exact": True, "numbers": {"accept": True}}
PRIVATE = {"privacy": {"epsilon": 1.0, "delta": 1e-6}}

pytestmark = [
    pytest.mark.parametrize(("recipe", "is_recovered"), [(EXACT, True), (PRIVATE, False)], ids=["exact", "private"]),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),  # of the recoveries' own arithmetic, on noisy parameters
    pytest.mark.filterwarnings("ignore:center .*column"),  # made-up tables look odd
]


@pytest.fixture(autouse=True)
def _seeded(monkeypatch):
    seed_noise(monkeypatch)


def published(recipe, *parts):
    frames = [pd.DataFrame({"x": part}, dtype=float) for part in parts]
    return Published.of(securefedyj.simulate(frames, recipe=recipe), "x")


def test_the_others_few_values_show_only_in_an_exact_fit(recipe, is_recovered):
    found = recoveries.few_outside_values(OWN, published(recipe, OWN, [9.78], [26.89]))
    assert (found is not None and list(found) == pytest.approx([9.78, 26.89], abs=0.5)) == is_recovered


def test_values_beside_zeros_show_only_in_an_exact_fit(recipe, is_recovered):
    parameters = published(recipe, OWN, [0] * 90 + [15.77], [0] * 73 + [22.94])
    _, values = recoveries.outside_values_beside(0.0, OWN, parameters)
    assert (list(values) == pytest.approx([15.77, 22.94], abs=0.5)) == is_recovered


def test_the_counts_of_a_flag_and_a_score_show_only_in_an_exact_fit(recipe, is_recovered):
    flag = published(recipe, *np.array_split(np.repeat([0, 1], [153, 422]), 3))
    assert (recoveries.share_of_ones(flag) == Fraction(422, 575)) == is_recovered
    histogram = [67, 177, 159, 103, 69]
    score = published(recipe, *np.array_split(np.repeat(range(1, 6), histogram), 3))
    assert (list(recoveries.histogram_of_score(range(1, 6), score)) == histogram) == is_recovered


def test_one_more_patient_shows_only_in_exact_fits(recipe, is_recovered):
    before, after = published(recipe, OWN, SECOND, THIRD), published(recipe, OWN, [*SECOND, 61.3], THIRD)
    assert (recoveries.added_values(OWN, before, after, 600)[0] == pytest.approx(61.3, rel=0.05)) == is_recovered


@pytest.mark.server  # for its length
def test_a_center_that_edits_its_table_finds_the_count_and_the_maximum_only_in_exact_fits(recipe, is_recovered):
    def fit(own):
        return published(recipe, own, SECOND, THIRD)

    assert (recoveries.count_by_editing(fit) == 400) == is_recovered
    maximum = max(SECOND.max(), THIRD.max())
    estimates = itertools.takewhile(np.isfinite, recoveries.maximum_by_editing(fit, 400, guess=OWN.max()))
    assert any(abs(estimate / maximum - 1) < 0.01 for estimate in itertools.islice(estimates, 3)) == is_recovered


def test_a_ceiling_shows_to_seven_digits_only_in_an_exact_fit(recipe, is_recovered):
    below = np.random.default_rng(0).uniform(20, 70, (3, 30))
    parameters = published(recipe, *(np.r_[[97.123456] * 2970, values] for values in below))
    assert (recoveries.maximum_at_limit(parameters) == pytest.approx(97.123456, rel=1e-6)) == is_recovered
