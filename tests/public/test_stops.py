"""Values that would give wrong features stop a fit, and clean data never do."""

import pickle
import re

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from securefedyj import simulate
from securefedyj.infra.data import inspection
from securefedyj.infra.data.checking import stops_in, table_problems
from securefedyj.infra.report.units import standard_unit
from securefedyj.infra.tables import ReadOptions, open_frame
from securefedyj.parameters import fitted_recipe
from securefedyj_core.errors import ContradictedFit, SuspectValues
from securefedyj_core.protocol.simulation import Simulation
from securefedyj_core.recipe.request import Request
from securefedyj_core.recipe.roles import not_features, patient_column
from securefedyj_core.recipe.stored import decode, encode
from securefedyj_core.steps.settings import ColumnSettings
from tests.cases import HEART
from tests.core.privacy.seeding import seed_noise
from tests.shared import SHARED, shared

pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.filterwarnings("error::RuntimeWarning")]

ROWS = 80
UCI = sorted(path.stem for path in SHARED.glob("data/uci/*.csv"))


def centers(rows=ROWS, **changes):
    """Three clean tables. A change is a function of a center's table."""
    random = np.random.default_rng(0)
    tables = {}
    for name in "abc":
        table = pd.DataFrame(
            {"crp": random.lognormal(2, 1.1, rows).round(2), "na": random.normal(140, 4, rows).round()}
        )
        tables[name] = changes.get(name, changes.get("every", lambda table: table))(table)
    return tables


def with_cells(column, cells):
    return lambda table: table.assign(**{column: np.resize(cells, len(table))})


def with_marker(marker, rows=8):
    return lambda table: table.assign(na=table["na"].mask(table.index < rows, marker))


@pytest.fixture
def no_share_is_sent(monkeypatch):
    monkeypatch.setattr(Simulation, "finish", lambda *_: pytest.fail("The fit began."))


def problems(table, recipe=None, **read):
    return table_problems(open_frame(table, ReadOptions(**read)), Request(recipe=recipe))


@pytest.mark.parametrize(
    "name",
    [
        *("id", "PatientID", "patient_id", "Unnamed: 0", "MRN", "USUBJID", "SUBJID", "SITEID", "LBSEQ", "SEQN"),
        *("patientunitstayid", "patienthealthsystemstayid", "uniquepid", "hospitalid", "wardid", "labid"),
        *("subject_id", "HADM_ID", "icustay_id", "itemid", "person_id", "visit_occurrence_id", "gender_concept_id"),
        *("outcome", "Label", "target", "y", "event", "DEATH_EVENT", "mortality_30d", "hospital_expire_flag", "CNSR"),
        *("time_days", "OS_MONTHS", "OS.time", "futime", "survival_time", "days_to_death", "visit_date", "DOB"),
        "__no_feature",
    ],
)
def test_ids_outcomes_survival_times_and_dates_are_no_features(name):
    assert not_features([name, "crp"]) == {name}


def test_measures_with_similar_names_stay_features():
    names = ["lipid", "LIPID", "uric_acid", "fluid", "covid", "ID1", "PID1", "age_at_diagnosis", "nyha_class", "time"]
    names += ["days_since_start_date", "prothrombin_time", "dead_space", "smoking_status", "timestamp", "x", "y", "NO"]
    assert not_features(names) == set()
    assert not_features(["time", "status", "age"]) == {"time", "status"}
    assert patient_column(["site_id", "hadm_id", "subject_id"]) == "subject_id"
    assert patient_column(["site_id", "STUDYID", "wardid"]) is None


def test_a_recipe_can_ask_for_an_outcome_by_name():
    tables = centers(every=with_cells("event", [0, 1]))
    assert simulate(tables, recipe={}).feature_names == ["crp", "na"]
    assert "event" in simulate(tables, recipe={"columns": {"event": {"kind": "flag"}}}).feature_names


def test_the_problems_of_all_centers_come_at_once_with_no_value(no_share_is_sent):
    def flagged(change, cells):
        return lambda table: with_cells("smoker", cells)(change(table))

    tables = centers(
        a=flagged(with_marker(-999, rows=1), [0, 1]),
        b=flagged(lambda table: table, [0, 1]),
        c=flagged(with_marker(0), [0] * 79 + [7]),
    )
    with pytest.raises(SuspectValues, match=r'At a, column "na".*marker.*At c, column "na".*"smoker".*flag') as stop:
        simulate(tables, recipe={"columns": {"smoker": {"kind": "flag"}}})
    assert stop.value.party == "a, c" and not re.search(r"\d", str(stop.value))
    assert "-999" in stop.value.detail and '"7"' in stop.value.detail


def test_both_heart_hospitals_that_write_0_for_no_cholesterol_are_named_before_any_share(no_share_is_sent):
    with pytest.raises(SuspectValues, match=r'^zurich, long_beach: column "chol": one repeated value'):
        simulate({name: shared(f"data/heart/{name}.csv") for name in HEART})


@pytest.mark.parametrize(
    "terms",
    [
        {"read": {"accept": ["NA"]}},
        {"read": {"accept": "all"}},
        {"read": {"accept": ["crp"], "c": {"accept": ["na"]}}},
        {"read": {"accept": ["na"], "c": {"accept": ["crp"]}}},
        {"recipe": {"numbers": {"accept": True}}},
        {"recipe": {"columns": {"na": {"accept": True}}}},
        {"recipe": {"columns": {"na": {"missing": [0]}}}},
        {"recipe": {"columns": {"na": {"valid": [100, 180]}}}},
    ],
    ids=str,
)
def test_a_marker_is_settled_by_accept_missing_or_valid(terms):
    assert "na" in simulate(centers(c=with_marker(0, rows=50)), **terms).feature_names


def test_a_column_can_opt_out_of_the_accept_of_all_numbers(no_share_is_sent):
    with pytest.raises(SuspectValues, match="marker"):
        simulate(centers(c=with_marker(0)), recipe={"numbers": {"accept": True}, "columns": {"na": {"accept": False}}})


def test_only_unlisted_settles_an_unlisted_value():
    tables = centers(every=with_cells("ward", ["icu", "er"]), c=with_cells("ward", ["icu"] * 79 + ["day"]))
    ward = {"kind": "category", "levels": ["icu", "er"]}
    with pytest.raises(SuspectValues, match=r'^c: column "ward".*unlisted'):
        simulate(tables, recipe={"columns": {"ward": ward}}, read={"accept": ["all"]})
    assert "ward_other" in simulate(tables, recipe={"columns": {"ward": ward | {"unlisted": "other"}}}).feature_names


@pytest.mark.parametrize("factor", [0.1, 10, 1000])
def test_only_the_center_with_another_unit_contradicts_the_fit(factor):
    with pytest.raises(ContradictedFit, match=r'^c: column "crp".*another unit'):
        simulate(centers(200, c=lambda table: table.assign(crp=table["crp"] * factor)))


def test_a_gross_fault_shows_in_a_dozen_rows():
    with pytest.raises(ContradictedFit, match=r'^c: column "crp"'):
        simulate(centers(c=lambda table: table[:12].assign(crp=table["crp"] * 1000)))


def test_a_unit_is_the_same_however_it_is_spelled():
    for same in (["µg/L", "ug/l", "ng/mL", "mcg/L"], ["mm Hg", "mm[Hg]"], ["IU/L", "U/l"], ["yrs", "Years"]):
        assert len(set(map(standard_unit, same))) == 1 and standard_unit(same[0])
    assert len(set(map(standard_unit, ["mg/L", "mg/dL", "mmol/L", "kg", "lb", "cm", "m", "points"]))) == 8


def test_files_that_state_different_units_stop_without_a_recipe():
    tables = centers(every=with_cells("crp_unit", ["mg/L", "mg/l"]), c=with_cells("crp_unit", ["mg/dL"]))
    with pytest.raises(SuspectValues, match=r'^c: column "crp": the file states'):
        simulate(tables)
    tables["c"]["crp"] /= 10
    assert "crp" in simulate(tables, read={"c": {"factor": {"crp": 10}}}).feature_names


def test_a_unit_in_the_header_or_several_in_one_column_are_found():
    table, recipe = centers()["a"], {"columns": {"crp": {"unit": "mg/L"}}}
    assert "mg/dL" in problems(table.rename(columns={"crp": "CRP (mg/dL)"}), recipe, rename={"CRP (mg/dL)": "crp"})[0]
    assert "mg/L and mg/dL" in problems(with_cells("crp_units", ["mg/L", "mg/dL"])(table), factor={"crp": 10})[0]
    assert problems(with_cells("crp_unit", ["µg/mL"])(table), recipe) == []


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("exposed", [3, 15])
def test_winsorising_must_not_flatten_a_column(exact, exposed):
    tables = centers(200, every=with_cells("pack_years", [*range(1, exposed + 1), *[0] * (200 - exposed)]))
    with pytest.raises(SuspectValues, match=r'"pack_years".*`winsorize`') as stop:
        simulate(tables, recipe={"numbers": {"winsorize": [0.1, 0.9]}}, exact=exact)
    assert not isinstance(stop.value, ContradictedFit)


def test_a_constant_column_may_be_winsorised():
    recipe = {"numbers": {"winsorize": [0.1, 0.9]}}
    assert "dose" in simulate(centers(every=with_cells("dose", [5])), recipe=recipe, exact=True).feature_names


@pytest.mark.parametrize("exact", [True, False])
def test_a_collapse_without_scaling_stops_the_fit(exact):
    tables = centers(every=lambda table: table.assign(year=2000 + table["crp"].clip(upper=40).round()))
    with pytest.raises(ContradictedFit, match=r'column "year": without scaling'):
        simulate(tables, standardize=False, exact=exact)


@pytest.mark.parametrize(
    ("value", "test"), [("valuenum", "itemid"), ("LBSTRESN", "LBTESTCD"), ("AVAL", "PARAMCD"), ("value", "variable")]
)
def test_a_long_table_is_refused_unless_it_has_one_test(value, test):
    table = centers()["a"].rename(columns={"crp": value})
    assert "Pivot" in problems(with_cells(test, ["50912", "50983"])(table))[0]
    assert problems(with_cells(test, ["50912"])(table)) == []


def test_a_count_matrix_is_refused_either_wrong_way_round(tmp_path):
    counts = pd.DataFrame(np.random.default_rng(0).poisson(90, (30, 40)), [f"ENSG{gene:011}" for gene in range(30)])
    for name in "ab":
        counts.add_prefix(name).to_csv(tmp_path / f"{name}.csv", index_label="name")
        counts.add_prefix(name).T.to_csv(tmp_path / f"{name}.right.csv", index_label="sample")
    with pytest.raises(SuspectValues, match="wrong way round"):
        simulate([tmp_path / "a.csv", tmp_path / "b.csv"])
    with pytest.raises(SuspectValues, match="wrong way round"):
        simulate([tmp_path / "a.right.csv", tmp_path / "b.right.csv"], read={"transposed": True})
    assert problems(with_cells("gene", ["BRCA1", "BRCA2"])(centers()["a"]).iloc[:, ::-1]) == []


def test_row_numbers_and_dates_under_other_names_stop_unless_asked_for():
    table = centers()["a"].assign(seen=20240101 + np.arange(ROWS) % 28)
    table.insert(0, "lfd", range(1, ROWS + 1))
    assert "numbers the rows" in problems(table)[0]
    assert problems(table, {"columns": {"lfd": {}, "seen": {}}}) == []


def test_one_label_under_two_codes_names_the_odd_center(tmp_path, no_share_is_sent):
    for name, table in centers(every=with_cells("sex", [1, 2])).items():
        labels = {1: "female", 2: "male"} if name == "c" else {1: "Male", 2: "Female"}
        pyreadstat.write_sav(table, str(tmp_path / f"{name}.sav"), variable_value_labels={"sex": labels})
    with pytest.raises(SuspectValues, match=r'^c: column "sex": a value label'):
        simulate({name: tmp_path / f"{name}.sav" for name in "abc"})


def test_a_split_needs_by_only_where_a_patient_repeats():
    table, split = centers()["a"].assign(site_id=7, subject_id=range(ROWS)), {"test": 0.2, "folds": 5}
    assert problems(table, {"split": split}) == []
    visits = pd.concat([table, table[:1]])
    assert "`by`" in problems(visits, {"split": split})[0]
    assert problems(visits, {"split": split | {"by": "subject_id"}}) == []
    assert problems(visits[-12:], {"split": split | {"by": "subject_id"}}) == []
    assert "so few different values" in problems(visits, {"split": split | {"by": "site_id"}})[0]


def test_patients_are_sampled_in_bounded_memory_and_across_partitions(monkeypatch):
    monkeypatch.setattr(inspection, "MOST_GROUPS", 20)
    first, second = inspection.Groups(), inspection.Groups()
    for groups in (first, second):
        groups.add([inspection.Labels([f"P{number}" for number in range(500)], np.arange(500))])
    assert first.rows.tolist() == [1] * 20
    first.merge(second)
    assert first.rows.tolist() == [2] * 20


def test_no_value_stops_a_private_fit_though_the_center_can_list_its_problems(monkeypatch):
    seed_noise(monkeypatch)
    flag = with_cells("smoker", [0, 1])
    tables = centers(1000, every=flag, c=lambda table: with_marker(-999)(with_cells("smoker", [0, 1, 7])(table)))
    recipe = {"privacy": {"epsilon": 1.0}, "columns": {"smoker": {"kind": "flag"}}}
    assert simulate(tables, recipe=recipe).privacy
    assert sorted(line.split('"')[1] for line in problems(tables["c"], recipe)) == ["na", "smoker"]


@pytest.mark.server
@pytest.mark.parametrize("name", UCI)
def test_a_public_table_that_is_split_at_random_is_not_stopped(name):
    table = pd.read_csv(shared(f"data/uci/{name}.csv"))
    read = {"accept": ["Mg"]} if name == "glass" else {}  # its real zeros lie just as a marker's would
    for seed, count in enumerate([3, 5]):
        shuffled = table.sample(frac=1, random_state=seed)
        assert simulate([shuffled[start::count] for start in range(count)], read=read).feature_names


@pytest.mark.slow
def test_tcga_by_site_is_not_stopped():
    table = pd.read_csv(shared("data/tcga/kirc_mirna_counts.csv.gz"))
    parameters = simulate({site: rows for site, rows in table.groupby("site") if len(rows) >= 10})
    assert {"time_days", "event"} <= set(parameters.left_out) and len(parameters.feature_names) > 400


@pytest.mark.slow
def test_abide_by_site_is_not_stopped():
    parameters = simulate({file.stem: file for file in shared("data/abide").glob("*.csv")})
    assert "subject" in parameters.left_out and "age" in parameters.feature_names


@pytest.mark.slow
def test_abide_by_site_is_not_stopped_when_it_is_harmonised():
    recipe = {"groups": {"cortex": {"match": "*_thickness", "harmonize": {"protect": ["age"]}}}}
    assert simulate({file.stem: file for file in shared("data/abide").glob("*.csv")}, recipe=recipe).feature_names


def scanners(change, columns=8, rows=(90, 90, 60)):
    """The last center's values are changed."""
    random = np.random.default_rng(0)
    tables = [pd.DataFrame(random.normal(2.5, 0.15, (count, columns))).add_prefix("region_") for count in rows]
    return dict(zip("abc", [*tables[:-1], change(tables[-1])], strict=True))


SITE_EFFECTS = {
    "all shifted": lambda table: table + 3,
    "all scaled": lambda table: table * 4,
    "all narrowed": lambda table: 2.5 + table / 1000,
    "one shifted": lambda table: table.assign(region_0=table.region_0 + 5),
}


@pytest.mark.parametrize("change", SITE_EFFECTS)
def test_no_site_effect_stops_a_harmonised_column(change):
    assert simulate(scanners(SITE_EFFECTS[change]), recipe={"numbers": {"harmonize": True}}).feature_names


@pytest.mark.parametrize("change", ["all shifted", "all scaled"])
def test_where_many_columns_lie_far_off_the_stop_suggests_harmonize_and_no_unit(change):
    with pytest.raises(ContradictedFit, match="Set `harmonize`") as stop:
        simulate(scanners(SITE_EFFECTS[change]))
    assert "another unit" not in str(stop.value)


def test_harmonising_excuses_no_marker_no_vast_factor_and_no_protected_column():
    recipe = {"numbers": {"harmonize": {"protect": ["region_1"]}}}
    for column, change in [("region_0", lambda cells: cells * 1000), ("region_1", lambda cells: cells * 10)]:
        with pytest.raises(ContradictedFit, match=f'^c: column "{column}".*another unit'):
            simulate(scanners(lambda table: table.assign(**{column: change(table[column])})), recipe=recipe)  # noqa: B023
    with pytest.raises(SuspectValues, match="marker"):
        simulate(
            scanners(lambda table: table.assign(region_0=table.region_0.mask(table.index < 5, -999))), recipe=recipe
        )


def test_a_manyfold_difference_among_large_site_effects_is_only_reported():
    random = np.random.default_rng(0)
    tables = [pd.DataFrame(random.lognormal(2, 1.1, (200, 8))).add_prefix("assay_") for _ in range(3)]
    tables[2] *= [10, 3, 1 / 3, 3, 1 / 3, 3, 1 / 3, 3]
    assert simulate(tables).check(tables[2])["cause"].to_dict() == {"assay_0": "unit or site"}


def test_a_wrong_unit_shows_under_the_quantile_transform_and_sound_values_pass():
    recipe = {"numbers": {"transform": "quantile"}}
    assert simulate(centers(200), recipe=recipe).feature_names
    with pytest.raises(ContradictedFit, match=r'^c: column "na"'):
        simulate(centers(200, c=lambda table: table.assign(na=table["na"] / 1000)), recipe=recipe)


@pytest.mark.parametrize(
    ("name", "spread", "share", "is_a_marker"),
    [
        ("heparin_dose", 0.2, 0.1, False),
        ("x", 0.24, 0.3, False),
        ("x", 0.1, 0.3, True),
        ("x", 0.2, 0.05, True),
        ("gestation_days", 0.04, 0.1, True),
        ("chol", 0.2, 0.5, True),
    ],
)
def test_zeros_apart_from_the_other_values_are_judged_by_name_share_and_spread(name, spread, share, is_a_marker):
    cells = np.random.default_rng(0).lognormal(5, spread, 400) * (np.arange(400) >= 400 * share)
    assert bool(problems(pd.DataFrame({name: cells}))) == is_a_marker


def made_up_hospital(random, rows, site_effect=0.25):
    """Its case mix moves each column by about `site_effect` standard deviations."""

    def z():
        return random.normal(random.normal(0, site_effect), 1, rows)

    return pd.DataFrame(
        {
            "age": (60 + 14 * z()).clip(18, 99).round(),
            "weight": (78 * np.exp(0.2 * z())).round(1),
            "crp": (8 * np.exp(1.2 * z())).round(1) + 0.1,
            "pain": (4 + 2 * z()).clip(0, 10).round(),
            "gcs": (15 - np.exp(1.3 * z() - 0.5)).clip(3, 15).round(),
            "dialysis": z() > 1.5,
            "admissions": random.poisson(np.exp(z())),
            "dose": np.where(z() > 0, (50 * np.exp(0.4 * z())).round(), 0),
            "base_excess": (2.5 * z() + 2).round(),
            "spo2": (100 - np.exp(1 + 0.6 * z())).round(),
            "year": (2018 + 2 * z()).round(),
        }
    ).astype(float)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 40))])
def test_hospitals_of_any_size_whose_patients_differ_are_not_stopped(seed):
    random = np.random.default_rng(seed)
    sizes = [200, 100, *random.choice([10, 14, 20, 30, 60, 500], random.integers(1, 4))]
    assert "crp" in simulate([made_up_hospital(random, rows) for rows in sizes]).feature_names


@pytest.mark.slow
def test_large_site_effects_seldom_stop_a_study_and_pounds_among_them_always_do():
    stopped = []
    for seed in range(30):
        random = np.random.default_rng(seed)
        tables = [made_up_hospital(random, rows, site_effect=0.6) for rows in (200, 100, 60, 30)]
        parameters = simulate(tables, read={"accept": "all"})
        stopped.append(any(set(parameters.check(table)["cause"]) - {"unit or site"} for table in tables))
        assert parameters.check(tables[0].assign(weight=tables[0].weight * 2.205)).loc["weight", "cause"] == "unit"
    assert sum(stopped) <= 3


def test_partitions_that_are_inspected_apart_show_what_the_whole_table_does():
    table = with_cells("subject_id", range(40))(with_marker(0)(centers()["a"]))
    request, column_settings = Request(recipe={"split": {"test": 0.2}}), {"na": ColumnSettings()}
    parts = [open_frame(table[start : start + 20], ReadOptions()) for start in range(0, ROWS, 20)]
    seen = [inspection.Inspection(part, request, column_settings, {"na": "na"}).run(part) for part in parts]
    assert not any(each.mismatches() for each in seen)
    total, *others = pickle.loads(pickle.dumps(seen))
    for other in others:
        total.merge(other)
    assert [each.cause for each in total.mismatches()] == ["marker", "repeated patients"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [{"top": 2}, {"harmonize": True}, {"harmonize": True, "top": 2}, {"normalize": "cpm", "top": 2}],
    ids=str,
)
def test_a_center_that_steers_a_lambda_is_noticed_though_the_column_is_dropped_or_harmonised(keys):
    random = np.random.default_rng(0)
    tables = [pd.DataFrame(random.lognormal(3, 0.5, (rows, 5))).add_prefix("g") for rows in (20_000, 200, 200)]
    recipe = {"groups": {"genes": {"match": "g?", **keys}}}
    assert simulate(tables, recipe=recipe).feature_names
    least = tables[0].drop(columns="g0").mean(axis=1) / 6 if "normalize" in keys else 4
    tables[0]["g0"] = least * np.linspace(0.999, 1, 20_000)
    with pytest.raises(ContradictedFit, match='center 2, center 3: column "g0"'):
        simulate(tables, recipe=recipe)


def test_a_steered_lambda_of_a_dropped_column_is_noticed_from_the_stored_file():
    random = np.random.default_rng(0)
    tables = [pd.DataFrame(random.lognormal(3, 0.5, (rows, 3))).add_prefix("g") for rows in (20_000, 200, 200)]
    tables[0]["g0"] = 4 * np.linspace(0.999, 1, 20_000)
    tables = [table.assign(g1=table.g1 * 1e3) for table in tables]
    recipe = {"groups": {"genes": {"match": "g?", "top": 1}}, "columns": {"g1": {"transform": "none"}}}
    fitted = decode(encode(fitted_recipe(simulate(tables, recipe=recipe, read={"accept": "all"}))), "params.json")
    assert fitted.columns["g0"].status == "dropped"
    assert [each.column for each in stops_in(open_frame(tables[1]), fitted)] == ["g0"]
    assert stops_in(open_frame(tables[1][["g1"]]), fitted) == []


@pytest.mark.slow
def test_tcga_by_site_is_not_stopped_for_the_lambdas_of_dropped_columns():
    table = pd.read_csv(shared("data/tcga/kirc_mirna_counts.csv.gz"))
    sites = {site: rows for site, rows in table.groupby("site") if len(rows) >= 20}
    for keys in ({}, {"normalize": "cpm"}):
        assert simulate(sites, recipe={"groups": {"genes": {"match": "hsa-*", "top": 20, **keys}}}).feature_names
