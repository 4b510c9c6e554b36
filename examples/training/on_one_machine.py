"""Plays the four hospitals and their coordinator on this machine, and runs the flow.

A consortium needs none of this file: its members set up their own sites, as docs/joining.md describes.
"""

import argparse
import os
from pathlib import Path

from securefedyj.cli.coordinator import become_coordinator
from securefedyj.infra.gate.policy import Policy
from securefedyj.infra.local.federation import LocalFederation
from securefedyj.infra.local.processes import unwind_on_termination
from securefedyj.infra.local.stack import temporary_stack
from securefedyj.infra.tables import local_sources

EXPORTS = {
    "cleveland": "processed.cleveland.data",
    "budapest": "processed.hungarian.data",
    "zurich": "processed.switzerland.data",
    "long_beach": "processed.va.data",
}
COLUMNS = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal num"
READ = {"header": "none", "names": COLUMNS.split(), "missing": ["?"]}  # as in each hospital's center.toml
POLICY = dict(Policy(approval="none"))  # the defaults, but that nobody is there to run `center approve`


def main() -> None:
    folder = _folder_of_exports()
    unwind_on_termination()
    with temporary_stack(with_ui=False) as stack:
        print("Starting a Prefect server, an S3 server and four centers on 127.0.0.1.", flush=True)
        os.environ.clear()
        os.environ.update(stack.environment)
        stack.start()
        federation = LocalFederation(stack, stack.folder / "sites", list(EXPORTS), **POLICY)
        for center, export in EXPORTS.items():
            federation.add_dataset(center, "heart", local_sources(folder / export), read=READ)
        federation.start(EXPORTS)
        become_coordinator(federation.config("coordinator"))

        # Prefect reads its settings when it is imported, so only now.
        from flows.train import train

        from securefedyj.flows.watch import flush

        try:
            model = train({center: str(federation.config(center)) for center in EXPORTS})
        finally:
            flush()
    for name, coefficient in zip(["intercept", *model.features], model.coefficients, strict=True):
        print(f"{name:14}{coefficient:9.4f}")


def _folder_of_exports() -> Path:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the unpacked UCI Heart Disease download")
    folder: Path = parser.parse_args().folder
    if lacking := [name for name in EXPORTS.values() if not (folder / name).is_file()]:
        parser.error(f"{folder} lacks {', '.join(lacking)}. README.md beside this script says where to get them.")
    return folder


if __name__ == "__main__":
    main()
