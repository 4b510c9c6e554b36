"""`harmonize` gives what ComBat and limma give on the pooled rows, and each site keeps its own part."""

import json
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from securefedyj import Parameters, SecureFedYJError, simulate
from tests.command import securefedyj
from tests.harmonizing import (
    AS_THEY_ARE,
    COLUMNS,
    SCALED,
    combat,
    covariates_of,
    features,
    pooled,
    recipe,
    shifted,
    sites,
)
from tests.infra.export.test_export import in_duckdb, in_onnxruntime
from tests.shared import shared

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PROTECT = {"protect": ["age", "sex"]}


def with_gaps_and_scanners():
    tables, random = sites(), np.random.default_rng(1)
    for number, table in enumerate(tables.values()):
        table["scanner"] = np.where(table.index % 2 * number, "Siemens 3T", "GE")
        table[COLUMNS] += 2.0 * (table[["scanner"]] == "GE").to_numpy()
        table["a"] = table["a"].mask(table["age"] > 58)
        table["b"] = table["b"].mask(random.random(len(table)) < 0.2)
    return tables


@cache
def fitted():
    numbers = {"winsorize": [0.05, 0.95], "impute": "median"}
    return simulate(with_gaps_and_scanners(), recipe=recipe(PROTECT | {"by": "scanner"}, numbers))


@pytest.mark.parametrize(("exact", "tolerance"), [(True, 1e-5), (False, 0.15)])
@pytest.mark.parametrize(("method", "reference"), [("combat", combat), ("shift", shifted)])
def test_with_gaps_and_batches_it_is_the_pooled_method(method, reference, exact, tolerance):
    tables = with_gaps_and_scanners()
    parameters = simulate(tables, recipe=recipe(PROTECT | {"method": method, "by": "scanner"}), exact=exact)
    (rows, site), found = pooled(tables), features(parameters, tables)
    expected = reference(rows[COLUMNS].to_numpy(), covariates_of(rows), site + rows["scanner"].to_numpy())
    assert_allclose(found[COLUMNS] / rows[COLUMNS].std(), expected / rows[COLUMNS].std().to_numpy(), atol=tolerance)
    assert list(found["scanner"]) == list(rows["scanner"])


def test_clip_bounds_the_harmonised_value_and_nothing_before_it():
    tables = sites()
    free = features(simulate(tables, recipe=recipe(True, SCALED)), tables)[COLUMNS]
    clipping = recipe(True, SCALED | {"clip": 1.0}, columns={"age": {"clip": 1.0}})
    bound = features(simulate(tables, recipe=clipping), tables)[COLUMNS]
    assert free.abs().max(axis=None) > 2
    assert_allclose(bound, free.clip(-1, 1), atol=1e-12)


def test_a_protected_category_keeps_each_level_and_an_unused_one_does_no_harm():
    tables = {name: table.assign(stage=table.index % 3) for name, table in sites().items()}
    for table in tables.values():
        table["a"] += 3 * (table["stage"] == 2)
    columns = {"stage": {"kind": "category", "levels": [7, 0, 1, 2]}}
    parameters = simulate(tables, recipe=recipe({"protect": "Stage"}, columns=columns), exact=True)
    rows, site = pooled(tables)
    expected = combat(rows[COLUMNS].to_numpy(), np.c_[rows["stage"] == 1, rows["stage"] == 2] * 1.0, site)
    assert_allclose(features(parameters, tables)[COLUMNS], expected, atol=1e-5)


def test_in_numbers_it_follows_the_transform_spares_what_it_protects_and_is_scaled_after():
    tables, flag = sites(), {"sex": {"kind": "flag", "levels": ["f", "m"]}}
    columns = flag | {"a": {"transform": "log1p"}, "age": {"impute": 40}}
    plain = features(simulate(tables, recipe={"columns": columns}, exact=True), tables)
    found = features(
        simulate(tables, recipe={"numbers": {"harmonize": PROTECT}, "columns": columns}, exact=True), tables
    )
    rows, site = pooled(tables)
    expected = combat(plain[COLUMNS].to_numpy(), covariates_of(rows), site)
    assert_allclose(found[COLUMNS], (expected - expected.mean(0)) / expected.std(0), atol=1e-5)
    assert_allclose(found["age"], plain["age"], atol=1e-12)


def test_an_age_and_its_square_can_both_be_protected():
    tables = {name: table.assign(square=table["age"] ** 2) for name, table in sites().items()}
    for table in tables.values():
        table["a"] += (table["age"] - 45) ** 2 / 100
    rows, site = pooled(tables)
    found = features(simulate(tables, recipe=recipe({"protect": ["age", "square"]})), tables)[COLUMNS]
    expected = combat(rows[COLUMNS].to_numpy(), rows[["age", "square"]].to_numpy(), site)
    assert ((found - expected).std() < 0.04 * found.std()).all()


def test_a_site_effect_that_dwarfs_the_patients_does_not_round_their_ages_effect_away():
    tables = {name: table.assign(e=table["e"] + 500 * at) for at, (name, table) in enumerate(sites().items())}
    parameters = simulate(tables, recipe=recipe(PROTECT | {"method": "shift"}), read={"accept": ["e"]})
    rows, site = pooled(tables)
    error = features(parameters, tables)["e"] - shifted(rows[["e"]].to_numpy(), covariates_of(rows), site)[:, 0]
    assert error.std() < 0.1  # where the age's effect has a std of 2.4


def test_columns_that_are_constant_or_empty_at_a_site_or_everywhere_give_finite_features():
    tables = {name: table.assign(d=4.5) for name, table in sites().items()}
    tables["north"]["a"], tables["east"]["b"] = 30.0, np.nan
    parameters = simulate(tables, recipe=recipe(True), exact=True, read={"accept": COLUMNS})
    found = features(parameters, tables)
    assert (found[COLUMNS].isna() == pooled(tables)[0][COLUMNS].isna()).all(axis=None)
    assert (found["d"] == 4.5).all() and found.loc["north", "a"].std() < 1e-9
    assert np.isfinite(parameters.at("east").transform(tables["south"])["b"]).all()


def test_the_exports_give_the_same_features_and_none_for_an_unknown_batch():
    table, own = with_gaps_and_scanners()["south"], fitted().at("south")
    expected = own.transform(table)[own.feature_names].to_numpy()
    for export in (in_onnxruntime, in_duckdb):
        assert_allclose(export(own, table), expected, atol=1e-9)
        assert np.isnan(export(own, table.assign(scanner="Philips"))[:, own.feature_names.index("c")]).all()
    with pytest.raises(SecureFedYJError, match=r'"scanner" names a batch .*adapt'):
        own.transform(table.assign(scanner="Philips"))


@pytest.mark.parametrize("kind", ["passthrough", "drop"])
def test_a_protected_column_need_not_be_a_feature(kind, tmp_path):
    tables = sites()
    as_a_feature = simulate(tables, recipe=recipe()).at("east").transform(tables["east"])
    simulate(tables, recipe=recipe(columns={"age": {"kind": kind}}, describe=True)).at("east").save(tmp_path / "own")
    own = Parameters.load(tmp_path / "own")
    found = own.transform(tables["east"])
    assert own.feature_names == ["sex", *COLUMNS] and "age" in own.column_names
    assert_allclose(found[COLUMNS], as_a_feature[COLUMNS], atol=1e-12)
    assert found["age"].equals(tables["east"]["age"]) if kind == "passthrough" else "age" not in found
    for export in (in_onnxruntime, in_duckdb):
        assert_allclose(export(own, tables["east"]), found[own.feature_names], atol=1e-9)
    assert_allclose(own.to_sklearn().transform(tables["east"]), found[own.feature_names])


def test_a_protected_column_that_the_job_leaves_out_is_refused_with_the_fix():
    with pytest.raises(SecureFedYJError, match=r'"age", which the job leaves out.*passthrough'):
        simulate(sites(), recipe=recipe(), exclude=["age"])


def test_one_patient_gets_the_features_of_the_cohort():
    table, own = with_gaps_and_scanners()["east"], fitted().at("east")
    assert_allclose(own.transform(table.iloc[3])[COLUMNS], own.transform(table)[COLUMNS][3:4], atol=1e-12)


def test_with_nothing_protected_the_features_turn_back():
    table = sites()["east"]
    own = simulate(sites(), recipe=recipe(True, {})).at("east")
    assert_allclose(own.inverse_transform(own.transform(table))[COLUMNS], table[COLUMNS], rtol=1e-9)
    with pytest.raises(SecureFedYJError, match="cannot be turned back"):
        fitted().at("east").inverse_transform(fitted().at("east").transform(with_gaps_and_scanners()["east"]))


def test_the_shared_parameters_hold_no_sites_part_and_say_how_to_get_one(tmp_path):
    table = with_gaps_and_scanners()["east"]
    for use in (lambda: fitted().transform(table), fitted().to_onnx, lambda: fitted().to_sql("t")):
        with pytest.raises(SecureFedYJError, match=r"parameters\.at\(center\).*parameters\.adapt\(frame\)"):
            use()
    with pytest.raises(SecureFedYJError, match=r'no center "nowhere".*"north"'):
        fitted().at("nowhere")
    fitted().save(tmp_path / "params.json")
    text = (tmp_path / "params.json").read_text()
    assert "own" not in json.loads(text) and "siemens" not in text.lower()

    own = fitted().at("east")
    own.save(tmp_path / "east.json")
    assert Parameters.load(tmp_path / "east.json") == own == pickle.loads(pickle.dumps(fitted())).at("east")
    assert own != fitted().at("north")
    assert Parameters.load(tmp_path / "params.json").adapt(table) == own


def test_a_late_site_lands_near_where_a_refit_would_put_it():
    tables = sites((150, 150, 150, 100))
    refit = simulate(tables, recipe=recipe()).at("west").transform(tables["west"])
    west = tables.pop("west")
    late = simulate(tables, recipe=recipe()).adapt(west).transform(west)
    assert ((late[COLUMNS] - refit[COLUMNS]).std() < 0.2).all()
    assert abs(late["c"].mean() - pooled(tables)[0]["c"].mean()) < 0.3 < abs(late["c"].mean() - west["c"].mean())


def test_no_test_row_and_no_row_of_a_fold_reaches_the_parameters_that_they_are_judged_by():
    tables, split = sites(), {"by": "code", "test": 0.2, "folds": 2}
    parameters = simulate(tables, recipe=recipe(numbers=SCALED, split=split), exact=True)
    kept = {name: table[parameters.split(table) == 1] for name, table in tables.items()}
    alone = simulate(kept, recipe=recipe(numbers=SCALED), exact=True)
    assert_allclose(features(parameters.fold(0), tables)[COLUMNS], features(alone, tables)[COLUMNS], atol=1e-6)
    assert parameters.at("east").fold(0) == parameters.fold(0).at("east") == parameters.fold(0).adapt(tables["east"])


def test_a_row_without_a_covariate_that_is_imputed_is_taken_as_an_average_one():
    tables = sites()
    tables["east"].loc[:4, "age"] = np.nan
    parameters = simulate(tables, recipe=recipe(columns={"age": {"impute": "median"}}), exact=True)
    rows, site = pooled(tables)
    has_age, found = rows["age"].notna().to_numpy(), features(parameters, tables)[COLUMNS]
    expected = combat(rows[COLUMNS].to_numpy()[has_age], covariates_of(rows)[has_age], site[has_age])
    assert_allclose(found[has_age], expected, atol=1e-5)
    own = parameters.at("east")
    assert_allclose(in_duckdb(own, tables["east"]), own.transform(tables["east"])[own.feature_names], atol=1e-9)
    assert found.notna().all(axis=None)


def changed(**columns):
    return {
        name: table.assign(**{column: change(table, at) for column, change in columns.items()})
        for at, (name, table) in enumerate(sites().items())
    }


FLAG = {"rare": {"kind": "flag"}}
REFUSALS = {
    "no such covariate": (sites(), recipe({"protect": ["weight"]}), '"weight", which `protect` names'),
    "text with no kind": (sites(), recipe({"protect": ["code"]}), '"code", which holds text.*"category"'),
    "gaps": (changed(age=lambda t, at: t["age"].mask(t.index == 3)), recipe(), '"age".* is missing in some row'),
    "constant": (changed(dose=lambda t, at: 5.0), recipe({"protect": ["dose"]}), '"dose": it is constant'),
    "the site": (changed(tesla=lambda t, at: 1.5 * at), recipe({"protect": ["tesla"]}), "confounded with the site"),
    "a level is a site": (
        changed(ward=lambda t, at: t.index % 2 if at else 2),
        recipe({"protect": ["ward"]}, columns={"ward": {"kind": "category", "levels": [0, 1, 2]}}),
        '"ward".*confounded with the site',
    ),
    "the site and the age": (
        changed(born=lambda t, at: 2000 + at - t["age"]),
        recipe({"protect": ["age", "born"]}),
        '"born".*confounded',
    ),
    "a few patients": (
        changed(rare=lambda t, at: (t.index < 2) * 1),
        recipe({"protect": ["rare"]}, columns=FLAG),
        '"rare".*too few patients',
    ),
    "one patient apart": (
        changed(rare=lambda t, at: ((t["sex"] == "m") ^ (t["code"] == "east-0")) * 1),
        recipe({"protect": ["sex", "rare"]}, columns=FLAG),
        '"rare".*confounded',
    ),
    "an outcome": (
        changed(death=lambda t, at: t.index % 2),
        recipe({"protect": ["death"]}, columns={"death": {"kind": "flag"}}),
        'an outcome: the column "death"',
    ),
    "a tiny batch": (
        changed(scanner=lambda t, at: (t.index < 2 * at - 2) * 1),
        recipe({"by": "scanner"}),
        'south: a batch of the column "scanner" is too small',
    ),
    "two columns": (sites(), {"groups": {"g": {"columns": ["a", "b"], "harmonize": True}}}, "too few columns.*shift"),
    "privacy": (sites(), recipe(privacy={"epsilon": 1.0}), "harmonize"),
    "a raw number to impute": (sites(), recipe(numbers={"impute": 30}), "cannot be a raw number"),
    "an unknown method": (sites(), recipe({"method": "limma"}), '"combat" or "shift"'),
}


@pytest.mark.parametrize(("tables", "asked", "message"), REFUSALS.values(), ids=REFUSALS)
def test_what_cannot_be_harmonised_is_refused_by_name(tables, asked, message):
    with pytest.raises(SecureFedYJError, match=message):
        simulate(tables, recipe=asked, read={"accept": ["dose", "tesla", "born"]})


def test_the_commands_keep_a_file_for_each_center_and_adapt_a_late_one(tmp_path):
    tables = sites((70, 50, 90, 40))
    for name, table in tables.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    written = '[numbers]\nharmonize = { protect = ["age"] }\n[columns]\nage = { kind = "passthrough" }\n'
    (tmp_path / "recipe.toml").write_text(written)
    securefedyj("simulate", "north.csv", "east.csv", "south.csv", "--recipe=recipe.toml", "--out=out", cwd=tmp_path)
    securefedyj("apply", "out/east.params.json", "east.csv", "--out=again.csv", cwd=tmp_path)
    assert (tmp_path / "again.csv").read_text() == (tmp_path / "out/east.csv").read_text()

    late = ["apply", "out/params.json", "west.csv", "--out=late.csv"]
    assert "--adapt" in securefedyj(*late, cwd=tmp_path, status=1).stderr and not (tmp_path / "late.csv").exists()
    securefedyj(*late, "--adapt=west.json", cwd=tmp_path)
    expected = Parameters.load(tmp_path / "west.json").transform(tables["west"])
    assert_allclose(pd.read_csv(tmp_path / "late.csv")[COLUMNS], expected[COLUMNS], atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("exact", [True, False])
def test_the_twenty_sites_of_abide_agree_with_the_pooled_combat(exact):
    tables = {path.stem: pd.read_csv(path) for path in sorted(shared("data/abide").glob("*.csv"))}
    group = {"match": "*thickness", "harmonize": {"protect": ["age", "male"]}, **AS_THEY_ARE}
    asked = {"groups": {"cortex": group}, "columns": {"male": {"kind": "flag"}, "autism": {"kind": "passthrough"}}}
    rows, site = pooled(tables)
    y, found = rows.filter(like="thickness"), features(simulate(tables, recipe=asked, exact=exact), tables)
    errors = (found[y.columns] - combat(y.to_numpy(), rows[["age", "male"]].to_numpy(), site)) / y.std()
    assert errors.abs().max(axis=None) < 1e-4 if exact else np.sqrt((errors**2).mean(axis=None)) < 0.03


def test_it_works_between_the_other_steps_of_a_group():
    tables = {name: table.assign(d=table["d"] + 20 * at) for at, (name, table) in enumerate(sites().items())}
    numbers = {"transform": "log1p", "top": 3, "impute": "regression", "components": 2}
    tables["east"].loc[:5, "e"] = np.nan
    parameters = simulate(tables, recipe=recipe(numbers=numbers), read={"accept": ["d"]})
    assert set(parameters.left_out) >= {"d"}  # it varies most, but between the sites
    own = parameters.at("east")
    assert_allclose(in_duckdb(own, tables["east"]), own.transform(tables["east"])[own.feature_names], atol=1e-9)
    assert parameters.adapt(tables["east"]) == own
