import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.exceptions import NotFittedError

from dkmeans import KMeans, load_model, open_data
from dkmeans.estimators.saving import as_record, fitted_attributes
from dkmeans.storage import LabelMap, Record, Target, write_labels, write_record

STORED = Path(__file__).with_name("stored")
ROWS = np.array([[0.0, 0], [1, 100], [10, 1000], [11, 1100]])
FRAME = pd.DataFrame(ROWS, columns=["a", "b"])


@pytest.mark.parametrize("parameters", [{}, {"standardize": True}, {"init": ROWS[[3, 0]], "n_init": 1}])
def test_a_loaded_model_equals_the_saved_one(tmp_path, parameters):
    model = KMeans(2, random_state=0, **parameters).fit(FRAME)
    model.save(tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    np.testing.assert_equal(loaded.get_params(), model.get_params())
    np.testing.assert_equal(fitted_attributes(loaded), fitted_attributes(model))
    np.testing.assert_array_equal(loaded.predict(FRAME[["b", "a"]]), model.labels_)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(loaded)).transform(FRAME), model.transform(FRAME))


def test_a_loaded_model_remembers_features_and_a_nan_nodata(tmp_path):
    cube = np.array([[[0, 1, np.nan], [10, 11, 12]]])
    model = KMeans(2, random_state=0).fit(open_data(cube, features=0, nodata=np.nan))
    model.save(tmp_path / "model")
    assert load_model(tmp_path / "model").predict(cube).tolist() == [[1, 1, -1], [0, 0, 0]]


def test_what_belongs_to_one_call_is_not_stored(tmp_path):
    model = KMeans(2, callback=lambda iteration: None, random_state=np.random.RandomState(0)).fit(ROWS)
    model.save(tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    assert (loaded.callback, loaded.random_state) == (None, None)
    assert "labels" not in xr.open_zarr(tmp_path / "model")


def test_a_model_goes_to_an_object_store_without_the_credentials(s3):
    model, url = KMeans(2, random_state=0).fit(ROWS), f"{s3.url}/model.zarr"
    model.save(url, storage_options=s3.storage_options)
    assert load_model(url, storage_options=s3.storage_options).inertia_ == model.inertia_
    assert "dummy" not in str(xr.open_zarr(url, storage_options=s3.storage_options).attrs)


def test_an_unfitted_model_is_not_saved(tmp_path):
    with pytest.raises(NotFittedError):
        KMeans().save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_labels_are_no_model(tmp_path):
    write_labels(LabelMap(np.zeros(3, np.int32)), Target(tmp_path / "labels.zarr"))
    with pytest.raises(ValueError, match="holds no fitted model"):
        load_model(tmp_path / "labels.zarr")


@pytest.mark.parametrize("change", [{"estimator": "load_model"}, {"parameters": {"from_the_future": 1}}])
def test_an_unknown_estimator_or_parameter_is_refused(tmp_path, change):
    record = as_record(KMeans(2).fit(ROWS))
    write_record(Record(record.attributes | change, record.arrays), Target(tmp_path / "model"))
    with pytest.raises(ValueError, match="newer dkmeans"):
        load_model(tmp_path / "model")


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_a_model_of_each_format_version_loads(name):
    model = load_model(STORED / f"{name}.zarr")
    np.testing.assert_allclose(model.cluster_centers_, [[0.5, 50], [10.5, 1050]])
    assert model.predict(FRAME[["b", "a"]]).tolist() == [0, 0, 1, 1]
    # Version 1 has the sizes, 2 and 2; version 2 has the weights, 2 and 6.
    model.partial_fit(pd.DataFrame({"a": [10.5], "b": [1071]}))
    np.testing.assert_allclose(model.cluster_centers_[1], [10.5, 1057 if name == "format-1" else 1053])
    assert model.schema_.keep == (() if name == "format-1" else ("code",))


def test_the_other_models_of_format_version_1_load():
    result, minibatch, spectral = (
        load_model(STORED / f"format-1-{name}.zarr") for name in ("result", "minibatch", "spectral")
    )
    labels = xr.open_zarr(STORED / "format-1-result.zarr").labels.values.tolist()
    assert result.predict(np.array([[[0, 1, -9], [10, 11, 12]]])).tolist() == labels == [[1, 1, -1], [0, 0, 0]]
    assert minibatch.partial_fit([[2.0, 200]]).cluster_centers_.tolist() == [[1, 100], [10.5, 1050]]
    assert spectral.predict([[0.2], [10.7]]).tolist() == [0, 1]


def test_a_checkpoint_of_format_version_1_is_resumed(tmp_path):
    rows, steps = np.arange(40.0)[:, None] ** 2, []
    shutil.copytree(STORED / "format-1-checkpoint.zarr", tmp_path / "state")
    resumed = KMeans(3, init=rows[:3], tol=0, checkpoint=tmp_path / "state", callback=steps.append).fit(rows)
    np.testing.assert_allclose(resumed.inertia_history_, KMeans(3, init=rows[:3], tol=0).fit(rows).inertia_history_)
    assert steps[0].iteration == 3


LOAD_AND_PREDICT = """
import pickle, sys
import dkmeans

models = [dkmeans.load_model(sys.argv[1]) for _ in range(5)]
assert models[0].predict([[0.0, 0], [11, 1100]]).tolist() == [0, 1]
assert type(models[0]).__name__ == "KMeans" and models[0].feature_names_in_.tolist() == ["a", "b"]
assert not sys.modules.keys() & {"dask.array", "distributed", "pandas", "sklearn", "xarray"}

models[1].tol = 0.5
assert models[1].get_params() == dkmeans.load_model(sys.argv[1]).get_params() | {"tol": 0.5}
assert isinstance(models[2], dkmeans.KMeans)
assert repr(models[3]) == repr(dkmeans.load_model(sys.argv[1]))
assert type(pickle.loads(pickle.dumps(models[4]))) is dkmeans.KMeans
"""


def test_a_loaded_model_predicts_without_scikit_learn_and_is_an_estimator_all_the_same():
    subprocess.run([sys.executable, "-c", LOAD_AND_PREDICT, STORED / "format-1.zarr"], check=True)
