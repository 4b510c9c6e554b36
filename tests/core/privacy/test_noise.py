"""The noise is what the guarantee says: in its distribution, in its size, and in who adds it."""

import math
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import securefedyj
from securefedyj_core.bounds import MAX_COLUMNS, MAX_PARTIES
from securefedyj_core.errors import InputError
from securefedyj_core.mpc.randomness import Committee
from securefedyj_core.privacy.fit import SUM_BITS
from securefedyj_core.privacy.noise import FULL_WEIGHT, Noise, discrete_gaussian, multiplier, require_opendp
from securefedyj_core.recipe.document import (
    LEAST_DELTA,
    LEAST_EPSILON,
    MOST_DELTA,
    MOST_EPSILON,
    MOST_ROWS_PER_PATIENT,
    PrivacyKeys,
)
from tests.core.federation import Federation

BY_CHANCE = 1e-7  # OpenDP takes no seed, so each of its tests fails this often


def true_delta(scale, epsilon):
    """Of the Gaussian mechanism with a sensitivity of 1, by its closed form."""
    near, far = 1 / (2 * scale) - epsilon * scale, -1 / (2 * scale) - epsilon * scale
    return stats.norm.cdf(near) - math.exp(epsilon + stats.norm.logcdf(far))


def test_a_partys_noise_is_the_discrete_gaussian_and_no_rounded_normal():
    drawn = np.array(Noise(scale=0.6, parties=3).added_to(np.full(20_000, 7))) - 7
    observed = np.bincount(drawn.clip(-2, 2) + 2)
    support = np.arange(-20, 21)

    def fit_to(weights):
        expected = np.bincount(support.clip(-2, 2) + 2, weights)
        return stats.chisquare(observed, expected / expected.sum() * len(drawn)).pvalue

    assert drawn.dtype == np.int64
    assert fit_to(np.exp(-(support**2) / (2 * 0.6**2))) > BY_CHANCE
    assert fit_to(stats.norm.cdf(support + 0.5, scale=0.6) - stats.norm.cdf(support - 0.5, scale=0.6)) < BY_CHANCE


@pytest.mark.parametrize(("centers", "parties", "threshold"), [(2, 3, 1), (5, 5, 2)])
def test_what_is_opened_holds_the_noise_of_every_party_and_helper(centers, parties, threshold):
    levels = {"kind": "category", "levels": list(range(1000))}
    recipe = {"describe": True, "columns": dict.fromkeys("abc", levels), "privacy": {"epsilon": 1.0}}
    federation = Federation([dict.fromkeys("abc", ())] * centers, recipe=recipe)
    federation.fit()
    (opened,) = federation.coordinator.released
    curators = FULL_WEIGHT * math.sqrt(3 / (2 * 0.024356))  # ρ at ε = 1 and δ = 1e-6
    standard = np.array(opened) / (curators * math.sqrt(parties / (parties - threshold)))

    assert stats.kstest(standard, "norm").pvalue > BY_CHANCE
    assert BY_CHANCE < stats.chi2.cdf((standard**2).sum(), len(standard)) < 1 - BY_CHANCE
    assert abs(np.corrcoef(standard[:1001], standard[1001:2002])[0, 1]) < 0.2


@pytest.mark.parametrize("parties", [3, 4, 9, MAX_PARTIES])
@pytest.mark.parametrize(("epsilon", "delta"), [(0.1, 1e-9), (1.0, 1e-6), (8.0, 1e-5)])
def test_the_noise_is_enough_without_that_of_t_parties(parties, epsilon, delta):
    privacy = PrivacyKeys(epsilon=epsilon, delta=delta, by="id", most_rows=3)
    threshold = Committee.default_threshold(parties)
    noise = Noise.calibrated(privacy, 5, parties, threshold)
    left = noise.scale * math.sqrt(parties - threshold) / (3 * math.sqrt(5) * FULL_WEIGHT)

    profile = require_opendp().c.make_zCDP_to_approxDP(discrete_gaussian(left)).map(1.0)
    assert 0.999 * epsilon < profile.epsilon(delta) <= epsilon
    assert true_delta(left, epsilon) < delta


@pytest.mark.parametrize("epsilon", [LEAST_EPSILON, MOST_EPSILON])
@pytest.mark.parametrize("delta", [LEAST_DELTA, MOST_DELTA])
def test_every_recipe_gets_enough_noise_and_a_scale_at_which_discrete_gaussians_add_up(epsilon, delta):
    profile = require_opendp().c.make_zCDP_to_approxDP(discrete_gaussian(multiplier(epsilon, delta))).map(1.0)
    assert profile.epsilon(delta) <= epsilon
    assert Noise.calibrated(PrivacyKeys(epsilon=epsilon, delta=delta), 1, MAX_PARTIES, 1).scale > 1000


@pytest.mark.parametrize("columns", [1, MAX_COLUMNS])
def test_the_largest_noise_does_not_saturate_and_hides_a_count_to_its_last_bit(columns):
    privacy = PrivacyKeys(epsilon=LEAST_EPSILON, delta=LEAST_DELTA, by="id", most_rows=MOST_ROWS_PER_PATIENT)
    noise = Noise.calibrated(privacy, columns, 3, 1)
    noisy = noise.added_to(np.full(2000, 7))

    assert len(set(noisy)) == len(noisy)
    assert stats.kstest([count / noise.scale for count in noisy], "norm").pvalue > BY_CHANCE
    for shift in range(0, 52, 4):
        assert stats.chisquare(np.bincount([(count >> shift) % 16 for count in noisy])).pvalue > BY_CHANCE
    assert MAX_PARTIES * 128 * noise.scale < 2**SUM_BITS


def test_noise_beyond_64_bits_is_opened_whole(monkeypatch):
    monkeypatch.setattr(Noise, "added_to", lambda noise, counts: [-(2**76)] * len(counts))
    federation = Federation([{"x": [1.0]}] * 3, recipe={"numbers": {"valid": [0, 9]}, "privacy": {"epsilon": 1}})
    federation.fit()
    assert set(federation.coordinator.released[0]) == {-3 * 2**76}


def test_the_scale_is_the_same_to_the_last_bit_with_any_opendp(monkeypatch):
    monkeypatch.setitem(sys.modules, "opendp.prelude", None)
    assert multiplier.__wrapped__(1.0, 1e-6).hex() == "0x1.21f9f62395b95p+2"


def test_no_seed_repeats_the_noise():
    def opened():
        np.random.seed(0)
        federation = Federation([{"x": [1.0]}] * 3, recipe={"numbers": {"valid": [0, 9]}, "privacy": {"epsilon": 1}})
        federation.fit()
        return federation.coordinator.released[0]

    assert not set(opened()) & set(opened())


def test_without_opendp_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "opendp.prelude", None)
    frames = [pd.DataFrame({"x": [1.0, 2.0]})] * 3
    with pytest.raises(InputError, match=r"pip install .*\[privacy\]"):
        securefedyj.simulate(frames, recipe={"privacy": {"epsilon": 1}})
