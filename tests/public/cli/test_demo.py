"""The demo's table, recipe and printout. test_installed.py runs the command itself."""

import re
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

import securefedyj
from securefedyj.cli import demo

RELEASED = Path(__file__).resolve().parents[2] / "release/ae0b68b/demo.params.json"


@pytest.mark.server
def test_the_demo_s_centers_give_the_released_parameters_and_the_pooled_ones(capsys):
    centers = demo.demo_centers()
    exact = securefedyj.simulate(centers, exclude=["target"], exact=True)
    assert_frame_equal(exact.to_frame(), securefedyj.Parameters.load(RELEASED).to_frame(), rtol=1e-9)
    demo.show_beside_pooled(centers, securefedyj.simulate(centers, exclude=["target"]))
    printed = capsys.readouterr().out
    assert float(re.search(r"pooled lambda: (\S+)", printed)[1]) < 1e-6
    assert 0 < float(re.search(r"\(RMS\): (\S+)", printed)[1]) < 0.02


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_demo_s_recipe_serves_a_new_patient(capsys, tmp_path):
    demo.show_a_recipe(demo.demo_centers(), tmp_path)
    assert "crp_missing = 1, smoker = 1, side_left = 1, side_right = 0" in capsys.readouterr().out
    assert securefedyj.Recipe.load(tmp_path / "recipe.toml").columns["crp"].impute == "median"
