"""`simulate` and `apply`, and what they share with `run`."""

import json
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import securefedyj
from securefedyj.cli import main
from securefedyj.cli.arguments import parser
from securefedyj_core.bounds import DEFAULT_MAX_ABS
from tests import cases
from tests.shared import shared


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Runs the command in this process, in an empty folder. Returns its error message, and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def command(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return ended.value.code, "".join(capsys.readouterr())

    return command


def write(**tables):
    for name, text in tables.items():
        Path(f"{name}.csv").write_text(text)
    return [f"{name}.csv" for name in tables]


def stored(folder="out"):
    return json.loads(Path(folder, "params.json").read_text())["columns"]


@pytest.mark.parametrize(
    "words",
    [
        *("run", "simulate", "demo", "apply", "fit", "check", "center init", "center serve", "center audit"),
        *("coordinator init", "coordinator serve", "roster build", "roster show", "roster check"),
        *("verify", "center purge", "center approve", "coordinator set-expiry"),
    ],
)
def test_every_command_has_help(command, words):
    status, printed = command(*words.split(), "--help")
    assert status == 0 and printed.startswith(f"usage: securefedyj {words}")


def test_help_loads_no_numerical_library_and_has_the_library_s_default():
    program = "import sys, securefedyj.cli; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-P", "-c", program]).returncode == 0
    assert parser().parse_args(["run", "a.csv", "--out=out"]).max_abs == DEFAULT_MAX_ABS


def test_files_without_a_header_give_the_reference_parameters(command):
    files = [shared(f"data/heart/processed.{name}.data") for name in ("cleveland", "hungarian", "switzerland", "va")]
    expected = cases.load("real")["heart"]
    flags = ["--out=out", "--exact", "--accept=chol"]
    status, printed = command("simulate", *files, "--names", ",".join(expected), *flags)
    assert status is None and "warning" not in printed
    for name, column in stored().items():
        cases.assert_agrees(column, expected[name], name)
    assert len(pd.read_csv("out/processed.va.csv")) == 200


def test_a_marker_for_one_column_makes_only_its_values_missing(command):
    files = [shared(f"data/heart/{name}.csv") for name in cases.HEART]
    assert (
        command("simulate", *files, "--columns", "chol,fbs", "--missing", "chol=0", "--out", "out", "--exact")[0]
        is None
    )
    pooled = cases.real_table("heart")
    assert stored()["chol"]["lambda"] == pytest.approx(securefedyj.expyj(pooled["chol"].replace(0, np.nan)), abs=2e-9)
    cases.assert_agrees(stored()["fbs"], cases.load("real")["heart"]["fbs"])
    assert pd.read_csv("out/zurich.csv")["chol"].isna().all()


@pytest.mark.parametrize(
    ("file", "flags", "cleaned"),
    [
        ("hcv_lab_values.csv", ["--columns=ALP,GGT"], lambda path: pd.read_csv(path)[["ALP", "GGT"]]),
        (
            "kirc_clinical_cbioportal.txt",
            ["--columns=AGE,WEIGHT"],
            lambda p: pd.read_csv(p, sep="\t", skiprows=4)[["AGE", "WEIGHT"]],
        ),
        (
            "htseq_counts_bom.csv",
            ["--transposed"],
            lambda path: pd.read_csv(path, index_col=0).iloc[:-5].T,
        ),
    ],
)
@pytest.mark.server
def test_a_messy_file_gives_the_parameters_of_its_clean_copy(command, file, flags, cleaned):
    original = shared(f"data/messy/{file}")
    Path(f"copy{original.suffix}").write_bytes(original.read_bytes())
    assert (
        command("simulate", original, f"copy{original.suffix}", *flags, "--out", "out", "--exact", "--no-report")[0]
        is None
    )
    table = cleaned(original)
    assert list(stored()) == list(table)
    found = [column["lambda"] for column in stored().values()]
    np.testing.assert_allclose(found, securefedyj.ExpYJ().fit(table).lambdas_, rtol=2e-9, atol=2e-9)
    assert [name for name, column in stored().items() if column["status"] == "empty"] == list({"WEIGHT"} & set(table))


def test_two_centers_get_a_helper_and_other_columns_keep_their_text(command):
    files = write(a='id,Dose,note\n007,1.5,"x, y"\n012,?,NA\n013,9,=1+1\n', b="note, dose ,id\nz,4,001\nz,0.5,002\n")
    status, printed = command("simulate", *files, "--out", "out", "--exact", "--no-standardize")
    assert status is None and "helper" in printed
    (lam,) = securefedyj.ExpYJ().fit([[1.5], [9], [4], [0.5]]).lambdas_
    a, b = (pd.read_csv(f"out/{name}.csv", dtype=str, keep_default_na=False) for name in "ab")
    assert list(a["id"]) == ["007", "012", "013"] and list(a["note"]) == ["x, y", "NA", "'=1+1"]
    assert a["Dose"][1] == ""
    assert list(b) == ["note", "Dose", "id"] and float(b["Dose"][0]) == pytest.approx((5**lam - 1) / lam, rel=1e-8)
    assert list(json.loads(Path("out/run.json").read_text())["parties"]) == ["a", "b", "helper"]
    assert sorted(path.name for path in Path("out").iterdir()) == [
        *("a.csv", "a.report.html", "b.csv", "b.report.html", "params.json", "run.json")
    ]


def test_apply_repeats_the_fits_output_and_inverts_it(command):
    table = pd.DataFrame({"x": np.random.default_rng(0).gumbel(size=60), "label": pd.Categorical(list("ab") * 30)})
    for number in range(3):
        table[number::3].to_parquet(f"{number}.parquet", index=False)
    assert command("simulate", "0.parquet", "1.parquet", "third=2.parquet", "--out", "out", "--exact")[0] is None
    assert command("apply", "out/params.json", "2.parquet", "--out", "again.parquet")[0] is None
    pd.testing.assert_frame_equal(pd.read_parquet("again.parquet"), pd.read_parquet("out/third.parquet"))
    assert command("apply", "out/params.json", "again.parquet", "--out", "back.csv", "--inverse")[0] is None
    np.testing.assert_allclose(pd.read_csv("back.csv")["x"], table["x"][2::3], atol=1e-12)

    far, other = write(far="x\n-1e9\n0\n", other="y\n1\n")
    assert 'warning: column "x"' in command("apply", "out/params.json", far, "--out", "z.csv", "--clip=5")[1]
    assert pd.read_csv("z.csv")["x"][0] == -5
    assert 'column "x" is missing' in command("apply", "out/params.json", other, "--out", "y.csv")[0]
    assert "would replace" in command("apply", "out/params.json", far, "--out", far)[0]
    assert not Path("y.csv").exists() and Path(far).read_text() == "x\n-1e9\n0\n"


def test_a_fit_prints_its_result_and_one_line_on_what_passes_through(command):
    random = np.random.default_rng(0)
    columns = {"PatientID": random.integers(1e6, size=90), "lipid": random.gamma(2, size=90), "note": "seen"}
    table = pd.DataFrame(columns | {"time_days": random.integers(900, size=90), "event": random.integers(2, size=90)})
    files = write(**{name: table[start::3].to_csv(index=False) for start, name in enumerate("abc")})
    header, lipid, wrote, note = command("simulate", *files, "--out=out")[1].splitlines()
    assert (header.split()[1], lipid.split()[0], wrote) == ("lambda", "lipid", "Wrote out.")
    assert note.startswith('note: columns "PatientID", "time_days", "event": not fitted')
    written = pd.read_csv("out/a.csv").drop(columns="lipid")
    pd.testing.assert_frame_equal(written, table[::3].drop(columns="lipid").reset_index(drop=True))

    assert command("simulate", *files, "--out=asked", "--columns=lipid,time_days")[0] is None
    assert list(stored("asked")) == ["lipid", "time_days"]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_markers_of_all_numbers_leave_an_outcome_as_it_is(command, suffix):
    table = pd.DataFrame({"crp": np.random.default_rng(0).gamma(2, size=60), "event": [0, 1] * 30})
    Path("recipe.toml").write_text("numbers.missing = [0]")
    files = write(a=table[:30].to_csv(index=False), b=table[30:].to_csv(index=False))
    assert command("simulate", *files, "--recipe=recipe.toml", f"--format={suffix}", "--out=out")[0] is None
    assert getattr(pd, f"read_{suffix}")(f"out/a.{suffix}")["event"].tolist() == [0, 1] * 15


@pytest.fixture
def one_in_mmol(command):
    random = np.random.default_rng(0)
    tables = {name: pd.DataFrame({"chol": random.lognormal(5.4, 0.2, 60).round()}) for name in "abc"}
    tables["c"] /= 38.67
    return write(**{name: table.to_csv(index=False) for name, table in tables.items()})


def test_a_stop_after_the_fit_writes_nothing_and_leaves_the_factor_in_the_centers_log(command, one_in_mmol):
    error, printed = command("simulate", *one_in_mmol, "--out=out")
    message, _, log = error.rpartition(" ")
    assert message.startswith('error: c: column "chol"') and "--factor CENTER:COLUMN=NUMBER" in message
    assert not re.search(r"\d", message + printed) and "38.67" in Path(log).read_text()
    assert [path.name for path in Path().iterdir() if path.suffix not in (".csv", ".log")] == []


@pytest.mark.parametrize(
    ("flag", "settles"),
    [
        *((f"--accept={target}", True) for target in ("chol", "c:chol", "c:all", "all")),
        ("--factor=c:chol=38.67", True),
        ("--accept=a:chol", False),
    ],
)
def test_accept_and_factor_settle_a_stop_at_the_center_that_they_name(command, one_in_mmol, flag, settles):
    error, printed = command("simulate", *one_in_mmol, "--out=out", "--no-report", flag)
    assert (error is None) == Path("out").exists() == settles and "warning" not in printed


def test_apply_refuses_a_table_in_another_unit(command, one_in_mmol):
    assert command("simulate", *one_in_mmol, "--out=out", "--no-report", "--factor=c:chol=38.67")[0] is None
    error, _ = command("apply", "out/params.json", "c.csv", "--out=z.csv")
    assert "38.67" in error and "--factor COLUMN=NUMBER" in error and not Path("z.csv").exists()
    assert command("apply", "out/params.json", "c.csv", "--out=z.csv", "--accept=chol")[0] is None


GOOD = "x,y\n1,2\n3,5\n4,9\n"


@pytest.mark.parametrize("verb", ["run", "simulate"])
@pytest.mark.parametrize(
    ("second", "arguments", "message"),
    [
        (GOOD, ["a.csv"], "pooled fit"),
        (GOOD, ["a.csv", "A=b.csv"], 'Two centers are named "A"'),
        (GOOD, ["a.csv", "again=a.csv"], "given twice"),
        (GOOD, ["a.csv", "../x=b.csv"], "needs another name"),
        (GOOD, ["a.csv", "absent.csv"], "no file absent.csv"),
        (GOOD, ["a.csv", "b.csv", "--exclude=z"], 'No center has a column "z"'),
        (GOOD, ["a.csv", "b.csv", "--decimal=;"], "--decimal"),
        (GOOD, ["a.csv", "b.csv", "--out=."], "would replace"),
        ("", ["a.csv", "b.csv"], "b: .*empty"),
        ("x\n1\n2\n", ["a.csv", "b.csv"], 'b: column "y" is missing, but is numeric at a'),
        ("x,y\n1,low\n2,high\n", ["a.csv", "b.csv"], 'b: column "y" holds text, but is numeric at a'),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(command, verb, second, arguments, message):
    write(a=GOOD, b=second)
    error, printed = command(verb, "--out=out", "--exact", *arguments)
    assert re.search(message, error) and "\n" not in error and "Starting" not in printed
    assert not Path("out").exists() and Path("a.csv").read_text() == GOOD


def test_a_censored_cell_is_shown_in_the_centers_log_only(command):
    error, printed = command("simulate", *write(a=GOOD, b=GOOD + "5,< 0.105\n"), "--out=out", "--exact")
    assert 'b: column "y" holds text among its numbers' in error and "0.105" not in error + printed
    assert "< 0.105" in Path(error.split()[-1]).read_text()


@pytest.mark.parametrize(("cell", "fault"), [("inf", "an infinite value"), ("1e19", "a value beyond max_abs")])
def test_a_value_out_of_bounds_is_refused_by_column(command, cell, fault):
    error, _ = command("simulate", *write(a=GOOD, b=f"{GOOD}5,{cell}\n"), "--out=out", "--exact")
    assert f'b: column "y" holds {fault}' in error
    assert sorted(path.name for path in Path().iterdir()) == ["a.csv", "b.csv"]
