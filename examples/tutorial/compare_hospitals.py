"""Prints each hospital's mean of one feature, without and with harmonising."""

import pandas as pd

print("hospital  plain  harmonised")
for hospital in ["basel", "graz", "lyon", "porto"]:
    plain, harmonised = (pd.read_csv(f"{fit}/{hospital}.csv")["lab_chol"].mean() for fit in ["plain", "study"])
    print(f"{hospital:8} {plain:6.2f} {harmonised:11.2f}")
