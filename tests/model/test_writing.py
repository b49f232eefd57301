"""`assign` and `predict_to`."""

import datetime
import decimal
import os

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rasterio
import rioxarray
import s3fs
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from dkmeans import KMeans, open_data
from dkmeans.colors import palette
from tests.reference import blobs, costs

# The warning is from rioxarray, which the tests use to make scenes and to read maps back.
pytestmark = [pytest.mark.usefixtures("small_blocks"), pytest.mark.filterwarnings("ignore:Use `@` matmul")]

ROWS = blobs(300, 2, 4)
ROWS[[5, 299], 0] = np.nan
CENTERS = pd.DataFrame(blobs(150, 2, 4), columns=["x", "y"])
MODEL = KMeans.from_centers(CENTERS)
TABLE = pd.DataFrame({"code": [f"{n:03}" for n in range(300)], "y": ROWS[:, 1], "x": ROWS[:, 0]})


def results(rows, centers):
    """The two nearest centers, and their distances."""
    distances = np.sqrt(costs(rows, centers))
    return np.where(np.isnan(distances), -1, distances.argsort(axis=1))[:, :2].astype(np.int32), np.sort(distances)[
        :, :2
    ]


LABELS, DISTANCES = results(ROWS, CENTERS)
EXPECTED = TABLE.assign(label=LABELS[:, 0], distance=DISTANCES[:, 0], label_2=LABELS[:, 1], distance_2=DISTANCES[:, 1])


@pytest.fixture
def shards(tmp_path):
    """Readers disagree on the order of these names."""
    (tmp_path / "shards").mkdir()
    for number in range(12):
        TABLE[25 * number : 25 * number + 25].to_parquet(tmp_path / f"shards/{number}.parquet", index=False)
    return tmp_path / "shards"


def by_code(frame):
    return frame.astype({"code": "str"}).sort_values("code").reset_index(drop=True)


def test_assign_keeps_the_index_and_leaves_the_table_alone():
    table = TABLE.set_axis([7] * 300)
    assert_frame_equal(MODEL.assign(table, distance=True, n=2), EXPECTED.set_axis(table.index))
    assert list(table) == list(TABLE)
    assert list(MODEL.assign(MODEL.assign(table), n=2)) == [*TABLE, "label", "dkmeans_label", "label_2"]


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas, pa.RecordBatch.from_pandas])
def test_assign_gives_the_kind_of_table_that_it_is_given(convert):
    found = MODEL.assign(convert(TABLE), distance=True, n=2)
    assert type(found) is type(convert(TABLE))
    assert_frame_equal(found.to_pandas(), EXPECTED)


def test_assign_of_a_shuffled_frame_or_a_path_is_lazy(shards):
    for table in dd.from_pandas(TABLE, 7).shuffle("code"), shards:
        found = MODEL.assign(table, distance=True, n=2)
        assert isinstance(found, dd.DataFrame)
        assert_frame_equal(by_code(found.compute()), EXPECTED)
    assert found.compute().index.tolist() == list(range(300))


def test_assign_joins_a_list_of_frames():
    found = MODEL.assign([TABLE[:7], TABLE[7:]])
    assert_frame_equal(found, EXPECTED[[*TABLE, "label"]], check_dtype=False)
    with pytest.raises(TypeError, match="concat"):
        MODEL.assign([dd.from_pandas(TABLE, 2)] * 2)


def test_the_frame_of_a_path_is_saved_with_its_types(tmp_path):
    others = {"day": datetime.date(2020, 1, 2), "price": decimal.Decimal("1.50"), "tags": [["a"]] * len(TABLE)}
    TABLE.assign(**others).to_parquet(tmp_path / "in.parquet")
    MODEL.assign(tmp_path / "in.parquet").to_parquet(tmp_path / "out")
    assert pq.read_table(tmp_path / "out", columns=list(others)).to_pylist()[-1] == others | {"tags": ["a"]}


def test_assign_refuses_an_array():
    with pytest.raises(TypeError, match="takes a table"):
        MODEL.assign(ROWS)


@pytest.mark.parametrize("kind", ["pandas", "dask", "parquet", "csv"])
@pytest.mark.parametrize("name", ["out.parquet", "out.csv"])
def test_kept_columns_stay_with_their_labels(tmp_path, shards, kind, name):
    TABLE.to_csv(tmp_path / "in.csv", index=False)
    inputs = {
        "pandas": TABLE,
        "dask": dd.from_pandas(TABLE, 7).shuffle("code"),
        "parquet": shards,
        "csv": tmp_path / "in.csv",
    }
    MODEL.predict_to(inputs[kind], tmp_path / name, keep=["code", "x"], distance=True, n=2)
    found = pd.read_csv(tmp_path / name, dtype={"code": str}) if name == "out.csv" else pd.read_parquet(tmp_path / name)
    assert_frame_equal(by_code(found), EXPECTED.drop(columns="y"), check_dtype=name != "out.csv")


def assert_regrouped(folder, **options):
    found = pd.read_parquet(folder, **options).astype({"label": np.int32})
    assert_frame_equal(by_code(found), EXPECTED[[*TABLE, "distance", "label"]])
    assert all(own.code.is_monotonic_increasing for _, own in found.groupby("label"))


def test_regrouping_writes_one_file_a_cluster(tmp_path):
    for overwrite in False, True:
        MODEL.predict_to(TABLE, tmp_path / "out", by_cluster=True, distance=True, overwrite=overwrite)
    assert_regrouped(tmp_path / "out")
    files = sorted(path.parent.name for path in (tmp_path / "out").rglob("*.parquet"))
    assert files == sorted(f"label={label}" for label in set(LABELS[:, 0]))
    assert len(pl.read_parquet(tmp_path / "out")) == 300
    (tmp_path / "out/label=-1/mine.parquet").touch()
    with pytest.raises(FileExistsError, match=r"mine\.parquet"):
        MODEL.predict_to(TABLE, tmp_path / "out", by_cluster=True, overwrite=True)


def test_workers_regroup_into_an_object_store(s3, client, shards):
    model = KMeans.from_centers(CENTERS[:3])
    model.predict_to(shards, f"{s3.url}/out", keep="code", by_cluster=True, storage_options=s3.storage_options)
    files = s3fs.S3FileSystem(**s3.storage_options)
    found = pq.read_table(f"{s3.url[5:]}/out", filesystem=files).to_pandas()
    assert_array_equal(by_code(found).label, results(ROWS, CENTERS[:3])[0][:, 0])
    assert len(files.find(s3.url)) == 1 + found.label.nunique()


def test_an_array_is_regrouped_as_row_numbers(tmp_path):
    MODEL.predict_to(open_data(ROWS, nodata=np.nan), tmp_path / "out", by_cluster=True)
    assert_array_equal(pd.read_parquet(tmp_path / "out").sort_values("row").label.astype(int), LABELS[:, 0])


def test_a_column_of_vectors_can_be_both_the_features_and_kept(tmp_path):
    table, model = pa.table({"code": TABLE.code[:5], "vector": ROWS[:5].tolist()}), KMeans.from_centers(CENTERS.values)
    model.predict_to(table, tmp_path / "out.parquet", keep=["vector"])
    assert pq.read_table(tmp_path / "out.parquet").to_pydict() == {
        "vector": ROWS[:5].tolist(),
        "label": LABELS[:5, 0].tolist(),
    }
    with pytest.raises(ValueError, match="column 'vector'; write"):
        model.predict_to(table, tmp_path / "out.csv", keep=["vector"])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("out.csv", {"keep": ["typo"]}, "no column 'typo'"),
        ("out.csv", {"keep": ["x", "x"]}, "twice"),
        ("out.npy", {"keep": ["code"]}, "keep columns"),
        ("out.csv", {"by_cluster": True}, "folder of Parquet"),
        ("out.csv", {"n": 151}, "at most"),
        ("shards/out.csv", {}, "overlaps"),
    ],
)
def test_a_mistake_leaves_no_file(tmp_path, shards, name, options, message):
    with pytest.raises((ValueError, FileExistsError), match=message):
        MODEL.predict_to(shards, tmp_path / name, **options)
    assert os.listdir(tmp_path) == ["shards"]


def scene(height=15, width=20):
    values = np.resize(ROWS, (height, width, 2)).transpose(2, 0, 1)
    coords = {"y": 4e6 - 30.0 * np.arange(height), "x": 5e5 + 30.0 * np.arange(width)}
    return xr.DataArray(values, coords, ("band", "y", "x")).rio.write_crs("EPSG:32618")


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("extension", ["zarr", "nc", "npy", "tif"])
def test_a_map_holds_ranks_and_distances(tmp_path, extension, lazy):
    data = open_data(scene().chunk(x=7) if lazy else scene(), features="band")
    KMeans.from_centers(CENTERS.values).predict_to(data, tmp_path / f"map.{extension}", distance=True, n=2)
    paths = tmp_path / f"map.{extension}", tmp_path / f"map.distance.{extension}"
    if extension == "npy":
        labels, distances = map(np.load, paths)
    elif extension == "tif":
        labels, distances = (xr.load_dataarray(path, engine="rasterio").transpose("y", "x", "band") for path in paths)
        labels = labels.fillna(-1)
    else:
        stored = xr.load_dataset(paths[0], mask_and_scale=False, decode_coords="all")
        labels, distances = stored.labels, stored.distance
    assert_array_equal(labels, LABELS.reshape(15, 20, 2))
    assert_allclose(distances, DISTANCES.reshape(15, 20, 2))
    assert extension == "npy" or (distances.rio.crs, distances.rio.transform()) == (
        "EPSG:32618",
        scene().rio.transform(),
    )


@pytest.mark.parametrize(("k", "dtype", "nodata"), [(255, "uint8", 255), (256, "uint16", 65535)])
def test_a_geotiff_has_its_grid_palette_tiles_and_overviews(tmp_path, k, dtype, nodata):
    scene(300, 600).rio.to_raster(tmp_path / "scene.tif", tiled=True, blockxsize=48, blockysize=48)
    centers = blobs(k, 2, 4)
    KMeans.from_centers(centers).predict_to(tmp_path / "scene.tif", tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif") as found, rasterio.open(tmp_path / "scene.tif") as source:
        assert (found.crs, found.transform, found.dtypes, found.nodata) == (
            source.crs,
            source.transform,
            (dtype,),
            nodata,
        )
        assert (found.block_shapes, found.profile["compress"], found.overviews(1)) == ([(256, 256)], "deflate", [2, 4])
        assert_allclose([found.colormap(1)[label][:3] for label in range(k)], 255 * palette(k), atol=0.5)
        assert_array_equal(
            found.read(1, masked=True).astype(int).filled(-1), np.resize(results(ROWS, centers)[0][:, 0], (300, 600))
        )


def test_a_geotiff_follows_thinned_or_transposed_cells_and_refuses_uneven_ones(tmp_path):
    model, thinned = KMeans.from_centers(CENTERS.values), scene().rio.write_transform()[:, ::2, 3::4]
    model.predict_to(open_data(thinned.T, features="band"), tmp_path / "map.tif")
    with rioxarray.open_rasterio(tmp_path / "map.tif") as found:
        assert_allclose(np.r_[found.x, found.y], np.r_[thinned.x, thinned.y])
        assert_array_equal(found[0], LABELS[:, 0].reshape(15, 20)[::2, 3::4].astype(np.uint8))
    with pytest.raises(ValueError, match="evenly spaced"):
        model.predict_to(open_data(scene()[..., [0, 1, 5]], features="band"), tmp_path / "uneven.tif")


def test_a_failure_leaves_neither_labels_nor_distances(tmp_path):
    with pytest.raises(ValueError, match="NaN"):
        MODEL.predict_to(da.from_array(ROWS, 50), tmp_path / "out.npy", distance=True)
    assert not os.listdir(tmp_path)
