import re
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.datasets import load_iris, make_blobs

from dkmeans import elbow

X = make_blobs(300, centers=[(0, 0), (9, 0), (0, 9), (9, 9)], random_state=0)[0]


@pytest.fixture(scope="module")
def sweep():
    return elbow(X, range(1, 7), random_state=0)


def test_the_table_has_a_line_for_each_k_and_marks_the_choice(sweep):
    head, *lines, _, verdict = str(sweep).splitlines()
    assert head.split() == ["k", "SSE", "Calinski-Harabasz", "Davies-Bouldin", "silhouette"]
    assert [float(line.split()[1]) for line in lines] == pytest.approx(sweep.sse, rel=1e-5)
    assert [line.split()[0] for line in lines if line.endswith("<- best, elbow")] == ["4"]
    assert verdict == sweep.verdict
    assert verdict.startswith("The best k is 4, where the SSE curve bends too.")


def test_the_verdict_gives_the_depth_of_the_dip():
    rng = np.random.default_rng(0)
    sweep = elbow(rng.normal(size=(20_000, 1)) + 4 * rng.integers(2, size=(20_000, 1)), range(1, 4), random_state=0)
    halfway, at_mean = (np.diff(norm.cdf(x + np.array([-2, 2]) / 3, [[0], [4]])).sum() for x in (2, 0))
    said = int(re.search(r"the density falls to (\d+)%", sweep.verdict)[1])
    assert said == pytest.approx(100 * halfway / at_mean, abs=3)


def test_the_verdict_names_the_scores_that_disagree(sweep):
    assert "disagree" not in sweep.verdict
    verdict = elbow(load_iris().data, random_state=0).verdict
    assert "Only 2 clusters are clearly apart" in verdict
    assert verdict.endswith("The scores disagree: Davies-Bouldin prefers 2, the silhouette prefers 2.")


def test_a_notebook_shows_the_same_table(sweep):
    page = ElementTree.fromstring(f"<div>{sweep._repr_html_()}</div>")
    assert [" ".join(row.itertext()).split() for row in page.iter("tr")] == [
        line.split() for line in str(sweep).splitlines()[:-2]
    ]
    assert page.find("p").text == sweep.verdict


@pytest.mark.parametrize(("ks", "advice"), [(range(2, 5), "larger"), (range(4, 8), "smaller")])
def test_the_verdict_tells_of_a_best_k_at_the_edge(ks, advice):
    verdict = elbow(X, ks, random_state=0).verdict
    assert verdict.startswith(f"The best k is 4, at the edge of the range. Try {advice} k too.")


def test_the_verdict_tells_of_no_structure():
    sweep = elbow(np.random.default_rng(0).normal(size=(200, 2)), range(2, 5), random_state=0)
    assert "No cluster structure" in sweep.verdict
    assert "<-" not in str(sweep)


def test_changing_a_model_leaves_the_sweep_alone(sweep):
    sweep.model(4).cluster_centers_[:] = 0
    assert -sweep.model(4).score(X) == pytest.approx(sweep.sse[3])


def test_a_k_that_was_not_tried_has_no_model(sweep):
    with pytest.raises(ValueError, match="no model for k=9; it tried k from 1 to 6"):
        sweep.model(9)
