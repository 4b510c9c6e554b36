"""What a coalition of centers and the coordinator sees of a whole fit. `views` has the method."""

from contextlib import suppress
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from securefedyj_core.protocol.participant import Participant
from securefedyj_core.recipe.planner import every_statistic
from securefedyj_core.recipe.stored import encode
from tests.core.federation import Federation
from tests.core.views import View, is_noise, told_apart

COPIES = 16  # of the column, so that a leak repeats within a window
OWN_ROWS = [0.5, 3.0]  # at every center of the coalition
OTHER_ROWS = [0.1, 0.2, 0.9, 1.3, 2.2, 7.5, 30.0]
FEW_OPENINGS = 3  # the handshake, the screening, and the first slopes


def tables(t, dataset):
    """The first t centers hold the same rows in every dataset. More rows of the same kind change no exact output."""
    honest = {
        "spread": np.array_split(OTHER_ROWS, t + 1),
        "gathered": [[]] * t + [OTHER_ROWS],
        "multiplied": np.array_split(OTHER_ROWS * 1000 + OWN_ROWS * t * 999, t + 1),
    }
    return [{f"x{copy}": rows for copy in range(COPIES)} for rows in [*[OWN_ROWS] * t, *honest[dataset]]]


class Enough(Exception):
    pass


def record(t, dataset, size, **options):
    return watch(Federation(tables(t, dataset), candidates=7 * COPIES, exact=True), size, **options)


def watch(federation, size, *, to_the_end=False, removed=None, **rules):
    """A fit in which the first `size` centers and the coordinator pool what they see."""
    view = View([party.session for party in federation.participants], range(size))
    everyone = federation.everyone

    def watched(stage):
        if stage is Participant.connect:
            with view.handshake(removed):
                return everyone(stage)
        if not to_the_end and federation.coordinator.session._step >= FEW_OPENINGS:
            raise Enough
        return everyone(stage)

    federation.everyone = watched
    with suppress(Enough):
        view.outputs = encode(federation.fit(**rules))
    return view


@pytest.fixture(scope="module", params=[1, pytest.param(2, marks=pytest.mark.server)], ids="t={}".format)
def t(request):
    return request.param


@pytest.fixture(scope="module")
def views(t):
    return [record(t, dataset, size=t, to_the_end=True) for dataset in ("spread", "gathered", "multiplied")]


def test_message_counts_and_lengths_depend_on_the_outputs_alone(views):
    first, *others = views
    for other in others:
        assert other.outputs == first.outputs
        assert other.traffic == first.traffic
        assert other.notices == first.notices


def test_a_message_that_is_shorter_at_a_center_without_rows_would_be_noticed(monkeypatch):
    traffic = {}
    for dataset in ("spread", "gathered"):

        def confirm(party, rows=tables(1, dataset)):  # noqa: B008 (bound once per turn of the loop)
            has_rows = not party.is_coordinator and len(rows[party.session.me]["x0"]) > 0
            return party.tell_all(b"!" * has_rows)

        monkeypatch.setattr(Participant, "confirm", confirm)
        traffic[dataset] = record(1, dataset, size=1).traffic
    assert traffic["spread"] != traffic["gathered"]


def test_t_centers_and_the_coordinator_cannot_tell_datasets_apart_nor_any_from_noise(views):
    seen = [view.values for view in views]
    assert all(map(is_noise, seen))
    assert not any(told_apart(first, second) for first, second in combinations(seen, 2))


@pytest.mark.parametrize("dataset", ["gathered", "multiplied"])
def test_one_more_center_tells_the_datasets_apart(t, dataset):
    assert told_apart(record(t, "spread", size=t + 1).values, record(t, dataset, size=t + 1).values)


def test_without_random_polynomials_t_centers_see_more_than_noise(t):
    assert not is_noise(record(t, "spread", size=t, removed="deal").values)


EVERY_STEP = {
    "format_version": 1,
    "describe": True,
    "split": {"by": "patient", "test": 0.2, "folds": 2},
    "columns": {
        "patient": {"kind": "passthrough"},
        "crp": {"winsorize": [0.1, 0.9], "impute": "median", "most_missing": 0.5, "digits": 2},
        "chol": {"optional": True, "transform": "box-cox", "indicator": True},
        "ward": {"kind": "category", "levels": ["a", "b", "c"], "impute": "most-frequent"},
    },
}
RULES = {"least_count": 5, "least_tail": 2}


def hospitals(one_lacks_a_column):
    """The same pooled rows either way. The last 100 have no `chol`, and the second center may hold just those."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "patient": [f"p{number}" for number in range(360)],
            "crp": rng.lognormal(size=360),
            "chol": np.append(rng.gamma(9, 20, 260), [np.nan] * 100),
            "ward": rng.choice(["a", "b", "c"], 360),
        }
    )
    if one_lacks_a_column:
        return [rows[:100], rows[260:].drop(columns="chol"), rows[100:260]]
    return [rows[:100], rows[100::2], rows[101::2]]


@pytest.mark.parametrize("exact", [True, False])
def test_a_recipe_of_every_step_shows_neither_how_rows_are_split_nor_who_lacks_an_optional_column(exact):
    terms = {"recipe": EVERY_STEP, "candidates": 64, "exact": exact}
    federations = [Federation(hospitals(lacking), **terms) for lacking in (False, True)]
    first, second = (watch(federation, 1, to_the_end=True, **RULES) for federation in federations)

    run = {type(step).__name__ for step in every_statistic(federations[0].coordinator.plan)}
    assert run >= {"Commonest", "Missingness", "Place", "Power", "Screen", "Standard"}
    assert {"Quantiles" if exact else "RoundedQuantiles", "LevelPercents"} <= run
    assert b"withheld" not in first.outputs
    assert first.outputs == second.outputs
    assert first.traffic == second.traffic
    assert first.notices == second.notices
    assert is_noise(first.values) and is_noise(second.values)
