"""Several feature dimensions, weights by dimension, and gaps."""

import json

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from dkmeans import KMeans, load_model
from dkmeans.cli import main
from dkmeans.data import FeatureSchema, open_data, open_like

PROFILE = ["time", "band"]


@pytest.fixture
def series():
    coords = {
        "time": pd.date_range("2020-01-01", periods=3, freq="MS"),
        "band": ["red", "nir"],
        "lat": np.linspace(-90, 90, 7, dtype="f4"),
        "lon": np.arange(5) * 0.1,
    }
    return xr.DataArray(np.random.default_rng(0).normal(size=(3, 2, 7, 5)), coords)


def flat(array, features):
    array = array.transpose(..., *features)
    return array.values.reshape(-1, np.prod(array.shape[-len(features) :]))


@pytest.mark.parametrize("features", [PROFILE, ["band", "time"], ["lat", "lon"], ["lon", "time", "band"]])
@pytest.mark.parametrize("form", ["memory", "dask", "zarr", "numpy"])
def test_dimensions_are_flattened_in_the_order_listed(rows, tmp_path, series, features, form):
    source, given = series if form == "memory" else series.chunk(time=2, lat=3, lon=2), features
    if form == "zarr":
        source.to_dataset(name="v").to_zarr(source := tmp_path, zarr_format=2)
    if form == "numpy":
        source, given = series.values, list(series.get_axis_num(features))
    data = open_data(source, features=given)
    assert_array_equal(rows(data, 8), flat(series, features))
    assert_array_equal(rows(open_like(data.schema, source), 8), flat(series, features))


@pytest.mark.parametrize("features", ["time", ["variable", "time"], ["red", "nir", "time"], ["time", "red", "nir"]])
def test_variables_are_crossed_with_a_dimension(rows, series, features):
    dataset = series.to_dataset("band").assign(height=series[0, 0].drop_vars(["time", "band"]))
    if "red" not in features:
        dataset["quality"] = dataset.red.astype("u1").assign_attrs(flag_masks=[1, 2])
    dataset["nir"] = (2 * dataset.nir).assign_attrs(scale_factor=0.5)
    dataset.nir.encoding["dtype"] = float
    data, expected = open_data(dataset, features=features), flat(series, PROFILE[:: 1 if features[0] == "time" else -1])
    assert_array_equal(rows(data), expected)
    assert_array_equal(rows(open_like(data.schema, dataset[["nir", "red"]].isel(time=[2, 0, 1]))), expected)
    with pytest.raises(ValueError, match="no variable 'nir'"):
        open_like(data.schema, dataset[["red", "height"]])


def test_a_stored_schema_matches_by_coordinates(rows, series):
    schema = FeatureSchema.pop_from(json.loads(json.dumps(open_data(series, features=PROFILE).schema.entries())))
    assert schema == open_data(series, features=PROFILE).schema
    assert schema.labels()[:3] == ("2020-01-01_red", "2020-01-01_nir", "2020-02-01_red")
    turned = series.isel(time=[1, 2, 0], band=[1, 0]).transpose("lat", "band", "lon", "time")
    unlabelled = series.drop_vars("time").isel(band=[1, 0])
    for source in turned, unlabelled, series.stack(p=["band", "time"]), flat(series, PROFILE):
        assert_array_equal(rows(open_like(schema, source)), flat(series, PROFILE))
    with pytest.raises(ValueError, match="no 'time' of 2020-03-01"):
        open_like(schema, series[:2])


def test_coordinates_may_differ_in_precision(rows, series):
    schema = open_data(series, features=["lat", "lon"]).schema
    single = series.assign_coords(lon=series.lon.astype("f4")).sortby("lon", ascending=False)
    assert_array_equal(rows(open_like(schema, single)), flat(series, ["lat", "lon"]))


def test_values_by_feature_come_back_labelled(series):
    for features in PROFILE, ["band"]:
        centers = open_data(series, features=features).schema.as_xarray(flat(series, features)[:2])
        assert centers.dims == ("cluster", *features)
        assert_array_equal(centers.band, series.band)
    stacked = open_data(series.stack(p=PROFILE), features="p").schema.as_xarray(flat(series, PROFILE)[:1])
    assert_array_equal(stacked.unstack().sel(band=series.band)[0], series[..., 0, 0])
    assert open_data(pd.DataFrame({"a": [1], "b": [2]})).schema.as_xarray(np.eye(2)).feature.values.tolist() == [
        "a",
        "b",
    ]


def test_values_are_lined_up_with_the_features(series):
    schema = open_data(series, features=PROFILE).schema
    by_band = xr.DataArray([2.0, 1.0], {"band": ["nir", "red"]})
    for given in [1, 2] * 3, [[1, 2]] * 3, {"nir": 2}, pd.Series({"nir": 2, "red": 1}), by_band:
        assert schema.align(given, "w").tolist() == [1, 2] * 3
    stacked = open_data(series.stack(p=PROFILE), features="p").schema
    assert stacked.align(by_band, "w").tolist() == [1, 2] * 3
    table = open_data(pd.DataFrame({"v": [[1.0, 2.0]], "a": 1}), features=["v", "a"]).schema
    assert table.align({"v": 3}, "w").tolist() == [3, 3, 1]
    for bad in [1, 2], {"swir": 1}, by_band[:1], series.lat:
        with pytest.raises(ValueError, match=r"^w "):
            schema.align(bad, "w")


def test_a_global_field_has_room():
    field = da.zeros((3, 721, 1440), chunks=(1, -1, -1))
    assert open_data(field, features=[1, 2]).n_features == open_data(field.reshape(3, -1), features=1).n_features
    with pytest.raises(ValueError, match="transposed"):
        open_data(field.reshape(3, -1))
    with pytest.raises(ValueError, match="4,194,304"):
        open_data(da.zeros((3, 5000, 5000)), features=[1, 2])


@pytest.mark.parametrize("form", ["memory", "dask", "file"])
def test_a_weight_broadcasts_by_dimension(tmp_path, small_blocks, series, form):
    weights = np.cos(np.deg2rad(series.lat))
    assert weights.min() < 0
    by_hand = np.repeat(weights.values.clip(0), 5)
    expected = KMeans(3, random_state=0).fit(flat(series, PROFILE), sample_weight=by_hand)
    weights = weights[::-1].chunk(lat=2) if form == "dask" else weights
    if form == "file":
        weights.clip(0).rename("w").to_netcdf(weights := tmp_path / "w.nc", engine="h5netcdf")
    model = KMeans(3, random_state=0).fit(open_data(series.chunk(lat=3), features=PROFILE), sample_weight=weights)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-9)


def test_a_weight_that_does_not_fit_is_refused(series):
    data = open_data(series, features=["lat", "lon"])
    with pytest.raises(ValueError, match="feature_weight"):
        data.partition(9, weights=series.lat)
    with pytest.raises(ValueError, match="coordinates along 'band'"):
        data.partition(9, weights=xr.DataArray([1, 2], {"band": ["red", "swir"]}))


@pytest.mark.parametrize("form", ["nodata", "masked", "packed", "table", "list"])
def test_gaps_become_nan_and_features_can_be_left_out(rows, cube, form):
    cube[:, 0, 0] = -9999
    expected = np.where(cube < 0, np.nan, cube).reshape(3, -1).T
    source = {
        "nodata": lambda: open_data(cube, features=0, nodata=-9999),
        "masked": lambda: open_data(np.ma.masked_less(cube, 0), features=0),
        "packed": lambda: open_data(xr.DataArray(2 * cube, attrs={"scale_factor": 0.5, "valid_min": 0}), features=0),
        "table": lambda: open_data(pd.DataFrame(expected).astype("Int16")),
        "list": lambda: open_data([cube[:, :9], cube[:, 9:]], features=0, nodata=-9999),
    }[form]()
    assert_array_equal(rows(source.with_gaps(), 200), expected[1:])
    assert_array_equal(rows(source.take([2, 1]), 200), expected[1:-1, [2, 1]])
    assert_array_equal(rows(source.take([0, 2]).with_gaps().take([1]), 200), expected[1:-1, [2]])


@pytest.mark.parametrize("given", ["coslat", "w.nc", "red=4, nir=1"])
def test_the_command_line_weighs_features(tmp_path, monkeypatch, series, given):
    monkeypatch.chdir(tmp_path)
    series.to_netcdf("x.nc", engine="h5netcdf")
    (weights := np.cos(np.deg2rad(series.lat)))[::-1].rename("w").to_netcdf("w.nc", engine="h5netcdf")
    expected = KMeans(2, feature_weight={"red": 4} if "=" in given else weights, random_state=0)
    expected.fit(open_data(series, features=["band", "lat"]))
    words = ["fit", "x.nc", "-k", "2", "--seed", "0", "-o", "r.zarr", "--features", "band,lat"]
    assert main([*words, "--feature-weight", given]) == 0
    assert load_model("r.zarr").inertia_ == pytest.approx(expected.inertia_, rel=1e-6)
