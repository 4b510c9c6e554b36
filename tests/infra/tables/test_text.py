import gzip

import numpy as np
import pytest

from securefedyj.infra.tables import text
from tests.infra.tables.reading import Memory, numbers_of, read, refusal, rewritten, table_of

PLAIN = "id,âge,dose\nP1,61,1.5\nP2,47,\nP3,55,-2000.25\n"
NUMBERS = {"âge": [61, 47, 55], "dose": [1.5, None, -2000.25]}
GERMAN = PLAIN.replace(",", ";").replace(".", ",")
SAVED_AS = {
    "plain": PLAIN,
    "gzip": gzip.compress(PLAIN.encode()),
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "aligned": "id  âge    dose\n P1  61     1.5\n P2  47      NA \n P3  55  -2000.25\n",
    "decimal commas": GERMAN,
    "point groups": GERMAN.replace("2000", "2.000"),
    "space groups": GERMAN.replace("2000", "2\u202f000"),
    "comma groups": PLAIN.replace("-2000.25", '"-2,000.25"'),
    "apostrophes": PLAIN.replace("-2000", "\u22122'000"),
    "saved again": GERMAN.replace("\n", ",,\n", 1).replace("1,5\n", "1,5;;,\n"),
    **{name: PLAIN.encode(name) for name in ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]},
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "no last line end": PLAIN.strip(),
    "title": "Ward 7\n\n" + PLAIN,
    "padded title": "Ward 7,,\n,,\n" + PLAIN,
    "comments": "# a,b,c\n#1,1,1\n" + PLAIN,
    "commented header": "# made today\n# " + PLAIN,
    "excel hint": "sep=;\n" + GERMAN,
    "empty rows": PLAIN.replace("P2", "\n  \n,,\nP2") + ",,\n\n",
    "trailing separators": PLAIN.replace("\n", ",,\n"),
    "spaces": PLAIN.replace(",", "\t, "),
    "spaces before quotes": PLAIN.replace(",61,", ', "61", '),
    "line break in a cell": PLAIN.replace("P2", '"P\n2, ""b"""'),
    "inch mark": PLAIN.replace("P2", 'P2"'),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_each_way_of_saving_gives_the_same_numbers(way):
    table = table_of(SAVED_AS[way])
    assert list(table.kinds) == ["id", "âge", "dose"]
    assert read(SAVED_AS[way]) == NUMBERS


@pytest.mark.parametrize("marker", ["NA", "n/a", "NaN", "null", "?", ".", "-", "#n/a", " "])
def test_usual_markers_are_missing(marker):
    assert read(f"a,b\n1,{marker}\n2,{marker}\n") == {"a": [1, 2], "b": [None, None]}


def test_declared_markers_match_by_value_or_by_text():
    content = "a;Chol\n-200,0;0,0\n0;-200\nnot done;7,5\n"
    numbers = read(content, missing=["-200", "Not Done"], column_missing={"chol": ["0"]})
    assert numbers == {"a": [None, 0, None], "Chol": [None, None, 7.5]}


def test_a_marker_for_an_unknown_column_is_refused():
    assert '"chl"' in str(refusal("chol\n0\n", column_missing={"chl": ["0"]}))


def test_parsing_is_correctly_rounded():
    rng = np.random.default_rng(0)
    values = (rng.normal(size=500) * 10.0 ** rng.integers(-300, 300, 500)).tolist()
    assert read("x\n" + "\n".join(map(repr, values))) == {"x": values}


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ("1 inf -1e5 +.5", "numeric"),
        ("1700000000000000001 1700000000000000002", "numeric"),
        ("085" + " 90 120" * 10, "numeric"),
        ("1.5 <0.105 2", "mixed"),
        ("<0.1 <0.1 >9", "text"),
        ("1 2 oops 4", "mixed"),
        ("ND ND ND ND ND 0.4 0.7", "mixed"),
        ("(1.5) (2.5)", "mixed"),
        ("A3 B0 66 CJ", "text"),
        ("007 042 100", "text"),
        ("12345678901234567890123 1", "text"),
        ("True False", "text"),
        ("2020-01-02 10.03.2004 18:00", "text"),
    ],
)
def test_a_columns_kind_follows_from_all_its_cells(cells, kind):
    assert table_of("n,x\n" + "".join(f"1,{cell}\n" for cell in cells.split())).kinds["x"] == kind


def test_evidence_in_the_last_block_counts(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 1000)
    table = table_of(("a;b;c\n" + "1.234;5;x\n" * 3000 + "2,5;< 0.1;µ\n").encode("cp1252"))
    assert table.kinds == {"a": "numeric", "b": "mixed", "c": "text"}
    assert table.fault("b") == "row 3001 of table: '< 0.1'"
    assert np.hstack(list(table.numbers(["a"]))).tolist() == [[1234] * 3000 + [2.5]]


def test_quoted_line_breaks_survive_block_boundaries(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 97)
    content = "n,note\n" + "".join(f'{n},"a\r\n""{n}"",\nb"\n' for n in range(600))
    assert rewritten(table_of(content), ["n"], transform=lambda x: x).decode() == content


@pytest.mark.parametrize("content", ["a;b\n1.234;1\n", "a\tb\n1,234\t1\n", 'a,b\n"1,234",1\n', "a\n1,234\n"])
def test_a_mark_before_three_digits_needs_evidence_or_an_option(content):
    assert "--decimal" in str(refusal(content))
    assert {read(content, decimal=mark)["a"][0] for mark in ".,"} == {1.234, 1234}


def test_plain_csv_needs_no_option():
    assert read("a,b\n1.234,1\n") == {"a": [1.234], "b": [1]}
    assert read("a,b\n1,234\n5,678\n") == {"a": [1, 5], "b": [234, 678]}


def test_a_file_with_both_marks_reads_each_column_with_the_mark_that_it_shows():
    content = "a;b;c;d\n1.5;1,5;1.234;1,5\n1.234;1.234;2;2.5\n"
    assert table_of(content).kinds == {"a": "numeric", "b": "numeric", "c": "mixed", "d": "mixed"}
    assert read(content) == {"a": [1.5, 1.234], "b": [1.5, 1234]}


def test_a_first_row_of_data_is_not_the_header():
    assert read("P1,?,1.5\nP2,3,2\nP3,4,2\n") == {"column_2": [None, 3, 4], "column_3": [1.5, 2, 2]}
    assert read("5,1\n3,2\n", names=["a", "b"]) == {"a": [5, 3], "b": [1, 2]}


@pytest.mark.parametrize("first", ["0,1,2", "2000,2010,2020", "age,7157,672"])
def test_a_header_of_numbers_needs_the_option(first):
    content = first + "\n" + "".join(f"{n}.5,7.25,{n}.1\n" for n in range(8))
    assert "--header" in str(refusal(content))
    assert list(read(content, header=1)) == first.split(",")


@pytest.mark.parametrize("header", [",a,b", '"a","b"'])
def test_row_names_are_text_and_shift_nothing(header):
    content = f'{header}\n"1",5,6\n"2",7,8\n'
    assert table_of(content).kinds["column_1"] == "text"
    assert read(content) == {"a": [5, 7], "b": [6, 8]}


def test_duplicate_names_are_numbered():
    assert read("x, x ,x.1\n1,2,3\n") == {"x": [1], "x.2": [2], "x.1": [3]}


def test_rename_skips_absent_names_and_never_merges():
    assert read("Alter,b\n1,2\n", rename={"alter": "age", "absent": "b"}) == {"age": [1], "b": [2]}
    assert "rename" in str(refusal("a,b\n1,2\n", rename={"a": "b"}))


def test_a_transposed_table_has_its_samples_as_rows():
    table = table_of("gene,s1,s2\ng1,1,2\ng2,3,NA\n", transposed=True)
    assert rewritten(table, ["g1"]) == b"gene,g1,g2\ns1,0.5,3\ns2,1,NA\n"


def test_several_files_match_by_name():
    files = [Memory(b"a,b\n1,2\n", "y=1/a.csv"), Memory(b"b\ta\n4\t3\n", "y=2/a.tsv")]
    assert rewritten(table_of(files), ["a"]) == b"a,b,y\n0.5,2,1\n1.5,4,2\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("\n \n", "empty"),
        ("a,b\n", "no rows"),
        ("a,b\n,\n", "no rows"),
        ("a,b,c\n1,2,3\n4,5,6\nSECRET,8", "cut off"),
        ("a,b\n1,2\n4,SECRET,6\n7,8\n9,9\n", "too many"),
        ('a,b\n1,2\n3,"SECRET', "cut off"),
        ("a,b\nx,2\ny,3\nTotal,5\n", "totals"),
        (gzip.compress(b"a,b\n" + b"1,2\n" * 999)[:-9], "cut off"),
        ("a,b\n1,2\n".encode("utf-16")[:-1], "cut off"),
        (np.random.default_rng(0).bytes(5000), "not a table"),
        ('[{"a": 1}]', "JSON"),
        ("<!DOCTYPE html><p>SECRET", "HTML"),
        ("%PDF-1.7", "PDF"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_a_broken_file_gets_one_line_without_its_data(content, cause):
    message = str(refusal(content))
    assert cause in message
    assert "SECRET" not in message
    assert not any(character.isdigit() for character in message)


def table_with(words):
    first, *cells = words.split()
    return f"id,{first},x\n" + "".join(f"P{n},{n}.5,{cells[n % len(cells)]}\n" for n in range(20))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize(
    "words", ["Größe männlich weiblich", "âge décédé vivant", "µg/L °C kg/m² 10³/µL", "óbito não São"]
)
def test_western_text_and_unicode_need_no_option(words, encoding):
    assert rewritten(table_of(table_with(words).encode(encoding)), []).decode() == table_with(words)


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        ("возраст м ж", "cp1251"),
        ("wiek mężczyzna kobieta", "cp1250"),
        ("yaş kadın erkek", "cp1254"),
        ("βάρος a b", "cp1253"),
        ("age 男 女", "cp932"),
        ("age 男 女", "gbk"),
        ("age 남 M", "euc_kr"),
        ("Größe männlich weiblich", "cp850"),
    ],
)
def test_other_text_needs_its_encoding_which_garbles_no_unicode(words, encoding):
    content = table_with(words)
    assert "--encoding" in str(refusal(content.encode(encoding)))
    for saved_in in [encoding, "utf-8", "utf-16"]:
        assert rewritten(table_of(content.encode(saved_in), encoding=encoding), []).decode() == content


def test_one_stray_byte_does_not_garble_a_file_in_utf_8():
    assert "UTF-8" in str(refusal(table_with("Größe männlich weiblich").encode() + b"P99,1,m\xe4nnlich\n"))


def test_a_stray_zero_byte_does_not_make_a_file_utf_16():
    assert read("é,b,c\n1,2,x\0\n3,4,\0" + "y" * 50 + "\n") == {"é": [1, 3], "b": [2, 4]}


def test_full_width_digits_are_digits_and_powers_are_not():
    table = table_of("a,b\n\uff0d\uff17\uff0e\uff15,10²\n2,3\n")
    assert (numbers_of(table), table.kinds["b"]) == ({"a": [-7.5, 2]}, "mixed")
