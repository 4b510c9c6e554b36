"""`folds = "centers"`: each fold leaves out one center, which then adapts to it as a later site would."""

import pytest
from numpy.testing import assert_allclose

from securefedyj import Recipe, SecureFedYJError, simulate
from securefedyj_core.recipe.request import Request
from securefedyj_core.recipe.wording import what_is_published
from tests.harmonizing import COLUMNS, SCALED, recipe, sites

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

BY_CENTER = {"split": {"folds": "centers"}}


def test_a_fold_is_the_fit_of_the_others_and_the_center_adapts_to_it():
    tables = sites()
    parameters = simulate(tables, recipe=recipe(numbers=SCALED, **BY_CENTER), exact=True)
    east = tables.pop("east")
    others = simulate(tables, recipe=recipe(numbers=SCALED), exact=True)
    for own, expected, table in [("east", others.adapt(east), east), ("south", others.at("south"), tables["south"])]:
        found = parameters.fold(1).at(own).transform(table)
        assert_allclose(found[[*COLUMNS, "age"]], expected.transform(table)[[*COLUMNS, "age"]], atol=1e-6)


def test_each_center_is_one_fold_but_for_its_test_rows():
    tables = sites()
    parameters = simulate(tables, recipe={"split": {"folds": "centers", "test": 0.2, "by": "code"}})
    assert parameters.fold_centers == list(tables)
    for fold, (name, table) in enumerate(tables.items()):
        assert set(parameters.at(name).split(table)) == {-1, fold}
    assert set(parameters.adapt(table).split(table)) == {-1, 3}
    assert parameters.fold(0).transform(table)["age"].mean() < parameters.fold(2).transform(table)["age"].mean()
    with pytest.raises(SecureFedYJError, match=r"parameters\.at\(center\)"):
        parameters.split(table)


def test_a_column_is_withheld_if_any_fold_would_publish_one_centers_own_values():
    tables = sites()
    tables["east"].loc[7:, "a"] = None  # so without north, nearly all of it is south's
    assert "a" in simulate(tables, recipe={"split": {"folds": 3}}).feature_names
    assert "withheld" in simulate(tables, recipe=BY_CENTER).left_out["a"]


@pytest.mark.parametrize(
    ("rows", "terms", "message"),
    [
        ((50, 50), {"recipe": BY_CENTER}, "would fit one center by itself"),
        ((50, 50, 50), {"recipe": BY_CENTER, "exact": True, "policy": {}}, "each center's own sums"),
        ((50, 50, 50), {"recipe": BY_CENTER | {"privacy": {"epsilon": 1.0}}}, 'folds = "centers"'),
    ],
)
def test_it_is_refused_where_it_would_publish_a_center_outright(rows, terms, message):
    with pytest.raises(SecureFedYJError, match=message):
        simulate(sites(rows), **terms)


def test_whoever_approves_reads_that_the_centers_own_means_show():
    assert "this center's own means" in what_is_published(Request(recipe=Recipe.model_validate(BY_CENTER)))[-1]
