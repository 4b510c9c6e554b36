from argparse import ArgumentParser

import pytest

from securefedyj.cli.arguments import add_reading
from securefedyj.cli.terms import reading_for
from securefedyj.infra.tables import ReadOptions


def options_of(flags, center):
    parser = ArgumentParser()
    add_reading(parser)
    return ReadOptions.given(reading_for(parser.parse_args(flags.split()), center, ["a", "b"]), "flags")


def test_every_read_option_has_a_flag():
    parser = ArgumentParser()
    add_reading(parser)
    assert set(vars(parser.parse_args([]))) == set(ReadOptions.model_fields) - {"column_missing"}


@pytest.mark.parametrize(
    ("flags", "option", "at_a", "at_b"),
    [
        ("--encoding a:cp932", "encoding", "cp932", None),
        ("--encoding a:cp932 --encoding cp1250", "encoding", "cp932", "cp1250"),
        ("--skip-first b:1", "skip_first", None, 1),
        ("--drop id --drop a:x,y,b:z", "drop", ["id", "x", "y"], ["id", "z"]),
        ("--factor a:chol=2 --factor chr1:5=3", "factor", {"chol": 2, "chr1:5": 3}, {"chr1:5": 3}),
        ("--missing b:chol=0", "column_missing", {}, {"chol": ["0"]}),
        ("--delimiter :", "delimiter", ":", ":"),
    ],
)
def test_a_value_that_starts_with_a_center_is_for_that_center_alone(flags, option, at_a, at_b):
    assert [getattr(options_of(flags, center), option) for center in "ab"] == [at_a, at_b]
