"""Selection, regression and components through the real flow."""

import numpy as np
import pandas as pd

import securefedyj
from securefedyj.infra.gate.policy import Policy
from securefedyj.parameters import fitted_recipe
from tests.federation.hospitals import three_tables
from tests.public.test_components import patients

RECIPE = {
    "groups": {"genes": {"match": "g?", "transform": "log1p", "top": 4, "impute": "regression", "components": 2}},
    "split": {"by": "patient", "folds": 2},
}


def test_every_center_stores_the_same_file_and_the_components_of_each_fold(hospitals):
    tables = {name: patients(80, gaps=0.05, seed=seed) for seed, name in enumerate(three_tables())}
    hospitals.offer("genes", tables)
    hospitals.complete("fit", dataset="genes", recipe=RECIPE)
    parameters = hospitals.latest("genes")
    names, pooled = ["genes_pc1", "genes_pc2", "age"], pd.concat(tables.values())
    assert parameters.feature_names == names

    expected = securefedyj.simulate([pooled[::2], pooled[1::2]], recipe=RECIPE, policy=Policy.off())
    for name, table in tables.items():
        folder, bucket = f"output/genes/{parameters.version}", hospitals.buckets[name]
        assert bucket.get(f"{folder}/params.json") == fitted_recipe(parameters).source
        assert b"2 components of 4 columns" in bucket.get(f"{folder}/report.html")
        for fold, fit in [(None, expected), (1, expected.fold(1))]:
            features = securefedyj.load_features(hospitals.config(name), "genes", fold=fold)
            np.testing.assert_allclose(features[names], fit.transform(table)[names], atol=1e-9)
