"""Harmonising through the flows: each center keeps its own part, and a later one finds its own."""

import json

import pytest
from numpy.testing import assert_allclose

import securefedyj
from securefedyj.infra.gate.policy import Policy
from tests.federation.hospitals import BRNO, CENTERS
from tests.federation.test_certificate import NEWCOMER, before_joining
from tests.federation.threads import Threads
from tests.harmonizing import COLUMNS, SCALED, recipe, sites

pytestmark = [pytest.mark.server, pytest.mark.filterwarnings("ignore::UserWarning")]


def test_the_flow_writes_each_centers_features_folds_and_own_part_and_keeps_it_for_later_rows(hospitals, tmp_path):
    tables = {name: table.assign(scanner="Prisma-7731") for name, table in sites(names=CENTERS).items()}
    asked = recipe({"protect": ["age", "sex"], "by": "scanner"}, SCALED, split={"folds": "centers"})
    hospitals.offer("scans", tables)
    run = hospitals.complete("fit", dataset="scans", recipe=asked)
    shared, expected = hospitals.latest("scans"), securefedyj.simulate(tables, recipe=asked, policy=Policy.off())
    assert shared == expected
    assert "prisma" not in " ".join(hospitals.logs(run)).lower()

    own, config = expected.at(BRNO), hospitals.config(BRNO)
    assert_allclose(hospitals.features(BRNO, "scans")[COLUMNS], own.transform(tables[BRNO])[COLUMNS], atol=1e-9)
    left_out = securefedyj.load_features(config, "scans", part="validation", fold=1)
    assert_allclose(left_out[COLUMNS], shared.fold(1).adapt(tables[BRNO]).transform(tables[BRNO])[COLUMNS], atol=1e-9)
    assert securefedyj.load_features(config, "scans", part="train", fold=1).empty

    for name in ("params.json", "params.own.json"):
        (tmp_path / name).write_bytes(hospitals.buckets[BRNO].get(f"output/scans/{shared.version}/{name}"))
    assert "own" not in json.loads((tmp_path / "params.json").read_text())
    assert securefedyj.Parameters.load(tmp_path / "params.json") == own

    today = hospitals.offer("today", {name: table[:2] for name, table in tables.items()})
    hospitals.complete("apply", dataset="today", version=shared.version)
    assert_allclose(hospitals.features(BRNO, "today")[COLUMNS], own.transform(today[BRNO])[COLUMNS], atol=1e-9)


def test_a_center_that_joins_later_adapts_in_the_job_that_applies_the_fit(s3_only, tmp_path):
    federation = Threads(s3_only, tmp_path, [*CENTERS, NEWCOMER])
    tables = federation.offer("scans", sites((70, 50, 90, 40), names=[*CENTERS, NEWCOMER]))
    with before_joining(federation):
        parameters = federation.fit("scans", recipe=securefedyj.Recipe.model_validate(recipe()))
    federation.configure(NEWCOMER, policy={"apply_certified": True})
    federation.apply("scans")
    expected = parameters.adapt(tables[NEWCOMER]).transform(tables[NEWCOMER])
    assert_allclose(federation.features(NEWCOMER, "scans")[COLUMNS], expected[COLUMNS], atol=1e-9)
    assert any("adapted to these rows" in entry.get("message", "") for entry in federation.audit(NEWCOMER))
