"""`normalize`, `keep` and `top`, against their definitions on the pooled rows."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest

from securefedyj import Parameters, Recipe, SecureFedYJError, simulate
from tests.command import securefedyj
from tests.shared import shared

pytestmark = pytest.mark.filterwarnings("ignore:.*(named like an id|withheld)")

AS_IT_IS = {"transform": "none", "scale": "none"}
METHODS = ["cpm", "median-of-ratios"]


def counts(rows=90, genes=24, seed=0):
    random = np.random.default_rng(seed)
    levels = np.exp(np.linspace(-2, 9, genes) + random.normal(0, random.uniform(0.2, 1.5, genes), (rows, genes)))
    reads = random.poisson(levels * random.lognormal(0, 0.6, (rows, 1)))
    return pd.DataFrame(reads.astype(float), columns=[f"gene{number}" for number in range(genes)])


def in_three(table):
    return [table[start::3] for start in range(3)]


def recipe(**keys):
    return {"groups": {"genes": {"match": "gene*", **AS_IT_IS, **keys}}}


def cpm(table):
    return (1e6 * table).div(table.sum(axis=1), axis=0)


def poscounts(table, fitted_on=None):
    """The size factors of PyDESeq2 0.5's `fit_size_factors("poscounts")`."""
    fitted_on = table if fitted_on is None else fitted_on
    log_means = np.log(fitted_on.mask(fitted_on == 0, 1)).mean()

    def log_factors(rows):
        return (np.log(rows.where(rows > 0)) - log_means).loc[:, log_means > 0].median(axis=1)

    return np.exp(log_factors(table) - log_factors(fitted_on).mean())


def normalized(method, table, fitted_on=None):
    return cpm(table) if method == "cpm" else table.div(poscounts(table, fitted_on), axis=0)


def selected(values, at_least, share, top):
    kept = values.loc[:, (values >= at_least).mean() >= share]
    largest = np.log1p(kept).var(ddof=0).nlargest(top).index
    return [name for name in kept if name in largest]


@cache
def tcga():
    table = pd.read_csv(shared("data/tcga/kirc_mirna_counts.csv.gz"), dtype={"site": str})
    sites = [table[table.site == site] for site in table.site.value_counts().index[:2]]
    return table.filter(like="hsa-"), [*sites, table.drop(pd.concat(sites).index)]


@pytest.mark.parametrize("method", METHODS)
def test_tcga_gives_the_pooled_size_factors_and_sets(method):
    table, sites = tcga()
    keys = {"match": "hsa-*", "keep": {"at_least": 1, "share": 0.2}, "transform": "log1p", "top": 100}
    parameters = simulate(sites, recipe=recipe(normalize=method, **keys), exact=True)
    expected = normalized(method, table)
    assert parameters.feature_names == selected(expected, 1, 0.2, 100)
    np.testing.assert_allclose(np.expm1(parameters.transform(table)), expected[parameters.feature_names], rtol=1e-7)


@pytest.mark.parametrize("method", METHODS)
def test_tcga_passes_the_default_stops_and_guards_and_lands_near_the_pooled_result(method):
    table, sites = tcga()
    keys = {"match": "hsa-*", "keep": {"at_least": 1, "share": 0.5}, "transform": "log1p", "scale": "standard"}
    parameters = simulate(sites, recipe=recipe(normalize=method, top=60, **keys))
    expected = normalized(method, table)
    assert len(set(parameters.feature_names) & set(selected(expected, 1, 0.5, 60))) >= 59
    logarithms = np.log1p(expected[parameters.feature_names])
    errors = parameters.transform(table) - (logarithms - logarithms.mean()) / logarithms.std(ddof=0)
    assert np.sqrt((errors**2).mean(axis=None)) < 0.03


@pytest.mark.parametrize("method", METHODS)
def test_each_fold_has_its_own_factors_and_columns_and_serves_one_new_patient(method, tmp_path):
    table, new = counts(), counts(1, seed=1)
    table.iloc[[3, 8], 20] = np.nan
    keys = {"keep": {"at_least": 2, "share": 0.6}, "transform": "log1p", "top": 8}
    document = recipe(normalize=method, **keys) | {"split": {"test": 0.2, "folds": 2}}
    simulate(in_three(table), recipe=document, exact=True).save(tmp_path / "params.json")
    parameters = Parameters.load(tmp_path / "params.json")
    places = parameters.split(table)
    for fit, left_out in [(parameters, [-1]), *((parameters.fold(i), [-1, i]) for i in range(2))]:
        training = table[~places.isin(left_out)]
        assert len(training) < 80
        assert fit.feature_names == selected(normalized(method, training), 2, 0.6, 8)
        expected = np.log1p(normalized(method, new, training))[fit.feature_names]
        np.testing.assert_allclose(fit.transform(new)[fit.feature_names], expected, rtol=1e-7)


@pytest.mark.parametrize("keys", [{"keep": {"at_least": 3000, "share": 0.5}}, {"top": 5}])
def test_a_dropped_column_publishes_its_verdict_and_nothing_that_later_steps_ask(keys, tmp_path):
    later = {"transform": "log1p", "scale": "robust", "impute": "median"}
    table = counts().iloc[:, 6:].assign(age=np.linspace(30, 80, 90))
    parameters = simulate(in_three(table), recipe=recipe(normalize="cpm", **keys, **later))
    parameters.save(tmp_path / "params.json")
    columns = json.loads((tmp_path / "params.json").read_text())["columns"]
    assert 3 < len(parameters.left_out) < 15
    for name in parameters.left_out:
        published = {key: value for key, value in columns[name].items() if value is not None}
        verdict = {"keep": False} if "keep" in keys else {"top": {"is_kept": False}}
        assert published == {"status": "dropped", "passes": True, **verdict}


@pytest.mark.parametrize("exact", [True, False])
def test_a_tie_for_the_last_place_goes_to_the_earlier_column(exact):
    steps = np.arange(60.0)
    table = pd.DataFrame({f"gene{n}": factor * steps for n, factor in enumerate([1, 2, -2, 5, 2, 0.5])})
    parameters = simulate(in_three(table), recipe=recipe(top=3), exact=exact)
    assert parameters.feature_names == ["gene1", "gene2", "gene3"]


def test_top_ranks_variances_of_any_size_about_any_mean():
    noise = np.random.default_rng(0).normal(size=60)
    table = pd.DataFrame({"gene0": 7.0, "gene1": 1e-9 * noise, "gene2": 1e9 + 1e-3 * noise, "gene3": 1e16 * noise})
    for top in range(1, 6):
        assert simulate(in_three(table), recipe=recipe(top=top), exact=True).feature_names == list(table)[-top:]


@pytest.mark.parametrize("exact", [True, False])
def test_top_takes_a_column_that_a_large_lambda_sends_beyond_every_bound(exact):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"gene0": random.normal(size=90), "gene1": 2024 - random.gamma(2, 30, 90)})
    parameters = simulate(in_three(table), recipe={"groups": {"g": {"match": "gene*", "top": 1}}}, exact=exact)
    assert parameters.feature_names == ["gene1"] and parameters.to_frame().loc["gene1", "lambda"] > 10


def test_keep_takes_its_share_of_all_rows_and_includes_both_bounds():
    table = pd.DataFrame({"gene0": [5, 5, 5, 0, 0, 0], "gene1": [5, 5, 4.9, 0, 0, 0], "gene2": [5, 5, *[np.nan] * 4]})
    parameters = simulate(in_three(table), recipe=recipe(keep={"at_least": 5, "share": 0.5}), exact=True)
    assert parameters.feature_names == ["gene0"]


def test_a_tiny_share_cannot_ask_about_the_largest_value():
    table = pd.DataFrame({"gene0": np.arange(90.0) % 45, "gene1": np.arange(90.0) % 45 + 2})
    parameters = simulate(in_three(table), recipe=recipe(keep={"at_least": 44, "share": 0.001}))
    assert parameters.feature_names == ["gene1"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("cells", "value", "message"),
    [(2, -1, 'column "gene2": a value is negative'), (slice(None), 0, 'a row has a total of 0 in the group "genes"')],
)
def test_what_is_no_row_of_counts_is_refused(method, cells, value, message):
    table, faulty = counts(), counts()
    faulty.iloc[4, cells] = value
    parameters = simulate(in_three(table), recipe=recipe(normalize=method), exact=True)
    with pytest.raises(SecureFedYJError, match=message):
        parameters.transform(faulty)
    with pytest.raises(SecureFedYJError, match=message):
        simulate(in_three(faulty), recipe=recipe(normalize=method, top=3))


def test_a_refusal_for_a_test_row_writes_nothing(tmp_path):
    table, split = counts(), {"split": {"test": 0.3, "by": "id"}}
    table["id"] = range(90)
    is_test = simulate(in_three(table), recipe=recipe() | split, exact=True).split(table) == -1
    faulty, message = table.assign(gene2=table.gene2.mask(is_test, -1)), "a value is negative"
    (tmp_path / "recipe.toml").write_text('[groups.g]\nmatch = "g*"\nnormalize = "cpm"\n[split]\ntest = 0.3\nby = "id"')
    for center, own in zip("abc", in_three(faulty), strict=True):
        own.to_csv(tmp_path / f"{center}.csv", index=False)
    tables = [f"{center}={tmp_path}/{center}.csv" for center in "abc"]
    result = securefedyj("simulate", *tables, "--recipe", tmp_path / "recipe.toml", "--out", tmp_path / "out", status=1)
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("method", METHODS)
def test_a_patient_with_no_counts_at_all_keeps_the_gaps(method):
    table = counts()
    table.iloc[4] = np.nan
    features = simulate(in_three(table), recipe=recipe(normalize=method), exact=True).transform(table)
    np.testing.assert_allclose(features, normalized(method, table), rtol=1e-7)


@pytest.mark.parametrize("method", METHODS)
def test_a_small_matrix_with_true_zeros_and_deeper_libraries_at_one_center_passes_the_stops(method):
    table = counts(150).iloc[:, 8:]
    table.iloc[::7, 10] = 0
    first, *others = in_three(table)
    document = {"groups": {"genes": {"match": "gene*", "normalize": method}}}
    assert simulate([10 * first, *others], recipe=document).feature_names == list(table)


def test_a_center_that_steers_the_fit_of_normalized_counts_is_noticed():
    first, *others = in_three(counts(150).iloc[:, 8:])
    made_up = pd.concat([first] * 40)
    made_up["gene9"] = (made_up.sum(axis=1) * np.linspace(0.99, 1.01, len(made_up))).round()
    with pytest.raises(SecureFedYJError, match='column "gene9"'):
        simulate([made_up, *others], recipe={"groups": {"genes": {"match": "gene*", "normalize": "cpm"}}})


def test_a_median_of_ratios_needs_counts_above_one():
    with pytest.raises(SecureFedYJError, match='no column of the group "genes" has enough counts above 1'):
        simulate(in_three(counts().clip(upper=1)), recipe=recipe(normalize="median-of-ratios"), exact=True)


def test_a_group_with_no_column_left_is_told():
    with pytest.warns(UserWarning, match="`keep` or `top` does not select it"):
        simulate(in_three(counts().assign(age=1.0)), recipe=recipe(keep={"at_least": 1e9, "share": 1}), exact=True)


@pytest.mark.parametrize("keys", [{"normalize": "cpm"}, {"keep": {"at_least": 1, "share": 0.5}}, {"top": 3}])
def test_these_keys_belong_to_groups_and_have_no_private_form(keys):
    (key,) = keys
    for document in [{"numbers": keys}, {"columns": {"gene1": keys}}]:
        with pytest.raises(SecureFedYJError, match=f"`{key}` works on a whole group"):
            Recipe.from_dict(document)
    with pytest.raises(SecureFedYJError, match=f"`{key}`.* has no private form"):
        simulate(in_three(counts()), recipe=recipe(**keys) | {"privacy": {"epsilon": 1.0}})


@pytest.mark.parametrize(
    ("name", "keys"),
    [("ENSG{:011}", {"match": "ENSG*"}), ("{1}X{0}", {"match": "*", "exclude": ["AGE", "crp", "visits"]})],
)
def test_a_draft_has_one_group_for_a_count_matrix(name, keys, tmp_path):
    table = counts(genes=80)
    table.columns = [name.format(number, "ABCDEFGH"[number % 8]) for number in range(80)]
    clinical = {"patient_id": range(90), "AGE": 40 + np.arange(90) % 31, "crp": 0.5, "visits": np.arange(90) % 13}
    table.assign(**clinical).to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "recipe.toml").write_text(securefedyj("recipe", "init", tmp_path / "a.csv").stdout)
    drafted = Recipe.load(tmp_path / "recipe.toml").as_dict()
    assert drafted["groups"]["counts"].items() >= (keys | {"normalize": "cpm"}).items()
    assert not set(drafted["columns"]) & set(table)
    assert 'group "counts"' in securefedyj("recipe", "check", tmp_path / "recipe.toml", tmp_path / "a.csv").stdout
