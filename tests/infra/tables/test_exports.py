"""What hospitals' exports hold besides the patients' values."""

import gzip

import numpy as np
import pytest

from securefedyj.infra.tables import ReadOptions, open_table, read_output, text
from securefedyj_core.errors import InputError
from tests.infra.tables.reading import Memory, parquet, read, refusal, rewritten, table_of, texts_of

HEADER = "pid,age,crp\n"
PATIENTS = "P0,78,76.01\nP1,35,4.01\nP2,40,2.51\nP3,44,2.65\nP4,40,1.99\nP5,78,1.55\n"
NUMBERS = {"age": [78, 35, 40, 44, 40, 78], "crp": [76.01, 4.01, 2.51, 2.65, 1.99, 1.55]}


def warning_of(content, **options):
    (warning,) = table_of(content, **options).warnings
    return warning


def test_a_clean_table_gets_no_warning():
    assert table_of(HEADER + PATIENTS).warnings == []


@pytest.mark.parametrize(
    "closing",
    [
        "Mean,52.5,14.79\nSD,19.96,30.0\n",
        ",,\nn,6,6\nMedian,42,2.58\nmax,78,76.01\n",
        "Total (n=6),315\n",
        ",315.0,88.72\n",
        ",52.5,14.79\n,19.96,30.0\n",
        "Összesen,315,88.72\n",
        ",,88.72\n* estimated values\n",
    ],
)
def test_closing_summaries_are_refused_until_the_center_leaves_them_out(closing):
    content = HEADER + PATIENTS + closing
    assert "--skip-last summaries" in str(refusal(content))
    assert read(content, skip_last="summaries") == NUMBERS
    assert "left out" in table_of(content, skip_last="summaries").warnings[-1]


def test_leaving_out_summaries_costs_a_center_without_any_no_patient():
    assert read(HEADER + PATIENTS, skip_last="summaries") == NUMBERS


def test_a_center_can_insist_that_its_last_row_is_a_patient():
    assert read(HEADER + PATIENTS + "Mean,50,3\n", skip_last="none")["age"][-1] == 50


@pytest.mark.parametrize("statistic", [np.sum, np.mean])
def test_an_unlabelled_summary_is_found_below_many_blocks(monkeypatch, statistic):
    monkeypatch.setattr(text, "BLOCK_BYTES", 3000)
    values = np.random.default_rng(0).lognormal(size=(2000, 2)).round(2)
    rows = "".join(f"P{n},{a},{b}\n" for n, (a, b) in enumerate(values))
    content = HEADER + rows + ",{:.3f},{:.3f}\n".format(*statistic(values, axis=0))
    assert "totals" in str(refusal(content))
    assert read(content, skip_last="summaries")["age"] == values[:, 0].tolist()


def test_patients_are_not_taken_for_summaries():
    rng = np.random.default_rng(0)
    for _ in range(60):
        values = rng.poisson(rng.choice([0.3, 2, 50]), (rng.integers(3, 12), rng.integers(1, 4)))
        lines = [",".join("abc"[: values.shape[1]]), *(",".join(map(str, row)) for row in values)]
        assert read("\n".join(lines))["a"] == values[:, 0].tolist()
    assert read("name,x\nAnn,1\nBob,2\nMax,3\n") == {"x": [1, 2, 3]}


@pytest.mark.parametrize(
    "note",
    [
        "!table_end\n",
        "(6 rows)\n",
        "Printed 2024-01-31,,\n",
        "# by ward 7, east\n",
        "\n# made today\n# by us\n",
        "Source: the registry,,\n",
    ],
)
def test_a_closing_note_is_left_out_with_a_warning(note):
    assert read(HEADER + PATIENTS + note) == NUMBERS
    assert "note" in warning_of(HEADER + PATIENTS + note)


def test_other_closing_lines_need_their_count():
    content = HEADER + PATIENTS + "END\nprinted,1,2,3\n"
    assert "--skip-last" in str(refusal(content))
    assert "too few" in str(refusal(content, skip_last=1))
    assert read(content, skip_last=2) == NUMBERS


def test_a_note_among_the_rows_is_refused():
    assert "too few" in str(refusal(HEADER + PATIENTS + "# ward 2\n" + PATIENTS))


@pytest.mark.parametrize(
    "units", [",years,mg/L\n", "id,[y],\n", ",-,-\n", "---,---,-----\n", "Patient,Age at entry,CRP\n,(years),(mg/L)\n"]
)
def test_units_below_the_header_are_left_out_with_a_warning(units):
    assert read(HEADER + units + PATIENTS) == NUMBERS
    assert "units" in warning_of(HEADER + units + PATIENTS)


def test_other_words_below_the_header_need_the_option():
    content = HEADER + "Patient,How old,Protein\n" + PATIENTS
    assert "--skip-first 1 or --skip-first 0" in str(refusal(content))
    assert table_of(content, skip_first=0).kinds["age"] == "mixed"
    assert read(content, skip_first=1) == NUMBERS
    assert "hold numbers" in warning_of(HEADER + PATIENTS, skip_first=1)


@pytest.mark.parametrize(
    "content",
    [
        "a\tb\n1.5\t\t2\n3.5\t\t4\n",
        "a\tb\n1.5\t2\n3.5\t\t\t4\n",
        "a\t\tb\n1.5\t2\n\t3.5\t\t4\t\n",
        "a^b\n1.5^2\n3.5^4\n",
        "    a b\n  1 1.5 2 \n  2 3.5 4 \n",
    ],
)
def test_alignment_moves_no_value(content):
    assert read(content) == {"a": [1.5, 3.5], "b": [2, 4]}


def test_doubled_tabs_are_empty_cells_where_the_header_has_names_for_them():
    assert read("a\tb\tc\n1\t\t2\n\t3\t4\n") == {"a": [1, None], "b": [None, 3], "c": [2, 4]}


@pytest.mark.parametrize("content", ['"a"\t"b"\n"1"\t\t5\n"2"\t\t6\n', "a,b\nr1,,5\nr2,,6\n"])
def test_an_empty_column_beside_rs_row_names_is_no_doubled_tab(content):
    assert read(content) == {"a": [None, None], "b": [5, 6]}


def test_doubled_tabs_beside_missing_values_are_refused():
    assert "tabs are doubled" in str(refusal("a\tb\n1.5\t\t2\n2.5\t\t\n3.5\t\t4\n"))


@pytest.mark.parametrize("error", ["#NULL!", "#DIV/0!", "#VALUE!", "#WERT!"])
def test_a_spreadsheets_error_cell_is_missing(error):
    assert read(f"a,b\n1,{error}\n2,3\n")["b"] == [None, 3]


@pytest.mark.parametrize("codes", ["INF INF ICH", "INF INF"])
def test_inf_among_words_is_a_code(codes):
    assert table_of("n,dgn\n" + "".join(f"1,{code}\n" for code in codes.split())).kinds["dgn"] == "text"


def test_a_multiple_choice_is_not_read_as_a_decimal():
    content = 'n,symptoms\n1,"1,3"\n2,2\n3,"2,11"\n4,"1,4"\n'
    table = table_of(content)
    assert table.kinds["symptoms"] == "text"
    assert "multiple choice" in table.reason("symptoms")
    assert read(content, decimal=",")["symptoms"] == [1.3, 2, 2.11, 1.4]
    among_commas = table_of("n;symptoms\n1,0;1,3\n2;2\n3;2,5\n4;1,4\n")
    assert (among_commas.kinds["symptoms"], "--decimal" in among_commas.fix("symptoms")) == ("mixed", True)


@pytest.mark.parametrize("censored", [None, "half", "missing"])
@pytest.mark.parametrize("bands", [["<65", "65-80", ">80"], ["<65", ">=65", "<65"], ["<65", "65+", "<65"]])
def test_bands_are_text_that_passes_through(bands, censored):
    content = "n,band\n" + "".join(f"1,{band}\n" for band in bands)
    table = table_of(content, censored=censored)
    assert table.kinds["band"] == "text"
    assert rewritten(table, []).decode() == content


def test_a_column_of_one_limit_is_a_result_once_the_center_says_what_that_means():
    assert "--censored" in table_of("n,x\n1,<0.2\n2,<0.2\n").fix("x")
    assert read("n,x\n1,<0.2\n2,<0.2\n", censored="half")["x"] == [0.1, 0.1]


@pytest.mark.parametrize(
    ("censored", "expected"), [("limit", [0.1, 90, 2.5]), ("half", [0.05, 90, 2.5]), ("missing", [None, None, 2.5])]
)
def test_a_center_says_what_a_censored_value_means(censored, expected):
    assert read("n;crp\n1;< 0,1\n2;≥90\n3;2,5\n", censored=censored)["crp"] == expected
    assert read(parquet({"crp": ["<0.1", ">90", "2.5"]}), censored=censored)["crp"] == expected


@pytest.mark.parametrize(
    ("cells", "option", "expected"),
    [
        (["<LOD", "BLQ", "1.5"], {"censored": "missing"}, [None, None, 1.5]),
        (["12.1 H", "3L", "4*", "5"], {"strip_flags": True}, [12.1, 3, 4, 5]),
        (["<2 L", "3"], {"strip_flags": True, "censored": "half"}, [1, 3]),
    ],
)
def test_a_lab_column_is_named_with_the_option_that_reads_it(cells, option, expected):
    content = "n,lab\n" + "".join(f"1,{cell}\n" for cell in cells)
    table = table_of(content)
    assert table.kinds["lab"] != "numeric"
    assert next(iter(option)) in table.fix("lab")
    assert not any(character.isdigit() for character in table.reason("lab"))
    assert read(content, **option)["lab"] == expected


def test_a_limit_that_is_not_stated_cannot_be_halved():
    assert table_of("n,lab\n1,<LOD\n2,3\n3,4\n", censored="half").kinds["lab"] == "mixed"


@pytest.mark.parametrize(("name", "first"), [("visit_date", 1000), ("admitted", 44259), ("seen", 20240111)])
def test_dates_saved_as_numbers_are_named(name, first):
    assert table_of(f"x,{name}\n" + "".join(f"1.5,{first + day}\n" for day in range(6))).like_dates == [name]


GENES = {"g1": [1, 2, 3], "g2": [4.5, None, 6]}
MATRICES = {
    "gct 1.2": "#1.2\n2\t3\nName\tInfo\ts1\ts2\ts3\ng1\t7\t1\t2\t3\ng2\t8\t4.5\t\t6\n",
    "gct 1.3": "#1.3\n2\t3\t2\t0\nid\tx\ty\t1\t2\t3\ng1\t7\tna\t1\t2\t3\ng2\t8\tna\t4.5\tNaN\t6\n",
    "geo": gzip.compress(
        b'!Series_title\t"a"\n\n!Sample_taxid\t"9606"\t"9606"\t"9606"\n!series_matrix_table_begin\n'
        b'"ID_REF"\t"GSM1"\t"GSM2"\t"GSM3"\n"g1"\t1\t2\t3\n"g2"\t4.5\tnull\t6\n!series_matrix_table_end\n'
    ),
    "gene ids": "Hugo_Symbol\tEntrez_Gene_Id\ts1\ts2\ts3\ng1\t90210\t1\t2\t3\ng2\t5150\t4.5\tNA\t6\n",
    "positions": "Geneid,Chr,Start,End,Strand,Length,s1,s2,s3\ng1,1,5,9,+,4,1,2,3\ng2,2,6,8,-,2,4.5,,6\n",
    "words": "gene,s1,s2,s3,biotype\ng1,1,2,3,coding\ng2,4.5,,6,coding\n",
}


@pytest.mark.parametrize("kind", MATRICES)
def test_what_describes_the_variables_is_no_sample(kind):
    assert read(MATRICES[kind], transposed=True) == GENES
    assert "left out" in table_of(MATRICES[kind], transposed=True).warnings[0]


def test_a_column_named_unlike_the_samples_is_refused_until_it_is_dropped_or_accepted():
    content = "gene,weight,s1,s2,s3\ng1,70,1,2,3\ng2,80,4.5,,6\n"
    error = refusal(content, transposed=True)
    assert "--drop" in str(error) and "weight" not in str(error) and "weight" in error.detail
    assert read(content, transposed=True, accept=["weight"])["g1"] == [70, 1, 2, 3]
    assert read(content, transposed=True, drop=["weight"]) == GENES
    assert table_of(content, transposed=True, drop=["weight"]).warnings == []


@pytest.mark.parametrize("kind", ["gct 1.2", "geo"])
def test_a_gene_matrix_that_is_not_transposed_is_refused(kind):
    assert "--transposed" in str(refusal(MATRICES[kind]))


@pytest.mark.parametrize("names", ["__no_feature __ambiguous", "no_feature ambiguous", "N_unmapped N_noFeature"])
def test_the_reads_that_belong_to_no_gene_are_left_out(names):
    content = "gene,s1,s2,s3\ng1,1,2,3\ng2,4.5,,6\n" + "".join(f"{name},900,800,700\n" for name in names.split())
    assert read(content, transposed=True, accept="all") == GENES
    assert "no gene" in warning_of(content, transposed=True)
    assert list(read(content, transposed=True, accept=names.split())) == [*GENES, *names.split()]
    assert read(f"g1,{names.replace(' ', ',')}\n1,9,8\n") == {"g1": [1]}


def test_a_matrixs_dashes_and_totals_are_no_variables():
    content = "gene,s1,s2,s3\n,-,-,-\ng1,1,2,3\ng2,4.5,,6\nTotal,5.5,2,9\n"
    assert "--skip-last summaries" in str(refusal(content, transposed=True))
    assert read(content, transposed=True, skip_last="summaries") == GENES


def test_a_matrix_must_start_with_the_names_of_its_variables():
    assert "first column" in str(refusal("s1,s2,gene\n1,2,g1\n3,4,g2\n", transposed=True))
    assert read("entrez,s1,s2\n7157,1,2\n672,3,4\n", transposed=True) == {"7157": [1, 2], "672": [3, 4]}


def test_a_first_row_of_dashes_is_a_patient_only_where_other_patients_have_one():
    assert read("a,b\n-,-\n1,2\n3,4\n") == {"a": [1, 3], "b": [2, 4]}
    assert read("a,b\n-,-\n1,-\n3,4\n") == {"a": [None, 1, 3], "b": [None, None, 4]}


def test_a_slip_in_drop_does_not_leave_the_column_in_the_output():
    content = "address,visit_10,x\nElm Street,1,2\n"
    assert 'has "address"' in str(refusal(content, drop=["adress"]))
    assert "address" in table_of(content, drop=["adress", "visit_11"], accept=["address"]).kinds


def test_files_of_one_dataset_must_state_the_same_unit():
    files = [Memory(f"id,crp\n,{unit}\nP1,1\nP2,2\n".encode(), unit[3:]) for unit in ["mg/L", "mg/l", "mg/dL"]]
    assert table_of(files[:2]).unit("crp") == "mg/L"
    assert "different units" in str(refusal(files))


@pytest.mark.parametrize("zero", ["5.397605346934028e-79", "5.397605E-79"])
def test_the_zero_that_pandas_reads_from_sas_is_zero(zero):
    for source in [f"x\n{zero}\n1\n", parquet({"x": [float(zero), 1]})]:
        assert read(source) == {"x": [0, 1]}
        assert texts_of(table_of(source), ["x"]) == {"x": ["0", "1"]}
        assert read(source, missing=["0"]) == {"x": [None, 1]}


def test_a_marker_matches_in_single_precision():
    source = parquet({"x": np.array([-99.9, 1.5], np.float32)})
    assert read(source, missing=["-99.9"]) == {"x": [None, 1.5]}
    assert texts_of(table_of(source, missing=["-99.9"]), ["x"]) == {"x": [None, "1.5"]}


@pytest.mark.parametrize("others", [0, 50])
def test_codes_that_differ_in_leading_zeros_stay_apart(others):
    codes = ["0389", "389", *["4280"] * others]
    table = table_of("n,icd\n" + "".join(f"1,{code}\n" for code in codes))
    assert texts_of(table, ["icd"]) == {"icd": codes}
    for format in ["csv", "parquet"]:
        assert read_output(Memory(rewritten(table, ["n"], format)))["icd"].tolist() == codes


@pytest.mark.parametrize("source", [b"name,x\nAnn,2\n", parquet({"name": ["Ann"], "x": [2]})])
def test_a_dropped_column_is_in_no_output_and_an_absent_one_is_named(source):
    table = table_of(source, drop=["Name", "adress"])
    assert rewritten(table, ["x"]) == b"x\n1\n"
    assert table.warnings[0].startswith('column "adress"')


@pytest.mark.parametrize(
    ("interface", "advice"),
    [
        ("flags", "Pass --decimal '.' or --decimal ','."),
        ("center.toml", 'Set decimal = "." or "," in the dataset\'s `read` table in center.toml.'),
        ("python", 'Pass read={"decimal": "."} or read={"decimal": ","}.'),
    ],
)
def test_advice_fits_the_interface(interface, advice):
    with pytest.raises(InputError) as caught:
        open_table([Memory(b"a;b\n1.234;1\n")], ReadOptions.given({}, interface))
    assert str(caught.value).endswith(advice)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"decimall": ","}, "no such option"), ({"factor": {"a": 0}}, '"factor" in `read`'), ([","], "takes a dict")],
)
def test_a_wrong_option_is_refused_by_name(options, message):
    with pytest.raises(InputError, match=message):
        ReadOptions.given(options, "python")
