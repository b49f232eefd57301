"""A cluster that outlives many jobs, and serves several at once."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import joblib
import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV

from dkmeans import KMeans
from dkmeans.engine.scheduler import Scheduler
from tests.faults.cluster import FIT, assert_same_fit, held_bytes, noise, task_count, wait_until

SHORT = FIT | {"init": "random", "n_init": 1, "max_iter": 3}


@pytest.fixture
def store(tmp_path):
    return tmp_path / "rows.zarr"


def assert_emptied(client):
    wait_until(lambda: not task_count(client) and not any(held_bytes(client).values()), seconds=10)


def test_two_fits_at_once(client, store):
    rows, models = noise(store), [KMeans(**SHORT, random_state=seed) for seed in range(2)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda model: model.fit(store), models))
    for seed, model in enumerate(models):
        assert_same_fit(model, KMeans(**SHORT, random_state=seed).fit(rows))
    assert_emptied(client)


@pytest.mark.timeout(120)
def test_fits_inside_tasks_that_fill_every_thread(client, store):
    rows, seeds = noise(store), range(sum(client.nthreads().values()) + 1)
    futures = [client.submit(KMeans(**SHORT, random_state=seed).fit, store) for seed in seeds]
    for seed, model in enumerate(client.gather(futures)):
        assert_same_fit(model, KMeans(**SHORT, random_state=seed).fit(rows))


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array], ids=["numpy", "dask"])
def test_a_grid_search_on_the_dask_back_end_of_joblib(client, wrap):
    rows = np.random.default_rng(0).normal(size=(2000, 3))
    search = GridSearchCV(KMeans(init="random", random_state=0), {"n_clusters": [2, 4]}, cv=2, refit=False)
    expected = search.fit(rows).cv_results_["mean_test_score"]
    with joblib.parallel_config(backend="dask"):
        scores = search.set_params(n_jobs=-1).fit(wrap(rows)).cv_results_["mean_test_score"]
    np.testing.assert_allclose(scores, expected, rtol=1e-9)


def test_a_store_rewritten_between_two_fits_gives_the_new_answer(client, store):
    alive = []
    for seed in range(2):
        expected = KMeans(**SHORT, random_state=0).fit(noise(store, seed))
        model = KMeans(**SHORT, random_state=0).fit(store)
        alive.append(model.labels_.persist())
        assert_same_fit(model, expected)
        np.testing.assert_array_equal(alive[-1], expected.labels_)


@pytest.mark.parametrize("submission", [2, 5], ids=["loading", "iterating"])
def test_an_interrupt_leaves_nothing_on_the_cluster(client, store, monkeypatch, submission):
    noise(store)
    submit, count = Scheduler.submit, itertools.count(1)

    def submit_until_interrupted(*arguments, **options):
        if next(count) == submission:
            wait_until(lambda: any(held_bytes(client).values()))
            raise KeyboardInterrupt
        return submit(*arguments, **options)

    monkeypatch.setattr(Scheduler, "submit", submit_until_interrupted)
    with pytest.raises(KeyboardInterrupt) as _traceback_as_a_notebook_keeps_it:
        KMeans(**SHORT).fit(store)
    assert_emptied(client)


def test_large_centers_draw_no_warning(client):
    rows = np.random.default_rng(0).normal(size=(24, 60_000))
    model = KMeans(24, init=rows, max_iter=1).fit(da.from_array(rows, (12, -1)))
    assert model.inertia_ == 0
