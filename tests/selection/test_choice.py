import numpy as np
import pytest
from sklearn.datasets import load_iris, make_blobs

from dkmeans import elbow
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
    X[:100, 0] += 150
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
