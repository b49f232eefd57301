"""Rows that lack features, and features that weigh more than others."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from dkmeans import KMeans, MiniBatchKMeans, SpectralKMeans, elbow, load_model, open_data
from dkmeans.metrics import adjusted_rand_score
from tests import reference

pytestmark = pytest.mark.filterwarnings("ignore:.* rows hold missing values")


def with_gaps(X, share, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def partial_costs(X, centers):
    return np.nansum((X[:, None].astype(float) - centers) ** 2, axis=2)


def partial_lloyd(X, centers, weights, iterations):
    has, overall = ~np.isnan(X), np.nansum(X * weights[:, None], 0) / (~np.isnan(X) * weights[:, None]).sum(0)
    for _ in range(iterations):
        members = np.eye(len(centers))[partial_costs(X, centers).argmin(axis=1)].T * weights
        seen = members @ has
        centers = np.where(seen > 0, members @ np.nan_to_num(X) / np.where(seen > 0, seen, 1), overall)
    return centers


@pytest.mark.parametrize("blocks", ["one", "several", "streamed", "cluster"])
@pytest.mark.parametrize(("d", "k", "standardize"), [(3, 4, False), (21, 7, True), (600, 3, False)])
def test_partial_is_lloyd_on_the_features_that_rows_have(request, blocks, d, k, standardize):
    for fixture in {"one": [], "cluster": ["small_blocks", "client"]}.get(blocks, ["small_blocks"]):
        request.getfixturevalue(fixture)
    complete = reference.blobs(700, d, k, spread=8) * np.arange(1, d + 1) + 100
    X, weights = with_gaps(complete, 0.3), np.random.default_rng(1).random(700)
    X[5] = np.nan
    options = {"missing": "partial", "standardize": standardize, "memory_limit": 0 if blocks == "streamed" else "auto"}
    source = da.from_array(X, (150, -1)) if blocks == "cluster" else X
    model = KMeans(k, init=complete[:k], max_iter=4, tol=0, **options).fit(source, sample_weight=weights)

    masked = np.ma.masked_invalid(X)
    mean = np.ma.average(masked, 0, weights).data
    scale = np.sqrt(np.ma.average((masked - mean) ** 2, 0, weights).data) if standardize else 1
    points, present = (X - mean) / scale, ~np.isnan(X).all(axis=1)
    centers = partial_lloyd(points, (complete[:k] - mean) / scale, weights, 4)
    costs = partial_costs(points, centers)
    assert_allclose(model.cluster_centers_, centers * scale + mean, rtol=1e-9)
    assert_array_equal(model.labels_, np.where(present, costs.argmin(axis=1), -1))
    assert model.inertia_ == pytest.approx(weights @ costs.min(axis=1))
    assert model.score(source) == pytest.approx(-costs.min(axis=1).sum())
    assert_allclose(model.transform(source), np.where(present[:, None], np.sqrt(costs), np.nan), rtol=1e-9)
    assert_allclose(model.nearest(source, n=2)[1][present], np.sqrt(np.sort(costs)[present, :2]), rtol=1e-9)


def test_a_center_that_has_seen_no_value_takes_the_overall_mean():
    X = np.array([[0, np.nan], [1, np.nan], [10, 4], [11, 8]])
    model = KMeans(2, missing="partial", random_state=0).fit(X)
    assert sorted(model.cluster_centers_.tolist()) == [[0.5, 6], [10.5, 6]]


@pytest.mark.usefixtures("small_blocks")
def test_the_default_seeding_recovers_the_clusters_under_any_chunking():
    rng = np.random.default_rng(0)
    truth = rng.integers(6, size=20_000)
    X = with_gaps(rng.normal(size=(6, 12))[truth] * 4 + rng.normal(size=(20_000, 12)), 0.3).astype("f4")
    model = KMeans(6, missing="partial", random_state=0)
    labels = model.fit_predict(X)
    assert adjusted_rand_score(truth, labels) > 0.98
    assert_array_equal(model.set_params(memory_limit=0).fit_predict(da.from_array(X, (3333, 5))), labels)
    assert elbow(X, range(2, 10), missing="partial", random_state=0).best_k == 6


def test_auto_refuses_to_leave_most_rows_out():
    X = open_data(with_gaps(reference.blobs(500, 24, 3), 0.2), nodata=np.nan)
    with pytest.raises(ValueError, match=r"Only \d of the 500 rows.*missing='partial'.*missing='drop'"):
        KMeans(2).fit(X)
    assert KMeans(1, missing="drop").fit(X).n_missing_ > 490


def test_rows_with_no_data_do_not_count_against_auto():
    X = reference.blobs(500, 4, 3)
    X[100:], X[:10, 0] = np.nan, np.nan
    assert KMeans(3, random_state=0).fit(open_data(X, nodata=np.nan)).n_missing_ == 410


def test_drop_takes_nan_for_missing_beside_another_mark():
    X = np.array([[0, 0], [0, 1], [9, 9], [9, 10], [np.nan, 1], [-9, 1]])
    assert KMeans(2, missing="drop", init=X[[0, 2]]).fit_predict(open_data(X, nodata=-9)).tolist() == [
        0,
        0,
        1,
        1,
        -1,
        -1,
    ]


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("missing", ["auto", "drop", "partial"])
def test_a_feature_that_no_row_has_is_set_aside(tmp_path, missing, standardize):
    X = reference.blobs(300, 3, 4)
    frame = pd.DataFrame(X, columns=list("abd")).assign(c=np.nan)[list("abcd")]
    options = {"n_clusters": 4, "standardize": standardize, "random_state": 0}
    model = KMeans(missing=missing, checkpoint=tmp_path / "state", **options).fit(frame)
    expected = KMeans(**options).fit(X)
    assert np.isnan(model.cluster_centers_[:, 2]).all()
    assert_allclose(model.cluster_centers_[:, [0, 1, 3]], expected.cluster_centers_)
    assert_array_equal(model.fit(frame).labels_, expected.labels_)  # from the checkpoint
    model.save(tmp_path / "model")
    assert_array_equal(load_model(tmp_path / "model").predict(frame.assign(c=1e6)), expected.labels_)
    again = KMeans(4, init=model.cluster_centers_, missing=missing, standardize=standardize).fit(frame)
    assert_array_equal(again.labels_, expected.labels_)
    summary = model.describe(frame)
    assert summary["c_mean"].isna().all()
    assert_allclose(summary["d_mean"], expected.cluster_centers_[:, 2])
    assert_allclose(model.partial_fit(frame).cluster_centers_[:, 3], expected.cluster_centers_[:, 2])


def test_describe_and_partial_fit_pass_over_gaps():
    X = with_gaps(reference.blobs(600, 5, 3, spread=0.5), 0.2)
    model = KMeans(3, missing="partial", tol=0, random_state=0).fit(X)
    groups, summary = pd.DataFrame(X).groupby(model.labels_), model.describe(X)
    assert_allclose(summary.filter(regex="_mean$"), groups.mean().loc[0:])
    assert_allclose(summary.filter(regex="_std$"), groups.std(ddof=0).loc[0:])
    before = model.cluster_centers_
    assert_allclose(model.partial_fit(X).cluster_centers_, before)


@pytest.mark.parametrize(
    "model",
    [KMeans(2, metric=metric) for metric in ("cosine", "manhattan", "chebyshev")]
    + [MiniBatchKMeans(2), SpectralKMeans(2)],
)
def test_partial_is_refused_where_it_has_no_meaning(model):
    with pytest.raises(ValueError, match="missing='partial'"):
        model.set_params(missing="partial").fit(np.eye(9))


def test_infinity_is_no_gap():
    with pytest.raises(ValueError, match="infinity at row 1"):
        KMeans(1, missing="partial").fit(np.array([[0, np.nan], [np.nan, np.inf]]))


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
def test_feature_weight_multiplies_each_term(tmp_path, metric, standardize):
    X, weight = reference.blobs(400, 3, 5, spread=3) * [1, 10, 100], np.array([50, 2, 0.01])
    factor = weight if metric in ("manhattan", "chebyshev") else np.sqrt(weight)
    mean, factor = (X.mean(0), factor / X.std(0)) if standardize else (0, factor)
    points, options = (X - mean) * factor, {"metric": metric, "max_iter": 3, "tol": 0}
    model = KMeans(5, init=X[:5], feature_weight=weight, standardize=standardize, **options).fit(X)
    expected = KMeans(5, init=points[:5], **options).fit(points)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_ / factor + mean)
    assert model.inertia_ == pytest.approx(expected.inertia_)
    model.save(tmp_path / "model")
    assert_allclose(load_model(tmp_path / "model").transform(X), expected.transform(points), atol=1e-12)


def test_a_feature_of_weight_zero_has_no_say_and_keeps_its_means(tmp_path):
    frame = pd.DataFrame({"a": [0.0, 1, 10, 11], "b": [0, 1000, 10, 2000]})
    model = KMeans(2, feature_weight={"b": 0}, random_state=0).fit(frame)
    assert (sorted(model.cluster_centers_.tolist()), model.inertia_) == ([[0.5, 500], [10.5, 1005]], 1)
    model.save(tmp_path / "model")
    assert load_model(tmp_path / "model").score(frame) == -1


def test_feature_weight_broadcasts_over_the_feature_dimensions():
    coords = {"time": range(40), "lat": [0, 60, 90], "lon": [0, 10]}
    cube = xr.DataArray(reference.blobs(40, 6, 3).reshape(40, 3, 2), coords, list(coords))
    weight = np.cos(np.deg2rad(cube.lat.astype("f4")))[::-1]  # Below zero at the pole, by rounding.
    model = KMeans(3, feature_weight=weight, random_state=0).fit(open_data(cube, features=["lat", "lon"]))
    expected = KMeans(3, feature_weight=[1, 1, 0.5, 0.5, 0, 0], random_state=0).fit(cube.values.reshape(40, 6))
    assert model.inertia_ == pytest.approx(expected.inertia_)


@pytest.mark.parametrize("weight", [[1, -1], [0, 0], [1, np.nan], [1, 2, 3]])
def test_a_bad_feature_weight_is_named(weight):
    with pytest.raises(ValueError, match="feature_weight"):
        KMeans(2, feature_weight=weight).fit(np.eye(2))
