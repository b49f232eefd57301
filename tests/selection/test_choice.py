import numpy as np
import pytest
from sklearn.datasets import load_iris, make_blobs

from dkmeans import elbow, open_data
from dkmeans.selection.choice import bend


@pytest.mark.parametrize(
    ("sse", "expected"),
    [([50, 40, 30, 20, 10], None), ([100, 50, 5, 4, 3, 2], 3), ([60, 30, 20, 15], None), ([9, 1], None)],
)
def test_the_bend_of_a_curve(sse, expected):
    assert bend(np.arange(1, len(sse) + 1), np.array(sse, float)) == expected


@pytest.mark.parametrize("method", ["restart", "merge"])
@pytest.mark.parametrize("first", [1, 2])
def test_three_blobs_in_a_line_give_three(method, first):
    X = make_blobs(300, centers=[(0, 0), (2, 2), (4, 4)], cluster_std=0.5, random_state=0)[0]
    sweep = elbow(X, range(first, 11), method=method, random_state=0)
    assert sweep.elbow_k == sweep.best_k == 3


@pytest.mark.parametrize("method", ["restart", "merge"])
def test_a_grid_of_touching_blobs_is_counted(method):
    X = make_blobs(3200, centers=np.indices((4, 4)).reshape(2, -1).T, cluster_std=0.2, random_state=0)[0]
    assert elbow(X, range(2, 25), method=method, random_state=0).best_k == 16


@pytest.mark.parametrize(
    "options", [{"centers": 7.0 * np.arange(6)[:, None]}, {"n_features": 40, "centers": 6, "cluster_std": 6}]
)
def test_the_choice_holds_where_calinski_harabasz_alone_fails(options):
    X = make_blobs(1500, random_state=0, **options)[0]
    sweep = elbow(X, [*range(2, 10), 40], random_state=0)
    assert sweep.best_k == 6 != sweep.k[sweep.calinski_harabasz.argmax()]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_two_groups_bend_at_the_start_of_the_default_range(metric):
    X = make_blobs(1000, centers=[(0, 0), (10, 10)], random_state=0)[0]
    sweep = elbow(X, metric=metric, random_state=0)
    assert sweep.elbow_k == sweep.best_k == 2


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("d", [2, 10])
def test_a_small_group_beside_a_large_one_is_found(d, seed):
    X = np.random.default_rng(seed).normal(size=(3000, d))
    X[:100, 0] += 9
    assert elbow(X, random_state=0).best_k == 2


@pytest.mark.parametrize("seed", range(4))
def test_an_outlier_is_no_group(seed):
    X = np.random.default_rng(seed).standard_t(3, size=(1000, 30))
    assert elbow(X, range(2, 7), random_state=0).best_k is None


def test_a_far_group_does_not_hide_the_near_ones():
    X = make_blobs(3000, 50, centers=6, cluster_std=6, random_state=0)[0]
    X[:100] = np.random.default_rng(0).normal(150 * np.eye(50)[0], 6, (100, 50))
    assert elbow(X, random_state=0).best_k == 7


def test_iris_has_three_clusters():
    assert elbow(load_iris().data, random_state=0).best_k == 3


@pytest.mark.parametrize("kind", ["random", "standard_normal"])
@pytest.mark.parametrize("shape", [(200, 1), (200, 2), (200, 50), (2000, 5), (20_000, 2)])
def test_noise_has_no_best_k(kind, shape):
    sweep = elbow(getattr(np.random.default_rng(7), kind)(shape), random_state=0)
    assert sweep.best_k is sweep.elbow_k is None


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
def test_stretched_noise_has_no_best_k_under_any_metric(metric):
    X = np.random.default_rng(0).normal(size=(600, 3)) @ [[3, 1, 0], [0, 1, 0], [0, 0, 1]] + 20
    assert elbow(X, range(2, 7), metric=metric, random_state=0).best_k is None


@pytest.mark.parametrize("seed", range(3))
def test_skewed_segments_are_not_cut_up(seed):
    rng = np.random.default_rng(seed)
    means = np.array([[25, 300, 2, 200], [45, 5000, 20, 10], [60, 1200, 5, 60], [35, 900, 40, 5]])
    X = means[rng.choice(4, 2000, p=[0.4, 0.1, 0.3, 0.2])] * rng.lognormal(0, 0.18, (2000, 4))
    assert elbow(X, standardize=True, random_state=0).best_k == 4


def test_long_groups_are_not_cut_up():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2)) * [6, 1] + np.array([[0, 0], [0, 30], [40, 15]])[rng.integers(3, size=3000)]
    assert elbow(X, random_state=0).best_k == 3


@pytest.mark.parametrize("kind", ["lognormal", "exponential"])
@pytest.mark.parametrize("shape", [(300, 1), (3000, 2), (3000, 20)])
def test_one_skewed_cloud_has_no_best_k(kind, shape):
    assert elbow(getattr(np.random.default_rng(0), kind)(size=shape), random_state=0).best_k is None


@pytest.mark.parametrize("shape", [(150, 400), (6000, 100)])
def test_the_shape_of_a_cluster_in_many_dimensions_is_no_dip(shape):
    assert elbow(np.random.default_rng(0).normal(size=shape), [2, 3, 10, 30], random_state=0).best_k is None


@pytest.mark.parametrize("unit", [1, 0.3])
def test_the_levels_of_a_rating_are_no_groups(unit):
    rng = np.random.default_rng(0)
    ratings = rng.integers(1, 4, size=(4000, 2)) * unit
    assert elbow(ratings, range(2, 9), random_state=0).best_k is None
    X = np.column_stack([ratings, rng.normal(size=4000) + 12 * rng.integers(2, size=4000)])
    assert elbow(X, standardize=True, random_state=0).best_k == 2


def test_a_group_too_rare_for_a_plain_sample_is_found():
    X = np.random.default_rng(0).normal(size=(400_000, 2))
    X[:30] += 300
    assert elbow(X, range(2, 5), random_state=0).best_k == 2


def test_a_long_sweep_finds_a_k_that_had_no_search_of_its_own():
    X = make_blobs(1640, centers=8 * np.indices((7, 6)).reshape(2, -1).T[:41], random_state=0)[0]
    assert elbow(X, range(2, 61), random_state=0).best_k == 41


@pytest.mark.parametrize(("groups", "best"), [(4, 4), (1, None)])
def test_gaps_in_the_rows_neither_hide_nor_make_groups(groups, best):
    X = make_blobs(2000, 30, centers=groups, cluster_std=3, random_state=0)[0].round()
    X[np.random.default_rng(0).random(X.shape) < 0.6] = np.nan
    assert elbow(open_data(X, nodata=np.nan), range(2, 7), missing="partial", random_state=0).best_k == best
