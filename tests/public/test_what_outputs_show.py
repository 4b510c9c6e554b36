"""The cases of docs/security.md that take one fit, or a few. Each recovers a secret from an exact fit with no policy,
and fails to where results are rounded or a guard is on."""

from fractions import Fraction
from functools import partial

import numpy as np
import pandas as pd
import pytest

import securefedyj
from tests import cases, recoveries
from tests.recoveries import Published

pytestmark = pytest.mark.filterwarnings("ignore:.*withheld")

OWN = np.random.default_rng(0).lognormal(3, 0.5, 200).round(2)
LEAST_COUNT = {"least_count": 30, "least_rows": 0}
AS_THEY_ARE = {"accept": ["all"]}
NO_TRANSFORM = {"numbers": {"transform": "none"}}
TRIALS = range(20)
BY_CHANCE = 3  # of the trials. A blind guess is within a few percent of a value in about one


def fit(columns, policy=None, exact=True, **terms):
    """`columns` gives each column's values at each center."""
    centers = zip(*columns.values(), strict=True)
    frames = [pd.DataFrame(dict(zip(columns, map(pd.Series, parts), strict=True)), dtype=float) for parts in centers]
    return securefedyj.simulate(frames, policy=policy, exact=exact, read=AS_THEY_ARE, **terms)


def published(trials, exact, **terms):
    """Each trial is a column, given by its values at each center."""
    parameters = fit({f"x{number}": parts for number, parts in enumerate(trials)}, exact=exact, **terms)
    found = [Published.of(parameters, f"x{number}") for number in range(len(trials))]
    assert all(found)
    return found


def assert_rounding_closes(successes, least=17):
    """`successes` takes `exact`, and says of each trial whether its secret was found."""
    assert sum(successes(True)) >= least
    assert sum(successes(False)) <= BY_CHANCE


def assert_nothing_is_published(parameters):
    table = parameters.to_frame()
    assert set(table["status"]) == {"withheld"}
    assert (table["lambda"] == 1).all()
    assert table[["mean", "std"]].isna().all(axis=None)


def test_a_center_solves_for_the_others_few_values_unless_least_count_is_on():
    outside = {"one": [14.41], "two": [9.78, 26.89], "three": [23.08, 29.41, 62.72]}
    columns = {name: (OWN, values[:1], values[1:]) for name, values in outside.items()}
    unguarded = fit(columns)
    for name, values in outside.items():
        assert recoveries.few_outside_values(OWN, Published.of(unguarded, name)) == pytest.approx(values, abs=0.005)
    assert_nothing_is_published(fit(columns, LEAST_COUNT))


def test_the_fewest_outside_values_that_least_count_lets_through_cannot_be_solved_for():
    outside = np.random.default_rng(1).lognormal(3, 0.5, 32)
    columns = {"enough": (OWN, outside[:16], outside[16:]), "short": (OWN, outside[:15], outside[17:])}
    guarded = fit(columns, LEAST_COUNT)
    assert Published.of(guarded, "short") is None  # 15 values count for 14: one of them is the commonest
    found = recoveries.few_outside_values(OWN, Published.of(guarded, "enough"))
    assert found is None or np.abs(found[:, None] - outside).min() > 0.005


def test_zeros_or_a_ceiling_hide_nothing_and_do_not_count():
    commonest = {"zeros": 0.0, "ceiling": 100.0}
    columns = {name: (OWN, [value] * 90 + [15.77], [value] * 73 + [22.94]) for name, value in commonest.items()}
    unguarded = fit(columns)
    for name, value in commonest.items():
        copies, values = recoveries.outside_values_beside(value, OWN, Published.of(unguarded, name))
        assert (copies, values) == (163, pytest.approx([15.77, 22.94], abs=0.005))
    assert_nothing_is_published(fit(columns, LEAST_COUNT))


def test_only_an_exact_fit_shows_the_counts_of_a_flag_and_a_short_score():
    histogram = [67, 177, 159, 103, 69]
    shuffled = np.random.default_rng(0).permutation
    columns = {
        "sex": np.array_split(shuffled(np.repeat([0, 1], [153, 422])), 3),
        "score": np.array_split(shuffled(np.repeat(range(1, 6), histogram)), 3),
    }
    for exact in (True, False):
        sex, score = published(list(columns.values()), exact)
        assert (recoveries.share_of_ones(sex) == Fraction(422, 575)) == exact
        assert (list(recoveries.histogram_of_score(range(1, 6), score)) == histogram) == exact


def test_only_an_exact_mean_of_a_flag_shows_a_divisor_of_the_pooled_count():
    pooled = cases.real_table("heart")["sex"]
    for exact in (True, False):
        parameters = securefedyj.simulate(cases.heart_frames(), columns=["sex"], exact=exact, read=AS_THEY_ARE)
        share = recoveries.share_of_ones(Published.of(parameters, "sex"))
        assert (share == Fraction(int(pooled.sum()), len(pooled))) == exact


def test_only_an_exact_limit_shows_a_ceiling_to_seven_digits():
    ceiling = 97.123456
    below = np.random.default_rng(0).uniform(20, 70, (3, 30))
    columns = {"saturation": [np.r_[[ceiling] * 2970, values] for values in below]}
    misses = []
    for exact in (True, False):
        parameters = fit(columns, exact=exact)
        assert parameters.to_frame().loc["saturation", "status"] == "limit"
        misses.append(abs(recoveries.maximum_at_limit(Published.of(parameters, "saturation")) / ceiling - 1))
    assert misses[0] < 1e-7 < misses[1]


@pytest.mark.server
def test_rounding_hides_the_count_at_every_level_of_a_score():
    scores = [np.random.default_rng(trial).integers(0, 11, 300 + trial) for trial in TRIALS]

    def successes(exact):
        found = published([np.array_split(score, 3) for score in scores], exact)
        owns = (np.bincount(score[:100], minlength=11) for score in scores)
        histograms = map(partial(recoveries.histogram_by_lattice, range(11)), owns, found)
        return [np.array_equal(each, np.bincount(score)) for each, score in zip(histograms, scores, strict=True)]

    assert_rounding_closes(successes, least=10)


def test_rounding_hides_the_count_and_sum_of_whole_numbers():
    ages = [np.random.default_rng(trial).integers(20, 90, 301 + 31 * trial) for trial in TRIALS]

    def successes(exact):
        found = published([np.array_split(age, 3) for age in ages], exact, recipe=NO_TRANSFORM)
        sums = (recoveries.count_and_sum(each, np.arange(256, 1024)) for each in found)
        return [each == (len(age), age.sum()) for each, age in zip(sums, ages, strict=True)]

    assert_rounding_closes(successes, least=12)


@pytest.mark.server
def test_rounding_hides_the_one_value_of_a_center_that_joins():
    values = [np.random.default_rng(trial).lognormal(3, 0.5, 601) for trial in TRIALS]

    def successes(exact):
        before = published([np.split(each[:-1], 3) for each in values], exact)
        after = published([[*np.split(each[:-1], 3), [each[-1], *[np.nan] * 19]] for each in values], exact)
        fits = zip(values, before, after, strict=True)
        return [abs(recoveries.added_values(each[:200], *both, 600)[0] / each[-1] - 1) < 0.05 for each, *both in fits]

    assert_rounding_closes(successes)


def test_rounding_hides_the_value_between_two_valid_ranges():
    """Knowing that one value lies from 40 to 60, a guess is within 0.2 of it once in fifty times."""
    randoms = [np.random.default_rng(trial) for trial in TRIALS]
    values = [np.r_[each.uniform(40, 60), each.uniform(0, 40, 170), each.uniform(60, 100, 129)] for each in randoms]
    trials = [[each[center::3] for center in range(3)] for each in values]

    def successes(exact):
        recipes = [{"numbers": {"transform": "none", "valid": valid}} for valid in ([0, 100], [0, 40], [60, 100])]
        fits = zip(values, *(published(trials, exact, recipe=recipe) for recipe in recipes), strict=True)
        return [abs(recoveries.value_between_ranges(*three, 300) - each[0]) < 0.2 for each, *three in fits]

    assert_rounding_closes(successes)


@pytest.mark.server
def test_rounding_hides_the_one_value_of_a_fold():
    values = np.random.default_rng(0).lognormal(3, 0.5, (400, len(TRIALS)))
    table = pd.DataFrame(values).add_prefix("x").assign(id=range(400))
    recipe = NO_TRANSFORM | {"split": {"by": "id", "folds": 5}, "columns": {"id": {"kind": "passthrough"}}}

    def fitted(exact):
        return securefedyj.simulate(
            [table[center::3] for center in range(3)], recipe=recipe, exact=exact, read=AS_THEY_ARE
        )

    lone, *others = np.flatnonzero(fitted(False).split(table) == 0)
    table.iloc[others, :-1] = np.nan

    def successes(exact):
        parameters = fitted(exact)
        fits = [(Published.of(parameters, name), Published.of(parameters.fold(0), name)) for name in table.columns[:-1]]
        found = np.array([recoveries.value_in_fold(*both, 400 - len(others)) for both in fits])
        return np.abs(found / values[lone] - 1) < 0.02

    assert_rounding_closes(successes)


@pytest.mark.server
def test_rounding_hides_the_others_count_from_a_center_that_edits_its_table():
    others = [np.array_split(np.random.default_rng(trial).lognormal(3, 0.5, 400 + 13 * trial), 2) for trial in TRIALS]

    def successes(exact):
        found = []

        def fit_of(trial, own):
            if not found:
                found.extend(published([(own, *parts) for parts in others], exact))
            return found[trial]

        return [recoveries.count_by_editing(partial(fit_of, trial)) == 400 + 13 * trial for trial in TRIALS]

    assert_rounding_closes(successes)
