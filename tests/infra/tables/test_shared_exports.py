"""Exports that the first release misread or refused, through the whole command."""

import json
import re

import pytest

from securefedyj import Parameters, SecureFedYJError
from securefedyj.cli.arguments import parser
from securefedyj.cli.simulate import simulate
from tests.shared import shared

# For each case: what the command must say, and the flags that it asks for, if any.
CASES = {
    "text-empty-at-one-center": ('"death_date"', []),
    "both-decimal-marks": ("", []),
    "caret-delimiter": ("", []),
    "inf-as-code": ("", []),
    "spss-null": ("", []),
    "stats-package-files": ("", []),
    "r-aligned-row-names": ("", []),
    "footer-line": ("note below the table is left out", []),
    "summary-rows": (r"\(Mean, SD\).*--skip-last summaries", ["--skip-last", "summaries"]),
    "unlabelled-sum-row": ("totals.*--skip-last summaries", ["--skip-last", "summaries"]),
    "aligned-tabs": ("Doubled tabs", []),
    "aligned-tabs-shift": ("Doubled tabs", []),
    "second-header-row": ("units", []),
    "transposed-description": ('"Description": left out', []),
    "transposed-id-column": ('"Entrez_Gene_Id": left out', []),
    "lab-column-skipped": ('"crp".*censored', ["--censored", "missing"]),
    "multiselect-as-decimal": ('"sympt".*multiple choice', []),
    "date-as-number": ('"visit_date"', []),
    "xlsx-uncached-formula": ('"derived": formulas', ["--drop", "derived"]),
}


def output_of(command, capsys):
    try:
        simulate(parser().parse_args(command))
    except SecureFedYJError as error:
        return str(error)
    return "".join(capsys.readouterr())


@pytest.mark.server
@pytest.mark.parametrize("case", CASES)
def test_an_export_gives_the_patients_lambda_and_says_what_it_left_out(case, tmp_path, capsys):
    expected = json.loads(shared("cases/exports/index.json").read_text())[case]
    said, fix = CASES[case]
    files = sorted(map(str, shared(f"cases/exports/{case}").iterdir()))
    command = ["simulate", *files, *expected["flags"], "--out", str(tmp_path), "--no-report", "--exact"]
    output = output_of(command, capsys)
    assert re.search(said, output)
    if fix:
        assert " ".join(fix) in output
        output_of(command + fix, capsys)
    lambdas = Parameters.load(tmp_path / "params.json").to_frame()["lambda"]
    assert {name: lambdas[name] for name in expected["lambda"]} == pytest.approx(expected["lambda"], abs=1e-6)
