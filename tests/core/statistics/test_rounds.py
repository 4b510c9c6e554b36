"""A round over S3 costs a tenth of a second, so rounds are most of a small fit's time."""

import pytest

from tests import cases
from tests.core.federation import Federation

COMMIT_ROUNDS = 4  # that a real job adds
RECIPE = {
    "format_version": 1,
    "describe": True,
    "numbers": {"winsorize": [0.02, 0.98], "impute": "median", "indicator": True, "most_missing": 0.6},
    "columns": {
        "chol": {"valid": [50, 700], "transform": "box-cox", "scale": "robust"},
        "sex": {"kind": "flag", "impute": "most-frequent"},
        "cp": {"kind": "category", "levels": [1, 2, 3, 4]},
        "num": {"kind": "passthrough"},
    },
}


def sessions_after_a_fit(**job):
    federation = Federation(cases.heart_frames().values(), **job)
    federation.fit(least_count=10, least_tail=5)
    return [party.session for party in federation.participants]


@pytest.fixture(scope="module")
def plain():
    return sessions_after_a_fit(exclude=["num"])


def test_the_four_hospitals_need_at_most_40_rounds_and_two_and_a_half_megabytes(plain):
    assert max(session.rounds for session in plain) + COMMIT_ROUNDS <= 40
    assert max(session.bytes_sent for session in plain) <= 2.5e6


@pytest.mark.server
@pytest.mark.parametrize(
    ("job", "rounds", "megabytes"),
    [
        ({"exclude": ["num"], "exact": True}, 76, 8),
        ({"exclude": ["num"], "recipe": {"split": {"folds": 5}}}, 60, 10),
        ({"recipe": RECIPE}, 90, 5),
        ({"recipe": RECIPE | {"split": {"test": 0.2, "folds": 5}}}, 110, 20),
    ],
    ids=["exact", "folds", "recipe", "recipe and folds"],
)
def test_other_fits_of_theirs_stay_within_their_rounds_and_bytes(job, rounds, megabytes):
    sessions = sessions_after_a_fit(**job)
    assert sessions[0].rounds + COMMIT_ROUNDS <= rounds
    assert max(session.bytes_sent for session in sessions) <= megabytes * 1e6
