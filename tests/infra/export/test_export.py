"""The exports give what `transform` gives: under onnxruntime, DuckDB and a real PostgreSQL."""

from functools import cache, partial

import duckdb
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from psycopg import sql
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from securefedyj import ExpYJ, SecureFedYJError, simulate
from tests import cases
from tests.command import securefedyj
from tests.public import test_levels as levels
from tests.public import test_recipe as recipes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TEXT = onnx.TensorProto.STRING
TABLE = 'raw "rows"; --'
ODD = ["it's", 'a "b"', "back\\slash", "'); DROP TABLE x; --", "Ärger", ".*", "100%", "{0}", "a\nb"]


def run_onnx(model, frame):
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    feeds = {}
    for each in session.get_inputs():
        cells = frame[each.name]
        as_text = cells.astype(object).where(cells.notna(), "").map(str)
        feeds[each.name] = (
            as_text if "string" in each.type else pd.to_numeric(cells, "coerce").astype(float)
        ).to_numpy()
    return session.run(["features"], {name: values[:, None] for name, values in feeds.items()})[0]


def in_onnxruntime(parameters, frame):
    onnx.checker.check_model(model := parameters.to_onnx(), full_check=True)
    return run_onnx(model, frame)


def as_stored(frame):
    """A column of mixed cells is text in a database."""
    return frame.apply(lambda cells: cells.map(str, na_action="ignore") if cells.dtype == object else cells)


def in_duckdb(parameters, frame, **options):
    with duckdb.connect() as connection:
        connection.register(TABLE, as_stored(frame))
        result = connection.execute(parameters.to_sql(TABLE, **options)).df()
    assert list(result.columns) == parameters.feature_names
    return result.to_numpy(float)


def in_postgres(connection, parameters, frame, **options):
    frame, table = as_stored(frame), sql.Identifier(TABLE)
    types = {"f": "double precision", "i": "bigint", "b": "boolean", "O": "text"}
    stored = {name: "real" if dtype == np.float32 else types[dtype.kind] for name, dtype in frame.dtypes.items()}
    columns = [sql.Identifier(name) + sql.SQL(" " + kind) for name, kind in stored.items()]
    with connection.transaction(force_rollback=True), connection.cursor() as cursor:
        cursor.execute(sql.SQL("CREATE TABLE {} ({})").format(table, sql.SQL(", ").join(columns)))
        with cursor.copy(sql.SQL("COPY {} FROM STDIN").format(table)) as copy:
            for row in frame.astype(object).where(frame.notna(), None).itertuples(index=False):
                copy.write_row(row)
        rows = cursor.execute(parameters.to_sql(TABLE, **options).encode()).fetchall()
        assert [column.name for column in cursor.description] == parameters.feature_names
    return np.array(rows, float)


@pytest.fixture(params=["onnxruntime", "duckdb", pytest.param("postgres", marks=pytest.mark.server)])
def exported(request):
    if request.param == "postgres":
        return partial(in_postgres, request.getfixturevalue("postgres"))
    return in_onnxruntime if request.param == "onnxruntime" else in_duckdb


@pytest.fixture(params=["duckdb", pytest.param("postgres", marks=pytest.mark.server)])
def in_sql(request):
    return in_duckdb if request.param == "duckdb" else partial(in_postgres, request.getfixturevalue("postgres"))


def assert_same(exported, parameters, frame):
    expected = parameters.transform(frame)[parameters.feature_names]
    for (name, values), found in zip(expected.items(), exported(parameters, frame).T, strict=True):
        cases.assert_close(found, values, name)


@cache
def fitted(name):
    """The parameters, and tables to try them on."""
    if name == "levels and markers":
        tables = [
            recipes.hospital(1),
            recipes.as_typed_elsewhere(recipes.hospital(2)).rename(columns={"Stage ": "stage"}),
        ]
        return simulate(tables, recipe=recipes.RECIPE, exclude=["id"], exact=True), tables
    if name == "every scaler":
        random = np.random.default_rng(0)
        table = pd.DataFrame({name: recipes.skewed(random, 90) for name in recipes.NUMBERS})
        recipe = {"numbers": recipes.RECIPE["numbers"], "columns": recipes.NUMBERS}
        return simulate([table[:30], table[30:]], recipe=recipe, exact=True), [table]
    if name == "odd names":
        table = pd.DataFrame({name: [*ODD, " ÄRGER ", "other", None] for name in ODD[:4]})
        table = table.assign(
            _0=np.arange(12.0), code=[2**60, 2**60 + 1] * 6, seen=[True, False, True] * 4, note=table[ODD[0]]
        )
        columns = {name: {"kind": "category", "levels": ODD, "unlisted": "missing"} for name in ODD[:4]}
        columns |= {"code": {"kind": "flag", "levels": [2**60, 2**60 + 1]}, "seen": {"kind": "flag"}}
        columns["note"] = {"kind": "drop", "missing": ["other"], "indicator": True}
        return simulate([table] * 3, recipe={"columns": columns}, exact=True), [table]
    if name == "hard columns":
        table = pd.DataFrame(
            {name: pd.Series(case["values"], dtype=float) for name, case in cases.load("hard").items()}
        )
        return simulate([table[::2], table[1::2]], max_abs=1e60, exact=True), [table]
    shape = np.array([0.3, 1.1, 1.2, 2.0, 2.9, 4.5, 7.0, 19.0])
    table = pd.DataFrame(
        {
            "timestamps": 1.7e12 + 1000 * shape,
            "tiny": shape * 1e-16,
            "both signs": shape - 3,
            "negative": -1e9 * shape,
            "denormal": [5e-324, -5e-324, 0, 1e-310, 1, 2, 5, 40],
            "limit": [10] * 7 + [9.9],
            "constant": 4.2,
        }
    )
    return simulate(
        [table[:3], table[3:]], standardize=name == "narrow columns", read={"accept": ["all"]}, exact=True
    ), [table]


@pytest.mark.parametrize(
    "name",
    [
        "levels and markers",
        "every scaler",
        "odd names",
        "narrow columns",
        "unscaled",
        pytest.param("hard columns", marks=pytest.mark.server),
    ],
)
def test_an_export_agrees_with_transform(exported, name):
    parameters, tables = fitted(name)
    for table in tables:
        assert_same(exported, parameters, table)


def test_a_value_that_transform_refuses_is_missing_and_stops_no_query(exported):
    table = pd.DataFrame({"b": [1.0, 2, 9], "l": [0.0, 2, 9], "t": [2000.0, 2001, 2050]})
    recipe = {"numbers": {"impute": "mean"}, "columns": {"b": {"transform": "box-cox"}, "l": {"transform": "log1p"}}}
    parameters = simulate([table] * 3, recipe=recipe, exact=True)
    found = exported(parameters, pd.DataFrame({"b": [0, np.inf], "l": [-1, np.nan], "t": [-np.inf, -1e150]}))
    assert np.isnan(found).tolist() == [[True, True, True], [True, False, False]]


@pytest.mark.parametrize(("listed", "cells", "positions"), levels.SPELLINGS)
def test_an_export_matches_levels_as_transform_does(exported, listed, cells, positions):
    parameters = levels.ordinal(listed, impute="most-frequent")
    if exported is in_onnxruntime and parameters.to_onnx().graph.input[0].type.tensor_type.elem_type != TEXT:
        cells, positions = [-7.0, float((listed or [0])[0])], [None, 0]  # a double holds no word
    np.testing.assert_equal(exported(parameters, pd.DataFrame({"x": cells}))[:, 0], np.array(positions, float))


@pytest.mark.parametrize("listed", [["a", "b"], [1, 2]])
def test_an_unlisted_value_gives_missing_features_unless_the_recipe_has_a_place_for_it(exported, listed):
    keys = {"kind": "category", "levels": listed, "missing": [9], "impute": listed[0], "indicator": True}
    rows = pd.DataFrame({"x": [str(listed[1]), "7", "9", None]})
    found = exported(levels.fit_of({"x": keys}, x=listed), rows)
    np.testing.assert_equal(found, [[0, 1, 0], [np.nan] * 3, [1, 0, 1], [1, 0, 1]])
    for unlisted in ("missing", "other"):
        assert_same(exported, levels.fit_of({"x": keys | {"unlisted": unlisted}}, x=listed), rows)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_export_knows_a_marker_and_an_end_in_single_precision(exported, dtype):
    keys = {"x": {"valid": [0.21, 0.8]}, "y": {"missing": [-99.9]}}
    parameters = levels.fit_of(keys, x=[0.21, 0.3, 0.5, 0.8], y=[1.0, 2, 4, 9])
    rows = pd.DataFrame({"x": [0.21, 0.8, 0.2], "y": [-99.9, 2, -99.8]}, dtype=np.float32).astype(dtype)
    assert np.isnan(exported(parameters, rows)).tolist() == [[False, True], [False, False], [True, False]]
    assert_same(exported, parameters, rows)


def test_a_marker_that_single_precision_rounds_away_is_a_value_in_double_precision(in_sql):
    parameters = levels.fit_of({"x": {"missing": [99999999]}}, x=[1e5, 1e6, 1e8])
    assert np.isnan(in_sql(parameters, pd.DataFrame({"x": [99999999, 5]}, dtype=np.float32))).sum() == 1
    assert not np.isnan(in_sql(parameters, pd.DataFrame({"x": [1e8]}))).any()


def test_to_sklearn_and_its_onnx_know_a_marker_in_single_precision():
    table = pd.DataFrame({"x": [1.0, 2, 4, 9]})
    estimator = simulate([table] * 3, read={"missing": ["-99.9", "99999999"]}, exact=True).to_sklearn()
    for x in (np.float32([[-99.9], [99999999], [2]]), np.float64([[np.float32(-99.9)], [99999999], [2]])):
        session = onnxruntime.InferenceSession(to_onnx(estimator, x[:1]).SerializeToString())
        for found in (estimator.transform(x), session.run(None, {"X": x})[0]):
            assert np.isnan(found[:, 0]).tolist() == [True, True, False]


@pytest.mark.parametrize("keys", [{}, {"valid": [0.21, 100]}])
def test_a_word_among_numbers_stops_no_query_and_is_not_imputed(in_sql, keys):
    parameters = levels.fit_of({"x": keys | {"impute": "median"}}, x=[1.0, 2, 4, 9])
    found = in_sql(parameters, pd.DataFrame({"x": ["4\r\n", " 4e0", "NA\r", "haemolysed", "1e999", "4,5", "<0.1"]}))
    np.testing.assert_allclose(found[:3], parameters.transform(pd.DataFrame({"x": [4, 4, None]})))
    assert np.isnan(found[3:]).all()


def test_the_sql_finds_a_table_s_own_names_as_transform_does(in_sql):
    keys = {"Age": {}, "body weight": {"optional": True, "impute": "median"}, "lab": {"optional": True, "impute": 2}}
    parameters = levels.fit_of(keys, **{name: [1.0, 2, 9] for name in keys})
    rows = pd.DataFrame({"age": [1.0, 9], "Body\nweight": [9.0, 1]})
    assert_same(partial(in_sql, columns=rows.columns), parameters, rows)
    with pytest.raises(SecureFedYJError, match='"Age" is missing'):
        parameters.to_sql(TABLE, columns=["lab"])


def test_names_that_a_database_would_confuse_are_refused():
    long = levels.fit_of({"é" * 31: {"kind": "category", "levels": ["a", "b"]}}, **{"é" * 31: ["a", "b"]})
    with pytest.raises(SecureFedYJError, match="63 bytes"):
        long.to_sql(TABLE)
    assert_same(partial(in_duckdb, dialect="duckdb"), long, pd.DataFrame({"é" * 31: ["b"]}))
    twins = simulate([pd.DataFrame({"T": [1, 2, 9], "t": [3, 4, 8]})] * 3, exact=True)
    with pytest.raises(SecureFedYJError, match="differ only in case"):
        twins.to_sql(TABLE)
    assert '"t"' in twins.to_sql(TABLE, dialect="postgresql")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("method", ["yeo-johnson", "box-cox"])
def test_skl2onnx_converts_a_pipeline_that_holds_expyj(method, dtype):
    x = np.random.default_rng(0).lognormal([0, 3, -2], 1, (80, 3)).astype(dtype)
    pipeline = make_pipeline(ExpYJ(method, clip=2), LogisticRegression()).fit(x, x[:, 0] > 1)
    for model, expected in ((pipeline[0], pipeline[0].transform(x)), (pipeline, pipeline.predict_proba(x))):
        converted = to_onnx(model, x[:1], options={LogisticRegression: {"zipmap": False}})
        session = onnxruntime.InferenceSession(converted.SerializeToString(), providers=["CPUExecutionProvider"])
        np.testing.assert_allclose(session.run(None, {"X": x})[-1], expected, atol=1e-6)


@pytest.mark.server
def test_the_command_writes_both_and_sql_can_keep_an_id(tmp_path):
    parameters, (table, _) = fitted("levels and markers")
    parameters.save(path := tmp_path / "params.json")
    securefedyj("export", path, "--to", "onnx", "--out", tmp_path / "model.onnx")
    expected = parameters.transform(table)[["id", *parameters.feature_names]]
    np.testing.assert_allclose(run_onnx(onnx.load(tmp_path / "model.onnx"), table), expected.iloc[:, 1:], atol=1e-6)
    query = securefedyj("export", path, "--to", "sql", "--table", "table", "--keep", "id").stdout
    with duckdb.connect() as connection:
        connection.register("table", table)
        pd.testing.assert_frame_equal(connection.execute(query).df(), expected, atol=1e-6)


def test_a_name_that_a_target_cannot_hold_is_refused():
    parameters = simulate([pd.DataFrame({"features": [1, 2, 9]})] * 3, exact=True)
    with pytest.raises(SecureFedYJError, match="like the output"):
        parameters.to_onnx()
    with pytest.raises(SecureFedYJError, match="NUL"):
        parameters.to_sql("a\0b")
