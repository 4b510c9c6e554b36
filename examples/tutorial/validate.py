"""Trains on three hospitals and tests on the fourth, in turn. It pools the features, as only a rehearsal may."""

import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import securefedyj

parameters = securefedyj.Parameters.load("study/params.json")
features, hospitals = parameters.feature_names, parameters.fold_centers

for fold, left_out in enumerate(hospitals):
    tables = {name: pd.read_csv(f"study/{name}.fold{fold}.csv") for name in hospitals}
    test = tables.pop(left_out)
    train = pd.concat(tables.values())
    model = LogisticRegression().fit(train[features], train["outcome"])
    auc = roc_auc_score(test["outcome"], model.decision_function(test[features]))
    print(f"AUC at {left_out}: {auc:.2f}")
