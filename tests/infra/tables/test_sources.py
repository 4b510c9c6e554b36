import pytest
from pydantic import ValidationError

from securefedyj.infra.storage.folders import is_data_file
from securefedyj.infra.tables import ReadOptions, local_sources, table_stem
from securefedyj_core.errors import InputError


def test_a_folder_gives_its_data_files_in_order(tmp_path):
    for name in ["y=2/a.pq", "y=1/b.pq", "_SUCCESS", "y=1/.b.pq.crc", "_temporary/c.pq"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [source.name for source in local_sources(tmp_path)] == ["y=1/b.pq", "y=2/a.pq"]
    assert not is_data_file("y=1/")
    with pytest.raises(InputError, match="no such file"):
        local_sources(tmp_path / "absent")


def test_the_stem_loses_only_table_suffixes():
    assert [table_stem(name) for name in ["a.CSV.gz", "processed.va.data", "data"]] == ["a", "processed.va", "data"]


@pytest.mark.parametrize("wrong", [{"delimiter": ";;"}, {"encoding": "x"}, {"header": 0}, {"separator": ","}])
def test_a_wrong_option_is_refused(wrong):
    with pytest.raises(ValidationError):
        ReadOptions(**wrong)


def test_options_accept_what_a_shell_or_toml_gives():
    options = ReadOptions(delimiter="tab", header="3", missing=[-200], sheet=2)
    assert (options.delimiter, options.header, options.missing, options.sheet) == ("\t", 3, ["-200"], "2")
