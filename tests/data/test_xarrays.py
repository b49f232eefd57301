import tracemalloc
import warnings

import dask
import dask.array as da
import h5netcdf
import h5py
import numpy as np
import pytest
import rasterio
import rioxarray
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from dkmeans import KMeans, load_model
from dkmeans.data import FeatureSchema, open_data, open_like

# rioxarray multiplies affine transforms in a way that the affine package warns of.
pytestmark = pytest.mark.filterwarnings("ignore:Use `@` matmul:PendingDeprecationWarning")

BANDS = ["red", "green", "blue"]
NAMED = FeatureSchema("band", names=tuple(BANDS), map_ndim=2)


@pytest.fixture
def scene(cube):
    coords = {"band": BANDS, "y": np.arange(20.0)[::-1], "x": np.arange(30.0)}
    return xr.DataArray(cube, coords, attrs={"_FillValue": -9999}).rio.write_crs(32633)


def assert_map_lines_up(data, scene):
    labels = data.wrap(da.zeros(data.shape, dtype=np.int32))
    assert labels.dims == ("y", "x")
    assert_array_equal(labels.y, scene.y)
    assert labels.rio.crs == scene.rio.crs
    assert labels.rio.nodata == -1


@pytest.mark.parametrize("lazy", [False, True])
def test_a_data_array_keeps_its_coordinates(rows, scene, pixels, lazy):
    data = open_data(scene.chunk(y=7, band=1) if lazy else scene, features="band")
    assert (data.lazy, data.feature_names) == (lazy, tuple(BANDS))
    assert_array_equal(rows(data, 100), pixels, strict=True)
    assert_map_lines_up(data, scene)
    assert data.wrap(np.zeros((20, 30, 5))).dims == ("y", "x", "cluster")


def test_nan_is_missing(rows, scene, pixels):
    assert_array_equal(rows(open_data(scene.where(scene > 0).drop_attrs(), features="band"), 100), pixels)


def test_bands_and_variables_are_matched_by_name(rows, scene, pixels):
    shuffled = scene.isel(band=[2, 0, 1])
    variables = xr.Dataset({band: scene.sel(band=band, drop=True) for band in shuffled.band.values.tolist()})
    for source in (shuffled, variables, open_data(shuffled, features="band")):
        assert_array_equal(rows(open_like(NAMED, source), 100), pixels)
    with pytest.raises(ValueError, match="no variable 'green'"):
        open_like(NAMED, variables.drop_vars("green"))
    with pytest.raises(ValueError, match="no feature 'red'"):
        open_like(NAMED, scene.assign_coords(band=["swir", "nir", "tir"]))


def test_wavelengths_are_put_in_order(rows, scene, pixels):
    scene = scene.assign_coords(band=[665, 560, 490])
    training = FeatureSchema("band", keys=open_data(scene, features="band").feature_keys, map_ndim=2)
    assert_array_equal(rows(open_like(training, scene.sortby("band")), 100), pixels)


def test_a_dimension_picks_the_one_variable_that_has_it(rows, scene, pixels):
    dataset = xr.Dataset({"reflectance": scene, "cloud": scene[0].drop_vars("band")})
    assert_array_equal(rows(open_data(dataset, features="band"), 100), pixels)
    assert_array_equal(rows(open_like(NAMED, dataset.isel(band=[2, 0, 1])), 100), pixels)


@pytest.mark.parametrize("flipped", [False, True])
def test_weights_are_aligned_by_dimension_name_and_coordinate(blocks, scene, flipped):
    weights = xr.DataArray(np.arange(600).reshape(20, 30), dims=("y", "x")).T
    weights = weights.assign_coords(y=scene.y).sortby("y") if flipped else weights
    for block in blocks(open_data(scene, features="band"), 100, weights=weights):
        assert_array_equal(block.weights, block.positions())


WRITERS = {
    "v2.zarr": lambda dataset, path: dataset.to_zarr(path, zarr_format=2),
    "v3.zarr": lambda dataset, path: dataset.to_zarr(path, consolidated=False),
    "hdf5.nc": lambda dataset, path: dataset.to_netcdf(path, engine="h5netcdf"),
    "classic.nc": lambda dataset, path: dataset.to_netcdf(path, engine="scipy"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_stored_variables_are_masked_and_unpacked(rows, tmp_path, scene, pixels, name):
    values = scene.where(scene > 0).drop_attrs(deep=False) / 4 + 10
    dataset = values.to_dataset("band").rio.write_crs(32633)
    dataset.red.encoding |= {"dtype": "i2", "scale_factor": 0.25, "add_offset": 10.0, "_FillValue": -1}
    dataset.blue.encoding |= {"dtype": "f4", "_FillValue": -5.5}
    WRITERS[name](dataset, tmp_path / name)
    data = open_data(tmp_path / name, features=BANDS)
    assert_allclose(rows(data, 300), pixels / 4 + 10)
    assert_map_lines_up(data, scene)


def test_the_path_of_one_variable_finds_its_coordinates(rows, tmp_path, scene, pixels):
    xr.Dataset({"a": scene, "b": scene}).to_zarr(tmp_path, zarr_format=2)
    data = open_data(tmp_path / "a", features="band")
    assert_array_equal(rows(data, 300), pixels, strict=True)
    assert_map_lines_up(data, scene)


@pytest.mark.parametrize("name", ["classic.nc", "v3.zarr"])
def test_unsigned_bytes_that_are_stored_as_signed(rows, tmp_path, name):
    stored = xr.DataArray(np.int8([[1], [-2], [-1]]), attrs={"_Unsigned": "true", "_FillValue": np.int8(-1)})
    WRITERS[name](stored, tmp_path / name)
    assert rows(tmp_path / name).tolist() == rows(stored).tolist() == [[1], [254]]


def test_the_calendars_of_climate_models_open(rows, tmp_path, X):
    time = "time", np.arange(100), {"units": "days since 2000-01-01", "calendar": "noleap"}
    xr.DataArray(X, {"time": time}, ("time", "depth")).to_netcdf(tmp_path / "x.nc", engine="h5netcdf")
    assert_array_equal(rows(tmp_path / "x.nc", 100), X)


def test_the_bands_of_a_geotiff_are_chosen_by_position_and_checked_by_description(rows, tmp_path, scene, pixels):
    scene.assign_attrs(long_name=tuple(BANDS)).rio.to_raster(tmp_path / "rgb.tif")
    scene[::-1].assign_attrs(long_name=tuple(BANDS[::-1])).rio.to_raster(tmp_path / "bgr.tif")
    training = FeatureSchema(keys=open_data(tmp_path / "rgb.tif").feature_keys, map_ndim=2)
    with pytest.raises(ValueError, match="described as 'blue', 'green', 'red'"):
        open_like(training, tmp_path / "bgr.tif")
    assert_array_equal(rows(open_like(training, open_data(tmp_path / "bgr.tif", features=[2, 1, 0])), 600), pixels)
    with rioxarray.open_rasterio(tmp_path / "bgr.tif") as opened:
        assert_array_equal(rows(open_like(training, opened[::-1]), 600), pixels)
        opened[::-1].rio.to_raster(tmp_path / "stale.tif")
    assert_array_equal(rows(open_like(training, open_data(tmp_path / "stale.tif", features=[0, 1, 2])), 600), pixels)
    with rioxarray.open_rasterio(tmp_path / "rgb.tif") as opened:
        assert_array_equal(rows(open_like(FeatureSchema([2, 0], map_ndim=2), opened), 600), pixels[:, [2, 0]])
    assert_array_equal(rows(open_like(FeatureSchema([2, 0], map_ndim=2), tmp_path / "rgb.tif"), 600), pixels[:, [2, 0]])


def test_a_large_scene_is_opened_and_laid_out_without_its_pixels(tmp_path):
    grid = {"crs": "EPSG:32618", "transform": rasterio.Affine(30, 0, 0, 0, -30, 0), "width": 9000, "height": 9000}
    rasterio.open(tmp_path / "x.tif", "w", count=1, dtype="uint8", tiled=True, sparse_ok=True, **grid).close()
    model = KMeans.from_centers([[0.0, 0.0], [1.0, 1.0]])
    tracemalloc.start()
    try:
        labels = model.predict({"a": tmp_path / "x.tif", "b": tmp_path / "x.tif"})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert labels.shape == (9000, 9000)
    assert peak < 50e6


def test_the_mask_of_a_geotiff_marks_missing_pixels(rows, tmp_path, scene, pixels):
    scene.rio.to_raster(tmp_path / "x.tif")
    with rasterio.open(tmp_path / "x.tif", "r+") as file:
        file.write_mask(np.arange(600).reshape(20, 30) >= 30)
    assert_array_equal(rows(tmp_path / "x.tif", 600), pixels[30:], strict=True)


@pytest.mark.parametrize("features", [0, "band"])
def test_bands_with_other_names_are_refused(scene, features):
    with pytest.raises(ValueError, match="no feature 'x'"):
        open_like(FeatureSchema(features, names=("x", "y", "z"), map_ndim=2), scene.assign_coords(band=list("abc")))


def test_a_geotiff_needs_nothing_said(client, rows, tmp_path, scene, pixels):
    scene.rio.to_raster(path := tmp_path / "scene.TIF", driver="GTiff", tiled=True, blockxsize=16, blockysize=16)
    data = open_data(path)
    assert data.partition(256).regions[0].shape == (16, 16)
    assert_array_equal(rows(data, 256, get=client.get), pixels, strict=True)
    assert_map_lines_up(data, scene)
    with rioxarray.open_rasterio(path) as opened:
        assert_array_equal(rows(open_data(opened, features="band"), 256), pixels)
    path.unlink()
    with pytest.raises(FileNotFoundError, match=r"scene\.TIF cannot be seen"):
        rows(data)


@pytest.mark.filterwarnings("ignore:(Scales|Offsets) differ across bands")
def test_bands_with_scales_of_their_own(rows, tmp_path, scene, pixels):
    scene.assign_attrs(scales=(1.0, 0.5, 2.0), offsets=(0.0, 1.0, 2.0)).rio.to_raster(tmp_path / "x.tif")
    expected = pixels * [1, 0.5, 2] + [0, 1, 2]
    assert_array_equal(rows(tmp_path / "x.tif", 600), expected)
    with rioxarray.open_rasterio(tmp_path / "x.tif") as opened:
        picked = opened.sel(band=[3, 1]).transpose(..., "band")
        assert_array_equal(rows(open_data(picked, features="band"), 600), expected[:, [2, 0]])
        opened.to_dataset(name="bands").to_zarr(tmp_path / "x.zarr", consolidated=False)
    assert_array_equal(rows(open_data(tmp_path / "x.zarr", features="band"), 600), expected)


@pytest.mark.parametrize("name", ["x.tif", "x.nc"])
def test_files_are_read_from_s3(rows, s3, tmp_path, scene, pixels, name):
    import s3fs

    scene.rio.to_raster(tmp_path / "x.tif")
    scene.to_netcdf(tmp_path / "x.nc", engine="h5netcdf")
    s3fs.S3FileSystem(**s3.storage_options).put_file(tmp_path / name, url := f"{s3.url}/{name}")
    assert_array_equal(rows(open_data(url, features="band", storage_options=s3.storage_options), 300), pixels)


@pytest.mark.parametrize("name", ["x.tif", "x.nc"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_text("not what its name says")
    with pytest.raises(OSError, match=f"Cannot read .*{name}"):
        open_data(tmp_path / name)


V = np.array([[0.0, 0.0], [0.0, 1.0], [9.0, 9.0], [9.0, 10.0]])
DIMS = ("row", "feature")


def in_every_form(array, folder):
    """`array` in memory, in each kind of file, and as xarray opens that."""
    yield array
    for name, write in WRITERS.items():
        write(array.to_dataset(name="v"), folder / name)
        yield folder / name
        options = {"engine": "zarr", "consolidated": False} if "zarr" in name else {}
        with xr.open_dataset(folder / name, decode_times=False, **options) as opened:
            yield opened


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_default_fill_of_netcdf_is_missing(rows, tmp_path, dtype):
    array = xr.DataArray(np.r_[V, [[1, 9.969209968386869e36]]].astype(dtype), dims=DIMS)
    array.encoding["_FillValue"] = None
    for source in in_every_form(array, tmp_path):
        assert_array_equal(rows(source), V)


def test_the_default_fill_of_integers_is_missing_in_netcdf_alone(rows, tmp_path):
    array = xr.DataArray(np.r_[V, [[1, -32767]]].astype("i2"), dims=DIMS)
    WRITERS["hdf5.nc"](array, tmp_path / "x.nc")
    assert (len(rows(tmp_path / "x.nc")), len(rows(array))) == (4, 5)


@pytest.mark.parametrize(
    "attributes",
    [
        {"valid_range": np.int16([0, 20])},
        {"valid_min": np.int16(0), "valid_max": np.int16(20)},
        {"valid_range": [0.0, 10.0]},
    ],
)
def test_values_outside_the_valid_range_are_missing(rows, tmp_path, attributes):
    packed = np.r_[2 * V, [[1, 21], [-1, 1]]].astype("i2")
    for source in in_every_form(xr.DataArray(packed, dims=DIMS, attrs={"scale_factor": 0.5, **attributes}), tmp_path):
        assert_array_equal(rows(source), V)


def test_the_valid_range_of_a_geotiff_is_text(rows, tmp_path, scene, pixels):
    scene.drop_attrs(deep=False).assign_attrs(valid_range="0, 1000").rio.to_raster(tmp_path / "x.tif")
    with rioxarray.open_rasterio(tmp_path / "x.tif") as opened:
        for source in tmp_path / "x.tif", open_data(opened, features="band"):
            assert_array_equal(rows(source, 600), pixels)


def test_a_valid_range_that_arithmetic_has_outdated_is_not_applied(rows, X):
    kelvin = xr.DataArray(X + 273, dims=DIMS, attrs={"valid_range": [150.0, 350.0]})
    assert len(rows(kelvin - 273)) == 100


@pytest.mark.parametrize("chunks", [None, 16])
def test_values_are_scaled_once(rows, tmp_path, scene, pixels, chunks):
    scene.assign_attrs(scale_factor=0.001, add_offset=-0.1).rio.to_raster(tmp_path / "x.tif")
    with rioxarray.open_rasterio(tmp_path / "x.tif", masked=True, chunks=chunks) as a:
        for source in a, a.where(a > 0), a * a.scale_factor + a.add_offset:
            assert_allclose(rows(open_data(source, features="band"), 600), pixels * 0.001 - 0.1, atol=1e-6)


def test_an_alpha_band_is_a_mask_and_a_fourth_measurement_is_not(rows, tmp_path):
    bands = np.random.default_rng(0).integers(0, 256, (4, 20, 30), np.uint8)
    options = {"width": 30, "height": 20, "count": 4, "dtype": "uint8", "transform": rasterio.Affine.scale(2, -2)}
    with rasterio.open(tmp_path / "nir.tif", "w", **options) as file:
        file.write(bands)
    assert_array_equal(rows(tmp_path / "nir.tif", 600), bands.reshape(4, -1).T)
    bands[3] = 255 * (np.arange(30) >= 5)
    with rasterio.open(tmp_path / "rgba.tif", "w", **options) as file:
        file.write(bands)
    assert_array_equal(rows(tmp_path / "rgba.tif", 600), bands[:3, :, 5:].reshape(3, -1).T)
    four = open_like(open_data(tmp_path / "nir.tif").schema, tmp_path / "rgba.tif")
    assert_array_equal(rows(four, 600), bands.reshape(4, -1).T)


def test_a_rotated_scene_builds_no_coordinates_and_leaves_the_warnings_alone(blocks, tmp_path):
    grid = rasterio.Affine(8, 6, 0, 6, -8, 0)
    options = {"tiled": True, "blockxsize": 128, "blockysize": 128, "transform": grid, "crs": "EPSG:32633"}
    with rasterio.open(tmp_path / "x.tif", "w", width=1024, height=1024, count=1, dtype="uint8", **options) as file:
        file.write(np.ones((1, 1024, 1024), np.uint8))
    data = open_data(tmp_path / "x.tif")
    before = warnings.filters, list(warnings.filters), warnings.showwarning
    assert len(blocks(data, 128**2, get=dask.threaded.get)) == 64
    assert warnings.filters is before[0]
    assert (warnings.filters, warnings.showwarning) == before[1:]
    tracemalloc.start()
    data.partition(128**2).tasks[0]()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500_000
    assert data.wrap(np.zeros(data.shape, np.int32)).rio.transform() == grid


def test_times_in_months_open(rows, tmp_path):
    time = "row", np.arange(4.0), {"units": "months since 1960-01-01"}
    for source in in_every_form(xr.DataArray(V, {"row": time}, DIMS), tmp_path):
        assert_array_equal(rows(source), V)


def test_a_variable_in_a_netcdf_group(rows, tmp_path):
    with h5netcdf.File(path := tmp_path / "x.nc", "w") as file:
        file.dimensions = {"row": 4, "feature": 2}
        file.create_variable("row", ("row",), data=[5, 6, 7, 8])
        file.create_variable("/science/v", DIMS, data=V)
    for data in open_data(path), open_data(path / "science/v"), open_data(path / "science"):
        assert_array_equal(rows(data), V)
        assert data.grid.row.values.tolist() == [5, 6, 7, 8]
    assert_array_equal(rows(open_data(path, features=["v"])), V.reshape(-1, 1))


def test_hdf5_is_read_in_blocks(rows, tmp_path, X):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        dataset = file.create_dataset("group/x", data=X, chunks=(10, 4))
        partition = open_data(dataset).partition(20)
        dataset[-1] = X[-1] = 7  # Nothing has been read yet.
        assert_array_equal(partition.tasks[-1]().values, X[80:])
        assert_array_equal(rows(file), X)
    assert_array_equal(rows(tmp_path / "x.h5"), X)
    assert_array_equal(rows(tmp_path / "x.h5/group/x"), X)


def test_stacked_features_are_matched_by_their_coordinates(tmp_path):
    coords = {"time": range(40), "lat": [-10.0, 0.0, 10.0], "lon": [0.0, 90.0, 180.0, 270.0]}
    field = xr.DataArray(np.random.default_rng(0).normal(size=(40, 3, 4)), coords)
    fitted = KMeans(4, random_state=0).fit(field.stack(p=["lat", "lon"]))
    fitted.save(tmp_path / "model.zarr")
    model, turned = load_model(tmp_path / "model.zarr"), field.stack(p=["lon", "lat"])
    for source in turned, turned.T, turned.reset_index("p"), field.roll(lon=2, roll_coords=True):
        assert_array_equal(model.predict(source), fitted.labels_)
    shifted = field.assign_coords(lon=(field.lon + 180) % 360 - 180).sortby("lon")
    with pytest.raises(ValueError, match="no 'lon' of 180"):
        model.predict(shifted.stack(p=["lat", "lon"]))
    with pytest.raises(ValueError, match="no 'lon' of 180"):
        KMeans(2).fit(field.isel(lat=0)).predict(shifted.isel(lat=0))
