"""Labels that nobody lists, and a first table by outcome, through the flows."""

import numpy as np

import securefedyj
from tests.federation.hospitals import ALBA, three_tables

RECIPE = """
describe = { by = "outcome", rows = "all" }

[columns.ward]
kind = "category"

[split]
by = "code"
test = 0.2
folds = 2
"""


def test_the_flow_finds_the_labels_and_writes_the_first_table(hospitals):
    tables = three_tables()
    for table in tables.values():
        table["ward"] = np.where(table.index % 3, "Zürich", "0389")
        table["outcome"] = np.where(table.index % 4, "alive", "dead")
    tables[ALBA].loc[:2, "ward"] = "Fabry disease"
    hospitals.configure(ALBA, policy={"least_count": 10})
    hospitals.offer("labelled", tables)
    folder = hospitals.folders["coordinator"] / "recipes"
    folder.mkdir(exist_ok=True)
    (folder / "labelled.toml").write_text(RECIPE)
    run = hospitals.complete("fit", dataset="labelled", recipe="labelled")

    parameters = hospitals.latest("labelled")
    assert parameters.feature_names[-3:] == ["ward_0389", "ward_Zürich", "ward_other"]
    features = securefedyj.load_features(hospitals.config(ALBA), "labelled", parameters.version)
    assert features[["ward_0389", "ward_Zürich", "ward_other"]].sum().tolist() == [39, 78, 3]
    assert list(features["outcome"]) == list(tables[ALBA]["outcome"])

    stored = hospitals.buckets[ALBA].get(f"output/labelled/{parameters.version}/description.md").decode()
    assert "| All | outcome = alive | outcome = dead | SMD |" in stored and "| n | 360 | 270 | 90 |" in stored
    artifacts = hospitals.api.post("/artifacts/filter", json={"flow_runs": {"id": {"any_": [run]}}}).text
    assert "outcome = dead" in artifacts and "Fabry" not in stored + artifacts + "".join(hospitals.logs(run))
