import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import make_blobs, make_moons
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from dkmeans import KMeans, SpectralKMeans, open_data, plot
from dkmeans.colors import palette

pytestmark = pytest.mark.usefixtures("empty_folder")


def blobs(n_features, n_rows=200):
    return make_blobs(n_rows, n_features, centers=4, cluster_std=2, random_state=0)[0]


def fitted(X, k=4, **parameters):
    return KMeans(k, random_state=0, **parameters).fit(X)


def dots(ax):
    """The places and colors of the rows, and the places of the centers."""
    rows, centers = ax.collections
    return rows.get_offsets().data, rows.get_facecolors()[:, :3], centers.get_offsets().data


@pytest.mark.parametrize("standardize", [False, True])
def test_rows_and_centers_are_drawn_where_they_are(standardize):
    X, given = blobs(2), plt.figure().add_subplot()
    model = fitted(X, standardize=standardize)
    assert plot.clusters(model, X, given) is given
    places, colors, centers = dots(given)
    np.testing.assert_allclose(np.sort(places, axis=0), np.sort(X, axis=0))
    np.testing.assert_array_equal(colors, palette(4)[model.predict(places)])
    np.testing.assert_array_equal(centers, model.cluster_centers_)


def test_spectral_clusters_are_colored_by_cluster_and_not_by_landmark():
    X = make_moons(400, noise=0.05, random_state=0)[0]
    model = SpectralKMeans(2, random_state=0).fit(X)
    places, colors, _ = dots(plot.clusters(model, X))
    np.testing.assert_array_equal(colors, palette(2)[model.predict(places)])


def test_many_features_are_projected_on_the_principal_components_of_what_was_clustered():
    X = blobs(50) * np.arange(1, 51)
    model, pca = fitted(X, standardize=True), PCA(2).fit(scale(X))
    ax = plot.clusters(model, X)
    expected = pca.transform((model.cluster_centers_ - X.mean(axis=0)) / X.std(axis=0))
    np.testing.assert_allclose(abs(dots(ax)[2]), abs(expected), atol=1e-6)
    assert f"{pca.explained_variance_ratio_[0]:.0%}" in ax.get_xlabel()


def test_one_feature_is_a_histogram():
    X = np.array([[0], [0], [0], [9], [9]], np.uint8)
    places, _, centers = dots(plot.clusters(fitted(X, 2), X))
    assert sorted(places.tolist()) == [[0, 1], [0, 2], [0, 3], [9, 1], [9, 2]]
    assert centers.tolist() == [[0, 0], [9, 0]]


def test_three_features_get_three_axes_and_two_cannot_have_them():
    ax = plot.clusters(fitted(blobs(3)), blobs(3))
    assert ax.get_zlabel() == "feature 2"
    with pytest.raises(ValueError, match="three features"):
        plot.clusters(fitted(blobs(2)), blobs(2), ax)


def test_cosine_rows_lie_on_the_circle_with_their_centers():
    places, _, _ = dots(plot.clusters(fitted(blobs(2), metric="cosine"), blobs(2)))
    np.testing.assert_allclose(np.linalg.norm(places, axis=1), 1)


def test_a_single_row_can_be_drawn():
    X = np.ones((1, 5))
    assert dots(plot.clusters(fitted(X, 1), X))[0].tolist() == [[0, 0]]


def test_a_large_cube_is_sampled_without_its_gaps():
    cube = blobs(2, 40_000).T.reshape(2, 200, 200)
    cube[0, :50] = -9999
    lazy = da.from_array(cube, (1, 64, 64))
    places, _, _ = dots(plot.clusters(fitted(open_data(lazy, features=0, nodata=-9999)), lazy))
    assert len(places) == 10_000
    assert places.min() > -100


def test_feature_names_stay_text():
    table = pd.DataFrame(blobs(2), columns=[r"$\broken{ in $", "a\x1bb"])
    ax = plot.clusters(fitted(table), table)
    ax.figure.canvas.draw()
    assert (ax.get_xlabel(), ax.get_ylabel()) == (r"$\broken{ in $", "a b")


def test_every_cluster_has_its_own_color_whatever_k():
    assert len(np.unique(palette(500), axis=0)) == 500
    np.testing.assert_array_equal(palette(500)[:30], palette(30))


def test_the_animation_has_a_frame_an_iteration_and_ends_at_the_fit():
    X, seen = blobs(2), []
    model = KMeans(4, init="random", n_init=1, max_iter=4, callback=seen.append, random_state=1)
    plot.iterations(model, X).save("fit.gif", writer="pillow", dpi=40)
    with Image.open("fit.gif") as movie:
        assert movie.n_frames == model.n_iter_ == len(seen) > 1
    assert model.callback == seen.append
    places, colors, centers = dots(plt.gca())
    np.testing.assert_array_equal(centers, model.cluster_centers_)
    np.testing.assert_array_equal(colors, palette(4)[model.predict(places)])
    # Under Lloyd's steps a center stays nearest to its own last place, though the fit renumbers it.
    trails = np.array([line.get_xydata() for line in plt.gca().lines[1:]])
    last_steps = np.linalg.norm(trails[:, None, -1] - trails[None, :, -2], axis=2)
    assert last_steps.argmin(axis=1).tolist() == [0, 1, 2, 3]


def test_only_lloyds_iterations_are_animated():
    with pytest.raises(TypeError, match="SpectralKMeans"):
        plot.iterations(SpectralKMeans(2), blobs(2))
