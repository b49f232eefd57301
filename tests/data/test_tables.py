import gc
import os

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import s3fs
from numpy.testing import assert_array_equal

from dkmeans.data import open_data, reopen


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
    assert pa.Table.from_batches(data.columns(["id"]))["id"].to_pylist() == frame["id"].tolist()


@pytest.mark.parametrize("form", FORMS)
def test_columns_are_matched_by_name(rows, tmp_path, frame, expected, form):
    source = stored(form, frame, tmp_path)
    assert_array_equal(rows(reopen(source, None, None, ["b", "a"], 1)), expected[:, ::-1])
    with pytest.raises(ValueError, match="no column 'c'"):
        reopen(source, None, None, ["a", "c"], 1)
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
    assert_array_equal(rows(reopen(source, "vector", None, None, 1)), X[1:])
    with pytest.raises(ValueError, match="lists of both 2 and 1"):
        rows(stored(form, pd.DataFrame({"vector": [[1.0, 2.0], [3.0]]}), tmp_path))


def test_a_null_within_a_list_is_missing(rows, tmp_path):
    pq.write_table(pa.table({"v": [[1, 2], None, [3, None], [5, 6]]}), tmp_path / "x.parquet")
    assert rows(tmp_path / "x.parquet").tolist() == [[1, 2], [5, 6]]


def test_folder_keys_can_be_kept(rows, tmp_path):
    pd.DataFrame({"x": [1.0, 2.0], "year": [2020, 2021]}).to_parquet(tmp_path, partition_cols=["year"])
    assert rows(tmp_path).tolist() == [[1], [2]]
    assert [batch[0][0].as_py() for batch in open_data(tmp_path).columns(["year"])] == ["2020", "2021"]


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
    ],
    ids=range(11),
)
def test_numbers_are_never_dropped_or_misread_in_silence(rows, tmp_path, text, message):
    (tmp_path / "x.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        rows(tmp_path / "x.csv")


@pytest.mark.parametrize("index", [False, True])
def test_the_numbered_header_that_pandas_writes_is_no_row(rows, tmp_path, X, index):
    pd.DataFrame(X).to_csv(tmp_path / "x.csv", index=index)
    assert_array_equal(rows(tmp_path / "x.csv"), X)


def test_a_doubtful_column_can_be_left_out_and_kept(rows, tmp_path):
    (tmp_path / "x.csv").write_text("zip,x\n007,1\n012,2\n")
    data = open_data(tmp_path / "x.csv", features=["x"])
    assert rows(data).tolist() == [[1], [2]]
    assert next(data.columns(["zip"]))[0].to_pylist() == ["007", "012"]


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
