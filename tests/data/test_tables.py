import os

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import s3fs
import scipy.sparse
from deltalake import DeltaTable, write_deltalake
from numpy.testing import assert_array_equal

from dkmeans import KMeans
from dkmeans.data import FeatureSchema, open_data, open_like


@pytest.fixture
def frame():
    numbers = np.arange(60)
    frame = pd.DataFrame({"a": numbers / 4, "id": [f"r{n}" for n in numbers], "b": pd.array(numbers, "Int16")})
    frame.loc[3, "a"] = frame.loc[50, "b"] = None
    return frame.set_axis(numbers * 7 % 61)


@pytest.fixture
def expected(frame):
    return frame[["a", "b"]].dropna().to_numpy(float)


IN_MEMORY = ["pandas", "polars", "arrow"]
FORMS = [*IN_MEMORY, "dask", "dataset", "parquet", "folder", "csv", "delta", "lance"]


@pytest.mark.parametrize("form", FORMS)
def test_numeric_columns_are_the_features_and_nulls_are_missing(rows, blocks, stored, frame, expected, form):
    data = open_data(stored(form, frame))
    assert (data.feature_names, data.shape, data.lazy) == (("a", "b"), (60,), form not in IN_MEMORY)
    assert "id" in data.skipped
    assert_array_equal(rows(data), expected)
    assert pa.concat_tables(block.columns for block in blocks(data, keep=["id"]))[0].to_pylist() == frame["id"].tolist()


@pytest.mark.parametrize("form", FORMS)
def test_columns_are_matched_by_name(rows, stored, frame, expected, form):
    source = stored(form, frame)
    assert_array_equal(rows(open_like(FeatureSchema(names=("b", "a")), source)), expected[:, ::-1])
    with pytest.raises(ValueError, match="no column 'c'"):
        open_like(FeatureSchema(names=("a", "c")), source)
    with pytest.raises(ValueError, match="'id' is not numeric"):
        open_data(source, features=["a", "id"])


@pytest.mark.parametrize("form", FORMS[3:])
def test_workers_read_tables(client, rows, stored, frame, expected, form):
    assert_array_equal(rows(stored(form, frame), 30, get=client.get), expected)


@pytest.mark.parametrize("form", ["parquet", "folder", "csv", "delta", "lance"])
def test_tables_are_read_from_s3(rows, s3, stored, frame, expected, form):
    path = stored(form, frame)
    s3fs.S3FileSystem(**s3.storage_options).put(str(path), url := f"{s3.url}/{path.name}", recursive=True)
    assert_array_equal(rows(open_data(url, storage_options=s3.storage_options)), expected)


def test_only_columns_of_text_may_share_a_name(rows):
    frame = pd.DataFrame([[1, "x", "y", 2]], columns=["a", "t", "t", "b"])
    assert rows(frame).tolist() == [[1, 2]]
    with pytest.raises(ValueError, match="more than one column named 'a'"):
        open_data(frame.set_axis(list("atua"), axis=1))


def test_mixed_columns_get_the_narrowest_exact_dtype(rows):
    frame = pd.DataFrame({"a": np.uint8([255]), "b": np.int8([-1]), "c": [True]})
    assert_array_equal(rows(frame), np.int16([[255, -1, 1]]), strict=True)


@pytest.mark.parametrize("form", ["pandas", "arrow", "polars", "parquet", "lance"])
def test_a_column_of_lists_is_a_vector_a_row(rows, stored, X, form):
    X = X.astype(np.float32)
    frame = pd.DataFrame({"age": range(100), "vector": [None, *X[1:]]})
    source = stored(form, frame)
    with pytest.raises(ValueError, match="features="):
        open_data(source)
    assert_array_equal(rows(open_data(source, features="vector")), X[1:], strict=True)
    assert_array_equal(rows(open_like(FeatureSchema("vector"), source)), X[1:])
    with pytest.raises(ValueError, match="lists of both 2 and 1"):
        rows(stored(form, pd.DataFrame({"vector": [[1.0, 2.0], [3.0]]})))


def test_a_null_within_a_list_is_missing(rows, tmp_path):
    pq.write_table(pa.table({"v": [[1, 2], None, [3, None], [5, 6]]}), tmp_path / "x.parquet")
    assert rows(tmp_path / "x.parquet").tolist() == [[1, 2], [5, 6]]


def test_folder_keys_can_be_kept(rows, blocks, tmp_path):
    pd.DataFrame({"x": [1.0, 2.0], "year": [2020, 2021]}).to_parquet(tmp_path, partition_cols=["year"])
    assert rows(tmp_path).tolist() == [[1], [2]]
    assert blocks(tmp_path, keep=["year"])[0].columns[0].to_pylist() == ["2020", "2021"]


def test_a_folder_key_is_kept_beside_one_that_the_files_hold(blocks, tmp_path):
    (tmp_path / "year=1/site=a").mkdir(parents=True)
    pq.write_table(pa.table({"x": [1.0], "year": [1]}), tmp_path / "year=1/site=a/part.parquet")
    assert blocks(tmp_path, keep=["year", "site"])[0].columns.to_pylist() == [{"year": 1, "site": "a"}]


def test_every_parquet_file_of_a_folder_is_read_whatever_its_name(rows, tmp_path):
    for number, name in enumerate(["a.parquet", "b.parquet.gzip", "c"]):
        pq.write_table(pa.table({"x": [number]}), tmp_path / name)
    (tmp_path / "README").write_text("Three files.")
    assert rows(tmp_path).tolist() == [[0], [1], [2]]


@pytest.mark.parametrize("place", [2, 499])
@pytest.mark.parametrize("form", ["pandas", "dask", "polars", "parquet"])
def test_a_stray_word_does_not_drop_a_column_of_a_dataframe(stored, form, place):
    frame = pd.DataFrame({"a": [str(n) for n in range(500)], "b": 1.0})
    assert open_data(frame).skipped == ("a",)
    frame.loc[place, "a"] = "?"
    frame = stored(form, frame)
    with pytest.raises(ValueError, match=r"'a'.* holds mostly numbers, but also '\?'"):
        open_data(frame)
    assert open_data(frame, features=["b"]).n_features == 1


def test_numbered_columns_are_put_in_order_unless_they_may_only_count(rows):
    frame = pd.DataFrame([[1, 2, 3]], columns=[2019, 2020, 2021])
    training = FeatureSchema(keys=open_data(frame).feature_keys)
    assert rows(open_like(training, frame[[2021, 2019, 2020]])).tolist() == [[1, 2, 3]]
    assert rows(open_like(training, frame.set_axis([7, 5, 6], axis=1))).tolist() == [[1, 2, 3]]
    with pytest.raises(ValueError, match="numbered 1, 0, where 0, 1 was expected"):
        open_like(FeatureSchema(keys=("0", "1")), pd.DataFrame([[1, 2]])[[1, 0]])


def test_a_damaged_parquet_file_is_named(tmp_path):
    (tmp_path / "x.parquet").write_text("not what its name says")
    with pytest.raises(OSError, match=r"x\.parquet as Parquet"):
        open_data(tmp_path / "x.parquet")


V = [[0.0, 0.0], [0.0, 1.0], [9.0, 9.0], [9.0, 10.0]]


@pytest.mark.parametrize("form", FORMS)
def test_an_id_is_no_feature_unless_it_is_listed(rows, stored, form):
    source = stored(form, pd.DataFrame(V, columns=["a", "b"]).assign(customer_id=[100, 300, 200, 400]))
    with pytest.warns(UserWarning, match="'customer_id'"):
        data = open_data(source)
    assert (rows(data).tolist(), "customer_id" in data.skipped) == (V, True)
    assert open_data(source, features=["customer_id", "a"]).n_features == 2


@pytest.mark.parametrize("name", ["id", "ID", "userId", "CustomerID", "row id", "id_user", "index"])
def test_the_names_of_ids(name):
    with pytest.warns(UserWarning, match="Left out as ids"):
        assert open_data(pd.DataFrame({name: [3, 1, 2], "x": 1.0})).feature_names == ("x",)


def test_the_days_of_a_spreadsheet_are_no_feature():
    with pytest.warns(UserWarning, match="'order_date'"):
        data = open_data(pd.DataFrame({"order_date": [45292, 45292], "year_to_date": [45292, 7], "x": 1}))
    assert data.feature_names == ("year_to_date", "x")


def test_other_whole_numbers_stay_features():
    columns = {name: [3, 1, 2] for name in ("paid", "width", "uv_index", "humidity", "idle")}
    assert not open_data(pd.DataFrame(columns | {"store_id": [1, 1, 2], "pipe_id": [1.5, 2, 3]})).skipped


def spark(vectors):
    kind = pa.struct(
        {"type": "int8", "size": "int32", "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
    )
    sparse = [{"type": 0, "size": 2, "indices": row.indices, "values": row.data} for row in scipy.sparse.csr_matrix(V)]
    return pa.array([*sparse[:2], {"type": 1, "values": vectors[2]}, sparse[3]], kind)


VECTORS = {
    "tensor": lambda vectors: pa.FixedShapeTensorArray.from_numpy_ndarray(np.array(vectors)),
    "spark": spark,
    "text of lists": lambda vectors: list(map(str, vectors)),
    "text of arrays": lambda vectors: list(map(str, np.array(vectors))),
}


@pytest.mark.filterwarnings("ignore:Left out as ids")
@pytest.mark.parametrize("kind", VECTORS)
def test_vectors_in_any_form_are_the_features(rows, tmp_path, kind):
    table = pa.table({"id": [100, 300, 200, 400], "v": VECTORS[kind](V)})
    pq.write_table(table, tmp_path / "x.parquet")
    table.to_pandas().to_csv(tmp_path / "x.csv", index=False)
    sources = [table, tmp_path / "x.parquet", table.to_pandas()]
    for source in sources + ([] if kind == "spark" else [tmp_path / "x.csv", dd.from_pandas(sources[2], 2)]):
        assert rows(source).tolist() == V
    with pytest.raises(ValueError, match="vectors 'v' beside other numbers"):
        open_data(table.append_column("age", [[1, 2, 3, 4]]))


def test_vectors_that_were_cut_short_as_text_are_named():
    with pytest.raises(ValueError, match="'v' holds vectors as text"):
        open_data(pd.DataFrame({"id": [1, 2], "v": str(np.zeros(2000))}))


def test_a_column_of_vectors_is_matched_by_name():
    model = KMeans(2, random_state=0).fit(pd.DataFrame({"title": V}))
    with pytest.raises(ValueError, match="no column 'title'"):
        model.predict(pd.DataFrame({"body": V}))
    assert_array_equal(model.predict(pd.DataFrame({"body": V[::-1], "title": V})), model.labels_)
    assert_array_equal(model.predict(open_data(pd.DataFrame({"body": V}), features="body")), model.labels_)


@pytest.mark.parametrize("form", FORMS)
def test_a_column_may_be_the_weights(stored, form):
    source = stored(form, pd.DataFrame(V, columns=["a", "b"]).assign(w=[1, 3, 1, 0]))
    model = KMeans(2, init=V[::2]).fit(source, sample_weight="w")
    assert model.cluster_centers_.tolist() == [[0, 0.75], [9, 9]]
    with pytest.raises(ValueError, match="'weight', which is no file, and no column"):
        KMeans(2).fit(source, sample_weight="weight")


def test_a_delta_table_gives_its_present_rows(rows, tmp_path):
    write_deltalake(tmp_path, pa.table({"a": [50.0], "b": [50.0], "part": [1]}), partition_by="part")
    table = pa.table({"a": np.array(V)[:, 0], "b": np.array(V)[:, 1], "part": [1, 1, 2, 2]})
    write_deltalake(tmp_path, table, mode="overwrite")
    for source in tmp_path, DeltaTable(tmp_path):
        assert sorted(rows(open_data(source, features=["a", "b"])).tolist()) == V
    with pytest.raises(ValueError, match="Delta"):
        open_data(tmp_path / "part=1")


@pytest.mark.parametrize(("name", "log"), [("Iceberg", "metadata/v1.metadata.json"), ("Hudi", ".hoodie/properties")])
def test_other_tables_with_a_log_are_refused(tmp_path, name, log):
    pq.write_table(pa.table({"x": [1]}), tmp_path / "a.parquet")
    (tmp_path / log).parent.mkdir()
    (tmp_path / log).write_text("{}")
    with pytest.raises(ValueError, match=name):
        open_data(tmp_path)


def test_no_partition_of_a_folder_goes_missing(rows, tmp_path, monkeypatch):
    for number, folder in enumerate(["table/p=1", "elsewhere"]):
        (tmp_path / folder).mkdir(parents=True)
        pq.write_table(pa.table({"x": [number]}), tmp_path / folder / "a.parquet")
    (tmp_path / "table/p=2").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/loop").symlink_to(tmp_path / "table")
    assert rows(open_data(tmp_path / "table", features=["x"])).tolist() == [[0], [1]]

    def scandir(path, real=os.scandir):  # Permissions do not bind root.
        if path.endswith("p=1"):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir)
        with pytest.raises(PermissionError, match="p=1"):
            open_data(tmp_path / "table")


def test_a_file_of_a_folder_that_lacks_a_feature_is_named(tmp_path):
    pq.write_table(pa.table({"x": [1], "y": [2]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"x": [1]}), tmp_path / "b.parquet")
    with pytest.raises(ValueError, match=r"b\.parquet has no column 'y'"):
        open_data(tmp_path)


SHAPES = {
    "uneven": lambda frame: dd.concat([dd.from_pandas(frame[:3], 1), dd.from_pandas(frame[3:], 3)]),
    "filtered": lambda frame: (lambda ddf: ddf[(ddf.key > 80) | (ddf.key < 9)])(dd.from_pandas(frame, 5)),
    "shuffled": lambda frame: dd.from_pandas(frame.set_axis(frame.index % 20), 5, sort=False).shuffle("key"),
    "merged": lambda frame: dd.from_pandas(frame, 5).merge(dd.from_pandas(frame[["key"]], 4), on="key"),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_row_of_a_dask_dataframe_gets_its_own_label(X, shape):
    ddf = SHAPES[shape](pd.DataFrame(X, columns=list("abcd")).assign(key=range(100)))
    model = KMeans(4, random_state=0).fit(open_data(ddf, features=list("abcd")))
    for labels in model.labels_, model.predict(ddf):
        assert labels.npartitions == ddf.npartitions
        labelled = ddf.assign(label=labels).compute()
        assert_array_equal(labelled.label, model.predict(labelled))
        narrow = ddf.assign(label=labels)[["key", "label"]].compute()
        assert_array_equal(narrow.label, model.predict(X)[narrow.key])


def test_a_series_of_a_shuffled_dataframe_stays_with_its_rows(blocks, X):
    ddf = dd.from_pandas(pd.DataFrame(X, columns=list("abcd")).assign(key=range(100)), 8).shuffle("key")
    for block in blocks(ddf, get=dask.threaded.get, weights=ddf.key + 1, labels=ddf.key):
        assert_array_equal(block.weights, block.values[:, -1] + 1)
        assert_array_equal(block.labels, block.values[:, -1])


def test_no_rows_get_no_labels():
    frame = pd.DataFrame({"v": V})
    for source in frame, np.array(V), pd.DataFrame(V, columns=["a", "b"]):
        model = KMeans(2, random_state=0).fit(source)
        assert (model.predict(source[:0]).shape, model.transform(source[:0]).shape) == ((0,), (0, 2))
