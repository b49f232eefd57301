import itertools
import re
import time

import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr

from dkmeans import KMeans, load_model, open_data
from dkmeans.estimators import checkpoint

X = np.random.default_rng(0).normal(size=(1500, 3)) * [1, 2, 30]
SLOW = {"n_clusters": 6, "init": "random", "n_init": 1, "tol": 0, "random_state": 0}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.zarr"


def interrupt(rows, at, sample_weight=None, **parameters):
    def callback(report):
        if report.iteration == at:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        KMeans(callback=callback, **parameters).fit(rows, sample_weight=sample_weight)


def assert_same_fit(model, expected):
    np.testing.assert_array_equal(model.labels_, expected.labels_)
    np.testing.assert_array_equal(model.cluster_sizes_, expected.cluster_sizes_)
    np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-9)
    np.testing.assert_allclose(model.inertia_history_, expected.inertia_history_, rtol=1e-9)
    assert (model.n_iter_, model.converged_) == (expected.n_iter_, expected.converged_)
    assert model.inertia_ == pytest.approx(expected.inertia_, rel=1e-9)


def contents(path):
    return {file: file.read_bytes() for file in [path, *path.rglob("*")] if file.is_file()}


def assert_refused(path, reason, rows=X, sample_weight=None, **changes):
    before = contents(path)
    with pytest.raises((ValueError, FileExistsError), match=reason) as caught:
        KMeans(**SLOW | changes, checkpoint=path).fit(rows, sample_weight=sample_weight)
    assert str(path) in str(caught.value)
    assert contents(path) == before


@pytest.mark.parametrize(
    "changes",
    [
        {"n_init": 3},
        {"init": X[:6]},
        {"max_iter": 4},
        {"tol": 1e-2, "standardize": True},
        {"metric": "chebyshev", "n_init": 2, "standardize": True},
        {"metric": "cosine", "standardize": True},
        {"metric": "manhattan"},
    ],
    ids=lambda changes: "-".join(changes),
)
def test_a_fit_interrupted_at_every_iteration_ends_as_an_undisturbed_one(path, changes):
    parameters, reports = SLOW | {"max_iter": 14} | changes, []
    expected = KMeans(**parameters, callback=reports.append).fit(X)
    assert len(reports) > 2
    for report in reports:
        interrupt(X, report.iteration, **parameters, checkpoint=path)
    assert_same_fit(KMeans(**parameters, checkpoint=path).fit(X), expected)


def test_chunking_callback_verbosity_and_memory_may_differ(path):
    cube, weights = X.T.reshape(3, 30, 50).copy(), np.linspace(0, 2, 1500).reshape(30, 50)
    cube[1, 4, 7] = -9999
    eager, tiled = (open_data(c, features=0, nodata=-9999) for c in (cube, da.from_array(cube, (1, 7, 9))))
    interrupt(eager, 3, weights, **SLOW, checkpoint=path)
    reports = []
    model = KMeans(**SLOW, checkpoint=path, callback=reports.append, verbose=False, memory_limit=0)
    assert_same_fit(model.fit(tiled, sample_weight=weights), KMeans(**SLOW).fit(eager, sample_weight=weights))
    assert [report.iteration for report in reports] == list(range(4, model.n_iter_ + 1))


def test_the_fingerprint_is_the_same_for_any_blocks(path):
    rows = np.random.default_rng(0).integers(0, 999, (400_000, 3), dtype=np.int16)
    for source, limit in [(rows, "auto"), (da.from_array(rows, (30_001, 2)), 0)]:
        model = KMeans(3, init=rows[:3], max_iter=1, checkpoint=path, memory_limit=limit).fit(source)
    assert model.n_passes_ == 1


@pytest.mark.parametrize("random_state", [None, np.random.default_rng(0)])
def test_an_unseeded_fit_goes_on_from_its_own_start(path, random_state):
    parameters = SLOW | {"random_state": random_state, "checkpoint": path}
    interrupt(X, 2, **parameters)
    reached = zarr.open_array(path / "centers", mode="r")[:]
    model, expected = KMeans(**parameters).fit(X), KMeans(6, init=reached, tol=0).fit(X)
    assert model.inertia_ == pytest.approx(expected.inertia_, rel=1e-12)
    assert model.n_iter_ == expected.n_iter_ + 3


@pytest.mark.parametrize("init", ["k-means||", X[:6]], ids=["seeded", "given"])
def test_it_costs_a_new_fit_no_pass_and_a_finished_one_a_single_pass(path, init):
    parameters = SLOW | {"init": init}
    expected, model = KMeans(**parameters).fit(X), KMeans(**parameters, checkpoint=path).fit(X)
    assert model.n_passes_ == expected.n_passes_
    assert_same_fit(model.fit(X), expected)
    assert model.n_passes_ == 1


def test_it_is_written_after_seeding_then_within_its_share_of_the_time_and_at_the_end(path, monkeypatch):
    now, written, write = [0.0], [], checkpoint.write_record

    def write_in_a_second(record, target):
        now[0] += 1
        written.append(record.attributes["runs"][0]["iterations"])
        write(record, target)

    def iterate_in_ten(_report):
        now[0] += 10

    monkeypatch.setattr(checkpoint, "write_record", write_in_a_second)
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    KMeans(**SLOW, max_iter=14, checkpoint=path, callback=iterate_in_ten).fit(X)
    assert (written[0], written[-1]) == (0, 14)
    assert max(later - earlier for earlier, later in itertools.pairwise(written)) <= 6
    assert len(written) < 0.05 * now[0]


@pytest.mark.parametrize(
    "changes",
    [
        {"n_clusters": 5},
        {"metric": "cosine"},
        {"init": X[:6]},
        {"n_init": 2},
        {"max_iter": 9},
        {"tol": 0.5},
        {"standardize": True},
        {"random_state": None},
    ],
    ids=lambda changes: "-".join(changes),
)
def test_another_parameter_is_refused_by_name(path, changes):
    interrupt(X, 1, **SLOW, checkpoint=path)
    assert_refused(path, f"made with {next(iter(changes))} ", **changes)


def test_other_given_centers_are_refused(path):
    interrupt(X, 1, **SLOW | {"init": X[:6]}, checkpoint=path)
    assert_refused(path, "made with init ", init=X[1:7])


def test_other_data_is_refused(path, tmp_path):
    store, weights = tmp_path / "rows.zarr", np.ones(len(X))
    rows = zarr.create_array(store, data=X, chunks=(400, 3))
    interrupt(store, 1, weights, **SLOW, checkpoint=path)
    assert_refused(path, re.escape("shape [1500, 3], not [1499, 3]"), X[1:])
    assert_refused(path, "type 'float64', not 'float32'", X.astype(np.float32))
    for changed in (X[::-1], X[:, ::-1], X * [-1, -1, 1], open_data(X, nodata=X[5, 0])):
        assert_refused(path, "other data", changed, weights)
    assert_refused(path, "other data", X, np.append(weights[1:], 2))
    rows[777, 1] = np.nextafter(X[777, 1], 0)
    assert_refused(path, "other data", store, weights)


def test_a_path_that_holds_something_else_is_refused(tmp_path):
    model, file, state = (tmp_path / name for name in ("model.zarr", "notes.txt", "state.zarr"))
    KMeans(**SLOW, checkpoint=state).fit(X).save(model)
    file.write_text("mine")
    assert_refused(model, "holds a model")
    assert_refused(file, "not written by dkmeans")
    assert_refused(tmp_path, "not written by dkmeans")
    (state / "notes.txt").write_text("mine")
    assert_refused(state, "notes.txt is not as dkmeans wrote it")
    (state / "centers/c/0/0").write_bytes(b"")
    assert_refused(state, "damaged")


def test_an_unusable_place_is_refused_before_any_row_is_read(tmp_path):
    unreadable = da.from_array(X).map_blocks(lambda block: 1 / 0, meta=X)
    for place, reason in [("s3://bucket/state", "object store"), (tmp_path / "absent/state", "no folder")]:
        with pytest.raises((ValueError, FileNotFoundError), match=reason):
            KMeans(checkpoint=place, standardize=True).fit(unreadable)


def test_an_empty_folder_will_do_and_xarray_opens_what_is_put_there(tmp_path):
    model = KMeans(**SLOW, checkpoint=tmp_path).fit(X)
    np.testing.assert_array_equal(xr.open_zarr(tmp_path).centers, model.cluster_centers_)
    with pytest.raises(ValueError, match="holds no fitted model"):
        load_model(tmp_path)
