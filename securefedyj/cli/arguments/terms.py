"""The flags that say what a fit computes."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from securefedyj.cli.arguments.building import names


def add_terms(command: ArgumentParser) -> None:
    listed: dict[str, Any] = {"type": names, "action": "extend", "metavar": "A,B"}
    command.add_argument("--recipe", type=Path, metavar="FILE", help="default: Yeo-Johnson for every number")
    command.add_argument("--columns", **listed, help="fit only these (default: all numeric columns)")
    command.add_argument("--exclude", **listed, help="leave these as they are")
    command.add_argument("--no-standardize", dest="standardize", action="store_false", help="leave out the scaling")
    command.add_argument("--exact", action="store_true", help="publish every digit (default: those the data support)")
