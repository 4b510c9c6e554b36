"""Every name, argument and flag that ae0b68b or d60ed46 made public. A program that uses them keeps working."""

import inspect
import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import securefedyj
from securefedyj.cli.arguments import parser

REQUIRED = inspect.Parameter.empty
TERMS = {"columns": None, "exclude": None, "standardize": True}
# Each callable's arguments that can be given by position, and then those that go by name, with their defaults.
SIGNATURES = {
    "simulate": ({"frames": REQUIRED}, TERMS | {"max_abs": 1e18, "recipe": None, "policy": None, "read": None}),
    "flows.fit.fn": ({"dataset": REQUIRED} | TERMS | {"recipe": None}, {}),
    "flows.apply.fn": ({"dataset": REQUIRED, "version": "latest"}, {}),
    "load_features": ({"config": REQUIRED, "dataset": REQUIRED, "version": "latest", "part": None, "fold": None}, {}),
    "Recipe.load": ({"path": REQUIRED}, {}),
    "Recipe.from_dict": ({"document": REQUIRED}, {}),
    "ExpYJ": ({"method": "yeo-johnson"}, {"standardize": True, "copy": True, "clip": None}),
    "expyj": ({"x": REQUIRED}, {}),
    "Parameters.load": ({"path": REQUIRED}, {}),
    "Parameters.save": ({"self": REQUIRED, "path": REQUIRED}, {}),
    "Parameters.transform": ({"self": REQUIRED, "frame": REQUIRED}, {"clip": None}),
    "Parameters.inverse_transform": ({"self": REQUIRED, "frame": REQUIRED}, {}),
    "Parameters.check": ({"self": REQUIRED, "frame": REQUIRED}, {}),
    "Parameters.split": ({"self": REQUIRED, "frame": REQUIRED}, {}),
    "Parameters.fold": ({"self": REQUIRED, "i": REQUIRED}, {}),
    "Parameters.to_sql": ({"self": REQUIRED, "table": REQUIRED}, {"schema": None, "keep": ()}),
}
FLAGS = json.loads((Path(__file__).parent / "d60ed46/flags.json").read_text())  # of each command

READING = (
    "--format csv --clip 3 --missing=-200 --missing chol=0 --rename a=b --delimiter tab --decimal , --thousands none "
    "--encoding cp1250 --header 2 --names a,b --sheet 1 --transposed"
)
CHOICE = "--columns a,b --exclude c --no-standardize"
SERVICES = "--dir d --prefect-api-url http://h/api --mailbox s3://m --endpoint-url http://s"
COMMANDS = [
    "demo --out o --keep",
    f"run a.csv b=b.csv --out o --no-report --max-abs 1e6 --keep {CHOICE} {READING}",
    f"simulate a.csv b=b.csv --out o --no-report --max-abs 1e6 {CHOICE} {READING}",
    f"apply params.json a.csv --out o.csv --inverse {READING}",
    f"center init name {SERVICES}",
    "center serve --config c",
    "center audit --json --config c",
    f"coordinator init {SERVICES}",
    "coordinator serve --config c",
    "roster build a b --threshold 1 --out r",
    "roster show r",
    "roster check r --fingerprint f --entry e",
    f"fit train {CHOICE} --config c",
    "check train test --config c",
]


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_released_call_keeps_its_arguments_and_needs_no_new_one(name):
    target = securefedyj
    for part in name.split("."):
        target = getattr(target, part)
    parameters = inspect.signature(target).parameters
    by_position, by_name = SIGNATURES[name]
    positional = [each.name for each in parameters.values() if each.kind is each.POSITIONAL_OR_KEYWORD]
    assert positional[: len(by_position)] == list(by_position)
    released = by_position | by_name
    assert {name: parameters[name].default for name in released} == released
    assert all(each.default is not REQUIRED for each in parameters.values() if each.name not in released)


@pytest.mark.parametrize("line", COMMANDS, ids=lambda line: line.partition(" -")[0])
def test_a_released_command_keeps_its_flags(line):
    _, unknown = parser().parse_known_args(shlex.split(line))
    assert unknown == []


@pytest.mark.parametrize("command", FLAGS)
def test_a_command_s_help_names_every_flag_that_it_had(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        parser().parse_args([*command.split(), "--help"])
    assert set(FLAGS[command].split()) <= set(capsys.readouterr().out.replace(",", " ").split())


def test_a_program_written_against_the_release_runs(tmp_path):
    frames = {"a": pd.DataFrame({"x": [0.3, 1.1, 1.2], "y": 1}), "b": pd.DataFrame({"x": [2.0, 4.5, 19.0], "y": 0})}
    pooled = pd.concat(frames.values())
    parameters = securefedyj.simulate(
        frames, columns=["x", "y"], exclude=["y"], standardize=True, max_abs=1e3, exact=True
    )
    assert parameters.version is None
    assert list(parameters.to_frame().columns) == ["lambda", "mean", "std", "status"]
    assert parameters.transform(pooled, clip=1)["x"].abs().max() == 1
    pd.testing.assert_frame_equal(parameters.inverse_transform(parameters.transform(pooled)), pooled)
    parameters.save(tmp_path / "params.json")
    assert securefedyj.Parameters.load(tmp_path / "params.json") == parameters

    estimator, federated = securefedyj.ExpYJ().fit(pooled[["x"]]), parameters.to_sklearn()
    assert (estimator.federated_, federated.federated_) == (False, True)
    assert list(estimator.statuses_) == ["optimum"]
    for attribute in ("lambdas_", "means_", "stds_"):
        np.testing.assert_allclose(getattr(federated, attribute), getattr(estimator, attribute), rtol=1e-6)
    assert securefedyj.expyj(pooled["x"]) == estimator.lambdas_[0]

    with pytest.raises(securefedyj.SecureFedYJError) as refusal:
        securefedyj.simulate(frames, exclude=["z"], exact=True)
    assert isinstance(refusal.value, ValueError)
