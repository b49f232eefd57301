import numpy as np
import pytest
from sklearn.datasets import make_blobs

from dkmeans import KMeans, elbow, plot

pytestmark = pytest.mark.usefixtures("empty_folder")

BLOBS = make_blobs(300, centers=[(0, 0), (2, 2), (4, 4)], cluster_std=0.5, random_state=0)[0]


def test_convergence_is_the_inertia_by_iteration():
    model = KMeans(5, metric="manhattan", init=BLOBS[:5]).fit(BLOBS)
    ax = plot.convergence(model)
    assert ax.lines[0].get_xydata().tolist() == list(map(list, enumerate(model.inertia_history_, 1)))
    assert ax.get_ylabel() == "sum of manhattan distances"


def test_the_elbow_and_the_choice_are_marked():
    sweep = elbow(BLOBS, range(1, 8), random_state=0)
    curve, bend, choice = plot.elbow(sweep).lines
    np.testing.assert_array_equal(curve.get_data(), [sweep.k, sweep.sse])
    assert bend.get_xydata().tolist() == [[3, sweep.sse[2]]]
    assert choice.get_xdata() == [3, 3]


@pytest.mark.parametrize(("spread", "scale"), [(1, "linear"), (0.05, "log"), (0, "linear")])
def test_a_steep_curve_is_logarithmic_unless_it_reaches_zero(spread, scale):
    X = make_blobs(300, centers=[(0, 0), (2, 2), (4, 4)], cluster_std=spread, random_state=0)[0]
    assert plot.elbow(elbow(X, range(1, 4), random_state=0)).get_yscale() == scale


def test_noise_is_said_to_have_no_best_k():
    sweep = elbow(np.random.default_rng(0).normal(size=(1000, 2)), range(2, 8), random_state=0)
    assert plot.elbow(sweep).get_legend().get_title().get_text() == "no k is recommended"
