import functools
import gc
import os
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import s3fs
from numpy.testing import assert_array_equal

from dkmeans.data import FeatureSchema, open_data, reopen


@pytest.fixture
def frame():
    numbers = np.arange(60)
    frame = pd.DataFrame({"a": numbers / 4, "id": [f"r{n}" for n in numbers], "b": pd.array(numbers, "Int16")})
    frame.loc[3, "a"] = frame.loc[50, "b"] = None
    return frame.set_axis(numbers * 7 % 61)


@pytest.fixture
def expected(frame):
    return frame[["a", "b"]].dropna().to_numpy(float)


def stored(form, frame, folder):
    if form == "pandas":
        return frame
    if form == "dask":
        return dd.from_map(lambda part: part, [frame[:0], frame[:20], frame[:0], frame[20:]])
    path = folder / f"table.{form}"
    if form == "folder":
        dd.from_pandas(frame, npartitions=12, sort=False).to_parquet(path)
    elif form == "parquet":
        frame.to_parquet(path, row_group_size=7)
    else:
        frame.to_csv(path)
    return path


FORMS = ["pandas", "dask", "parquet", "folder", "csv"]


@pytest.mark.parametrize("form", FORMS)
def test_numeric_columns_are_the_features_and_nulls_are_missing(rows, tmp_path, frame, expected, form):
    data = open_data(stored(form, frame, tmp_path))
    assert (data.feature_names, data.shape, data.lazy) == (("a", "b"), (60,), form != "pandas")
    assert "id" in data.skipped
    assert_array_equal(rows(data), expected)
    if form in FORMS[2:]:
        assert pa.Table.from_batches(data.columns(["id"]))["id"].to_pylist() == frame["id"].tolist()


@pytest.mark.parametrize("form", FORMS)
def test_columns_are_matched_by_name(rows, tmp_path, frame, expected, form):
    source = stored(form, frame, tmp_path)
    assert_array_equal(rows(reopen(source, FeatureSchema(names=("b", "a")))), expected[:, ::-1])
    with pytest.raises(ValueError, match="no column 'c'"):
        reopen(source, FeatureSchema(names=("a", "c")))
    with pytest.raises(ValueError, match="'id' is not numeric"):
        open_data(source, features=["a", "id"])


@pytest.mark.parametrize("form", FORMS[1:])
def test_workers_read_tables(client, rows, tmp_path, frame, expected, form):
    assert_array_equal(rows(stored(form, frame, tmp_path), 30, get=client.get), expected)


@pytest.mark.parametrize("form", FORMS[2:])
def test_tables_are_read_from_s3(rows, s3, tmp_path, frame, expected, form):
    path = stored(form, frame, tmp_path)
    s3fs.S3FileSystem(**s3.storage_options).put(str(path), url := f"{s3.url}/{path.name}", recursive=True)
    assert_array_equal(rows(open_data(url, storage_options=s3.storage_options)), expected)


def test_mixed_columns_get_the_narrowest_exact_dtype(rows):
    frame = pd.DataFrame({"a": np.uint8([255]), "b": np.int8([-1]), "c": [True]})
    assert_array_equal(rows(frame), np.int16([[255, -1, 1]]), strict=True)


@pytest.mark.parametrize("form", ["pandas", "parquet"])
def test_a_column_of_lists_is_a_vector_a_row(rows, tmp_path, X, form):
    X = X.astype(np.float32)
    frame = pd.DataFrame({"id": range(100), "vector": [None, *X[1:]]})
    source = stored(form, frame, tmp_path)
    with pytest.raises(ValueError, match="features="):
        open_data(source)
    assert_array_equal(rows(open_data(source, features="vector")), X[1:], strict=True)
    assert_array_equal(rows(reopen(source, FeatureSchema("vector"))), X[1:])
    with pytest.raises(ValueError, match="lists of both 2 and 1"):
        rows(stored(form, pd.DataFrame({"vector": [[1.0, 2.0], [3.0]]}), tmp_path))


def test_a_null_within_a_list_is_missing(rows, tmp_path):
    pq.write_table(pa.table({"v": [[1, 2], None, [3, None], [5, 6]]}), tmp_path / "x.parquet")
    assert rows(tmp_path / "x.parquet").tolist() == [[1, 2], [5, 6]]


def test_folder_keys_can_be_kept(rows, tmp_path):
    pd.DataFrame({"x": [1.0, 2.0], "year": [2020, 2021]}).to_parquet(tmp_path, partition_cols=["year"])
    assert rows(tmp_path).tolist() == [[1], [2]]
    assert [batch[0][0].as_py() for batch in open_data(tmp_path).columns(["year"])] == ["2020", "2021"]


def test_a_folder_key_is_kept_beside_one_that_the_files_hold(tmp_path):
    (tmp_path / "year=1/site=a").mkdir(parents=True)
    pq.write_table(pa.table({"x": [1.0], "year": [1]}), tmp_path / "year=1/site=a/part.parquet")
    assert next(open_data(tmp_path).columns(["year", "site"])).to_pylist() == [{"year": 1, "site": "a"}]


def test_every_parquet_file_of_a_folder_is_read_whatever_its_name(rows, tmp_path):
    for number, name in enumerate(["a.parquet", "b.parquet.gzip", "c"]):
        pq.write_table(pa.table({"x": [number]}), tmp_path / name)
    (tmp_path / "README").write_text("Three files.")
    assert rows(tmp_path).tolist() == [[0], [1], [2]]


@pytest.mark.parametrize("place", [2, 499])
@pytest.mark.parametrize("form", ["pandas", "dask"])
def test_a_stray_word_does_not_drop_a_column_of_a_dataframe(form, place):
    frame = pd.DataFrame({"a": [str(n) for n in range(500)], "b": 1.0})
    assert open_data(frame).skipped == ("a",)
    frame.loc[place, "a"] = "?"
    frame = dd.from_pandas(frame, 1) if form == "dask" else frame
    with pytest.raises(ValueError, match=r"'a' holds mostly numbers, but also '\?'"):
        open_data(frame)
    assert open_data(frame, features=["b"]).n_features == 1


def test_numbered_columns_are_put_in_order_unless_they_may_only_count(rows):
    frame = pd.DataFrame([[1, 2, 3]], columns=[2019, 2020, 2021])
    training = FeatureSchema(keys=open_data(frame).feature_keys)
    assert rows(reopen(frame[[2021, 2019, 2020]], training)).tolist() == [[1, 2, 3]]
    assert rows(reopen(frame.set_axis([7, 5, 6], axis=1), training)).tolist() == [[1, 2, 3]]
    with pytest.raises(ValueError, match="numbered 1, 0, where 0, 1 was expected"):
        reopen(pd.DataFrame([[1, 2]])[[1, 0]], FeatureSchema(keys=("0", "1")))


def test_a_damaged_parquet_file_is_named(tmp_path):
    (tmp_path / "x.parquet").write_text("not what its name says")
    with pytest.raises(OSError, match=r"x\.parquet as Parquet"):
        open_data(tmp_path / "x.parquet")


CLEAN = "a,b\n1.5,2\n3,4\n5,6\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n3", "\n\n3") + "\n",
        CLEAN.removeprefix("a,b\n"),
        CLEAN + "NA,7\n",
        "\ufeff" + CLEAN,
        "Survey of 2020\n" + CLEAN,
        'id,"a"");--",b\nx,1.5,2\n#y,3,4\nz,5,6\n',
    ],
)
def test_dialects_give_the_clean_result(rows, tmp_path, text):
    (path := tmp_path / "it's [1].CSV").write_bytes(text.encode())
    assert rows(path).tolist() == [[1.5, 2], [3, 4], [5, 6]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b\n1,5;2\n3,5;4\n", "'a'.*'1,5'.*decimal commas"),
        ("a;b\n1,5;2,5\n3,5;4,5\n", "decimal commas"),
        ("1,5;2\n3,5;4\n", "decimal commas"),
        ("a\n1,5\n3,5\n", "decimal commas"),
        (CLEAN + "oops,7\n", "'oops'"),
        (CLEAN.replace("b\n", "b\nm,kg\n"), "'m'.*unit rows"),
        ("a,b\n1,2\n3,4\n5,6,7\n8,9,1\n4,4,4\n4,5,6\n", "number of fields"),
        ("a,b\n" + "1,2\n" * 30_000 + "oops,2\n", "oops"),
        ("a,b\n" + "1,\n" * 30_000 + "1,2\n", "'b'"),
        (CLEAN + "7\n8,9\n", "number of fields"),
        ("", "no numeric column"),
        ("id,a\n" + "1,2\n" * 50 + "id,a,b\n" + "1,2,3\n" * 200, "one table in the file"),
        ("1.5 2.5\n3.5 4.5\n", "do not split into columns"),
        ("?,1.5\n1.25,1.25\n2.25,2.25\n", "may be a header or a row"),
        ("name,450,550,700\n" + "x,15,25,20\n" * 20, "may be a header or a row"),
        ("0,1,2\n" + "4,0,3\n0,5,1\n" * 20, "may be a header or a row"),
        ("0\n" + "1.5\n" * 20, "may be a header or a row"),
        ("id,a,b\n" + "x,1.5,2\n" * 20 + "Total,30,40\n", "the total of the others"),
        ("a,b\n" + "0.33,0\n" * 30 + "9.91,0\n", "the total of the others"),
    ],
    ids=range(19),
)
def test_numbers_are_never_dropped_or_misread_in_silence(rows, tmp_path, text, message):
    (tmp_path / "x.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        rows(tmp_path / "x.csv")


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("names", [None, range(2019, 2023), [900.5, 800.5, 700.5, 600.5]])
def test_a_header_of_numbers_is_no_row(rows, tmp_path, X, index, names):
    pd.DataFrame(X, columns=names).to_csv(tmp_path / "x.csv", index=index)
    assert_array_equal(rows(tmp_path / "x.csv"), X)


@pytest.mark.parametrize(
    ("values", "names"),
    [
        (lambda X: X * (X > -0.8), None),
        (lambda X: (5 * X).round(1), None),
        (lambda X: np.tile(X, 2).round(), None),
        (lambda X: X[:, :2].round(), [2019, 2020]),
        (lambda X: X, ["mean", 0.25, 0.5, 0.75]),
    ],
)
def test_a_header_of_numbers_is_no_row_above_short_numbers(rows, tmp_path, values, names):
    X = values(np.random.default_rng(0).normal(size=(300, 4)))
    pd.DataFrame(X, columns=names).to_csv(tmp_path / "x.csv", index=False, float_format="%g")
    np.testing.assert_allclose(rows(tmp_path / "x.csv"), X, rtol=1e-5)


@pytest.mark.parametrize("kind", [float, int])
@pytest.mark.parametrize("d", [1, 2, 5])
def test_a_file_without_a_header_loses_no_row(rows, tmp_path, d, kind):
    for seed in range(5):
        X = (np.random.default_rng(seed).normal(size=(40, d)) * 50).astype(kind)
        np.savetxt(tmp_path / "x.csv", X, "%s", ",")
        assert_array_equal(rows(tmp_path / "x.csv"), X)


@pytest.mark.parametrize(
    "text",
    [
        "0,1,10\n" + "0.5,1.5,9.5\n1.5,0.5,10.5\n" * 10,
        "PM2.5 24h\n" + "1.5\n" * 21,
        "10,20,30\n" + "0,200,7\n90,3,255\n" * 10,
        "25000,3100\n" + "100,10\n140,7\n" * 10,
        "x\n" + "-1\n1\n" * 10 + "0\n",
        "1,3\n" + "-1.7e308,-1.7e308\n5,-1.7e308\n" * 10,
    ],
    ids=range(6),
)
def test_ordinary_first_and_last_lines_raise_no_doubt(tmp_path, text):
    (tmp_path / "x.csv").write_text(text)
    assert open_data(tmp_path / "x.csv").shape == (21,)


def test_a_csv_is_read_over_http(rows, tmp_path):
    (tmp_path / "x.csv").write_text(CLEAN)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            assert rows(f"http://127.0.0.1:{server.server_port}/x.csv").tolist() == [[1.5, 2], [3, 4], [5, 6]]
        finally:
            server.shutdown()


def test_a_doubtful_column_can_be_left_out_and_kept(rows, tmp_path):
    (tmp_path / "x.csv").write_text("zip,x\n007,1\nNA,2\n")
    data = open_data(tmp_path / "x.csv", features=["x"])
    assert rows(data).tolist() == [[1], [2]]
    assert next(data.columns(["zip"]))[0].to_pylist() == ["007", "NA"]


def test_a_late_fraction_is_not_rounded(rows, tmp_path):
    (tmp_path / "x.csv").write_text("a,b\n" + "1,2\n" * 30_000 + "1.5,2\n")
    assert rows(tmp_path / "x.csv", 10**6)[-1, 0] == 1.5


def test_the_parsed_copy_lives_as_long_as_its_tasks_and_can_be_remade(tmp_path):
    (tmp_path / "x.csv").write_text(CLEAN)
    (scratch := tmp_path / "scratch").mkdir()
    with dask.config.set(temporary_directory=str(scratch)):
        (task,) = open_data(tmp_path / "x.csv").partition(10).tasks
    gc.collect()
    (copy,) = scratch.glob("*/*")
    copy.unlink()  # as for a worker on another machine
    assert task().values.tolist() == [[1.5, 2], [3, 4], [5, 6]]
    del task
    gc.collect()
    assert os.listdir(scratch) == []
