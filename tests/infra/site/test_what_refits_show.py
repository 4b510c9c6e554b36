"""The cases of docs/security.md that take several fits.

Each recovers a secret from exact results under no policy, and gets nothing to work with under the defaults.
"""

import itertools
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from securefedyj_core.errors import ContradictedFit, InputError, PolicyError
from tests import recoveries
from tests.infra.site.centers import DECLINED, NO_POLICY, Centers
from tests.recoveries import Published

pytestmark = pytest.mark.server  # no server, but many whole fits

VALUES = np.random.default_rng(0).lognormal(3, 0.5, (3, 500)).round(2)
OWN, SECOND, THIRD = VALUES[:, :200]
PATIENT = 41.3
LARGEST = max(SECOND.max(), THIRD.max())


def tables(own=OWN, second=SECOND, third=THIRD, column="x", third_name="c"):
    return {name: pd.DataFrame({column: values}) for name, values in [("a", own), ("b", second), (third_name, third)]}


ONE_MORE = np.r_[SECOND, PATIENT]
LATER_FITS = {
    "the same dataset": (tables(second=ONE_MORE), "train"),
    "a second dataset name": (tables(second=ONE_MORE), "copy"),
    "a renamed column": (tables(second=ONE_MORE, column="renamed"), "copy"),
    "another roster": (tables(second=ONE_MORE, third_name="c2"), "train"),
}


@pytest.fixture(scope="module")
def unguarded(tmp_path_factory):
    centers = Centers(tmp_path_factory.mktemp("unguarded"), **NO_POLICY)
    return centers, Published.of(centers.fit(tables(), exact=True), "x")


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """The fit that the later ones are near is not the latest."""
    centers = Centers(tmp_path_factory.mktemp("guarded"))
    assert centers.fit(tables()) != DECLINED
    assert centers.fit(tables(second=VALUES[1])) != DECLINED
    return centers


@pytest.mark.parametrize("later", LATER_FITS.values(), ids=LATER_FITS)
def test_one_more_patient_shows_in_exact_fits_and_by_default_gives_no_fit(unguarded, guarded, later):
    centers, before = unguarded
    parameters = centers.fit(*later, exact=True)
    after = Published.of(parameters, parameters.to_frame().index[0])
    assert recoveries.added_values(OWN, before, after, 600) == pytest.approx([PATIENT], rel=0.01)

    assert guarded.fit(*later) == DECLINED
    assert guarded.waiting == {"b": "few changes"}
    assert guarded.events["b"] == ["summarised", "refused"]
    assert guarded.events["a"] == ["summarised", "declined"]


def editing(centers, **terms):
    """Center a makes up its table, and has switched its own rules and checks off."""
    Centers(centers.folder, **NO_POLICY).config("a")
    centers.settings["a"] = {"read": {"accept": ["all"]}}
    results = []

    def fit(own):
        with suppress(ContradictedFit):  # the job stops, but its result has been opened
            centers.fit(tables(own), **terms)
        results.append(centers.opened)
        return Published.of(centers.opened, "x")

    return fit, results


def test_a_center_that_steers_the_fit_towards_the_maximum_gets_one_fit(tmp_path):
    fit, _ = editing(Centers(tmp_path / "unguarded", **NO_POLICY), exact=True)
    *_, third_estimate = itertools.islice(recoveries.maximum_by_editing(fit, 400, guess=OWN.max()), 3)
    assert third_estimate == pytest.approx(LARGEST, rel=0.01)

    centers = Centers(tmp_path / "default")
    fit, results = editing(centers)
    estimates = recoveries.maximum_by_editing(fit, 400, guess=OWN.max())
    assert next(estimates) != pytest.approx(LARGEST, rel=0.05)
    with pytest.raises(PolicyError, match='own rows contradict, no other is taken at centers "b", "c"'):
        next(estimates)
    assert len(results) == 1
    assert not any("opened" in events for events in centers.events.values())


def test_ending_a_steered_job_before_the_others_write_their_features_does_not_avoid_the_lock(tmp_path):
    def cancelled(name):
        raise InputError("cancelled")

    centers = Centers(tmp_path)
    fit, _ = editing(centers)
    centers.before_writing = cancelled
    with pytest.raises(InputError, match="cancelled"):
        fit(OWN.max() * np.linspace(0.999, 1, 50_000))
    with pytest.raises(PolicyError, match="own rows contradict"):
        fit(OWN)


def test_small_edits_end_with_the_allowance_of_the_others(tmp_path):
    centers = Centers(tmp_path, most_fits=2)
    fit, _ = editing(centers)
    first = fit(OWN)
    fit(OWN[1:])
    assert centers.fit(tables(OWN[2:])) == DECLINED
    assert centers.waiting == {"b": "spent", "c": "spent"}
    assert fit(OWN[::-1]) == first


def smallest_by_refusals(centers, tries=7):
    """Box-Cox is refused where a value is 0 or less. So each range halves what is known of b's lowest value."""
    low, high = -64.0, 0.0
    for _ in range(tries):
        middle = (low + high) / 2
        recipe = {"columns": {"x": {"valid": [middle, 1000], "transform": "box-cox"}}}
        try:
            if centers.fit(tables(second=np.r_[SECOND, -PATIENT]), recipe=recipe) == DECLINED:
                break
            high = middle
        except InputError as error:
            assert "Box-Cox takes only" in str(error)
            low = middle
    return low, high


def test_refusals_that_depend_on_values_count_as_fits(tmp_path):
    low, high = smallest_by_refusals(Centers(tmp_path / "unguarded", **NO_POLICY))
    assert low < -PATIENT < high == low + 0.5

    with pytest.raises(PolicyError, match="not approved"):
        smallest_by_refusals(Centers(tmp_path / "default"))
    unattended = Centers(tmp_path / "unattended", approval="none", most_fits=3)
    assert smallest_by_refusals(unattended) == (-48, -40)
    assert unattended.waiting["b"] == "spent"


def test_steering_an_unscaled_fit_sets_the_lock_too(tmp_path):
    fit, _ = editing(Centers(tmp_path), standardize=False)
    fit(OWN.max() * np.linspace(0.999, 1, 50_000))
    with pytest.raises(PolicyError, match="own rows contradict"):
        fit(80 * np.linspace(0.999, 1, 50_000))
