from fractions import Fraction

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from sklearn import metrics as reference
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

from dkmeans import KMeans
from dkmeans.metrics import adjusted_rand_score, pair_jaccard_score
from dkmeans.metrics.agreement import Contingency


def related(n=3000):
    rng = np.random.default_rng(0)
    true = rng.integers(6, size=n)
    return true, np.where(rng.random(n) < 0.7, true // 2, rng.integers(9, size=n))


def assert_scores(true, pred, plain_true, plain_pred):
    (_, only_pred), (only_true, both) = reference.pair_confusion_matrix(plain_true, plain_pred)
    assert pair_jaccard_score(true, pred) == pytest.approx(both / (both + only_pred + only_true), rel=1e-12)
    expected = reference.adjusted_rand_score(plain_true, plain_pred)
    assert adjusted_rand_score(true, pred) == pytest.approx(expected, rel=1e-12)


FORMS = {
    "list": lambda labels: labels.tolist(),
    "wide int8": lambda labels: (labels * 30 - 120).astype(np.int8),
    "huge uint64": lambda labels: labels.astype(np.uint64) + np.uint64(2**63),
    "sparse": lambda labels: labels * 10**15,
    "float": lambda labels: labels / 4,
    "text": lambda labels: labels.astype(str),
    "varying text": lambda labels: labels.astype(np.dtypes.StringDType()),
    "mixed objects": lambda labels: np.array([0, "b", 2.5, "d", 4, "f", 6, 7, 8], object)[labels],
    "dates": lambda labels: labels.astype("datetime64[D]"),
    "categories": lambda labels: pd.Series(labels.astype(str), dtype="category"),
    "dask": lambda labels: da.from_array(labels, chunks=((0, 700, 1, 2299),)),
    "dask text": lambda labels: da.from_array(labels.astype(str), chunks=999),
}


@pytest.mark.parametrize("form", FORMS)
def test_labels_of_any_form_score_as_in_scikit_learn(form):
    true, pred = related()
    assert_scores(FORMS[form](true), pred, true, pred)
    assert_scores(true, FORMS[form](pred), true, pred)


def test_stored_and_lazy_labels_are_counted_on_a_cluster(client, tmp_path):
    true, pred = related(1_200_000)
    pred[:700_000] = -1  # Whole blocks have nothing to count.
    zarr.create_array(tmp_path / "true.zarr", data=true, chunks=(170_000,))
    lazy = da.from_array(pred.astype(np.int8), chunks=250_000)
    assert_scores(tmp_path / "true.zarr", lazy, true[700_000:], pred[700_000:])


def test_label_maps_are_matched_by_dimension_name():
    true, pred = related(2500)
    maps = [xr.DataArray(labels.reshape(50, 50), dims=("y", "x")) for labels in (true, pred)]
    assert_scores(maps[0].T, maps[1].chunk(20), true, pred)


def test_a_predicted_minus_one_is_left_out_and_a_true_one_is_a_class():
    true, pred = (labels - 1 for labels in related())
    assert_scores(true, pred, true[pred != -1], pred[pred != -1])


def test_a_label_of_a_single_row_is_seen():
    true, pred = related()
    true[[1, 2, 3]] = -5, 77, 99
    assert_scores(true.astype(str), pred / 2, true, pred)


def test_billions_of_rows_do_not_overflow():
    n = 3_000_000_001
    half = Contingency(np.array([0, 0, 1]), np.array([0, 1, 1]), np.array([n, n, n]))
    cell, margin, every = (Fraction(size * (size - 1), 2) for size in (2 * n, 4 * n, 6 * n))
    both, either = 3 * cell, margin + cell
    pairs, chance = (half + half).pairs(), either**2 / every
    assert pairs.jaccard == float(both / (2 * either - both))
    assert pairs.adjusted_rand == float((both - chance) / (either - chance))


@pytest.mark.parametrize("labels", [[7], [0, 0, 0], [0, 1, 2]])
def test_equal_trivial_labellings_agree_fully(labels):
    assert pair_jaccard_score(labels, labels) == adjusted_rand_score(labels, labels) == 1


def test_iris_has_its_known_jaccard_scores():
    X, y = load_iris(return_X_y=True)
    assert pair_jaccard_score(y, KMeans(3, random_state=0).fit_predict(X)) == 3075 / 4419
    X, _, y, _ = train_test_split(X, y, test_size=0.2, random_state=22)
    assert pair_jaccard_score(y, KMeans(3, random_state=0).fit_predict(X)) == 2021 / 2736


@pytest.mark.parametrize(
    ("true", "pred", "message"),
    [
        ([0, 1], [0, 1, 1], r"\(2,\) and \(3,\)"),
        ([0, 1], [-1, -1], "Every predicted label is -1"),
        ([0, np.nan], [0, 1], "contain nan"),
        (["a", None], [0, 1], "contain None"),
        (pd.Series(["a", None], dtype="string"), [0, 1], "contain <NA>"),
        (np.ma.masked_equal([0, 9], 9), [0, 1], "missing values"),
        ([], [], "empty"),
    ],
)
def test_bad_labels_are_refused(true, pred, message):
    with pytest.raises(ValueError, match=message):
        adjusted_rand_score(true, pred)
