"""`nearest`, `exemplars` and `describe`, against NumPy and pandas."""

import dask.array as da
import numpy as np
import pandas as pd
import pyproj
import pytest
import rioxarray  # noqa: F401
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from dkmeans import KMeans, SpectralKMeans, open_data
from tests.reference import blobs, costs

METRICS = ["euclidean", "manhattan", "chebyshev", "cosine"]
X = blobs(9000, 3, 5) * [1, 10, 100] + 3
X[4000:4500] = X[:500]  # Rows that tie.
X[::97, 1] = np.nan
PRESENT = ~np.isnan(X).any(axis=1)
WEIGHTS = np.random.default_rng(0).integers(3, size=len(X)) / 2


def opened(lazy):
    return open_data(da.from_array(X, (700, 3)) if lazy else X, nodata=np.nan)


@pytest.fixture(scope="module", params=[(metric, standardize) for metric in METRICS for standardize in (False, True)])
def fitted(request):
    """A model, and the distances from the rows that are present to its centers."""
    metric, standardize = request.param
    model = KMeans(6, metric=metric, standardize=standardize, init=X[1:7], max_iter=2).fit(opened(lazy=False))
    mean, scale = (model.mean_, model.scale_) if standardize else (0, 1)
    distances = costs((X[PRESENT] - mean) / scale, (model.cluster_centers_ - mean) / scale, metric)
    return model, np.sqrt(distances) if metric == "euclidean" else distances


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("lazy", [False, True])
class TestAgainstReferences:
    def test_nearest(self, fitted, lazy):
        model, distances = fitted
        order = distances.argsort(axis=1, kind="stable")
        for n, ranks in (None, 0), (1, slice(1)), (3, slice(3)):
            found = model.nearest(opened(lazy), n)
            assert isinstance(found[1], da.Array) == lazy
            labels, nearest = da.compute(*found)
            assert_array_equal(labels[PRESENT], order[:, ranks])
            assert_allclose(nearest[PRESENT], np.sort(distances)[:, ranks], atol=1e-12)
            assert (labels[~PRESENT] == -1).all()
            assert np.isnan(nearest[~PRESENT]).all()

    def test_exemplars(self, fitted, lazy):
        model, distances = fitted
        rows = pd.DataFrame({"label": distances.argmin(axis=1), "distance": distances.min(axis=1)})
        rows = rows.set_axis(np.flatnonzero(PRESENT)).sort_values("distance", kind="stable")
        expected = [[*rows.index[rows.label == label], *[-1] * 40][:40] for label in range(6)]
        assert_array_equal(model.exemplars(opened(lazy), 40), expected)

    def test_describe(self, fitted, lazy):
        (model, distances), rows, weights = fitted, X[PRESENT], WEIGHTS[PRESENT]
        table = model.describe(opened(lazy), WEIGHTS)
        assert list(table) == [
            "size",
            "share",
            "weight",
            "mean_distance",
            *(f"{n}_{f}" for n in "012" for f in ("mean", "std")),
        ]
        for label in range(6):
            own = distances.argmin(axis=1) == label
            mean = np.average(rows[own], 0, weights[own])
            deviation = np.average((rows[own] - mean) ** 2, 0, weights[own]) ** 0.5
            figures = own.sum(), own.mean(), weights[own].sum(), np.average(distances[own, label], 0, weights[own])
            assert_allclose(table.loc[label], [*figures, *np.column_stack([mean, deviation]).ravel()])


def test_equal_centers_are_ranked_by_index():
    labels, _ = KMeans.from_centers([[2.0], [0], [2], [0]]).nearest([[1.0], [0]], 4)
    assert labels.tolist() == [[0, 1, 2, 3], [1, 3, 0, 2]]


def test_exemplars_of_one_large_block_are_the_earliest_among_equals():
    rows = np.random.default_rng(0).integers(1000, size=(30_000, 1))
    expected = [np.argsort(abs(rows[:, 0] - center), kind="stable")[:50] for center in (100, 800)]
    assert_array_equal(KMeans.from_centers([[100], [800]]).exemplars(rows, 50), expected)


def test_a_cube_keeps_its_coordinates_and_counts_positions_in_c_order(client, small_blocks):
    cube = xr.DataArray(np.arange(24.0).reshape(1, 4, 6), {"x": np.arange(6) * 10}, ("band", "y", "x"))
    model, data = KMeans.from_centers([[3.2], [16], [99]]), open_data(cube.chunk(x=2), features="band")
    labels, distances = model.nearest(data, 2)
    assert labels.dims == distances.dims == ("y", "x", "rank")
    assert distances.sel(x=30, y=0).values.tolist() == pytest.approx([0.2, 13])
    assert model.exemplars(data, 3).tolist() == [[3, 4, 2], [16, 15, 17], [-1, -1, -1]]
    assert_array_equal(model.describe(data)["0_mean"], [4.5, 16.5, np.nan])


def test_a_deviation_loses_no_digits_to_a_large_mean():
    rows = 1e9 + np.random.default_rng(0).normal(size=(5000, 2))
    table = KMeans.from_centers([[1, 1]], metric="cosine").describe(rows)
    assert_allclose(table[["0_std", "1_std"]].iloc[0], rows.std(axis=0), rtol=1e-6)


def areas(x, y, crs, dims=("y", "x")):
    """Of a map whose first row is one cluster, and the rest the other."""
    values = np.repeat(np.arange(len(y))[None, :, None] > 0, len(x), axis=2).astype(float)
    scene = xr.DataArray(values, {dims[0]: y, dims[1]: x}, ("band", *dims))
    scene = scene.rio.write_crs(crs) if crs else scene
    model = KMeans.from_centers([[0], [1]])
    tables = [model.describe(open_data(each, features="band")) for each in (scene, scene.T)]
    pd.testing.assert_frame_equal(*tables)
    return tables[0].get("area_km2")


def test_areas_are_cells_times_their_size():
    x, y = 500_000 + 30.0 * np.arange(5), 4e6 - 30.0 * np.arange(4)
    assert_allclose(areas(x, y, "EPSG:32618"), np.array([5, 15]) * 0.03**2)
    assert_allclose(areas(x, y, "EPSG:2263"), np.array([5, 15]) * (0.03 * 1200 / 3937) ** 2)  # US survey feet
    assert areas(x, y, None) is None


def test_cells_in_degrees_or_mercator_shrink_towards_the_poles():
    def geodesic(west, east, south, north):
        return (
            pyproj.Geod(ellps="WGS84").polygon_area_perimeter([west, east, east, west], [south, south, north, north])[0]
            / 1e6
        )

    assert areas(np.arange(360.0), np.linspace(90, -90, 181), None, ("lat", "lon")).sum() == pytest.approx(510_065_622)
    found = areas([10.005, 10.015], [60.015, 60.005], "EPSG:4326")
    assert_allclose(found, [geodesic(10, 10.02, 60.01, 60.02), geodesic(10, 10.02, 60, 60.01)], rtol=1e-6)
    lon, lat = pyproj.Transformer.from_crs(3857, 4326, always_xy=True).transform([0, 200], [8e6, 8e6 + 200])
    found = areas([50.0, 150], [8e6 + 150, 8e6 + 50], "EPSG:3857")
    assert found.sum() == pytest.approx(geodesic(*lon, *lat))


@pytest.mark.parametrize("n", [0, 3, 1.5, True])
def test_a_bad_number_of_centers_is_refused(n):
    with pytest.raises(ValueError, match="n must be"):
        KMeans.from_centers([[0], [1]]).nearest([[0]], n)


def test_a_spectral_model_gives_what_has_a_meaning_for_it():
    rows = X[PRESENT][:600]
    model = SpectralKMeans(2, n_landmarks=12, random_state=0).fit(rows)
    labels, distances = model.nearest(rows)
    assert_array_equal(labels, model.labels_)
    assert_allclose(distances, model.transform(rows).min(axis=1))
    assert_array_equal(model.describe(rows)["size"], model.cluster_sizes_)
    for call in model.exemplars, model.nearest:
        with pytest.raises(ValueError, match="SpectralKMeans have no centers"):
            call(rows, 2)
