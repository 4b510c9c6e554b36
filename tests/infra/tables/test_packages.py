from datetime import date

import pandas as pd
import pyreadstat
import pytest

from securefedyj.infra.tables import packages
from tests.infra.tables.reading import read, refusal, rewritten, table_of, texts_of

FRAME = pd.DataFrame(
    {
        "ID": [12345678901234.0, 2, 3],
        "CRP": [1.5, None, -2000.25],
        "WARD": ["a", "", "b"],
        "DAY": [date(2020, 1, 2), None, None],
    }
)
WRITERS = {
    "sav": pyreadstat.write_sav,
    "zsav": lambda frame, path: pyreadstat.write_sav(frame, path, compress=True),
    "dta": pyreadstat.write_dta,
    "old dta": lambda frame, path: pyreadstat.write_dta(frame, path, version=12),
    "xpt": pyreadstat.write_xport,
    "por": pyreadstat.write_por,
}


def saved(tmp_path, write, frame=FRAME, **arguments):
    write(frame, str(tmp_path / "file"), **arguments)
    return (tmp_path / "file").read_bytes()


@pytest.mark.parametrize("format", WRITERS)
def test_a_packages_file_reads_like_its_text_export(tmp_path, format):
    output = rewritten(table_of(saved(tmp_path, WRITERS[format])), ["CRP"])
    assert output == b"ID,CRP,WARD,DAY\n12345678901234,0.75,a,2020-01-02\n2,,,\n3,-1000.125,b,\n"


@pytest.mark.parametrize("format", ["sav", "dta", "xpt"])
def test_a_file_that_is_cut_off_is_refused(tmp_path, format):
    content = saved(tmp_path, WRITERS[format], pd.concat([FRAME] * 50))
    assert "cut off" in str(refusal(content[:-333]))


def test_user_missing_values_are_missing_and_labelled_values_keep_their_codes(tmp_path):
    frame = pd.DataFrame({"x": [1, 99, -5, 2]})
    declared = {"missing_ranges": {"x": [99, {"lo": -9, "hi": -1}]}, "variable_value_labels": {"x": {1: "low"}}}
    assert read(saved(tmp_path, pyreadstat.write_sav, frame, **declared)) == {"x": [1, None, None, 2]}
    frame = pd.DataFrame({"x": [1.5, "a"]})
    assert read(saved(tmp_path, pyreadstat.write_dta, frame, missing_user_values={"x": ["a"]})) == {"x": [1.5, None]}


def test_a_marker_matches_statas_narrow_floats(tmp_path):
    pd.DataFrame({"x": [-99.9, 1.5]}, dtype="float32").to_stata(tmp_path / "file", write_index=False)
    assert read((tmp_path / "file").read_bytes(), missing=["-99.9"]) == {"x": [None, 1.5]}


@pytest.mark.parametrize("format", ["sav", "xpt"])
def test_a_file_beyond_the_limit_is_refused(tmp_path, monkeypatch, format):
    monkeypatch.setattr(packages, "MOST_STATISTICS_CELLS", 8)
    assert "limit of 8 cells" in str(refusal(saved(tmp_path, WRITERS[format])))


@pytest.mark.parametrize("format", ["sav", "dta"])
def test_a_files_labels_are_known(tmp_path, format):
    labels = {"column_labels": ["Sex", "Weight (lb)"], "variable_value_labels": {"sex": {1: "male", 2: "female"}}}
    table = table_of(saved(tmp_path, WRITERS[format], pd.DataFrame({"sex": [1, 2], "w": [150.5, 170]}), **labels))
    assert (table.value_labels("sex"), table.value_labels("w")) == ({"1": "male", "2": "female"}, {})
    assert (table.unit("sex"), table.unit("w")) == (None, "lb")


@pytest.mark.parametrize(("format", "display"), [("sav", "TIME8"), ("sav", "DTIME11"), ("xpt", "TIME8")])
def test_a_duration_does_not_wrap_at_a_day(tmp_path, format, display):
    frame = pd.DataFrame({"n": [1, 2, 3, 4], "t": [90_000, -61, None, 3600]})
    table = table_of(saved(tmp_path, WRITERS[format], frame, variable_format={"t": display}))
    assert texts_of(table, ["t"]) == {"t": ["25:00:00", "-00:01:01", None, "01:00:00"]}


def test_a_date_beyond_the_calendar_keeps_its_number(tmp_path):
    frame = pd.DataFrame({"n": [1, 2], "day": [366, 99_999_999]})
    table = table_of(saved(tmp_path, WRITERS["dta"], frame, variable_format={"day": "%td"}))
    assert (table.kinds["day"], rewritten(table, [])) == ("text", b"n,day\n1,1961-01-01\n2,99999999 days\n")


@pytest.mark.parametrize("format", ["sav", "dta", "xpt"])
def test_any_encoding_that_python_knows_can_be_stated_and_does_not_garble_utf_8(tmp_path, format):
    frame = pd.DataFrame({"n": [1, 2], "sex": ["AAAA", "BBBB"]})
    content = saved(tmp_path, WRITERS[format], frame)
    content = content.replace(b"AAAA", "남자".encode("euc_kr")).replace(b"BBBB", "여자".encode("euc_kr"))
    assert "--encoding" in str(refusal(content))
    in_utf_8 = saved(tmp_path, WRITERS[format], frame.assign(sex=["남자", "여자"]))
    for source, encoding in [(content, "euc_kr"), (in_utf_8, "euc_kr"), (in_utf_8, None)]:
        assert texts_of(table_of(source, encoding=encoding), ["sex"]) == {"sex": ["남자", "여자"]}


def test_a_transport_file_may_be_in_windows_1252(tmp_path):
    content = saved(tmp_path, WRITERS["xpt"], pd.DataFrame({"w": [1.5]}), column_labels=["Patient's dose (ug)"])
    assert table_of(content.replace(b"'s dose (u", b"\x92s dose (\xb5")).unit("w") == "µg"
