"""Kept columns come out as they went in, whatever their types, and maps keep their coordinates."""

import uuid

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import rasterio
import rioxarray  # noqa: F401
import xarray as xr

from dkmeans import KMeans

pytestmark = pytest.mark.usefixtures("empty_folder")

FRAME = pd.DataFrame({"x": np.arange(12.0)})
LABELS = [0] * 6 + [1] * 6


@pytest.fixture
def model():
    return KMeans.from_centers(pd.DataFrame({"x": [2.5, 8.5]}))


@pytest.fixture(params=[False, True], ids=["one file", "by cluster"])
def written(request, model):
    def written(source, keep):
        model.predict_to(source, "out.parquet", keep=keep, by_cluster=request.param)
        table = pd.read_parquet("out.parquet")
        assert table["label"].tolist() == LABELS
        return {name: [None if cell is np.nan else cell for cell in table[name]] for name in keep}

    return written


@pytest.fixture(params=[False, True], ids=["one block", "several blocks"])
def _any_blocks(request):
    if request.param:
        request.getfixturevalue("small_blocks")


def test_the_text_of_polars(written):
    words = list("abc") * 4
    table = pl.DataFrame({"x": FRAME.x.to_numpy(), "word": words, "tags": [[word] for word in words]})
    table = table.with_columns(kind=pl.col("word").cast(pl.Categorical), record=pl.struct("word"))
    found = written(table, ["word", "kind", "tags", "record"])
    assert found["word"] == found["kind"] == words
    assert [tags[0] for tags in found["tags"]] == [record["word"] for record in found["record"]] == words


@pytest.mark.usefixtures("_any_blocks")
def test_a_column_whose_type_shows_late(written):
    late, mixed = [None] * 9 + ["z"] * 3, [7] * 6 + ["a"] * 6
    table = FRAME.assign(late=pd.Series(late, dtype=object), mixed=mixed, bin=pd.cut(FRAME.x, [-1, 5, 11]))
    expected = {"late": late, "mixed": list(map(str, mixed)), "bin": ["(-1, 5]"] * 6 + ["(5, 11]"] * 6}
    assert written(table, list(expected)) == expected


@pytest.mark.usefixtures("_any_blocks")
def test_files_with_other_columns(written, model):
    FRAME[:6].assign(code=7, old="o").to_parquet("1.parquet")
    FRAME[6:].assign(new="n", code="c").to_csv("2.csv", index=False)
    files = ["1.parquet", "2.csv"]
    expected = {"code": ["7"] * 6 + ["c"] * 6, "old": ["o"] * 6 + [None] * 6, "new": [None] * 6 + ["n"] * 6}
    assert written(files, list(expected)) == expected
    assert list(model.assign(files).compute()) == ["x", "code", "old", "new", "label"]


@pytest.mark.parametrize("form", [lambda frame: frame, lambda frame: dd.from_pandas(frame, npartitions=3)])
def test_a_named_index(written, model, form):
    table = form(FRAME.set_axis(pd.Index(range(100, 112), name="customer")))
    assert written(table, ["customer"]) == {"customer": list(range(100, 112))}
    model.predict_to(table, "all", by_cluster=True)
    assert list(pd.read_parquet("all")) == ["x", "customer", "label"]
    assert list(model.assign(table).columns) == ["x", "label"]
    assert KMeans(2).fit(table).n_features_in_ == 1


def test_a_column_that_goes_by_a_number(model):
    model.predict_to(FRAME.set_axis([0], axis=1), "out.csv", keep=[0])
    assert pd.read_csv("out.csv")["0"].tolist() == list(range(12))


def test_types_that_a_csv_file_lacks(model):
    cells = {"id": uuid.UUID(int=5), "month": pd.Period("2025-06"), "stay": pd.Timedelta(hours=2)}
    model.predict_to(FRAME.assign(**cells), "out.csv", keep=list(cells))
    assert pd.read_csv("out.csv").iloc[0, :3].tolist() == list(map(str, cells.values()))
    with pytest.raises(ValueError, match="cannot hold the bytes of column 'raw'"):
        model.predict_to(FRAME.assign(raw=b"\xff"), "raw.csv", keep=["raw"])


@pytest.mark.parametrize(("y", "x"), [("northing", "easting"), ("row", "column")])
def test_a_map_keeps_its_place_under_other_names(model, y, x):
    coords = {"band": [1], y: [45.0, 15.0], x: 15.0 + 30 * np.arange(6)}
    scene = xr.DataArray(FRAME.x.to_numpy().reshape(1, 2, 6), coords, list(coords)).rio.write_crs(32633)
    model.predict_to(scene, "map.tif")
    with rasterio.open("map.tif") as file:
        assert (file.crs.to_epsg(), file.transform) == (32633, rasterio.Affine(30, 0, 0, 0, -30, 60))
    assert model.describe(scene).area_km2.tolist() == pytest.approx([0.0054, 0.0054])


@pytest.mark.parametrize(("target", "options"), [("out.nc", {}), ("out.zarr", {"consolidated": False})])
def test_times_with_a_zone_are_stored_in_utc(model, target, options):
    times = pd.date_range("2025-06-01", periods=12, tz="Europe/Paris")
    model.predict_to(xr.DataArray(FRAME.to_numpy(), {"time": times}, ("time", "feature")), target)
    with xr.open_dataset(target, **options) as stored:
        assert list(stored.indexes["time"]) == list(times.tz_convert(None))
