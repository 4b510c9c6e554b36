"""Writes the made-up exports of four hospitals that docs/tutorial.md works on. No real patient is in them.

They differ as real ones do: in file format, spelling, the code for a missing value, and laboratory calibration.
"""

from pathlib import Path

import numpy as np
import pandas as pd

# A laboratory reads all its results too high or too low by a factor, which differs a little from test to test.
PATIENTS_AND_CALIBRATION = {"basel": (420, 1.0), "graz": (310, 1.25), "lyon": (260, 0.8), "porto": (210, 1.1)}
# For each test: its median, the std of its logarithm, and how much of that the patient's illness explains.
TESTS = {
    "lab_chol": (205, 0.2, 0.3),
    "lab_crp": (4, 0.9, 0.6),
    "lab_creatinine": (0.95, 0.25, 0.5),
    "lab_glucose": (105, 0.22, 0.4),
    "lab_urea": (32, 0.35, 0.5),
}


def patients(hospital: str, random: np.random.Generator) -> pd.DataFrame:
    rows, calibration = PATIENTS_AND_CALIBRATION[hospital]
    age = random.normal(64, 11, rows).clip(18, 95).round()
    illness = (age - 64) / 25 + random.normal(0, 0.9, rows)
    table = pd.DataFrame({"patient_id": [f"{hospital[0].upper()}{1001 + row}" for row in range(rows)]})
    table["age"] = age.astype(int)
    table["sex"] = random.choice(["F", "M"], rows)
    table["ward"] = random.choice(["cardiology", "medicine", "surgery"], rows, p=[0.3, 0.5, 0.2])
    for name, (median, spread, loading) in TESTS.items():
        z = loading * illness + np.sqrt(1 - loading**2) * random.normal(size=rows)
        results = median * calibration * random.normal(1, 0.03) * np.exp(spread * z)
        table[name] = pd.Series(results).round(2 if median < 10 else 0).mask(random.random(rows) < 0.05)
    table["outcome"] = (random.logistic(size=rows) < 1.6 * illness - 1).astype(int)
    return table


def write_exports(folder: Path) -> None:
    random = np.random.default_rng(0)
    tables = {hospital: patients(hospital, random) for hospital in PATIENTS_AND_CALIBRATION}
    tables["lyon"]["lab_chol"] = tables["lyon"]["lab_chol"].fillna(0)
    tables["porto"]["ward"] = tables["porto"]["ward"].str.upper()

    folder.mkdir(parents=True, exist_ok=True)
    for hospital, table in tables.items():
        notation = {"sep": ";", "decimal": ","} if hospital == "graz" else {}
        table.to_csv(folder / f"{hospital}.csv", index=False, float_format="%g", **notation)
        print(f"{folder / hospital}.csv: {len(table)} patients")


if __name__ == "__main__":
    write_exports(Path("exports"))
